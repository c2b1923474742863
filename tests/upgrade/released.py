"""The first release's own code, taken from git history and run as subprocesses."""

import json
import os
import subprocess

from tests.support.process import REPOSITORY, MissingTool, run
from tests.support.service import TRACEGRADE

RELEASE = "46b18bc"
JUDGE = "helpful"  # it sees redacted traces, and the detectors have changed since


def unpack_release(folder):
    """Returns the variables under which `python -m tracegrade` is the released program."""
    archive = folder / "release.tar"
    command = ["git", "-C", REPOSITORY, "archive", "--output", archive, RELEASE, "service"]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        raise MissingTool(f"commit {RELEASE} is not in this clone: run `git fetch --unshallow`")
    run("tar", "-xf", archive, "-C", folder)
    env = {"PYTHONPATH": str(folder / "service")}
    imported = run(TRACEGRADE[0], "-c", "import tracegrade; print(tracegrade.__file__)", env=os.environ | env)
    assert imported.startswith(str(folder))
    return env


def command(service, *args):
    """Runs `tracegrade` with a service's code, configuration and database."""
    return run(*TRACEGRADE, *args, env=service.env, cwd=service.folder)


def get(service, path):
    status, text = service.get(path)
    assert status == 200, f"{path}: {status} {text}"
    return json.loads(text)


def post(service, path, body):
    status, text = service.post(path, json.dumps(body).encode())
    assert status < 300, f"{path}: {status} {text}"
    return json.loads(text)


def counts(service, monitor):
    """Passes, failures and verdicts of neither kind, for each of the monitor's graders, over its versions."""
    series = [each for each in get(service, "/api/status")["series"] if each["monitor"] == monitor]
    totals = {}
    for each in series:
        assert each["current"] or each["grader"] == JUDGE, "a code grader's version changed"
        own = each["passed"], each["failed"], each["unknown"] + each["errors"]
        totals[each["grader"]] = tuple(map(sum, zip(own, totals.get(each["grader"], (0, 0, 0)), strict=True)))
    return totals
