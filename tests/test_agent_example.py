"""The loop of examples/agent, on a real pydantic-ai agent, with the package installed as users have it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from bench.peers.environments import Peer
from tests.support.marks import slow
from tests.support.process import Server, run
from tests.support.service import Service
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples/agent"
PYDANTIC_AI = Peer("pydantic-ai-slim", "2.85.0", ("pydantic-ai-slim[openai]", "pytest", str(ROOT)))


class Model(Server):
    def command(self):
        return [sys.executable, EXAMPLE / "model.py", self.port]


@slow
def test_a_production_failure_becomes_a_test_that_passes_after_the_fix(database_url, tmp_path):
    programs = PYDANTIC_AI.programs()
    run(
        programs / "pip",
        "install",
        "--no-deps",
        "--force-reinstall",
        ROOT,
        env=os.environ | {"PYTHONPATH": ""},
    )
    folder = shutil.copytree(EXAMPLE, tmp_path / "agent")
    with Model() as model:
        env = os.environ | {
            "OPENAI_BASE_URL": f"http://{model.address}/v1",
            "OPENAI_API_KEY": "dummy",
            "PYTHONPATH": "",
        }

        def program(name, *arguments, **more):
            command = [programs / name, *arguments]
            return subprocess.run(
                command, cwd=folder, env=env | more, capture_output=True, text=True, check=False
            )

        with Service((EXAMPLE / "tracegrade.yaml").read_text(), database_url) as service:
            questions = ("Where is order 1043?", "Has my order #1042 left yet?")
            served = program("python", "agent.py", *questions, OTEL_EXPORTER_OTLP_ENDPOINT=service.url)
            assert served.stdout == "Your order is being packed.\nSorry, I cannot find that order.\n", (
                served.stderr
            )
            eventually(lambda: "#1042" in service.get("/api/datasets/regressions/export")[1])
            exported = program("tracegrade", "dataset", "export", "regressions", "--server", service.url)
            (folder / "regressions.jsonl").write_text(exported.stdout)

        before = program("pytest")
        assert before.returncode == 1, before.stdout + before.stderr
        assert "1 failed" in before.stdout
        assert "output: Sorry, I cannot find that order." in before.stdout

        source = folder / "agent.py"
        source.write_text(source.read_text().replace("get(number,", 'get(number.lstrip("#"),'))
        after = program("pytest")
        assert after.returncode == 0, after.stdout
        assert "1 passed" in after.stdout
