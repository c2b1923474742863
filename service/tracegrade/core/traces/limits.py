"""How much input is accepted. Past a limit it is refused at once, with a message that names the limit."""

import gzip
import io
import zlib

from tracegrade.core.errors import BadInput, TooLarge

MIB = 1024 * 1024
MAX_REQUEST_BYTES = 32 * MIB
MAX_DECOMPRESSED_BYTES = 64 * MIB
MAX_FRAGMENT_BYTES = 8 * MIB  # one span, log record or plain record
MAX_ORIGIN_BYTES = MIB // 4  # a resource with its scope, which every span under them carries along
MAX_REJECTIONS = 10_000  # unreadable spans in one request
MAX_REQUEST_PARTS = 3_000_000  # spans, attributes and the like: a parser's memory follows these, not bytes
MAX_NESTING = 100  # also protobuf's own limit
MAX_TRACE_SPANS = 10_000
MAX_TRACE_BYTES = 64 * MIB


def gunzip(payload: bytes, limit: int = MAX_DECOMPRESSED_BYTES) -> bytes:
    """Decompress without ever holding more than `limit` bytes."""
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(payload)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise BadInput("the gzip data is damaged or cut short") from None
    if len(data) > limit:
        raise TooLarge(f"the data is larger than {limit / MIB:g} MiB once decompressed")
    return data


def too_deep(value: object, allowed: int = MAX_NESTING) -> bool:
    """Whether a JSON value nests past MAX_NESTING."""
    if not isinstance(value, (dict, list)):
        return False
    if not allowed:
        return True
    for child in value.values() if isinstance(value, dict) else value:
        if type(child) is not str and too_deep(child, allowed - 1):
            return True
    return False
