"""The search index, and the queue of units that wait to enter it."""

from collections.abc import Iterable, Mapping

from tracegrade.adapters.store.database import Executor
from tracegrade.core.explore.terms import Term


def as_query(wanted: Iterable[Iterable[Term]]) -> str:
    """A tsquery for one term out of each group. Terms hold no quote, backslash or space."""
    groups = (" | ".join(f"'{term.text}'{'' if term.whole else ':*'}" for term in group) for group in wanted)
    return " & ".join(f"({group})" for group in groups)


async def count_unindexed(db: Executor) -> int:
    count: int = await db.fetchval("SELECT count(*) FROM unindexed")
    return count


async def has_unindexed(db: Executor) -> bool:
    found: bool = await db.fetchval("SELECT max(id) IS NOT NULL FROM unindexed")
    return found


async def take_unindexed(tx: Executor, limit: int) -> list[str]:
    """The newest first. One transaction indexes at a time, so that older terms never replace newer ones."""
    await tx.execute("SELECT pg_advisory_xact_lock(hashtext('unit terms'))")
    rows = await tx.fetch(
        """DELETE FROM unindexed WHERE id = ANY(ARRAY(SELECT id FROM unindexed ORDER BY id DESC LIMIT $1))
           RETURNING unit_id""",
        limit,
    )
    return sorted({unit_id for (unit_id,) in rows})


async def save_terms(tx: Executor, terms: Mapping[str, Iterable[str]]) -> None:
    """Units that were erased meanwhile are left out."""
    await tx.execute(
        """INSERT INTO unit_terms
           SELECT unit_id, array_to_tsvector(string_to_array(terms, ' '))
           FROM unnest($1::text[], $2::text[]) AS new (unit_id, terms)
           WHERE EXISTS (SELECT FROM samples WHERE unit_id = new.unit_id FOR KEY SHARE)
           ON CONFLICT (unit_id) DO UPDATE SET terms = excluded.terms WHERE unit_terms.terms <> excluded.terms""",
        list(terms),
        [" ".join(each) for each in terms.values()],
    )
