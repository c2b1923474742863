"""How large a kept sample may be."""

import msgspec

from tracegrade.core.traces.model import Trace

MAX_SAMPLE_BYTES = 4 * 2**20

_TOO_LARGE = "too large to keep"
_BLANK = Trace(trace_id="")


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
