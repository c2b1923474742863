"""A run of recorded cases with three code graders, beside pydantic-evals' `Dataset.evaluate`.

    python -m bench.runs [--cases 100000] [--tests 5000]

tracegrade is timed as whole commands: start-up, reading the outputs, redaction and storage in a private
PostgreSQL are included. The peer's time is `evaluate` alone, which stores nothing. The pytest plugin
is timed beside a parametrized test that only compares two strings.
"""

import argparse
import json
import os
import resource
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.measuring import timed_command
from bench.peers.environments import PYDANTIC_EVALS
from tests.support.process import run
from tracegrade.adapters.store.local.cluster import private_cluster

CONFIG = r"""
graders:
  right: {type: exact}
  length: {type: range, measure: length, min: 1, max: 4000}
  names-order: {type: regex, pattern: '[Oo]rder \d+'}
"""

TESTS = """
import json, pytest

cases = [json.loads(line) for line in open("some.jsonl")]
right = {case["id"]: case["expected"] for case in cases}
"""
PLAIN_TEST = """
@pytest.mark.parametrize("case", cases, ids=right)
def test_it(case):
    assert right[case["id"]] == case["expected"]
"""
MARKED_TEST = """
@pytest.mark.tracegrade("some.jsonl", ["right", "length", "names-order"])
def test_it(case):
    case.check(lambda request: right[request["id"]])
"""


def write_workload(folder: Path, count: int) -> None:
    (folder / "tracegrade.yaml").write_text(CONFIG)
    (folder / "warm-up.jsonl").write_text('{"input": ""}')
    with (folder / "cases.jsonl").open("w") as cases, (folder / "outputs.jsonl").open("w") as outputs:
        for number in range(count):
            expected = f"Order {number} left our warehouse today, and should reach you within 3 working days."
            question = f"Where is my order {number}? I have heard nothing since last week."
            case = {
                "id": f"case-{number}",
                "input": question,
                "expected": expected,
                "category": f"c{number % 8}",
            }
            print(json.dumps(case), file=cases)
            output = expected if number % 10 else "Sorry, I cannot help with that."
            print(json.dumps({"id": case["id"], "output": output}), file=outputs)


def timed(folder: Path, database_url: str, *arguments: str) -> dict[str, float]:
    env = {"TRACEGRADE_DATABASE_URL": database_url}
    cost, printed = timed_command(*arguments, "--json", folder=folder, env=env)
    return json.loads(printed) | cost._asdict()


def pytest_cpu(folder: Path, test: str, count: int) -> float:
    with (folder / "cases.jsonl").open() as cases:
        (folder / "some.jsonl").write_text("".join(islice(cases, count)))
    (folder / "test_cases.py").write_text(TESTS + test)
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run(
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "tracegrade.pytest_plugin",
        "test_cases.py",
        cwd=folder,
        env=env,
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--tests", type=int, default=5000)
    options = parser.parse_args()

    with TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        write_workload(folder, options.cases)
        graded = ("--version", "v1", "--grader", "right,length,names-order", "--outputs", "outputs.jsonl")
        with private_cluster(folder / "home") as url:
            timed(folder, url, "dataset", "import", "warm-up", "warm-up.jsonl")  # creates the tables
            results = {
                "dataset import": timed(folder, url, "dataset", "import", "bench", "cases.jsonl"),
                "run DATASET": timed(folder, url, "run", "bench", *graded),
                "run FILE (import and run)": timed(folder, url, "run", "cases.jsonl", *graded),
            }
        results["run FILE --save (no database)"] = timed(
            folder, "", "run", "cases.jsonl", *graded, "--save", "run.jsonl"
        )
        tests = {
            count: [pytest_cpu(folder, test, count) for test in (PLAIN_TEST, MARKED_TEST)]
            for count in (options.tests // 10, options.tests)
        }
        peer = json.loads(PYDANTIC_EVALS.run("pydantic_dataset.py", folder))
        assert peer["passed"] == results["run DATASET"]["passed"], "the two did not grade alike"
        results[str(PYDANTIC_EVALS)] = peer

    print(f"{options.cases:,} cases; CPU leaves out PostgreSQL's")
    for label, result in results.items():
        ratios = f"{peer['seconds'] / result['seconds']:6.1f}x{peer['cpu'] / result['cpu']:6.1f}x by CPU"
        speed = ratios if label.startswith("run") else ""
        print(f"{label:30}{result['seconds']:8.2f} s{result['cpu']:8.2f} s CPU{speed}")
    for count, (plain, marked) in tests.items():
        print(f"pytest, {count:,} tests: {plain:.2f} s CPU plain, {marked:.2f} s with the plugin")


if __name__ == "__main__":
    main()
