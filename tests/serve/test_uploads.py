"""Compressed, slow and large uploads."""

import asyncio
import json
import select
import socket
import time
import zlib
from contextlib import ExitStack

import cramjam
import pytest
from starlette.exceptions import HTTPException

from tests.serve.common import APOLOGIES
from tests.support.postgres import fresh_database, psql
from tests.support.service import Service
from tests.support.spans import agent_spans, request, trace_id
from tests.support.waiting import eventually
from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.files.compression import DECOMPRESSORS
from tracegrade.core.traces.limits import MAX_DECOMPRESSED_BYTES, MIB
from tracegrade.web import limits

PROTOBUF = "application/x-protobuf"
ENCODINGS = [
    ("zstd", cramjam.zstd.compress),
    ("snappy", cramjam.snappy.compress_raw),
    ("snappy", cramjam.snappy.compress),
    ("x-snappy-framed", cramjam.snappy.compress),
    ("deflate", lambda data: zlib.compress(data, 1)),
    ("lz4", cramjam.lz4.compress),
]


@pytest.fixture(scope="module")
def service(postgres_url):
    with fresh_database(postgres_url) as url, Service(APOLOGIES + "assembly: {quiet: 1s}", url) as running:
        running.database_url = url
        yield running


@pytest.mark.parametrize(("name", "compress"), ENCODINGS, ids=[name for name, _ in ENCODINGS])
def test_every_encoding_has_the_same_limit(name, compress):
    unpack = DECOMPRESSORS[name]
    assert unpack(bytes(compress(b"span " * 1000))) == b"span " * 1000
    with pytest.raises(TooLarge):
        unpack(bytes(compress(bytes(MAX_DECOMPRESSED_BYTES + 1))))
    with pytest.raises(BadInput, match="damaged"):
        unpack(bytes(compress(b"span " * 1000))[:-3])


def test_compressed_requests_are_graded_and_refusals_recorded(service):
    for number, (name, compress) in enumerate(ENCODINGS):
        body = bytes(compress(request(agent_spans(number))))
        assert service.post("/v1/traces", body, PROTOBUF, {"Content-Encoding": name}) == (200, "")
    for number in range(len(ENCODINGS)):
        eventually(lambda number=number: service.get(f"/api/traces/{trace_id(number)}")[0] == 200)
    bomb = bytes(cramjam.zstd.compress(bytes(MAX_DECOMPRESSED_BYTES + 1)))
    for body, name, status, reason in [
        (bomb, "zstd", 413, "once decompressed"),
        (b"plain", "zstd", 400, "zstd data is damaged"),
        (b"plain", "br", 415, "Content-Encoding must be"),
    ]:
        assert service.post("/v1/traces", body, "application/json", {"Content-Encoding": name})[0] == status
        eventually(
            lambda reason=reason: reason in psql(service.database_url, "SELECT reason FROM dead_letters")
        )


def test_stalled_uploads_make_way(service):
    head = f"POST /v1/records HTTP/1.1\r\nHost: localhost\r\nContent-Length: {9 * MIB}\r\n\r\n"
    record = json.dumps({"input": "q" * MIB, "output": "a"}).encode()
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(socket.create_connection(("127.0.0.1", service.port))) for _ in range(16)
        ]
        for each in stalled:
            each.sendall(head.encode() + bytes(8 * MIB - 1000))
        time.sleep(2)  # the stall: a request sent while they are still arriving could be given their room

        def made_way():
            try:
                accepted = service.post("/v1/records", record)[0] == 200
            except OSError:  # refused before it was all sent
                return False
            return accepted and select.select(stalled[:1], [], [], 0)[0]

        eventually(made_way, every=0.5)
        assert stalled[0].recv(100).startswith(b"HTTP/1.1 503")


@pytest.mark.parametrize(("limit", "pause"), [("_SILENT_SECONDS", 60), ("_UPLOAD_SECONDS", 0.01)])
async def test_an_upload_has_deadlines(monkeypatch, limit, pause):
    monkeypatch.setattr(limits, limit, 0.1)

    async def trickle():
        await asyncio.sleep(pause)
        return {"type": "http.request", "body": b"x", "more_body": True}

    async def read_on(scope, receive, send):
        while True:
            await receive()

    with pytest.raises(HTTPException, match="408"):
        await limits.BodyLimits(read_on, limits.UploadRoom())({"type": "http", "headers": []}, trickle, None)
