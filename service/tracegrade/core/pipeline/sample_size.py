"""How large a kept sample may be."""

import msgspec

from tracegrade.core.redaction.binary import without_binary
from tracegrade.core.traces.model import Trace

MAX_SAMPLE_BYTES = 4 * 2**20
# Redaction may shorten a field, but not by this much.
HOPELESS_BYTES = MAX_SAMPLE_BYTES * 3 // 2

_TOO_LARGE = "too large to keep"
_BLANK = Trace(trace_id="")


def without_hopeless_fields(trace: Trace) -> Trace:
    """Spares redacting what `within_limit` would drop, which takes seconds at this size."""
    blanks = {}
    for name, raw in msgspec.json.decode(msgspec.json.encode(trace), type=dict[str, msgspec.Raw]).items():
        if len(raw) > HOPELESS_BYTES and len(without_binary(bytes(raw).decode()).encode()) > HOPELESS_BYTES:
            blanks[name] = getattr(_BLANK, name)
    return msgspec.structs.replace(trace, **blanks, gaps=trace.gaps | dict.fromkeys(blanks, _TOO_LARGE))


def within_limit(content: bytes) -> bytes:
    """Drops whole fields, the largest first, and notes each as a gap: a part must not pass for the whole."""
    if len(content) <= MAX_SAMPLE_BYTES:
        return content
    trace = msgspec.json.decode(content, type=Trace)
    sizes = {
        name: len(raw) for name, raw in msgspec.json.decode(content, type=dict[str, msgspec.Raw]).items()
    }
    del sizes["trace_id"], sizes["gaps"]
    excess = len(content) - MAX_SAMPLE_BYTES
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if excess <= 0:
            break
        setattr(trace, name, getattr(_BLANK, name))
        trace.gaps[name] = _TOO_LARGE
        excess -= sizes[name] - 64  # the gap and the blank take room too
    return msgspec.json.encode(trace)
