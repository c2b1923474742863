"""Small requests that would unpack into gigabytes are refused by a process that may use 1 GiB."""

import sys

import pytest

from tests.support.process import run

PROGRAM = """
import gzip, resource
from tracegrade.core.reading.payload import decode_payload

def field(tag, body):
    size, length = len(body), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([tag]) + length + bytes([size]) + body

def spans(body):
    return field(0x0A, field(0x12, body))

def json_spans(body):
    return b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + body + b'{}]}]}]}'

payload = %s
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
decoded = decode_payload(payload, None)
print(len(decoded.fragments), decoded.rejections[0].reason)
"""


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ("gzip.compress(bytes(2**20)) * 4000", "64 MiB"),
        (r"spans(b'\x12\x00' * 30_000_000)", "parts"),
        (r"b'\x0a\x00' * 30_000_000", "parts"),
        (r"spans(b'\x12\x00' * 2_900_000)", "unreadable"),
        (r"spans(field(0x12, b'\x4a\x00' * 4_000_000))", "trace id"),
        ("json_spans(b'{},' * 20_000_000)", "parts"),
        ("json_spans(b'0,' * 30_000_000)", "parts"),
        ("json_spans(b'{},' * 2_900_000)", "unreadable"),
        ("b'[' * 60_000_000", ""),
    ],
)
def test_a_request_is_refused_within_the_cap(payload, cause):
    printed = run(sys.executable, "-c", PROGRAM % payload)
    assert printed.startswith("0 ")
    assert cause in printed
