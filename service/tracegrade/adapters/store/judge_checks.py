"""The fixed labelled set that each judge regrades, and the results."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from tracegrade.adapters.store.database import Database, Executor, insert_rows, to_json


class ReferenceCase(msgspec.Struct):
    unit_id: str
    label: str
    first_verdict: str | None  # None until this version has graded it


class JudgeCheck(msgspec.Struct, kw_only=True):
    """One regrade of the set, against the judge's first verdicts on it."""

    time: datetime
    compared: int
    undecided: int
    agreement: float | None  # with the labels
    first_agreement: float | None
    now_passing: int
    now_failing: int
    drifted: bool | None  # None: too few were decided to tell


async def reference_set(db: Executor, grader: str, version: str, size: int) -> list[ReferenceCase]:
    """The samples that this version has regraded before, then the earliest labelled ones, up to `size`."""
    rows = await db.fetch(
        """SELECT l.unit_id, l.verdict, r.first_verdict FROM standing_labels l
           LEFT JOIN reference_set r ON (r.unit_id, r.grader, r.grader_version) = (l.unit_id, l.grader, $2)
           WHERE l.grader = $1 ORDER BY r.first_verdict IS NULL, l.time, md5(l.unit_id) LIMIT $3""",
        grader,
        version,
        size,
    )
    return [ReferenceCase(*row) for row in rows]


async def save_first_verdicts(tx: Executor, grader: str, version: str, verdicts: Mapping[str, str]) -> None:
    columns = dict.fromkeys(("unit_id", "grader", "grader_version", "first_verdict"), "text")
    rows = ((unit_id, grader, version, verdict) for unit_id, verdict in verdicts.items())
    tail = """WHERE EXISTS (SELECT FROM samples WHERE samples.unit_id = new.unit_id FOR KEY SHARE)
              ON CONFLICT DO NOTHING"""
    await insert_rows(tx, "reference_set", columns, rows, tail)
    await tx.execute("DELETE FROM reference_set WHERE grader = $1 AND grader_version <> $2", grader, version)


async def forget_checks(tx: Executor, grader: str) -> None:
    """The next check is then due at once, and its verdicts are the new first ones."""
    await tx.execute("DELETE FROM reference_set WHERE grader = $1", grader)
    await tx.execute("DELETE FROM judge_checks WHERE grader = $1", grader)


async def lock_checks(tx: Executor) -> None:
    await tx.execute("LOCK judge_checks IN SHARE ROW EXCLUSIVE MODE")


async def claim_check(
    db: Database, grader: str, version: str, now: datetime, settled_since: datetime, tried_since: datetime
) -> bool:
    """False if a check has reached a conclusion since `settled_since`, or begun since `tried_since`."""
    async with db.transaction() as tx:
        await lock_checks(tx)
        claimed = await tx.fetchval(
            """INSERT INTO judge_checks SELECT $1, $2, $3 WHERE NOT EXISTS (
                   SELECT FROM judge_checks WHERE grader = $1 AND grader_version = $2
                   AND time >= CASE WHEN result ->> 'drifted' IS NULL THEN $5::timestamptz ELSE $4 END)
               RETURNING true""",
            grader,
            version,
            now,
            settled_since,
            tried_since,
        )
    return bool(claimed)


async def save_check(tx: Executor, grader: str, version: str, check: JudgeCheck) -> None:
    await tx.execute(
        """INSERT INTO judge_checks VALUES ($1, $2, $3, $4)
           ON CONFLICT (grader, grader_version, time) DO UPDATE SET result = excluded.result""",
        grader,
        version,
        check.time,
        to_json(check),
    )


async def last_sound_check(db: Executor, grader: str, version: str) -> datetime | None:
    time: datetime | None = await db.fetchval(
        """SELECT max(time) FROM judge_checks
           WHERE grader = $1 AND grader_version = $2 AND result ->> 'drifted' = 'false'""",
        grader,
        version,
    )
    return time


async def latest_checks(db: Executor) -> dict[tuple[str, str], JudgeCheck]:
    """By grader and version."""
    rows = await db.fetch(
        """SELECT DISTINCT ON (grader, grader_version) grader, grader_version, result FROM judge_checks
           WHERE result IS NOT NULL ORDER BY grader, grader_version, time DESC"""
    )
    return {
        (grader, version): msgspec.json.decode(result, type=JudgeCheck) for grader, version, result in rows
    }


async def expire_checks(db: Executor, before: datetime) -> None:
    await db.execute("DELETE FROM judge_checks WHERE time < $1", before)
