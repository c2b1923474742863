"""People's labels, and the verdicts that they are compared with.

The table `labels` holds everyone's. The view `standing_labels` holds the one that counts for each sample.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec import Struct

from tracegrade.adapters.store.database import Executor, insert_rows, storable
from tracegrade.core.grading.verdict import JudgeCall

_LABEL_COLUMNS = dict.fromkeys(("unit_id", "grader", "verdict", "labelled_by", "note"), "text") | {
    "settled": "bool"
}


class Label(Struct):
    """What one person says that a grader should have concluded about a sample."""

    unit_id: str
    grader: str
    verdict: str
    labelled_by: str
    note: str = ""
    settled: bool = False  # it decides between people's labels


class VerdictPair(Struct):
    """A grader's verdict on a unit, beside what it is compared with."""

    unit_id: str
    verdict: str
    explanation: str
    reference: str  # a person's label, or another grader's verdict
    given_by: str  # that person or grader
    reference_note: str  # their note or explanation
    score: float | None  # the highest threshold at which the grader would pass it


async def hold_samples(tx: Executor, unit_ids: Collection[str]) -> set[str]:
    """Those of the units that have a sample. None can be erased before the transaction ends."""
    rows = await tx.fetch(
        "SELECT unit_id FROM samples WHERE unit_id = ANY($1::text[]) FOR KEY SHARE",
        [storable(unit_id) for unit_id in unit_ids],
    )
    return {row["unit_id"] for row in rows}


async def save_labels(tx: Executor, labels: Iterable[Label]) -> None:
    """A label replaces only the same person's earlier one, whose note stays unless it brings its own."""
    now = await tx.fetchval("SELECT now()")
    earlier: Counter[tuple[str, str]] = Counter()
    rows = {}
    for label in labels:
        sample, person = (label.unit_id, label.grader), storable(label.labelled_by)
        # A microsecond apart, so that of a file's labels on one sample the last is the latest.
        time = now + timedelta(microseconds=earlier[sample])
        earlier[sample] += 1
        rows[sample, person] = (*sample, label.verdict, person, storable(label.note), label.settled, time)
    await insert_rows(
        tx,
        "labels",
        _LABEL_COLUMNS | {"time": "timestamptz"},
        (rows[key] for key in sorted(rows)),  # one order for all writers, so that none deadlocks
        """ON CONFLICT (unit_id, grader, labeller_key, settled) DO UPDATE
           SET verdict = excluded.verdict, time = excluded.time, harvested = false,
               note = coalesce(nullif(excluded.note, ''), labels.note)""",
    )


async def delete_settlement(tx: Executor, unit_id: str, grader: str) -> None:
    """The lock makes two people who settle one sample take turns."""
    await tx.execute("SELECT FROM samples WHERE unit_id = $1 FOR NO KEY UPDATE", unit_id)
    await tx.execute("DELETE FROM labels WHERE (unit_id, grader) = ($1, $2) AND settled", unit_id, grader)


async def delete_own_labels(tx: Executor, unit_id: str, grader: str, person: str) -> bool:
    """Whether there were any. The harvest rules then look at the sample again."""
    sample = storable(unit_id), grader
    await tx.execute("UPDATE verdicts SET harvested = false WHERE (unit_id, grader) = ($1, $2)", *sample)
    deleted = await tx.fetch(
        "DELETE FROM labels WHERE (unit_id, grader, labelled_by) = ($1, $2, $3) RETURNING 1",
        *sample,
        storable(person),
    )
    return bool(deleted)


async def shared_labels(db: Executor, grader: str) -> list[Label]:
    """Those on samples that several people labelled, by sample."""
    rows = await db.fetch(
        f"""SELECT {", ".join(_LABEL_COLUMNS)} FROM labels WHERE grader = $1 AND unit_id IN (
                SELECT unit_id FROM labels WHERE grader = $1 AND NOT settled GROUP BY 1 HAVING count(*) > 1)
            ORDER BY unit_id, time""",
        grader,
    )
    return [Label(*row) for row in rows]


async def list_labels(
    db: Executor, grader: str | None, unit_id: str | None, limit: int | None = None, offset: int = 0
) -> list[Label]:
    """Everyone's, newest first."""
    rows = await db.fetch(
        f"""SELECT {", ".join(_LABEL_COLUMNS)} FROM labels
            WHERE grader = coalesce($1, grader) AND unit_id = coalesce($2, unit_id)
            ORDER BY time DESC, unit_id, grader, labeller_key LIMIT $3 OFFSET $4""",
        grader and storable(grader),
        unit_id and storable(unit_id),
        limit,
        offset,
    )
    return [Label(*row) for row in rows]


# A candidate's shadow verdicts carry the live grader's name, so verdicts are found by version.
# Where a regrade made up for an error, the decided verdict is the one to compare.
_ONE_VERDICT = "DISTINCT ON (v.time, unit_id) unit_id, v.verdict, v.explanation"
_NEWEST = """v.grader_version = $2 AND v.monitor = coalesce($3, v.monitor) AND v.time >= $4
             ORDER BY v.time DESC, unit_id, v.verdict NOT IN ('pass', 'fail'), v.origin"""


async def pairs_with_labels(
    db: Executor, grader: str, version: str, monitor: str | None, since: datetime, limit: int
) -> list[VerdictPair]:
    rows = await db.fetch(
        f"""SELECT {_ONE_VERDICT}, l.verdict, l.labelled_by, l.note, v.score, v.calls
            FROM verdicts v JOIN standing_labels l USING (unit_id)
            WHERE l.grader IN ($1, v.grader) AND {_NEWEST}, l.grader <> $1 LIMIT $5""",
        grader,
        version,
        monitor,
        since,
        limit,
    )
    return [_pair(*row) for row in rows]


async def pairs_with_grader(
    db: Executor, other_version: str, version: str, monitor: str | None, since: datetime, limit: int
) -> list[VerdictPair]:
    rows = await db.fetch(
        f"""SELECT {_ONE_VERDICT}, other.verdict, other.grader, other.explanation, v.score, v.calls
            FROM verdicts v JOIN verdicts other USING (unit_id)
            WHERE other.grader_version = $1 AND {_NEWEST}, other.verdict NOT IN ('pass', 'fail') LIMIT $5""",
        other_version,
        version,
        monitor,
        since,
        limit,
    )
    return [_pair(*row) for row in rows]


def _pair(*row: Any) -> VerdictPair:
    *compared, score, stored_calls = row
    calls = msgspec.json.decode(stored_calls or "[]", type=list[JudgeCall])
    if len(calls) > 1:  # more than half must pass, so the middle score decides and not the mean
        scores = sorted(call.score for call in calls if call.score is not None)
        score = scores[(len(calls) - 1) // 2] if len(scores) == len(calls) else None
    return VerdictPair(*(*compared, score))
