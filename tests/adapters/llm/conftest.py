from contextlib import asynccontextmanager

import pytest

from tracegrade.adapters.llm.judge import Judge
from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.model import Config


@pytest.fixture
def judging(model_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")

    @asynccontextmanager
    async def open_judge(samples=1, **settings):
        entry = {"type": "judge", "rubric": "Be right.", "samples": samples}
        config = Config(judge={"base_url": model_server.url} | settings, graders={"g": entry})
        async with Judge(config.judge) as judge:
            yield judge, build_graders(config)["g"]

    return open_judge
