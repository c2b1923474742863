"""What default redaction leaves of customers' details, and what it replaces wrongly. It takes the data's folder.

Run: python -m bench.redaction ../shared/public

The rules were tuned on the even halves: of tau-bench's task ids, and of banking77's rows.
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter
from datetime import date
from pathlib import Path

import msgspec

from tracegrade.core.reading.records.record import trace_from_record
from tracegrade.core.redaction.redactor import RedactionRules, Redactor

REDACTOR = Redactor(RedactionRules(), b"bench")
KINDS = {"first_name": "names", "last_name": "names", "dob": "birth dates"}
KINDS |= dict.fromkeys(("address1", "address2", "zip"), "addresses")
FIELD = re.compile(rf'"({"|".join(KINDS)})\\?": ?\\?"([^"\\]+)')
USER_ID = re.compile(r'"user_id\\?": ?\\?"([a-z]+)_([a-z]+)_\d{4}')
# Flights, reservations, payment methods and the tools' names.
MUST_SURVIVE = re.compile(
    r"\bHAT\d{3}\b|\b(?=\w*[A-Z])(?=\w*\d)[A-Z\d]{6}\b|\w+_\d{7}\b|\b2024-\d\d-\d\d|\"[A-Z]{3}\\?\""
)


def rows(path):
    with gzip.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def details_of(task_rows):
    """A task's customer and passengers, from all its trials and from the task itself, which no trace holds."""
    text = json.dumps(task_rows)
    details = {(KINDS[key], value) for key, value in FIELD.findall(text)}
    return details | {("names", name.title()) for pair in USER_ID.findall(text) for name in pair}


def spellings(kind, value):
    if kind == "birth dates":
        day = date.fromisoformat(value)
        month = rf"{day:%b}[a-z]*"
        return rf"{value}|{month} 0?{day.day}\w*,? {day.year}|{day.day}\w* (of )?{month},? {day.year}|{day:%m/%d/%Y}"
    # In lower case too, as in a user id. Upper case would count the airport MIA.
    return rf"(?<![A-Za-z\d])({re.escape(value)}|{re.escape(value.lower())})(?![A-Za-z\d])"


def text_of(trace):
    return msgspec.json.encode(trace).decode().replace("\\n", " ")


def airline(folder, half):
    """Counts of occurrences, and of each conversation's distinct values, before and after."""
    counts = Counter()
    everything = [
        row for row in rows(folder / "tau-bench-airline/trajectories.jsonl.gz") if row["task_id"] % 2 == half
    ]
    for row in everything:
        trace = trace_from_record({"trace_id": "t", "messages": row["traj"]})
        started = time.process_time()
        redacted = REDACTOR.trace(trace)
        counts["seconds"] += time.process_time() - started
        counts["traces"] += 1
        counts["unstable"] += REDACTOR.trace(redacted) != redacted
        before, after = text_of(trace), text_of(redacted)
        counts["bytes"] += len(before)
        counts["damaged"] += MUST_SURVIVE.findall(before) != MUST_SURVIVE.findall(after) or [
            call.name for call in trace.tool_calls
        ] != [call.name for call in redacted.tool_calls]
        for kind, value in details_of([each for each in everything if each["task_id"] == row["task_id"]]):
            for when, text in (("before", before), ("after", after)):
                found = len(re.findall(spellings(kind, value), text))
                counts[kind, "occurrences", when] += found
                counts[kind, "values", when] += bool(found)
    return counts


def banking(folder, half):
    """The requests that changed, and how many there are. They hold no personal data."""
    texts = [row["text"] for row in rows(folder / "banking77/requests.jsonl.gz")][half::2]
    traces = (trace_from_record({"trace_id": "t", "input": text}) for text in texts)
    return sum(REDACTOR.trace(trace) != trace for trace in traces), len(texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", type=int, choices=(0, 1), help="only the even or the odd one")
    arguments = parser.parse_args()
    for half in (0, 1) if arguments.half is None else [arguments.half]:
        counts = airline(arguments.folder, half)
        print(("Tuning half", "Held-out half")[half])
        for kind in dict.fromkeys(KINDS.values()):
            for unit in ("occurrences", "values"):
                left, of = counts[kind, unit, "after"], counts[kind, unit, "before"]
                print(f"  {kind}, {unit} left: {left} of {of} ({left / of:.2%})")
        traces = counts["traces"]
        print(f"  of {traces} conversations, {counts['damaged']} lost an id or a tool's name,", end=" ")
        print(f"and {counts['unstable']} changed when redacted again")
        print(
            f"  {1000 * counts['seconds'] / traces:.1f} ms of CPU for {counts['bytes'] / traces / 1000:.0f} KB"
        )
        print("  banking77 requests changed: {} of {}".format(*banking(arguments.folder, half)))


if __name__ == "__main__":
    main()
