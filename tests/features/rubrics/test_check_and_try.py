import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.model_server import MARKER, Reply
from tests.support.process import REPOSITORY, free_port
from tracegrade.cli.main import build_app
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.judge_spec import shipped_rubrics

CONFIG = f"""
graders:
  polite: {{type: contains, text: sorry, negate: true, examples: {{must_fail: [{{output: sorry}}]}}}}
  right:
    type: judge
    rubric: Be right.
    examples:
      must_pass: [{{input: I am ada@lovelace.org, output: Hello}}]
      must_fail: [{{input: Hello, output: {MARKER}}}]
monitors:
  support: {{where: {{service: support}}, graders: [polite, right], sampling: {{rate: 0.1}}}}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, model_server):
    """The command in this process, with no database anywhere."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("TRACEGRADE_PRIVATE_DATABASE", "false")

    def invoke(*args, config=CONFIG, code=0, url=model_server.url):
        Path("tracegrade.yaml").write_text(f"judge: {{base_url: '{url}'}}\n{config}")
        result = CliRunner().invoke(build_app(), [*map(str, args)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in args else result.stdout

    return invoke


@pytest.fixture
def traffic(tmp_path):
    """100 traces over an hour, half of them from the monitored service."""
    records = [
        {
            "trace_id": f"t{number}",
            "time": 1_800_000_000 + number * 3600 / 99,
            "service": "support" if number % 2 else "search",
            "session_id": f"s{number // 10}",
            "model": "claude-haiku-5-5",
            "input": "I am ada@lovelace.org",
            "output": MARKER if number == 1 else "\x1b[2Jok",
        }
        for number in range(100)
    ]
    (tmp_path / "traffic.jsonl").write_text("\n".join(map(json.dumps, records)))
    return "traffic.jsonl"


def test_check_runs_the_examples_redacted(run, model_server):
    assert "3 of 3 examples" in run("check")
    assert model_server.count == 2
    assert not any("ada@lovelace.org" in request.prompt for request in model_server.requests)


def test_check_names_a_wrong_example(run, model_server):
    model_server.script = lambda request: Reply(verdict="pass")
    report = run("check", "--json", code=1)
    wrong = [
        (each["grader"], each["example"]) for each in report["examples"] if each["verdict"] != each["wanted"]
    ]
    assert (report["ok"], wrong) == (False, [("right", "must_fail[0]")])


def test_check_is_unknown_without_a_judge(run):
    assert "cannot reach" in run("check", url=f"http://127.0.0.1:{free_port()}", code=3)


def test_check_calls_nobody_without_examples(run, model_server):
    run("check", config="graders: {right: {type: judge, rubric: Be right.}}")
    run("check", "--no-examples")
    assert not model_server.requests + model_server.probes


def test_check_names_an_example_that_is_no_record(run):
    with pytest.raises(BadInput, match=r"graders.g.examples.must_pass\[0\]"):
        run("check", config="graders: {g: {type: pii, examples: {must_pass: [{answer: a}]}}}")


@pytest.mark.parametrize("name", shipped_rubrics())
def test_each_example_of_a_shipped_rubric_reaches_the_judge(run, model_server, name):
    model_server.script = lambda request: Reply(verdict="pass")
    report = run("check", "--json", config=f"graders: {{g: {{type: judge, builtin: {name}}}}}", code=1)
    assert {each["wanted"] for each in report["examples"]} == {"pass", "fail"}
    assert model_server.count == len(report["examples"])


def test_check_names_the_capture_setting(run):
    files = sorted(REPOSITORY.glob("tests/data/traces/anthropic-sdk-default*/simple_chat/*.pb"))
    report = run("check", "--no-examples", "--json", *files)
    assert "set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE" in report["coverage"]["gaps"][0]["reason"]
    assert {each["grader"] for each in report["coverage"]["unknown"]} == {"polite", "right"}


def test_check_connect_probes_the_judge(cli, model_server):
    config = f"judge: {{base_url: '{model_server.url}'}}\n{CONFIG}"
    command, key = ("check", "--connect", "--no-examples"), {"ANTHROPIC_API_KEY": "dummy"}
    assert "gives verdicts" in cli(*command, config=config, env=key).stdout
    model_server.probe_script = lambda request: Reply(status=401)
    assert "ANTHROPIC_API_KEY" in cli(*command, env=key, code=1).stdout


def test_try_shows_what_is_sent_and_projects_the_cost(run, model_server, traffic):
    model_server.script = lambda request: Reply(input_tokens=9000, output_tokens=200)
    trial = run("try", "right", traffic, "--limit", 2, "--json")
    assert [(each["trace_id"], each["verdict"]) for each in trial["results"]] == [
        ("t1", "fail"),
        ("t3", "pass"),
    ]
    sent = [request.body["messages"][0]["content"] for request in model_server.requests]
    assert all(each["prompt"].endswith(tuple(sent)) for each in trial["results"])
    assert "ada@lovelace.org" not in str(sent)
    assert trial["projection"]["calls_per_day"] == pytest.approx(2400 * 0.5 * 0.1)
    assert trial["projection"]["usd_per_day"] == pytest.approx(120 * 0.001, rel=0.01)
    assert "wrote these answers" in trial["warnings"][0]


def test_a_dry_run_calls_nobody_and_prints_text_as_text(run, model_server, traffic):
    shown = run("try", "right", traffic, "--dry-run", "--per-day", 1_000_000)
    assert shown.count("Be right.") == 1
    assert "50,000 calls" in shown
    assert "\x1b" not in shown
    assert model_server.count == 0


def test_try_grades_at_the_monitors_scope(run, traffic):
    config = CONFIG.replace("where: {service: support}", "scope: session")
    assert run("try", "polite", traffic, "--json", config=config)["units"] == 10


def test_try_suggests_a_grader(run, traffic):
    with pytest.raises(BadInput, match="did you mean `right`"):
        run("try", "rihgt", traffic)
