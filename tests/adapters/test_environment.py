from pathlib import Path

import pytest

from tracegrade.adapters.environment import read_settings
from tracegrade.core.errors import BadInput


def test_variables_are_read_and_overrides_win(monkeypatch):
    monkeypatch.setenv("TRACEGRADE_API_TOKEN", "secret")
    monkeypatch.setenv("tracegrade_private_database", "false")
    monkeypatch.setenv("TRACEGRADE_TRUSTED_PROXIES", "10.0.0.0/8, 127.0.0.1")
    monkeypatch.setenv("TRACEGRADE_LOG_LEVEL", "DEBUG")
    monkeypatch.setenv("TRACEGRADE_HOME", "")
    monkeypatch.setenv(
        "TRACEGRADE_PORT", "tcp://127.0.0.1:4318"
    )  # Kubernetes sets such variables for a Service
    settings = read_settings(log_level="ERROR")
    assert settings.api_token.get_secret_value() == "secret"
    assert list(map(str, settings.trusted_proxies)) == ["10.0.0.0/8", "127.0.0.1/32"]
    assert (settings.private_database, settings.log_level) == (False, "ERROR")
    assert settings.home == Path.home() / ".tracegrade"


@pytest.mark.parametrize("name", ["TRACEGRADE_PRIVATE_DATABASE", "TRACEGRADE_TRUSTED_PROXIES"])
def test_a_bad_value_names_its_variable(monkeypatch, name):
    monkeypatch.setenv(name, "perhaps")
    with pytest.raises(BadInput, match=f"^{name}: "):
        read_settings()
