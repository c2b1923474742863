"""Runs the tutorial's `console` blocks, and checks the output that they show."""

import os
import re
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.process import REPOSITORY, Server, free_port, run
from tests.support.waiting import eventually

# These only read, and show what `serve` does in its own time.
RETRIED = ("tracegrade status", "tracegrade explain", "tracegrade dataset export")


class Background(Server):
    def __init__(self, line, port, cwd, env):
        super().__init__(port)
        self.line, self.cwd, self.env = line, cwd, env

    def command(self):
        return ["bash", "-c", f"exec {self.line}"]


def steps(text):
    """Each command, with the output shown under it."""
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            yield step.split("\n", 1)


def check(command, shown, folder, env):
    printed = run("bash", "-o", "pipefail", "-c", command, cwd=folder, env=env)
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("…"))
    assert re.fullmatch(pattern, " ".join(printed.split())), f"$ {command}\n{printed}"
    return True


def test_the_tutorial_goes_from_a_first_trace_to_a_released_fix(database_url, tmp_path):
    folder = shutil.copytree(REPOSITORY / "examples/shop", tmp_path / "shop")
    ports = {"8400": free_port(), "4318": free_port()}
    text = re.sub(
        "|".join(ports), lambda port: str(ports[port[0]]), (REPOSITORY / "docs/tutorial.md").read_text()
    )
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TRACEGRADE_DATABASE_URL": database_url,
        "TRACEGRADE_HOME": str(tmp_path / "home"),
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{ports['4318']}",
        # Set from the start, so that no edit of the tutorial can make this test call a hosted model.
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{ports['8400']}",
    }
    with ExitStack() as servers:
        for command, shown in steps(text):
            if command.endswith("&"):
                [port] = [port for port in ports.values() if str(port) in command]
                servers.enter_context(Background(command.removesuffix("&"), port, folder, env))
            elif command.startswith("export "):
                env.update(pair.split("=", 1) for pair in command.split()[1:])
            elif command.startswith(RETRIED):
                eventually(lambda step=(command, shown): check(*step, folder, env), every=1)
            else:
                check(command, shown, folder, env)
    assert command == "tracegrade release activate v2"
