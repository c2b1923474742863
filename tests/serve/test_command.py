import json
from importlib.metadata import version


def test_it_tells_its_version(cli):
    assert cli("--version").stdout == f"tracegrade {version('tracegrade')}\n"


def test_a_bad_setting_is_named(cli):
    refusal = cli("status", env={"TRACEGRADE_PRIVATE_DATABASE": "maybe"}, code=2).stderr
    assert refusal.startswith("error: TRACEGRADE_PRIVATE_DATABASE: ")


def test_the_readme_quick_start(cli):
    cli("init")
    cli("ingest", "-", input='{"trace_id": "t1", "input": "Where is my order?", "output": "No idea, sorry."}')
    [series] = json.loads(cli("status", "--json").stdout)["series"]
    assert (series["failed"], series["pass_rate"], series["state"]) == (1, 0, "unknown")
    assert "output contains 'sorry'" in cli("explain", "t1").stdout
    assert json.loads(cli("dataset", "export", "regressions").stdout)["input"] == "Where is my order?"
