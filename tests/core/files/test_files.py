import gzip
import io
import json
import os
import pty
import subprocess

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.support.service import TRACEGRADE
from tracegrade.adapters.trace_files import read_files
from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.files import framing, unpacking
from tracegrade.core.files.tables import read_rows, strict_rows
from tracegrade.core.traces.model import Encoding, Trace

RECORDS = [
    {"trace_id": "007", "input": "Hi; there, you", "output": 'Say "é"\nnow', "input_tokens": 3},
    {"trace_id": "b", "input": "x", "output": "y", "input_tokens": 4},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
CSV = 'trace_id,input,output,input_tokens\n007,"Hi; there, you","Say ""é""\nnow",3\nb,x,y,4\n'
BODY = CSV.partition("\n")[2]
FILES = {
    "a.jsonl": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "lines.json": LINES.rstrip(),
    "mac.jsonl": LINES.replace("\n", "\r"),
    "array.json": json.dumps(RECORDS),
    "indented.jsonl": json.dumps(RECORDS, indent=2),
    "jq.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "a.csv": CSV,
    "no suffix": CSV,
    "excel.csv": "\ufeffsep=;\r\ntrace_id;input;output;input_tokens\r\n"
    '007;"Hi; there, you";"Say ""é""\nnow";3\r\nb;x;y;4',
    "report.csv": "Traces, January\n,,,\nTrace ID,Input,OUTPUT,input-tokens,\n" + BODY + ",,,\n\n",
    "a.tsv": "trace_id\tinput\toutput\tinput_tokens\n"
    '007\tHi; there, you\t"Say ""é""\nnow"\t3.0\nb\tx\ty\t4\n',
}


def read(*paths):
    batches = list(read_files(paths, None))
    return [f for batch in batches for f in batch.fragments], [
        r for batch in batches for r in batch.rejections
    ]


def rows(data, name="a.csv"):
    return list(read_rows(io.BytesIO(data), name))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_form_of_a_file_gives_the_same_traces(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(FILES[name].encode()))
    fragments, rejections = read(tmp_path / name)
    assert rejections == []
    assert [msgspec.json.decode(f.data, type=Trace) for f in fragments] == [
        Trace(**r, kind="llm") for r in RECORDS
    ]


@given(
    st.lists(st.dictionaries(st.text('a"\\]}', max_size=3), st.text('{["\\\n,é')), max_size=4),
    st.integers(1, 9),
)
def test_an_array_reads_the_same_wherever_its_chunks_end(records, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(framing, "_CHUNK_BYTES", chunk_bytes)
        assert [row.fields for row in rows(json.dumps(records, indent=1).encode(), "a.json")] == records


def test_otlp_traces_and_logs_are_told_apart_in_a_folder(tmp_path):
    ids = {"trace_id": b"\x01" * 16, "span_id": b"\x02" * 8}
    event = {
        "event_name": "gen_ai.user.message",
        "observed_time_unix_nano": 1,
        "body": {"string_value": "hi"},
    }
    spans = TracesData(resource_spans=[{"scope_spans": [{"spans": [ids | {"name": "chat"}]}]}])
    logs = LogsData(resource_logs=[{"scope_logs": [{"log_records": [ids | event]}]}])
    as_json = {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "01" * 16, "spanId": "03" * 8}]}]}]}
    (tmp_path / "logs").mkdir()
    (tmp_path / "0.pb").write_bytes(spans.SerializeToString())
    (tmp_path / "1.json").write_text(json.dumps(as_json, indent=1))
    (tmp_path / "logs" / "dump").write_bytes(gzip.compress(logs.SerializeToString()))
    for other in ("expected.json", "README.md", ".DS_Store"):
        (tmp_path / other).write_text("{}")
    fragments, rejections = read(tmp_path)
    assert [f.encoding for f in fragments] == [
        Encoding.SPAN_PROTOBUF,
        Encoding.SPAN_JSON,
        Encoding.LOG_PROTOBUF,
    ]
    assert rejections == []


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (CSV.encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04...", "Excel workbook"),
        (b"input,Input\na,b", "columns 1 and 2 have the same name"),
        (b"input,output\ncaf\xe9,b", "not UTF-8"),
        (b"input,output\na,b,c", "3 cells under 2 columns"),
        (b'input,output\na,"b\nc,d', "lines 2 to 3 are not valid CSV"),
        (b'[{"output": "a', "never closed"),
        (gzip.compress(b'{"output": "a"}', mtime=0)[:-12], "damaged or cut short"),
    ],
)
def test_a_file_that_cannot_be_read_says_why_and_the_next_one_is_read(tmp_path, data, reason):
    (tmp_path / "a").write_bytes(data)
    (tmp_path / "b").write_text(LINES)
    fragments, [rejection] = read(tmp_path)
    assert len(fragments) == 2 and reason in rejection.reason


def test_a_missing_file_stops_the_reading_before_it_starts(tmp_path):
    (tmp_path / "a").write_text(LINES)
    with pytest.raises(BadInput, match="gone: no such file"):
        next(read_files([tmp_path / "a", tmp_path / "gone"], None))


def test_a_strict_import_names_the_line():
    with pytest.raises(BadInput, match=r"^a\.csv:4: 3 cells"):
        list(strict_rows(io.BytesIO(b'a,b\n"1\n",2\n1,2,3'), "a.csv"))


def test_limits_on_a_record_and_on_gzip(monkeypatch):
    monkeypatch.setattr(framing, "MAX_RECORD_BYTES", 100)
    monkeypatch.setattr(unpacking, "FREE_BYTES", 2**16)
    large = json.dumps({"a": "x" * 1000}).encode()
    _, rejection, after = rows(b"{}\n" + large + b"\n{}", "a.jsonl")
    assert "at most" in rejection.reason and after.position == "a.jsonl:3"
    with pytest.raises(TooLarge, match="at most"):
        rows(b"[" + large + b"]", "a.json")
    with pytest.raises(TooLarge, match="expands"):
        rows(gzip.compress(b" " * 2**22), "a.jsonl")


def test_bombs_of_lines_and_brackets_are_refused():
    with pytest.raises(TooLarge, match="expands"):
        rows(gzip.compress(b"\n" * 2**24), "a.jsonl")
    with pytest.raises(TooLarge, match="nested deeper"):
        rows(b"[" * 2**24, "a.json")


def test_a_large_file_shows_progress_on_a_terminal_and_standard_input_is_read(tmp_path):
    (tmp_path / "large.jsonl").write_text(json.dumps({"output": "x" * 2**22}))
    terminal, stderr = pty.openpty()
    done = subprocess.run(
        [*TRACEGRADE, "inspect", "large.jsonl", "-"],
        cwd=tmp_path,
        input=CSV.encode(),
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    os.close(stderr)
    with os.fdopen(terminal, "rb", buffering=0) as screen:
        assert b"Reading" in screen.read(4096)
    assert sorted(len(json.loads(line)["output"]) for line in done.stdout.splitlines()) == [1, 11, 2**22]
