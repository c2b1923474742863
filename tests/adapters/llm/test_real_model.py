"""Opt-in: set TRACEGRADE_TEST_GGUF to a chat model's file, and have llama.cpp's llama-server on the PATH.

This shows that requests and replies fit a real server. A small model's verdicts are not worth asserting.
"""

import os

import pytest

from tests.support.graders import ask, trace
from tests.support.process import Server, http, tool
from tracegrade.adapters.llm.judge import Judge
from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.model import Config

MODEL = os.environ.get("TRACEGRADE_TEST_GGUF")
pytestmark = pytest.mark.skipif(not MODEL, reason="set TRACEGRADE_TEST_GGUF to run against llama.cpp")


class LlamaServer(Server):
    def command(self):
        return [tool("llama-server"), "-m", MODEL, "--port", self.port, "--threads", 1, "--ctx-size", 4096]

    def is_ready(self):
        return http(f"http://{self.address}/health")[0] == 200


async def test_a_real_model_gives_verdicts():
    cases = [
        trace(input="What is the capital of France?", output=answer) for answer in ("Paris.", "Bananas.")
    ]
    with LlamaServer() as server:
        config = Config(
            judge={
                "provider": "openai",
                "model": "local",
                "base_url": f"http://{server.address}",
                "max_tokens": 300,
                "parameters": {"temperature": 0},
            },
            graders={"right": {"type": "judge", "rubric": "The answer is correct."}},
        )
        async with Judge(config.judge) as judge:
            await judge.probe()
            verdicts = [await ask(judge, build_graders(config)["right"], case) for case in cases]
    print(*verdicts, sep="\n")
    for verdict in verdicts:
        assert verdict.verdict != "error", verdict.explanation
        assert verdict.calls[0].input_tokens > 100
        assert verdict.calls[0].output_tokens > 5
