"""Datasets, their versions, and the cases in them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from tracegrade.core.cases.model import MAX_ID_LENGTH, Case, as_key
from tracegrade.core.errors import BadInput
from tracegrade.core.pipeline.sampling import draw
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.versions import content_version

FILE_PREFIX = "file:"  # of the dataset that keeps a file's cases; no name that a user can give holds a colon
PRODUCTION_DAYS = 30  # of traffic, for each category's share of production


class CaseRow(NamedTuple):
    """A case as JSON, with what it is looked up by. Decoding waits until the case is needed."""

    id: str
    digest: str
    category: str | None
    enabled: bool
    pending: bool
    trace_id: str | None
    user_key: str | None
    session_key: str | None
    content: str

    def case(self) -> Case:
        case: Case = msgspec.json.decode(self.content)
        return case


class CaseSelection(NamedTuple):
    dataset: str
    version: int
    category: str | None = None


class DatasetSummary(msgspec.Struct):
    name: str
    version: int = 0
    cases: int = 0
    enabled: int = 0
    pending: int = 0
    turned_away: int = 0  # units that a harvest cap kept out
    updated_at: datetime | None = None


class DatasetVersion(msgspec.Struct):
    version: int
    time: datetime
    actor: str
    written: int
    removed: int


def case_row(case: Case, redactor: Redactor) -> CaseRow:
    """A case keeps its link to a trace through export and import, so that erasure still finds it."""
    source = case["source"] if isinstance(case.get("source"), dict) else {}
    trace_id = source.get("trace_id") or case.get("trace_id")
    user_id = source.get("user_id") or case.get("user_id")
    session_id = source.get("session_id") or case.get("session_id")
    category = case.get("category")
    return CaseRow(
        case["id"],
        content_version(case),
        None if category is None else as_key(category),
        case["enabled"],
        bool(case.get("pending")),
        as_key(trace_id)[:MAX_ID_LENGTH] if trace_id else None,
        redactor.pseudonym(str(user_id)) if user_id else None,
        redactor.pseudonym(str(session_id)) if session_id else None,
        msgspec.json.encode(case).decode(),
    )


def mirror(cases: Sequence[Case], shares: Mapping[str, float]) -> list[Case]:
    """The largest draw of enabled cases with its categories in production's proportions. Repeatable."""
    pools: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        if case["enabled"] and case.get("category") in shares:
            pools[str(case["category"])].append(case["id"])
    if not pools:
        raise BadInput(
            f"no category of this dataset was seen in production in the last {PRODUCTION_DAYS} days"
        )
    size = min(len(ids) / shares[category] for category, ids in pools.items())
    drawn = {
        case_id
        for category, ids in pools.items()
        for case_id in sorted(ids, key=draw)[: max(1, round(size * shares[category]))]
    }
    return [case for case in cases if case["id"] in drawn]
