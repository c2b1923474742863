"""Images, audio and files written as text. No judge can read them, and no detector can tell what they show."""

import re
from typing import Any

from tracegrade.core.traces.patterns import compile_re2

SHORTEST_BINARY = 1000  # characters
_SHORTEST_HEX = 10_000  # a signature or a transaction may be what a request is about

# In JSON text a slash may be escaped, and a line break is. With no group to capture, RE2 stays fast.
_CHARACTER, _BREAK = r"(?:[0-9A-Za-z+/_-]|\\+/)", r"(?:\r?\n|(?:\\+r)?\\+n)"
_RUN = compile_re2(rf"(?:{_CHARACTER}{{60,}}{_BREAK})*{_CHARACTER}{{60,}}(?:{_BREAK}{_CHARACTER}*=)?=*")
_DATA_URL = re.compile(rb"data:([\w.+-]+\\*/[\w.+-]+)(?:;[\w=.-]+)*;base64,\Z")
_LONGEST_DATA_URL = 150
_NOTE = b"[%s content, %d bytes, not kept]"
_MIXED = [re.compile(pattern) for pattern in (rb"[a-z]", rb"[A-Z]", rb"\d")]
_ESCAPE_LETTERS = re.compile(rb"[nrt/]|u[0-9a-fA-F]{4}")
_HEX = re.compile(rb"(?=.*\d)(?:0x)?[0-9a-fA-F]+")
# Bytes as Python prints them: escapes with little between them.
_PRINTED_BYTES = compile_re2(r"\\+x[0-9a-f]{2}(?:(?:[^\\]|\\+[^x\\]){0,40}\\+x[0-9a-f]{2})+")


def without_binary(text: str) -> str:
    data = text.encode()
    if b"\\x00" in data:  # printed text has no such byte, and nearly every file has
        data = _PRINTED_BYTES.sub(_note_for_printed, data)
    pieces: list[bytes] = []
    position = 0
    for match in _RUN.finditer(data):
        start, end = match.span()
        if end - start < SHORTEST_BINARY:
            continue
        if data[start - 1 : start] == b"\\" and (escape := _ESCAPE_LETTERS.match(data, start)):
            start = escape.end()  # the n of \n stays with its backslash
        size = (end - start) * 3 // 4
        if url := _DATA_URL.search(data, max(position, start - _LONGEST_DATA_URL), start):
            start, kind = url.start(), url[1].replace(b"\\", b"")
        elif end - start >= _SHORTEST_HEX and _HEX.fullmatch(data, start, end):
            kind, size = b"binary", (end - start) // 2
        elif _is_encoded(data[start:end]):
            kind = b"binary"
        else:
            continue
        pieces += (data[position:start], _NOTE % (kind, size))
        position = end
    return b"".join([*pieces, data[position:]]).decode()


def _note_for_printed(match: Any) -> bytes:
    run: bytes = match[0]
    if len(run) < SHORTEST_BINARY:
        return run
    return _NOTE % (b"binary", len(run) - run.count(b"\\") - 2 * run.count(b"\\x"))


def _is_encoded(run: bytes) -> bool:
    """Unlike a gene, a list of hashes or paths, or a ruled line."""
    lines = run.replace(b"\\n", b"\n").replace(b"\\", b"").split(b"\n")
    return len(set(map(len, lines[1:-1]))) <= 1 and all(kind.search(lines[0][:100_000]) for kind in _MIXED)
