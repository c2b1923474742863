"""CPU time of reading plain records, filtering and redaction. Run: python bench/records.py"""

import csv
import io
import json
import time
from collections.abc import Callable

from tracegrade.core.reading.payload import decode_payload, decode_stream
from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.core.traces.filters import Filter
from tracegrade.core.traces.model import Document, Message, ToolCall, Trace
from tracegrade.core.traces.paths import JsonPath

PROSE = "Order 58213907 of 2027-01-02 came to $1,299.00, and it should reach you within 3 working days.\n"
PRIVATE = "Write to ana@shop.example or call +1 415 555 0132 about the card 4111 1111 1111 1111. "
ROWS = 2000


def record(number: int) -> dict[str, object]:
    return {
        "trace_id": f"{number:032x}",
        "time": "2027-01-02T10:00:00Z",
        "service": "support-bot",
        "user_id": f"user-{number % 50}",
        "model": "small",
        "input": PROSE * 2,
        "output": PROSE * 4,
        "input_tokens": 311,
        "output_tokens": 23,
        "duration_ms": 950,
    }


def kept_trace(question: str = PROSE) -> Trace:
    """About 8 KB as JSON."""
    return Trace(
        trace_id="4db3",
        service="support-bot",
        user_id="user-17",
        session_id="session-4",
        model="small",
        input=question,
        output=PROSE * 8,
        messages=[Message("system", PROSE * 20), Message("user", question), Message("assistant", PROSE * 8)],
        tool_calls=[ToolCall("find_order", {"id": "58213907", "items": True}, PROSE * 4) for _ in range(2)],
        documents=[Document(f"doc-{number}", PROSE * 10) for number in range(3)],
        attributes={f"app.setting_{number}": "standard" for number in range(12)},
    )


def microseconds(work: Callable[[], object], items: int = 1) -> float:
    """For each item, in the best of five rounds."""
    best = float("inf")
    for _ in range(5):
        start, runs = time.process_time(), 0
        while (spent := time.process_time() - start) < 0.1:
            for _ in range(10 if runs > 10 else 1):
                work()
                runs += 1
        best = min(best, spent / runs)
    return best * 1e6 / items


def reading(data: bytes, name: str) -> Callable[[], object]:
    return lambda: sum(len(batch.fragments) for batch in decode_stream(io.BytesIO(data), name, None))


def main() -> None:
    records = [record(number) for number in range(ROWS)]
    table = io.StringIO()
    writer = csv.DictWriter(table, list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    one, lines = json.dumps(records[0]).encode(), "\n".join(map(json.dumps, records)).encode()
    clean, private = kept_trace(), kept_trace(PRIVATE)
    where = Filter({"service": "support-bot", "model": ["small", "large"], "tool": "find_order"})
    path = JsonPath("$.tool_calls[0].arguments.id")
    redactor = Redactor(RedactionRules(), b"key")
    prose, dense = PROSE * (2**21 // len(PROSE)), PRIVATE * (2**17 // len(PRIVATE))
    results = {
        "a Kafka record": microseconds(lambda: decode_payload(one, None)),
        "a record in JSON Lines": microseconds(reading(lines, "a.jsonl"), ROWS),
        "a record in a JSON array": microseconds(reading(json.dumps(records).encode(), "a.json"), ROWS),
        "a record in CSV": microseconds(reading(table.getvalue().encode(), "a.csv"), ROWS),
        "a filter of three fields": microseconds(lambda: where.matches(clean)),
        "a JSONPath of four steps": microseconds(lambda: path.find(clean)),
        "redacting 8 KB with nothing to find": microseconds(lambda: redactor.trace(clean)),
        "redacting 8 KB with three values, twice each": microseconds(lambda: redactor.trace(private)),
        "redacting a KB of a 2 MB prompt": microseconds(lambda: redactor.text(prose), 2048),
        "redacting a KB that is all private values": microseconds(lambda: redactor.text(dense), 128),
    }
    for name, cost in results.items():
        print(f"{name:46}{cost:9.1f} µs")


if __name__ == "__main__":
    main()
