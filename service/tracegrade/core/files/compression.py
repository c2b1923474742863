"""The values of Content-Encoding that the OpenTelemetry Collector can send, each unpacked within one limit."""

import mmap
from collections.abc import Callable
from functools import partial
from typing import Any

import cramjam

from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.traces.limits import MAX_DECOMPRESSED_BYTES, MIB, gunzip

_SNAPPY_FRAMING = b"\xff\x06\x00\x00sNaPpY"
_NO_ROOM = ("write whole buffer", "smaller than required")  # cramjam has one error type for everything
_TOO_LARGE = f"the data is larger than {MAX_DECOMPRESSED_BYTES / MIB:g} MiB once decompressed"


def _unpack(name: str, decompress_into: Callable[[bytes, Any], int], payload: bytes) -> bytes:
    with mmap.mmap(-1, MAX_DECOMPRESSED_BYTES) as room:  # only what is written to takes memory
        try:
            return room[: decompress_into(payload, room)]
        except cramjam.DecompressionError as error:
            if any(words in str(error) for words in _NO_ROOM):
                raise TooLarge(_TOO_LARGE) from None
            raise BadInput(f"the {name} data is damaged or cut short") from None


def _snappy(payload: bytes) -> bytes:
    """Under this one name, older Collectors send a framed stream and newer ones a single block."""
    framed = payload.startswith(_SNAPPY_FRAMING)
    return _unpack(
        "snappy", cramjam.snappy.decompress_into if framed else cramjam.snappy.decompress_raw_into, payload
    )


DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": gunzip,
    "zstd": partial(_unpack, "zstd", cramjam.zstd.decompress_into),
    "snappy": _snappy,
    "x-snappy-framed": _snappy,
    "zlib": partial(_unpack, "zlib", cramjam.zlib.decompress_into),
    "deflate": partial(_unpack, "deflate", cramjam.zlib.decompress_into),  # HTTP's name for zlib
    "lz4": partial(_unpack, "lz4", cramjam.lz4.decompress_into),
}
