import pytest
import yaml

from tests.support.message_batches import BatchServer


@pytest.fixture
def model_server(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    with BatchServer() as server:
        yield server


@pytest.fixture
def judged(make_runtime, model_server):
    """A runtime whose monitor `support` has the judge `good`. The arguments add to those sections."""

    def make(good=None, judge=None, support=None, graders=None, monitors=None):
        config = {
            "judge": {"base_url": model_server.url} | (judge or {}),
            "graders": {"good": {"type": "judge", "rubric": "It helps."} | (good or {})} | (graders or {}),
            "monitors": {"support": {"graders": ["good"]} | (support or {})} | (monitors or {}),
        }
        return make_runtime(yaml.safe_dump(config))

    return make
