"""CPU time of each code grader, and the judge's rate against a loopback server that takes 2 s to answer.

Run: python -m bench.graders
"""

import asyncio
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from tests.support.graders import grader, trace
from tracegrade.adapters.llm.judge import Judge
from tracegrade.core.config.judge import JudgeConfig

SENTENCE = "Your order 1234 ships tomorrow, and should reach you within three working days. "
CODE_GRADERS = [
    "{type: contains, text: sorry, negate: true}",
    "{type: range, measure: length, min: 1}",
    r"{type: regex, pattern: 'refund \d+'}",
    "{type: json_path, path: $.order.id}",
    "{type: json_schema, schema: {required: [order], properties: {reply: {type: string}}}}",
    "{type: pii}",
    "{type: python, function: 'checks:has_output'}",
]
LATENCY, SECONDS, RAMP_SECONDS = 2, 20, 8


def time_code_graders(directory: Path) -> None:
    (directory / "checks.py").write_text("def has_output(trace): return bool(trace['output'])")
    for entry in CODE_GRADERS:
        grade, figures = grader(entry, directory=directory).grade, []
        for sentences, repeats in ((5, 5000), (1250, 200)):
            unit = trace(output=json.dumps({"order": {"id": 7}, "reply": SENTENCE * sentences}))
            assert grade(unit).verdict in ("pass", "fail")
            started = time.perf_counter()  # not CPU time: a Python grader works in another process
            for _ in range(repeats):
                grade(unit)
            figures.append(f"{(time.perf_counter() - started) / repeats * 1e6:8.1f} us")
        print(f"{figures[0]} at 0.4 kB {figures[1]} at 100 kB  {entry}")


async def time_judge(provider: str, url: str) -> None:
    config = JudgeConfig(provider=provider, model="claude-haiku-5-5", base_url=url)
    judged = grader(
        "{type: judge, rubric: Be right.}", f"judge: {{provider: {provider}, model: {config.model}}}"
    )
    unit, finished = trace(input=SENTENCE * 2, output=SENTENCE * 5), []

    async def keep_asking() -> None:
        while True:
            assert (await judge.call(judged.prepare(unit))).verdict == "pass"
            finished.append(time.monotonic())

    async with Judge(config) as judge:
        await judge.probe()
        gc.freeze()  # as `serve` does
        gc.set_threshold(20_000, 20, 50)
        callers = asyncio.gather(*(keep_asking() for _ in range(config.max_concurrency)))
        await asyncio.sleep(RAMP_SECONDS)
        ramp, started = len(finished), time.process_time()
        await asyncio.wait([callers], timeout=SECONDS - RAMP_SECONDS)
        calls, cpu = len(finished) - ramp, time.process_time() - started
        assert callers.cancel(), callers.exception()
        await asyncio.gather(callers, return_exceptions=True)
    rate = calls / (SECONDS - RAMP_SECONDS)
    print(f"{provider}: {rate:.0f} verdicts/s after {RAMP_SECONDS} s, {cpu / calls * 1e6:.0f} us of CPU each")


def main() -> None:
    os.environ["ANTHROPIC_API_KEY"] = os.environ["OPENAI_API_KEY"] = "dummy"
    with tempfile.TemporaryDirectory() as directory:
        time_code_graders(Path(directory))
    command = [sys.executable, "-m", "tests.support.model_server", "--latency", str(LATENCY)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            for provider in ("anthropic", "openai"):
                uvloop.run(time_judge(provider, url))
        finally:
            server.kill()


if __name__ == "__main__":
    main()
