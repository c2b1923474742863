"""Deletes what has outlived `retention`, in batches short enough not to hold up the pipeline."""

from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.samples import delete_samples
from tracegrade.core.config.pipeline import RetentionConfig
from tracegrade.core.pipeline.sessions import MAX_EPISODE_SECONDS

BATCH_ROWS = 5000

_ADMITTED_SECONDS = 30 * 86400  # since a trace last had the value
_PAUSE_SECONDS = 8 * 86400  # from the start of its day, so at least a week
_CUTOFF = "now() - make_interval(secs => $1)"
_OLD_TURN = f"time < extract(epoch FROM {_CUTOFF})::float8"
# Erasing a trace finds the session that holds it through its turn.
_EPISODE_NOT_KEPT = """unit_id IS NOT NULL
    AND NOT EXISTS (SELECT FROM samples WHERE samples.unit_id = session_turns.unit_id)"""


async def expire_rows(db: Database, retention: RetentionConfig) -> dict[str, int]:
    """Returns how many rows each table lost."""
    longest = max(retention.ledger, retention.samples)
    rules = [
        ("dead_letters", f"stored_at < {_CUTOFF}", longest),
        ("admitted_values", f"seen_at < {_CUTOFF}", _ADMITTED_SECONDS),
        ("partial_verdicts", f"stored_at < {_CUTOFF}", longest),
        ("sender_pauses", f"day < {_CUTOFF}", _PAUSE_SECONDS),
        ("gaps", f"last_seen < {_CUTOFF}", retention.ledger),
        ("session_turns", f"{_OLD_TURN} AND {_EPISODE_NOT_KEPT}", retention.ledger),
        # Open turns are left only by a monitor that is gone.
        ("session_turns", f"{_OLD_TURN} AND unit_id IS NULL", longest + MAX_EPISODE_SECONDS),
        ("topic_requests", _OLD_TURN, retention.samples),
        ("feedback", f"received_at < {_CUTOFF} AND NOT counted", min(retention.ledger, retention.samples)),
        ("feedback", f"received_at < {_CUTOFF}", longest),
    ]
    removed = {"samples": await _expire_samples(db, retention.samples)}
    for table, expired, seconds in rules:
        removed[table] = removed.get(table, 0) + await _delete(db, table, expired, seconds)
    return removed


async def _delete(db: Database, table: str, condition: str, seconds: float) -> int:
    total, deleted = 0, BATCH_ROWS
    while deleted == BATCH_ROWS:
        status = await db.execute(
            f"""DELETE FROM {table} WHERE ctid = ANY(ARRAY(
                    SELECT ctid FROM {table} WHERE {condition} LIMIT $2 FOR UPDATE SKIP LOCKED))""",
            seconds,
            BATCH_ROWS,
        )
        deleted = int(status.removeprefix("DELETE "))
        total += deleted
    return total


async def _expire_samples(db: Database, seconds: float) -> int:
    """The set that watches a judge for drift stays. Jobs on a missing sample end as `unknown`."""
    total, deleted = 0, BATCH_ROWS
    while deleted == BATCH_ROWS:
        async with db.transaction() as tx:
            rows = await tx.fetch(
                f"""SELECT unit_id FROM samples
                    WHERE time < {_CUTOFF} AND unit_id NOT IN (SELECT unit_id FROM reference_set)
                    LIMIT $2 FOR UPDATE SKIP LOCKED""",
                seconds,
                BATCH_ROWS,
            )
            deleted, _ = await delete_samples(tx, [unit_id for (unit_id,) in rows])
        total += deleted
    return total
