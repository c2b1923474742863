import json
import os
import subprocess
from urllib.request import Request, urlopen

import pytest

from tests.features.datasets.support import GRADERS, answers, lines, numbered
from tests.support.service import TRACEGRADE, Service
from tests.support.waiting import eventually

JSON = {"Content-Type": "application/json"}
FORM = "application/x-www-form-urlencoded"


def test_ci_works_from_files_alone(cli, tmp_path):
    (tmp_path / "golden.json").write_text(json.dumps(numbered(3)))
    (tmp_path / "bad.jsonl").write_text(lines(answers("yes", "no", "yes").values()))
    run = ("run", "golden.json", "--grader", "right", "--version")

    assert "3/3 passed (95% CI 44–100%)" in cli(*run, "good", "--command", "echo yes", config=GRADERS).stdout
    bad = json.loads(cli(*run, "bad", "--outputs", "bad.jsonl", "--junit", "out/junit.xml", "--json").stdout)
    assert (bad["passed"], bad["total"], bad["errors"]) == (2, 3, 0)
    assert 'failures="1"' in (tmp_path / "out/junit.xml").read_text()
    assert "broke (right): c1" in cli("compare", "good", bad["run_id"]).stdout
    assert "1 broke" in cli("gate", "bad", "--baseline", "good", "--min-pass-rate", "0.5", code=1).stdout
    assert "sh -c" in cli(*run, "piped", "--command", "cat | tail", code=2).stderr


def test_sigterm_ends_a_runs_commands_and_leaves_it_resumable(cli, database_url, tmp_path):
    (tmp_path / "tracegrade.yaml").write_text(GRADERS)
    (tmp_path / "golden.json").write_text(json.dumps(numbered(1)))
    command = "sh -c 'test -e pid && echo yes && exit; echo $$ > pid; exec sleep 60'"
    arguments = ("run", "golden.json", "--version", "v", "--grader", "right", "right", "--command", command)
    environment = os.environ | {"TRACEGRADE_DATABASE_URL": database_url}
    with subprocess.Popen([*TRACEGRADE, *arguments], cwd=tmp_path, env=environment) as run:
        pid = int(eventually((tmp_path / "pid").read_text))
        run.terminate()
    assert run.returncode == 143
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert "1/1 passed" in cli("runs", "resume", "v").stdout


def test_a_deployed_server_runs_only_what_its_configuration_names(cli, database_url, tmp_path):
    token = {"TRACEGRADE_API_TOKEN": "dummy"}
    proxy = {"TRACEGRADE_TRUSTED_PROXIES": "127.0.0.1"}
    allowed = {"Authorization": "Bearer dummy"}
    with Service(
        GRADERS + 'targets: {app: {command: [echo, "yes"]}}', database_url, env=token | proxy
    ) as service:
        sheet = b"id,input,expected\na/1,q,yes\nb,q,no\n"
        assert service.post("/api/datasets/golden/import", sheet, "text/csv", allowed)[0] == 200
        request = {
            "dataset": "golden",
            "version": "v",
            "graders": ["right"],
            "command": ["touch", str(tmp_path / "x")],
        }
        assert service.post("/api/runs", json.dumps(request).encode(), headers=allowed)[0] in (400, 422)

        remote = ("--server", service.url, "--json")
        run = ("run", "golden", "--grader", "right", *remote, "--version")
        there = json.loads(cli(*run, "there", "--target", "app", "--markdown", "run.md", env=token).stdout)
        here = json.loads(cli(*run, "here", "--command", "echo no", env=token).stdout)
        assert (there["passed"], there["total"], here["passed"]) == (1, 2, 1)
        assert "1/2 passed" in (tmp_path / "run.md").read_text()

        decision = json.loads(cli("gate", "here", "--baseline", "there", *remote, env=token, code=1).stdout)
        assert [lane["lane"] for lane in decision["lanes"] if lane["state"] == "fail"] == ["regression"]
        opened = json.loads(service.get(f"/api/runs/{here['run_id']}/cases/a/1", allowed)[1])
        assert opened["result"]["answer"] == {"output": "no"}
        assert opened["result"]["latency_ms"] > 0
        edit = b'{"ids": ["b"], "set": {"enabled": false}}'
        with urlopen(
            Request(f"{service.url}/api/datasets/golden/cases", edit, allowed | JSON, method="PATCH")
        ) as edited:
            assert json.load(edited)[0]["enabled"] is False
        assert (
            service.get("/api/datasets/golden/export?format=csv&state=disabled", allowed)[1].split()[1]
            == "b,q,no,false"
        )
        with urlopen(
            Request(f"{service.url}/api/datasets/golden/export?format=inspect", headers=allowed)
        ) as exported:
            assert exported.headers["Tracegrade-Left-Out"].startswith("left out: 1 case not enabled")
        assert "/api/gate" in service.get("/api/openapi.json", allowed)[1]
        assert service.post("/api/releases", b'{"version": "here"}', headers=allowed)[0] == 409

        override = {"version": "here", "override": "urgent"}
        assert service.post("/api/releases", json.dumps(override).encode(), headers=allowed)[0] == 400
        proxied = allowed | {"X-Forwarded-User": "proxied"}
        for headers in (allowed, proxied):
            service.post("/api/releases", json.dumps(override | {"by": "typed"}).encode(), headers=headers)
        service.post("/releases", b"version=here&reason=urgent&by=typed", FORM, proxied)
        releases = json.loads(service.get("/api/releases", allowed)[1])
        assert [release["actor"] for release in releases] == ["proxied", "proxied", "typed"]
        assert releases[0]["runs"] == [here["run_id"]]


def test_look_alikes_leave_out_sums_with_other_numbers(cli, tmp_path):
    asked = [
        "How do I reset my password?",
        "How can I reset my password?",
        "Is 7919 prime?",
        "Is 7917 prime?",
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"input": text}) for text in asked))
    cli("dataset", "import", "a", tmp_path / "a.jsonl")
    [alike] = json.loads(cli("dataset", "alike", "a", "--json").stdout)["sets"]
    assert [case["request"] for case in alike] == asked[:2]
