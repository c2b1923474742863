"""Datasets, their versions and their cases."""

from collections.abc import Collection, Sequence
from itertools import islice

from tracegrade.adapters.store.database import Executor, insert_rows, storable
from tracegrade.adapters.store.search import text_patterns
from tracegrade.core.cases.datasets import CaseRow, CaseSelection, DatasetSummary, DatasetVersion
from tracegrade.core.cases.model import CaseState
from tracegrade.core.errors import NotFound

_CURRENT = "until = 2147483647"  # no later version has replaced or removed it
_ROW_COLUMNS = {
    "id": "text",
    "digest": "text",
    "category": "text",
    "enabled": "bool",
    "pending": "bool",
    "trace_id": "text",
    "user_key": "text",
    "session_key": "text",
    "content": "json",
}
_STATES = {
    None: "true",
    "enabled": "enabled",
    "disabled": "NOT enabled AND NOT pending",
    "pending": "pending",
}
_SELECTED = "dataset = $1 AND since <= $2 AND until > $2 AND ($3::text IS NULL OR category = $3)"


async def dataset_names(db: Executor) -> list[str]:
    return [name for (name,) in await db.fetch("SELECT name FROM datasets ORDER BY name")]


async def list_datasets(
    db: Executor,
    name: str | None = None,
    limit: int | None = None,
    offset: int = 0,
    search: str | None = None,
) -> list[DatasetSummary]:
    rows = await db.fetch(
        f"""SELECT name, d.version, c.*, turned_away, v.time
            FROM datasets d LEFT JOIN dataset_versions v ON (v.dataset, v.version) = (d.name, d.version),
            LATERAL (SELECT count(*), count(*) FILTER (WHERE enabled), count(*) FILTER (WHERE pending)
                     FROM cases WHERE dataset = d.name AND {_CURRENT}) c
            WHERE ($1::text IS NULL OR name = $1) AND name ~ ALL($4::text[]) ORDER BY name LIMIT $2 OFFSET $3""",
        name,
        limit,
        offset,
        text_patterns(search),
    )
    return [DatasetSummary(*row) for row in rows]


async def select_cases(
    db: Executor, name: str, version: int | None = None, category: str | None = None
) -> CaseSelection:
    """By default, the latest version."""
    latest = await db.fetchval("SELECT version FROM datasets WHERE name = $1", storable(name))
    if latest is None:
        raise NotFound(f"there is no dataset {name!r}; `tracegrade dataset list` shows them")
    if version is not None and not 1 <= version <= latest:
        raise NotFound(f"dataset {name!r} has no version {version}; its latest is {latest}")
    return CaseSelection(name, version or latest, category and storable(category))


async def list_versions(db: Executor, name: str, limit: int, offset: int = 0) -> list[DatasetVersion]:
    rows = await db.fetch(
        """SELECT version, time, actor, written, removed FROM dataset_versions
           WHERE dataset = $1 ORDER BY version DESC LIMIT $2 OFFSET $3""",
        name,
        limit,
        offset,
    )
    return [DatasetVersion(*row) for row in rows]


async def load_cases(
    db: Executor,
    selection: CaseSelection,
    state: CaseState | None = None,
    *,
    ids: Collection[str] | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[CaseRow]:
    rows = await db.fetch(
        f"""SELECT {", ".join(_ROW_COLUMNS)} FROM cases
            WHERE {_SELECTED} AND {_STATES[state]} AND ($4::text[] IS NULL OR id = ANY($4))
            ORDER BY position LIMIT $5 OFFSET $6""",
        *selection,
        None if ids is None else [storable(case_id) for case_id in ids],
        limit,
        offset,
    )
    return [CaseRow(*row) for row in rows]


async def count_by_category(db: Executor, selection: CaseSelection) -> dict[str | None, int]:
    """Of the enabled cases."""
    rows = await db.fetch(
        f"SELECT category, count(*) FROM cases WHERE {_SELECTED} AND enabled GROUP BY 1 ORDER BY 1",
        *selection,
    )
    return {row[0]: row[1] for row in rows}


async def holds_any(db: Executor, selection: CaseSelection, ids: Collection[str]) -> bool:
    """Whether one of these is an enabled case. The first few nearly always settle it."""
    query = f"SELECT true FROM cases WHERE {_SELECTED} AND enabled AND id = ANY($4::text[]) LIMIT 1"
    for asked in (islice(ids, 10), ids):
        if await db.fetchval(query, *selection, [storable(case_id) for case_id in asked]):
            return True
    return False


async def untested_cases(db: Executor, tested: CaseSelection) -> tuple[int, int]:
    """How many of today's enabled cases were added or edited after that version, and how many there are."""
    [(untested, total)] = await db.fetch(
        f"""SELECT count(*) FILTER (WHERE since > $2 AND NOT EXISTS (
                       SELECT FROM cases WHERE {_SELECTED} AND id = c.id AND digest = c.digest)), count(*)
            FROM cases c
            WHERE dataset = $1 AND {_CURRENT} AND enabled AND ($3::text IS NULL OR category = $3)""",
        *tested,
    )
    return untested, total


async def create_dataset(db: Executor, name: str) -> None:
    await db.execute("INSERT INTO datasets (name) VALUES ($1) ON CONFLICT DO NOTHING", name)


async def lock_dataset(tx: Executor, name: str) -> int:
    """Create the dataset if need be, keep other writers out of it, and return its version."""
    await create_dataset(tx, name)
    version: int = await tx.fetchval("SELECT version FROM datasets WHERE name = $1 FOR NO KEY UPDATE", name)
    return version


async def write_cases(
    tx: Executor,
    name: str,
    rows: Sequence[CaseRow],
    actor: str,
    *,
    replace: bool = False,
    remove: Collection[str] = (),
) -> DatasetVersion | None:
    """Add or revise cases as one new version; `replace` drops all others. None if nothing would change."""
    version = await lock_dataset(tx, name) + 1
    current = await tx.fetch(
        f"""SELECT id, digest, position FROM cases
            WHERE dataset = $1 AND {_CURRENT} AND ($2::text[] IS NULL OR id = ANY($2))""",
        name,
        None if replace else [*remove, *(row.id for row in rows)],
    )
    digests, positions = {row[0]: row[1] for row in current}, {row[0]: row[2] for row in current}
    written = [row for row in rows if digests.get(row.id) != row.digest]
    removed = digests.keys() - {row.id for row in rows}
    if not written and not removed:
        return None

    await tx.execute(
        f"UPDATE cases SET until = $2 WHERE dataset = $1 AND {_CURRENT} AND id = ANY($3::text[])",
        name,
        version,
        [*removed, *(row.id for row in written if row.id in digests)],
    )
    end = await tx.fetchval("SELECT coalesce(max(position) + 1, 0) FROM cases WHERE dataset = $1", name)
    await insert_rows(
        tx,
        "cases",
        {"dataset": "text", "since": "int4", "position": "int8"} | _ROW_COLUMNS,
        ((name, version, positions.get(row.id, new), *row) for new, row in enumerate(written, end)),
    )
    await tx.execute("UPDATE datasets SET version = $2 WHERE name = $1", name, version)
    [row] = await tx.fetch(
        """INSERT INTO dataset_versions (dataset, version, actor, written, removed)
           VALUES ($1, $2, $3, $4, $5) RETURNING version, time, actor, written, removed""",
        name,
        version,
        storable(actor),
        len(written),
        len(removed),
    )
    return DatasetVersion(*row)


async def delete_dataset(tx: Executor, name: str) -> None:
    """With every version and run."""
    await tx.execute("DELETE FROM datasets WHERE name = $1", name)
    await tx.execute("DELETE FROM run_results USING runs WHERE run = number AND dataset = $1", name)
    for table in ("runs", "cases", "harvested_cases", "harvested_units"):
        await tx.execute(f"DELETE FROM {table} WHERE dataset = $1", name)


async def erase_cases(
    tx: Executor, trace_ids: Collection[str] = (), user_key: str | None = None, session_key: str | None = None
) -> int:
    """Remove the cases made from this content from every version and run. Returns how many cases."""
    theirs = "trace_id = ANY($1::text[]) OR user_key = $2 OR session_key = $3"
    erased: int = await tx.fetchval(
        f"""WITH erased AS (SELECT DISTINCT dataset, id FROM cases WHERE {theirs}),
                 revisions AS (DELETE FROM cases c USING erased e
                               WHERE (c.dataset, c.id) = (e.dataset, e.id)),
                 wordings AS (DELETE FROM harvested_cases h USING erased e
                              WHERE (h.dataset, h.case_id) = (e.dataset, e.id)),
                 results AS (DELETE FROM run_results r USING erased e JOIN runs USING (dataset)
                             WHERE (r.run, r.case_id) = (runs.number, e.id))
            SELECT count(*) FROM erased""",
        list(trace_ids),
        user_key,
        session_key,
    )
    await tx.execute(f"DELETE FROM run_results WHERE {theirs}", list(trace_ids), user_key, session_key)
    return erased
