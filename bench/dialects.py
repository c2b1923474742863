"""CPU time to decode and read a trace: the workload, then one recorded tool loop from each emitter.

    python -m bench.dialects

"Brief" is what code graders on the output need; "full" adds messages, tool calls, documents and attributes.
The large trace holds the recorded one's spans ten times over. Columns after the size are µs a kilobyte.
"""

import time
from collections import defaultdict
from pathlib import Path

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import workload
from tracegrade.core.reading.otlp.requests import Format, Signal, decode_otlp
from tracegrade.core.reading.reader import read_trace
from tracegrade.core.traces.model import DETAILS, Fragment

CASES = Path(__file__).parents[1] / "tests" / "data" / "traces"
Requests = list[tuple[bytes, Signal, Format]]


def read_all(requests: Requests, details: frozenset[str]) -> int:
    traces: defaultdict[str, list[Fragment]] = defaultdict(list)
    for request in requests:
        for fragment in decode_otlp(*request).fragments:
            traces[fragment.trace_id].append(fragment)
    for fragments in traces.values():
        read_trace(fragments, details)
    return len(traces)


def microseconds(requests: Requests, details: frozenset[str]) -> float:
    """For one trace: the best of several rounds."""
    rounds = []
    for _ in range(7):
        began, traces = time.process_time(), 0
        while (spent := time.process_time() - began) < 0.01:
            traces += read_all(requests, details)
        rounds.append(spent / traces * 1e6)
    return min(rounds)


def repeated(folder: Path, times: int) -> Requests:
    """Requests with the folder's spans and log records `times` over, each copy later than the last."""
    spans, logs = ExportTraceServiceRequest(), ExportLogsServiceRequest()
    for copy in range(times):
        more_spans = ExportTraceServiceRequest.FromString(joined(folder))
        for span in (
            s for each in more_spans.resource_spans for scope in each.scope_spans for s in scope.spans
        ):
            span.span_id = bytes([copy]) + span.span_id[1:]
            span.parent_span_id = span.parent_span_id and bytes([copy]) + span.parent_span_id[1:]
            span.start_time_unix_nano += copy * 10**11
            span.end_time_unix_nano += copy * 10**11
        more_logs = ExportLogsServiceRequest.FromString(joined(folder / "logs"))
        for log in (
            r for each in more_logs.resource_logs for scope in each.scope_logs for r in scope.log_records
        ):
            log.span_id = bytes([copy]) + log.span_id[1:]
        spans.MergeFrom(more_spans)
        logs.MergeFrom(more_logs)
    return [(spans.SerializeToString(), "traces", "protobuf"), (logs.SerializeToString(), "logs", "protobuf")]


def joined(folder: Path) -> bytes:
    return b"".join(path.read_bytes() for path in sorted(folder.glob("*.pb")))


def measure(requests: Requests) -> tuple[float, float, float]:
    """Kilobytes, and brief and full microseconds a kilobyte."""
    size = sum(len(request[0]) for request in requests) / 1000
    return size, microseconds(requests, frozenset()) / size, microseconds(requests, DETAILS) / size


def main() -> None:
    print("| Workload | Brief µs a trace | Full µs a trace |\n|---|---|---|")
    for count in (100, 1):
        requests: Requests = [(workload.build_request(range(count)), "traces", "protobuf")]
        brief, full = microseconds(requests, frozenset()), microseconds(requests, DETAILS)
        print(f"| {count} a request | {brief:.0f} | {full:.0f} |")

    print("\n| Emitter | KB | Brief | Full | x10 brief | x10 full | JSON brief | JSON full |")
    print("|---" * 8 + "|")
    rows = []
    for folder in sorted(CASES.glob("*/tool_loop")):
        size, *usual = measure(repeated(folder, 1))
        files = sorted(folder.with_name("tool_loop_json").glob("[0-9]*.json"))
        as_json = measure([(path.read_bytes(), "traces", "json") for path in files])
        rows.append([*usual, *measure(repeated(folder, 10))[1:], *as_json[1:]])
        print(f"| {folder.parent.name} | {size:.1f} |", *(f"{cost:.1f} |" for cost in rows[-1]))
    print(
        "| Slowest over fastest | |",
        *(f"{max(costs) / min(costs):.1f}x |" for costs in zip(*rows, strict=True)),
    )


if __name__ == "__main__":
    main()
