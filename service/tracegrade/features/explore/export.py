"""Every match of a query as a file, made piece by piece so that its size takes no memory."""

import asyncio
import csv
import io
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, Literal

import msgspec

from tracegrade.core.cases.sheets import no_formula
from tracegrade.core.errors import BadInput
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.features.explore.matches import Matches
from tracegrade.features.explore.verdicts import VerdictRow, with_content
from tracegrade.features.runtime import Runtime

ExportFormat = Literal["jsonl", "csv", "parquet"]

MEDIA_TYPES: dict[ExportFormat, str] = {
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}

_COLUMNS = VerdictRow.__struct_fields__
_NUMBERS = ("score", "value", "weight")

_Batches = AsyncIterator[list[VerdictRow]]


def export_verdicts(
    runtime: Runtime, matches: Matches, form: ExportFormat, limit: int | None = None
) -> AsyncIterator[bytes]:
    """Newest first. It holds no transaction, so a slow reader holds up nothing."""
    write = {"jsonl": _as_lines, "csv": _as_sheet, "parquet": _as_parquet}[form]
    return write(_batches(runtime, matches, limit))


async def _batches(runtime: Runtime, matches: Matches, left: int | None) -> _Batches:
    async for found, _ in matches.stretches():
        async for rows in with_content(runtime, found[:left]):
            yield rows
        if left is not None and (left := left - len(found)) <= 0:
            return


async def _as_lines(batches: _Batches) -> AsyncIterator[bytes]:
    async for rows in batches:
        yield msgspec.json.Encoder().encode_lines(rows)


async def _as_sheet(batches: _Batches) -> AsyncIterator[bytes]:
    # Without the byte order mark, Excel reads other scripts wrongly.
    yield (",".join(_COLUMNS) + "\r\n").encode("utf-8-sig")
    async for rows in batches:
        sheet = io.StringIO()
        csv.writer(sheet).writerows(map(_cell, msgspec.structs.astuple(row)) for row in rows)
        yield sheet.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    return no_formula(as_text(value)) if isinstance(value, str | dict) else value


class _Outflow(io.RawIOBase):
    """A file whose bytes are taken away as they are written."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _as_parquet(batches: _Batches) -> AsyncIterator[bytes]:
    """No generator itself, so that a missing library is told before any byte is sent."""
    try:
        import pyarrow as arrow
        from pyarrow import parquet
    except ImportError:
        raise BadInput("Parquet needs pyarrow: install `tracegrade[parquet]`") from None

    kinds = dict.fromkeys(_COLUMNS, arrow.string()) | dict.fromkeys(_NUMBERS, arrow.float64())
    kinds["time"] = arrow.timestamp("us", "UTC")
    kinds["dimensions"] = arrow.map_(arrow.string(), arrow.string())
    schema = arrow.schema(kinds)

    async def pieces() -> AsyncIterator[bytes]:
        file = _Outflow()
        with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            async for rows in batches:
                table = arrow.Table.from_pylist(list(map(msgspec.structs.asdict, rows)), schema)
                await asyncio.to_thread(writer.write_table, table)
                yield file.take()
        yield file.take()

    return pieces()
