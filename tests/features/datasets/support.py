"""Short ways to make datasets and runs."""

import io
import json

from tracegrade.core.actor import Actor
from tracegrade.core.cases.files import file_rows, read_cases
from tracegrade.core.runs.plan import RunPlan
from tracegrade.features.datasets.library import edit_cases, export_cases, import_cases
from tracegrade.features.runs.execution import execute
from tracegrade.features.runs.lifecycle import create_run, start_run

TESTER = Actor("tester")
GRADERS = """
graders:
  right: {type: exact}
  polite: {type: contains, text: rude, negate: true}
"""


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def parse(text, name="cases.jsonl"):
    return read_cases(file_rows(io.BytesIO(text.encode() if isinstance(text, str) else text), name))


def numbered(count, **fields):
    return [{"id": f"c{n}", "input": f"question {n}", "expected": "yes", **fields} for n in range(count)]


def answers(*outputs):
    """Recorded outputs for `numbered` cases. None leaves one out."""
    return {f"c{n}": {"id": f"c{n}", "output": text} for n, text in enumerate(outputs) if text is not None}


async def load(runtime, cases, name="golden", replace=False):
    return await import_cases(runtime.db, runtime.redactor, name, parse(lines(cases)), TESTER, replace)


async def export(runtime, name, version=None, **options):
    return await export_cases(runtime.db, runtime.config, name, version, **options)


async def edit(runtime, name, ids, changes, unset=()):
    return await edit_cases(runtime, name, ids, changes, TESTER, unset)


def plan(source, version="v1", graders=("right",), dataset="golden", category=None):
    return RunPlan(dataset, version, source, graders, category=category)


async def start(runtime, source, *args, **options):
    return await create_run(runtime, runtime.db, plan(source, *args, **options), TESTER)


async def run(runtime, source, *args, **options):
    started = await start(runtime, source, *args, **options)
    return await execute(runtime, started, source if isinstance(source, dict) else None)


async def report(runtime, source, *args, **options):
    return await start_run(runtime, plan(source, *args, **options), TESTER)


async def everything_stored(db):
    tables = await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return "".join(
        [row[0] for (table,) in tables for row in await db.fetch(f"SELECT t::text FROM {table} t")]
    )
