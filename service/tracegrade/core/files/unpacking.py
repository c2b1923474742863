"""A byte stream made ready to read: decompressed within limits, with its first bytes in view."""

import gzip
import io
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO

from tracegrade.core.errors import BadInput, TooLarge

GZIP_MAGIC = b"\x1f\x8b"
# Against gzip bombs: beyond the free amount, each compressed byte may give at most so many bytes, or lines.
FREE_BYTES, MAX_BYTES_RATIO = 64 * 2**20, 500
FREE_LINES, MAX_LINES_RATIO = 250_000, 50
_BUFFER_BYTES = 2**16


class _Source(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        self.bytes_read += len(data)
        return len(data)


def unpacked(stream: BinaryIO) -> io.BufferedReader:
    """`peek()` shows the first 64 KiB. Reading raises BadInput for damaged gzip data or a bomb."""
    source = _Source(stream.read)
    packed: io.BufferedReader = io.BufferedReader(source, _BUFFER_BYTES)
    if not packed.peek().startswith(GZIP_MAGIC):
        return packed
    archive = gzip.GzipFile(fileobj=packed)
    lines = 0

    def inflate(size: int) -> bytes:
        nonlocal lines
        most_bytes = max(FREE_BYTES, MAX_BYTES_RATIO * source.bytes_read)
        if archive.tell() > most_bytes or lines > max(FREE_LINES, MAX_LINES_RATIO * source.bytes_read):
            raise TooLarge("the gzip data expands far more than traces do; if it is real, unzip it first")
        try:
            data = archive.read1(size)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise BadInput("the gzip data is damaged or cut short") from None
        lines += data.count(b"\n")
        return data

    return io.BufferedReader(_Source(inflate), _BUFFER_BYTES)
