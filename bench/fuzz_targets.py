"""What bench/fuzz.py runs: each parser, what must hold of its result, and seeds from the tests and docs."""

import ast
import csv
import gzip
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgspec
import yaml
from pydantic import TypeAdapter

from tracegrade.adapters.llm.wire import read_completion, read_message
from tracegrade.adapters.store.database import timestamp, to_json
from tracegrade.core.cases.datasets import case_row
from tracegrade.core.cases.files import file_rows, read_cases, read_outputs, write_file
from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.loader import parse_config
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.judge_reply import read_reply
from tracegrade.core.pipeline.fragment_batch import pack, unpack
from tracegrade.core.pipeline.policy import Policy
from tracegrade.core.pipeline.topic_batches import read_batch
from tracegrade.core.reading.otlp.requests import decode_otlp
from tracegrade.core.reading.payload import decode_payload, decode_stream
from tracegrade.core.reading.reader import read_spans, read_trace
from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.core.schema import Duration
from tracegrade.core.traces.embedded_json import bounded, parse_json
from tracegrade.core.traces.filters import Filter
from tracegrade.core.traces.messages import read_conversation
from tracegrade.core.traces.model import Decoded, Fragment, Trace
from tracegrade.core.traces.paths import JsonPath
from tracegrade.core.traces.times import parse_time
from tracegrade.features.calibration.labels import read_labels
from tracegrade.features.lanes import evidence
from tracegrade.features.monitoring import feedback
from tracegrade.features.monitoring.submissions import read_submissions

ROOT = Path(__file__).parents[1]
REDACTOR = Redactor(RedactionRules(), b"key")
DURATION = TypeAdapter(Duration)
# Such a configuration would have the fuzzer open files or run code.
REACHES_OUT = re.compile(rb"python|file|\$ref")


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Callable[[], Iterable[bytes]]


def check_key(text: str | None) -> None:
    """Fit for an indexed text column."""
    assert text is None or ("\x00" not in text and len(text.encode()) < 2700)


def check_trace(trace: Trace) -> None:
    check_key(trace.trace_id)
    assert 0 < trace.upstream_probability <= 1
    assert math.isfinite(1 / trace.upstream_probability / trace.upstream_probability)
    msgspec.json.decode(msgspec.json.encode(REDACTOR.trace(trace)), type=Trace)


def check_decoded(decoded: Decoded) -> None:
    traces: dict[str, list[Fragment]] = {}
    for payload in pack(decoded):
        for bundle in unpack(payload, "").bundles:
            for fragment in bundle.fragments:
                traces.setdefault(fragment.trace_id, []).append(fragment)
    for fragments in traces.values():
        check_trace(read_trace(fragments))
        msgspec.json.decode(msgspec.json.encode(read_spans(fragments)), type=list[Trace])


def otlp_protobuf(data: bytes) -> None:
    check_decoded(decode_otlp(data, "traces", "protobuf"))


def otlp_json(data: bytes) -> None:
    check_decoded(decode_otlp(data, "logs" if b"resourceLogs" in data else "traces", "json"))


def messages(data: bytes) -> None:
    conversation = read_conversation(_json(data))
    msgspec.json.decode(msgspec.json.encode(conversation), type=type(conversation))


def records(data: bytes) -> None:
    for decoded in decode_stream(io.BytesIO(data), "file", None):
        check_decoded(decoded)


def kafka(data: bytes) -> None:
    try:
        batch = read_batch(data, "")
        decoded = [decode_payload(data, None, signal) for signal in ("traces", "logs")]
    except BadInput as error:
        raise AssertionError("a Kafka value must never raise") from error
    for bundle in batch.bundles:
        timestamp(bundle.time)
        for fragment in bundle.fragments:
            check_key(fragment.trace_id)
    for watermark in batch.watermarks.values():
        assert not math.isnan(watermark)
    check_decoded(Decoded([fragment for each in decoded for fragment in each.fragments]))


def config(data: bytes) -> None:
    if REACHES_OUT.search(data):
        return
    parsed = parse_config(data)
    graders = build_graders(parsed)
    Redactor(parsed.redaction, b"key")
    to_json(parsed.model_dump(mode="json"))
    to_json([grader.spec for grader in graders.values()])
    to_json([Policy(name, monitor, graders).spec for name, monitor in parsed.monitors.items()])


def filters(data: bytes) -> None:
    source, traces = _json(data), _traces()[:6]
    try:
        compiled = JsonPath(source) if isinstance(source, str) else Filter(source)
    except ValueError:  # which pydantic turns into the configuration's error
        return
    for trace in traces:
        to_json(compiled.value(trace) or None if isinstance(compiled, JsonPath) else compiled.matches(trace))


def scalars(data: bytes) -> None:
    """Times, durations and judges' replies."""
    text = data.decode(errors="replace")
    with suppress(ValueError):
        to_json(parse_time(text))
    with suppress(ValueError):
        timestamp(1.8e9) - timedelta(seconds=DURATION.validate_python(text))
    for reply in (text, read_message(data).text, read_completion(data).text):
        call = read_reply(reply)
        assert call.score is None or 0 <= call.score <= 1
        to_json(call)


def redaction(data: bytes) -> None:
    text = data.decode(errors="replace")
    to_json(REDACTOR.text(REDACTOR.text(text)))
    value = _json(data)
    check_trace(Trace(trace_id="t", user_id="user-17", input=value, attributes={"user.id": value}))


def imports(data: bytes) -> None:
    """Datasets, recorded outputs, labels, evidence and feedback."""
    with suppress(BadInput):
        cases = read_cases(file_rows(io.BytesIO(data), "file"))
        for row in (case_row(case, REDACTOR) for case in cases):
            for key in (row.id, row.trace_id, row.user_key, row.session_key):
                check_key(key)
        write_file(cases, "csv")
    with suppress(BadInput):
        to_json(read_outputs(file_rows(io.BytesIO(data), "file")))
    runtime: Any = SimpleNamespace(graders={"g": SimpleNamespace(name="g", version="1")}, redactor=REDACTOR)
    for read in (
        lambda: list(read_labels(runtime, io.BytesIO(data), "file", "g", "me")),
        lambda: read_submissions(
            data, "", lambda item: evidence.EvidenceSubmission.model_validate(item).evidence()
        ),
        lambda: read_submissions(data, "", lambda item: feedback._read(item, REDACTOR)),
    ):
        with suppress(BadInput):
            to_json(read())


def _json(data: bytes) -> Any:
    try:
        return bounded(parse_json(data.decode()))
    except ValueError:
        raise BadInput("not JSON") from None


def _recorded(suffix: str) -> list[bytes]:
    """One small request of each kind of case, and then of each library."""
    paths = sorted((ROOT / "tests/data/traces").glob(f"*/*/0*.{suffix}"), key=lambda p: p.stat().st_size)
    small = [path for path in paths if path.stat().st_size < 16_000]
    chosen = {path.parent.name: path for path in small} | {path.parts[-3]: path for path in small}
    return [path.read_bytes() for path in chosen.values()]


@cache
def _traces() -> list[Trace]:
    requests = (decode_payload(data, None).fragments for data in _recorded("pb"))
    return [read_trace(fragments) for fragments in requests if fragments]


def _literals(*tests: str) -> Iterator[Any]:
    """The strings, lists and dictionaries that these tests of the core spell out."""
    for test in tests:
        for node in ast.walk(ast.parse((ROOT / "tests/core" / test).read_text())):
            if isinstance(node, ast.Constant | ast.Dict | ast.List):
                with suppress(ValueError, TypeError):
                    if len(json.dumps(value := ast.literal_eval(node))) > 4:
                        yield value


def _spelt(*tests: str) -> set[bytes]:
    texts = (value if isinstance(value, str) else json.dumps(value) for value in _literals(*tests))
    return {text.encode(errors="replace") for text in texts}


def _files(rows: list[dict[str, Any]]) -> list[bytes]:
    lines = [msgspec.json.encode(row) for row in rows]
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, list(rows[0]), extrasaction="ignore")
    writer.writeheader()
    writer.writerows({k: v if isinstance(v, str) else to_json(v) for k, v in r.items()} for r in rows[:2])
    together, table = b"\n".join(lines[:2]), sheet.getvalue()
    return [*lines, together, gzip.compress(together), table.encode(), table.encode("utf-16")]


def _records() -> list[bytes]:
    return _files(msgspec.json.decode(msgspec.json.encode(_traces()[:8])))


def _configs() -> Iterator[bytes]:
    blocks = (re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S) for page in ROOT.glob("docs/*.md"))
    for text in (*(block for page in blocks for block in page), *_literals("config/test_loader.py")):
        if isinstance(text, str) and ":" in text:
            yield text.encode(errors="replace")
            with suppress(yaml.YAMLError, TypeError, ValueError):
                yield json.dumps(yaml.safe_load(text)).encode()


def _scalars() -> Iterator[bytes]:
    yield from (b"2027-01-02T10:00:00.5+01:00", b"Sat, 02 Jan 2027 10:00:00 GMT", b"1798884000", b"1h30m")
    verdict = json.dumps({"explanation": "fine", "verdict": "pass", "score": 1})
    yield from (verdict.encode(), f"```json\n{verdict}\n```".encode())
    for reply in (
        {"content": [{"type": "text", "text": verdict}], "stop_reason": "end_turn", "usage": {}},
        {"choices": [{"message": {"content": verdict}, "finish_reason": "stop"}], "usage": {}},
    ):
        yield json.dumps(reply).encode()


def _imports() -> Iterator[bytes]:
    asked = {"input": "q", "messages": [{"role": "user", "content": "q"}], "source": {"trace_id": "t"}}
    for row in (
        {"id": "a", **asked, "output": "a", "expected": {"n": 1}, "category": "c", "graders": ["g"]},
        {"trace_id": "t", "label": "pass", "by": "me", "grader": "g", "note": "n"},
        {"scope": "s", "kind": "review", "id": "v1", "by": "me", "ok": True, "time": "2020-01-02T10:00:00Z"},
        {"trace_id": "t", "thumbs": "up", "score": 1, "comment": "c", "user_id": "u", "session_id": "s"},
    ):
        yield from _files([row])


TARGETS = {
    "otlp_protobuf": Target(otlp_protobuf, lambda: _recorded("pb")),
    "otlp_json": Target(otlp_json, lambda: _recorded("json")),
    "messages": Target(messages, lambda: _spelt("traces/test_messages.py", "reading/test_conventions.py")),
    "records": Target(
        records, lambda: [*_records(), *_spelt("reading/test_records.py", "reading/test_logs.py")]
    ),
    "config": Target(config, _configs),
    "filters": Target(filters, lambda: {json.dumps(v).encode() for v in _literals("traces/test_filters.py")}),
    "imports": Target(imports, _imports),
    "redaction": Target(
        redaction,
        lambda: _spelt(
            "redaction/test_redaction.py", "redaction/test_personal.py", "redaction/test_field_shapes.py"
        ),
    ),
    "scalars": Target(scalars, _scalars),
    "kafka": Target(
        kafka,
        lambda: [
            *_records(),
            *_recorded("pb"),
            *_recorded("json")[:3],
            *(pack(decode_payload(data, None))[0] for data in (*_records(), b'{"id":"a","input":"q"}')),
        ],
    ),
}
