"""Coverage-guided fuzzing of every parser. Run: pip install atheris; python -m bench.fuzz [TARGET ...]

Any input may be refused with BadInput or a Rejection. Anything else that is raised is a finding, and so is a
result that cannot be stored, an input that takes too long, and too much memory.
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import re
import resource
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(include=["tracegrade"]):
    from bench.fuzz_targets import TARGETS
    from tracegrade.core.errors import BadInput

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

MAX_INPUT_BYTES = 32 * 1024
MAX_SECONDS_AN_INPUT = 30
MAX_MEMORY_MB = 1024

ODD_VALUES = [
    *(None, True, 0, -1, 0.5, 2**31, 2**63, 10**30, 10**400, 1e308, 5e-324, float("nan"), float("inf")),
    *("", " ", "\x00", "\ud800", "²", "٣", "İ", "-1", "1e999", "9" * 5000, "x" * 3000, "{", "[]", "null"),
    *([], {}, [[]], [None], [{}], {"": None}, json.loads("[" * 120 + "]" * 120)),
]


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Flipped bytes seldom get past a JSON or protobuf parser, so most changes are made to values."""
    rng = random.Random(seed)
    if rng.random() < 0.7:
        for change in (_change_json, _change_spans):
            try:
                return change(data, rng)[:max_size]
            except (ValueError, IndexError, RecursionError, DecodeError):
                continue
    return bytes(atheris.Mutate(data, max_size))


def _change_json(data: bytes, rng: random.Random) -> bytes:
    root = [json.loads(data)]
    places = list(_places(root))
    (container, key), (other, other_key) = rng.choice(places), rng.choice(places)
    value, choice = container[key], rng.random()
    if isinstance(value, str) and value.startswith(("{", "[")) and choice < 0.8:
        container[key] = _change_json(value.encode(), rng).decode()
    elif isinstance(value, str) and choice < 0.3:
        container[key] = atheris.Mutate(value.encode(), len(value.encode()) + 20).decode(errors="replace")
    elif choice < 0.7:
        container[key] = rng.choice(ODD_VALUES)
    elif choice < 0.9:
        container[key] = json.loads(json.dumps(other[other_key]))
    else:
        del container[key]
    return json.dumps(root[0]).encode()


def _places(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _change_spans(data: bytes, rng: random.Random) -> bytes:
    request = TracesData.FromString(data)
    spans = [span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans]
    span, other, choice = rng.choice(spans), rng.choice(spans), rng.random()
    attributes = rng.choice([span, span, *span.events]).attributes
    pair = rng.choice(attributes)
    if choice < 0.05:
        span.parent_span_id = other.span_id
    elif choice < 0.1:
        setattr(span, rng.choice(["start_time_unix_nano", "end_time_unix_nano"]), rng.choice([0, 2**64 - 1]))
    elif choice < 0.2:
        pair.key = rng.choice(other.attributes).key
    elif choice < 0.3:
        attributes.remove(pair)
    elif choice < 0.8 and pair.value.string_value.startswith(("{", "[")):
        pair.value.string_value = _change_json(pair.value.string_value.encode(), rng).decode()
    else:
        odd = rng.choice([*ODD_VALUES, b"\xff"])
        kind = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}.get(type(odd))
        setattr(pair.value, f"{kind or 'string'}_value", odd if kind else json.dumps(odd))
    return request.SerializeToString()


def fuzz(name: str, seconds: int, directory: Path) -> None:
    """Runs in a child, since libFuzzer ends its process. Each place that raises is saved once."""
    target: Callable[[bytes], None] = TARGETS[name].run
    corpus, found = directory / "corpus", set()
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)

    def run(data: bytes) -> None:
        try:
            target(data)
        except BadInput:
            pass
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if "-packages" not in f.filename]
            place = f"{type(error).__name__}-{Path(frames[-1].filename).stem}-{frames[-1].lineno}"
            if place not in found:
                found.add(place)
                (directory / f"finding-{place}").write_bytes(data)
                traceback.print_exc()

    os.dup2((log := (directory / "log").open("w")).fileno(), sys.stderr.fileno())
    options = {
        "max_total_time": seconds,
        "max_len": MAX_INPUT_BYTES,
        "timeout": MAX_SECONDS_AN_INPUT,
        "rss_limit_mb": MAX_MEMORY_MB,
        "artifact_prefix": directory / "finding-",
        "print_final_stats": 1,
    }
    with log:
        arguments = [name, str(corpus), *(f"-{key}={value}" for key, value in options.items())]
        atheris.Setup(arguments, run, custom_mutator=mutate)
        atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    parser.add_argument("--out", type=Path, help="keeps corpora, logs and findings between runs")
    parser.add_argument("--replay", type=Path, help="run the one target on this finding")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - TARGETS.keys():
        parser.error(f"there is no target {min(unknown)}")
    if arguments.replay:
        TARGETS[arguments.targets[0]].run(arguments.replay.read_bytes())
        return 0
    logging.disable()
    out, failed, spent = arguments.out or Path(tempfile.mkdtemp(prefix="fuzz-")), False, 0.0
    for name in arguments.targets or TARGETS:
        for stale in (out / name).glob("finding-*"):
            stale.unlink()
        child = multiprocessing.get_context("fork").Process(
            target=fuzz, args=(name, arguments.seconds, out / name)
        )
        child.start()
        child.join()
        before, spent = spent, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        log = (out / name / "log").read_text(errors="replace")
        runs, edges = re.findall(r"executed_units: (\d+)", log), re.findall(r"cov: (\d+)", log)
        findings = sorted((out / name).glob("finding-*"))
        failed |= bool(findings or child.exitcode)
        print(
            f"{name:14} {int(runs[-1]) if runs else 0:>9,} runs {edges[-1] if edges else 0:>5} edges "
            f"{spent - before:4.0f} s CPU {len(findings):3} findings",
            *findings,
            sep="\n  ",
            flush=True,
        )
    return failed


if __name__ == "__main__":
    sys.exit(main())
