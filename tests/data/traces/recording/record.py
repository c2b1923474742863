"""Runs one application against the loopback model, and saves its spans and what they must read as.

    python record.py EMITTER-VERSION COMMAND...

The application gets an empty home, a dummy key and no other environment. expected.json comes from the script that
the model followed, never from the reader.
"""

import gzip
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from base64 import b64encode
from pathlib import Path

from google.protobuf.json_format import Parse
from loopback import FERRY_TOOLS, INPUT_TOKENS, OUTPUT_TOKENS, TEXT, Loopback
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

HERE = Path(__file__).parent.resolve()
NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "DO_NOT_TRACK": "1",
}
# The coding agents have only their own tools, so they read one file that exists and one that does not.
FILES = [{"file_path": "weather.txt"}, {"file_path": "seats.txt"}]
TOOLS = {
    "smolagents": [*FERRY_TOOLS, ("final_answer", {"answer": TEXT["answer"]})],
    "semantic-kernel": [(f"ferry-{name}", arguments) for name, arguments in FERRY_TOOLS],
    "claude-code": [("Read", each) for each in FILES],
    "gemini-cli": [("read_file", each) for each in FILES],
}
MODELS = {"gemini-cli": None}  # its router chooses


def run(command, server, home):
    url = f"http://127.0.0.1:{server.server_port}"
    Path(home, "weather.txt").write_text(TEXT["weather"])
    environment = NO_TELEMETRY | {
        "PATH": os.environ["PATH"],
        "HOME": home,
        "LOOPBACK_URL": url,
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": "dummy",
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_SERVICE_NAME": "ferry",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    subprocess.run(command, env=environment, cwd=home, stdin=subprocess.DEVNULL, timeout=120, check=True)


def scrub(message, home):
    """Remove what describes the recording machine."""
    for field, value in message.ListFields():
        if field.name in ("string_value", "message"):
            text = re.sub(r"(file://)?/[^\s\"']*/(site-packages|node_modules|recording|lib)/", "", value)
            setattr(message, field.name, text.replace(home, "/app").replace(socket.gethostname(), "host"))
        elif field.name == "attributes":
            for pair in list(value):
                if pair.key.startswith(("host.", "process.", "os.")) or "stacktrace" in pair.key:
                    value.remove(pair)
                else:
                    scrub(pair, home)
        elif field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                scrub(each, home)


def as_protobuf(body):
    if not body.startswith(b"{"):
        return ExportTraceServiceRequest.FromString(body)
    ids = re.compile(rb'(?<!\\)("(?:traceId|spanId|parentSpanId)":")([0-9a-f]+)')
    text = ids.sub(lambda found: found[1] + b64encode(bytes.fromhex(found[2].decode())), body)
    return Parse(text, ExportTraceServiceRequest(), ignore_unknown_fields=True)


def main(folder, *command):
    emitter = folder.rsplit("-", 1)[0]
    tools = TOOLS.get(emitter, FERRY_TOOLS)
    server = Loopback(tools)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        run(command, server, home)
    spans = ExportTraceServiceRequest()
    for body in server.exports:
        spans.MergeFrom(as_protobuf(body))
    scrub(spans, home)
    expected = {
        "input": TEXT["question"],
        "output": TEXT["answer"],
        "model": MODELS.get(emitter, "ferry-large"),
        "input_tokens": INPUT_TOKENS * server.calls,
        "output_tokens": OUTPUT_TOKENS * server.calls,
        "tool_calls": [{"name": name, "arguments": arguments} for name, arguments in tools],
    }
    target = HERE.parent / "checked_answer"
    target.mkdir(exist_ok=True)
    (target / f"{folder}.pb.gz").write_bytes(gzip.compress(spans.SerializeToString(), mtime=0))
    (target / f"{folder}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
