import json
import os
import re
import shutil
import subprocess
import sys

from tests.support.process import REPOSITORY


def test_the_documented_grader_is_one_file_and_its_registration(tmp_path):
    package = shutil.copytree(REPOSITORY / "service/tracegrade", tmp_path / "tracegrade")
    section = (REPOSITORY / "docs/extending.md").read_text().partition("## A grader")[2]
    (package / "core/grading/checks/words.py").write_text(re.search(r"```python\n(.*?)```", section, re.S)[1])
    registry = package / "core/grading/specs.py"
    registration = (
        "from tracegrade.core.grading.checks.words import WordsSpec\nGraderSpec = Annotated[WordsSpec |"
    )
    registry.write_text(registry.read_text().replace("GraderSpec = Annotated[", registration))

    (tmp_path / "tracegrade.yaml").write_text("graders: {brief: {type: words, max: 2}}")
    records = [
        {"input": "q", "output": "Yes."},
        {"input": "q", "output": "Well, it depends."},
        {"input": "q"},
    ]
    (tmp_path / "traces.jsonl").write_text("\n".join(map(json.dumps, records)))

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True
        ).stdout

    trial = json.loads(python("-m", "tracegrade", "try", "brief", "traces.jsonl", "--json"))
    assert [result["verdict"] for result in trial["results"]] == ["pass", "fail", "unknown"]
    rebuild = (
        "from tracegrade.features.rubrics.versions import rebuild_grader;"
        "print(rebuild_grader({}, 'brief', {'type': 'words', 'max': 2}).version)"
    )
    assert python("-c", rebuild).decode().strip() == trial["grader_version"]
