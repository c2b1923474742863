"""Finding cases and runs by their text. Every word must occur, in any case."""

import re

from tracegrade.adapters.store.database import Executor, storable, to_json
from tracegrade.core.cases.datasets import CaseSelection
from tracegrade.core.errors import TooLarge

MAX_SEARCH_LENGTH = 500

_NOT_IN_A_KEY = r'(?!\w*":)'


def text_patterns(search: str | None) -> list[str]:
    """For `column ~ ALL(patterns)`."""
    return [_any_case(word) for word in search_words(search)]


async def matching_cases(
    db: Executor, selection: CaseSelection, search: str | None, run: int | None = None
) -> list[str]:
    """The ids of the cases that hold the words. With a run's number, its answers and verdicts count too."""
    rows = await db.fetch(
        """SELECT id FROM cases c
           WHERE dataset = $1 AND since <= $2 AND until > $2 AND ($3::text IS NULL OR category = $3)
             AND concat(to_json(id), content, (SELECT string_agg(concat(answer, marks), '') FROM run_results
                                               WHERE run = $5 AND case_id = c.id)) ~ ALL($4::text[])
           ORDER BY position""",
        selection.dataset,
        selection.version,
        selection.category and storable(selection.category),
        # Stored JSON is searched as text, because jsonb cannot hold all of it.
        [_any_case(to_json(word)[1:-1]) + _NOT_IN_A_KEY for word in search_words(search)],
        run,
    )
    return [case_id for (case_id,) in rows]


def search_words(search: str | None) -> list[str]:
    if len(search or "") > MAX_SEARCH_LENGTH:
        raise TooLarge(f"a search may hold {MAX_SEARCH_LENGTH} characters")
    return storable(search or "").split()


def _any_case(word: str) -> str:
    """ILIKE would fold only ASCII in a database with the C locale."""
    parts = []
    for letter in word:
        cases = sorted(form for form in {letter, letter.lower(), letter.upper()} if len(form) == 1)
        parts.append(f"[{''.join(cases)}]" if len(cases) > 1 else re.escape(letter))
    return "".join(parts)
