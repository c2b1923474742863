"""The canaries that are being watched, each with its latest answer."""

from collections import defaultdict
from datetime import datetime

import msgspec

from tracegrade.adapters.store.database import Executor
from tracegrade.core.canary.model import Canary, Question
from tracegrade.core.pipeline.sharing import Sides

WATCHED_FOR = 900  # seconds after it was last asked about

_MAX_SHARED = 5  # for one monitor
_KEY = "monitor, field, stable, candidate, rollout"
_LATELY = f"asked_at > now() - interval '{WATCHED_FOR} seconds'"


class WatchedCanary(msgspec.Struct):
    id: int
    started_at: datetime
    asked_at: datetime
    current: bool  # it is still being asked about
    question: dict[str, str | float | list[str]]
    answer: Canary


async def begin_rollout(db: Executor, question: Question, rollout: str, *, afresh: bool) -> datetime:
    """When it began: now, if it is new or `afresh`."""
    started: datetime = await db.fetchval(
        f"""INSERT INTO canaries ({_KEY}) VALUES ($1, $2, $3, $4, $5) ON CONFLICT ({_KEY}) DO UPDATE
            SET started_at = CASE WHEN $6 THEN now() ELSE canaries.started_at END RETURNING started_at""",
        *(question.monitor, *question.sides, rollout, afresh),
    )
    return started


async def save_answer(db: Executor, question: Question, rollout: str, answer: Canary) -> None:
    await db.execute(
        f"""INSERT INTO canaries ({_KEY}, decided, question, answer) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT ({_KEY}) DO UPDATE SET (asked_at, decided, question, answer) = (now(), $6, $7, $8)""",
        *(question.monitor, *question.sides, rollout, answer.decision != "undecided"),
        *(question.model_dump_json(exclude_defaults=True), msgspec.json.encode(answer).decode()),
    )


async def shared_canaries(db: Executor) -> dict[str, list[Sides]]:
    """By monitor, the newest first."""
    rows = await db.fetch(
        f"""SELECT monitor, field, stable, candidate FROM canaries WHERE {_LATELY} AND NOT decided
            GROUP BY 1, 2, 3, 4 ORDER BY max(started_at) DESC"""
    )
    found: defaultdict[str, list[Sides]] = defaultdict(list)
    for monitor, *sides in rows:
        if len(found[monitor]) < _MAX_SHARED:
            found[monitor].append(Sides(*sides))
    return dict(found)


async def watched_canaries(db: Executor, limit: int, offset: int = 0) -> list[WatchedCanary]:
    """Those last asked about come first."""
    rows = await db.fetch(
        f"""SELECT id, started_at, asked_at, {_LATELY}, question, answer FROM canaries
            WHERE answer IS NOT NULL ORDER BY asked_at DESC, id LIMIT $1 OFFSET $2""",
        limit,
        offset,
    )
    decode = msgspec.json.decode
    return [
        WatchedCanary(id, started, asked, current, decode(question), decode(answer, type=Canary))
        for id, started, asked, current, question, answer in rows
    ]


async def expire_canaries(db: Executor, before: datetime) -> None:
    await db.execute("DELETE FROM canaries WHERE asked_at < $1", before)
