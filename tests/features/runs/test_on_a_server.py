"""What a CI job does with --server and a `ci` token."""

import json
import shlex
import sys
from functools import partial
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import tracegrade
from tests.support.process import run, tool
from tests.support.service import Service

WORKFLOW = Path(__file__).parents[3] / "examples/github-actions.yaml"
CONFIG = """
graders:
  right: {type: exact}
  good: {type: judge, rubric: Is helpful.}
judge: {base_url: "%s", prices: {small: {input: 1, output: 2}}}
"""
REPLY = {"output": "yes", "model": "small", "input_tokens": 1000, "output_tokens": 500}


def test_the_example_workflow_passes_actionlint():
    assert run(tool("actionlint"), WORKFLOW) == ""


def test_a_ci_job(cli, database_url, model_server, tmp_path):
    config = CONFIG % model_server.url
    token = cli("token", "create", "github", "--role", "ci", config=config).stdout.strip()
    (tmp_path / "tracegrade.yaml").unlink()
    (tmp_path / "cases.csv").write_text(
        "id,input,expected,graders,tenant\na/1,q,yes,right,t\nb,r,yes,right,t\n"
    )
    (tmp_path / "app.py").write_text(f"print({json.dumps(REPLY)!r})")
    secrets = {"ANTHROPIC_API_KEY": "dummy", "TRACEGRADE_API_TOKEN": "the-admin-token-of-this-test"}
    with Service(config, database_url, env=secrets) as service:
        no_database = {"TRACEGRADE_DATABASE_URL": "", "TRACEGRADE_PRIVATE_DATABASE": "false"}
        job = partial(cli, env=no_database | {"TRACEGRADE_API_TOKEN": token})
        admin = partial(cli, env=no_database | secrets)
        remote = ("--server", service.url, "--json")
        admin("dataset", "import", "regressions", "cases.csv", *remote)

        for step in YAML(typ="safe").load(WORKFLOW)["jobs"]["gate"]["steps"]:
            if step.get("run", "").startswith("tracegrade "):
                command = step["run"].replace("$SERVER", service.url).replace("$VERSION", "fix/v1")
                job(*shlex.split(command.replace("python", sys.executable))[1:])
        assert "pass^3 1.000" in (tmp_path / "reports/run.md").read_text().replace("\\", "")
        report = json.loads(job("runs", "show", "fix/v1", *remote).stdout)
        assert (report["passed"], report["trials"], report["manifest"]["unsent"]) == (6, 3, ["tenant"])
        assert report["manifest"]["target_cost_usd"] == pytest.approx(6 * 0.002)
        assert 0 < report["latency"]["p50_ms"] <= report["latency"]["p95_ms"]

        assert "403" in job("release", "activate", "fix/v1", *remote, code=2).stderr
        admin("release", "activate", "fix/v1", *remote)
        client = tracegrade.Client(service.url, token)
        assert [case["tenant"] for case in client.dataset("regressions")] == ["t", "t"]
        worse = client.run(
            "regressions", lambda request: "no" if request["id"] == "b" else "yes", version="v2"
        )
        assert worse.passed == 1
        assert [result.case_id for result in client.results("v2", "fail")] == ["b"]
        assert client.gate("v2", min_pass_rate=0).state == "fail"
        assert [each.version for each in client.runs()] == ["v2", "fix/v1"]
        assert client.get("releases")[0]["version"] == "fix/v1"
        assert client.status().alerts == []

        compared = json.loads(job("compare", "fix/v1", "v2", "--judge", "good", *remote).stdout)
        assert (compared["preference"]["ties"], compared["preference"]["judge_calls"]) == (["a/1", "b"], 2)
        assert json.loads(job("runs", "case", "v2", "a/1", *remote).stdout)["result"]["outcome"] == "pass"
        exported = job("dataset", "export", "regressions", "--format", "inspect", *remote)
        assert [json.loads(line)["target"] for line in exported.stdout.splitlines()] == ["yes", "yes"]
        assert "not sent to inspect: tenant;" in exported.stderr
        plain = job("dataset", "export", "regressions", *remote)
        assert [json.loads(line)["tenant"] for line in plain.stdout.splitlines()] == ["t", "t"]
        assert "tenant" not in plain.stderr

        def listed(*command):
            return json.loads(job(*command, *remote).stdout)

        assert [each["version"] for each in listed("runs", "list")] == ["v2", "fix/v1"]
        assert [each["case_id"] for each in listed("runs", "cases", "v2", "--outcome", "fail")] == ["b"]
        assert [each["name"] for each in listed("dataset", "list")] == ["regressions"]
        assert listed("dataset", "show", "regressions")["dataset"]["name"] == "regressions"
        assert [each["version"] for each in listed("release", "list")] == ["fix/v1"]
        for command in ("cancel", "resume"):
            assert "has completed" in job("runs", command, "v2", "--server", service.url, code=2).stderr

        calls = []
        with pytest.raises(tracegrade.BadInput, match="401"):
            cases = tracegrade.load_dataset(tmp_path / "cases.csv")
            tracegrade.Client(service.url, "wrong").run(cases, calls.append, version="v3")
        assert calls == []
