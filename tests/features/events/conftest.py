import pytest

from tests.support.otlp_receiver import OtlpReceiver


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    with OtlpReceiver() as server:
        yield server
