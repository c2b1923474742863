"""The demo's tour: real commands, one after another, in a folder and database of their own."""

import os
import shlex
import time
from collections.abc import Iterable
from contextlib import chdir
from importlib.resources import files
from pathlib import Path

import msgspec
import typer

from tracegrade.cli.main import build_app
from tracegrade.cli.shell import with_runtime
from tracegrade.demo import bot
from tracegrade.features.datasets.library import export_cases
from tracegrade.features.storage import fresh_private_database

_DATASET = "support-regressions"
_HOURS, _CANARY_HOURS, _RECALL_HOURS = 12, 2, 3


def give_tour(folder: Path, *, judge: bool, serve: bool, port: int) -> None:
    # Whatever else is configured, the demo must not touch it.
    for name in [name for name in os.environ if name.startswith("TRACEGRADE_")]:
        del os.environ[name]
    os.environ["TRACEGRADE_HOME"] = str(folder)
    os.environ["TRACEGRADE_VECTORS"] = "ngrams"  # so that it downloads nothing
    with fresh_private_database(folder), chdir(folder):
        _prepare(folder, judge)
        _say(
            f"A support bot ran well for {_HOURS - _CANARY_HOURS} hours. Then half of its customers got v2. "
            "Grade its traffic:"
        )
        _run("ingest traffic.jsonl --own-time")
        _say("Alerts fired with no threshold set. Those on failures and latency name their cause:")
        _run("status")
        _say("The canary is worse than the stable version, and would be rolled back:")
        _run("canary support --field attributes.version --stable v1 --candidate v2")
        _say("It fails on questions about money:")
        _run(f"failures support --since {_CANARY_HOURS}h --by demo")
        _say("Customers also began to ask about something new, which no pass rate shows:")
        _run("topics support")
        _say("The failures were redacted, merged where alike, and harvested:")
        _run("dataset list")
        cases = with_runtime(None, lambda runtime: export_cases(runtime.db, runtime.config, _DATASET))
        for version, story in (("v2", "The gate would have stopped v2:"), ("v3", "The fix, v3, passes:")):
            _say(story)
            _write(
                Path(f"{version}.jsonl"), ({"id": c["id"]} | bot.reply(c["input"], version) for c in cases)
            )
            _run(f"run {_DATASET} --version {version} --outputs {version}.jsonl --by demo")
            _run(f"gate {version}")
        address = f"http://127.0.0.1:{port}/"
        if serve:
            _say(f"The console is at {address} until you press Ctrl-C.")
            os.environ["TRACEGRADE_LOG_LEVEL"] = "WARNING"
            build_app()(["serve", "--port", str(port)], standalone_mode=False)
        else:
            _say(f"Run `tracegrade demo --serve` to see all this in the console, at {address}")


def _prepare(folder: Path, judge: bool) -> None:
    config = files("tracegrade.demo").joinpath("tracegrade.yaml").read_text("utf-8")
    if judge:
        config = config.replace("graders: [no-apology,", "graders: [helpful, no-apology,")
    (folder / "tracegrade.yaml").write_text(config, "utf-8")
    _write(folder / "traffic.jsonl", bot.history(time.time(), _HOURS, _CANARY_HOURS, _RECALL_HOURS))


def _write(path: Path, records: Iterable[object]) -> None:
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))


def _say(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


def _run(command: str) -> None:
    typer.secho(f"\n$ tracegrade {command}", fg="cyan")
    if code := build_app()(shlex.split(command), standalone_mode=False):
        typer.secho(f"(exit code {code})", fg="red")
