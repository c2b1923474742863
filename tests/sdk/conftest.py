import pytest

CONFIG = """
graders:
  right: {type: exact}
  quick: {type: range, of: duration_ms, max: 60000}
  asked: {type: regex, of: input.question, pattern: ORIGINAL}
  good: {type: judge, rubric: Is helpful.}
"""


@pytest.fixture
def project(tmp_path, monkeypatch, model_server):
    """A working directory with a configuration and three cases, on a machine with no database."""
    (tmp_path / "tracegrade.yaml").write_text(f'{CONFIG}judge: {{base_url: "{model_server.url}"}}')
    (tmp_path / "cases.csv").write_text("id,input,expected\na,x,X\nb,y,Y\nc,z,Z\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("TRACEGRADE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TRACEGRADE_PRIVATE_DATABASE", "false")
    return tmp_path
