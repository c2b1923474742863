"""A run of recorded cases with three code graders, beside pydantic-evals' `Dataset.evaluate`.

    python -m bench.runs [--cases 100000]

tracegrade is timed as whole commands: start-up, reading the outputs, redaction and storage in a private
PostgreSQL are included. The peer's time is `evaluate` alone, which stores nothing.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.measuring import timed_command
from bench.peers.environments import PYDANTIC_EVALS
from tracegrade.adapters.store.local.cluster import private_cluster

CONFIG = r"""
graders:
  right: {type: exact}
  length: {type: range, measure: length, min: 1, max: 4000}
  names-order: {type: regex, pattern: '[Oo]rder \d+'}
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=100_000)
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
        peer = json.loads(PYDANTIC_EVALS.run("pydantic_dataset.py", folder))
        assert peer["passed"] == results["run DATASET"]["passed"], "the two did not grade alike"
        results[str(PYDANTIC_EVALS)] = peer

    print(f"{options.cases:,} cases; CPU leaves out PostgreSQL's")
    for label, result in results.items():
        speed = f"{peer['seconds'] / result['seconds']:6.1f}x" if label.startswith("run") else ""
        print(f"{label:28}{result['seconds']:8.2f} s{result['cpu']:8.2f} s CPU{speed}")


if __name__ == "__main__":
    main()
