import pytest

from tests.features.monitoring.support import CONFIG


@pytest.fixture
async def runtime(make_runtime):
    return await make_runtime(CONFIG)


@pytest.fixture(autouse=True)
def dummy_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
