"""Which judge models do not answer, so that any replica's pages can say so."""

from collections.abc import Collection, Mapping
from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.store.database import Executor, insert_rows, storable

# With no job waiting nothing is tried, so nobody knows whether the outage goes on.
_CURRENT = (
    "(judge_outages.tried_at > now() - interval '2 minutes' OR EXISTS (SELECT FROM jobs WHERE batch IS NULL))"
)


class JudgeOutage(Struct):
    model: str
    reason: str
    since: datetime


async def note_outages(db: Executor, unanswered: Mapping[str, str], answered: Collection[str]) -> None:
    """`unanswered` gives each model's reason."""
    if answered:
        await db.execute("DELETE FROM judge_outages WHERE model = ANY($1::text[])", list(answered))
    await insert_rows(
        db,
        "judge_outages",
        {"model": "text", "reason": "text"},
        ((model, storable(unanswered[model])) for model in sorted(unanswered)),
        "ON CONFLICT (model) DO UPDATE SET reason = excluded.reason, tried_at = now()",
    )


async def current_outages(db: Executor, models: Collection[str]) -> list[JudgeOutage]:
    rows = await db.fetch(
        f"SELECT model, reason, since FROM judge_outages WHERE model = ANY($1::text[]) AND {_CURRENT} ORDER BY 1",
        list(models),
    )
    return [JudgeOutage(*row) for row in rows]
