"""Turns the many surges of one new topic into one notice."""

from collections.abc import Iterable
from math import ceil

from msgspec import Struct

from tracegrade.core.meaning.novelty import Surge
from tracegrade.core.meaning.requests import Request
from tracegrade.core.meaning.vectors import Matrix, Space

NEW_TOPIC = "new_topic"  # the kind of its incident
TOPICS = "(topics)"  # stands in for the incident's grader, and can be the name of none

OPEN_SECONDS = 86400
REMEMBERED_SECONDS = 14 * 86400  # by then the topic is well inside the reference

_MAX_OPEN = 5
_MAX_MEMBERS = 200
_CORE = 0.7  # of a surge's members; those at its edge may be on other subjects
_SAME_TOPIC = 0.35  # the cosine between two middles


class Notice(Struct):
    started: float
    fired: float
    share: float
    usual_share: float
    members: list[Request]
    id: str = ""  # of its incident, once it has one


def add_surges(notices: list[Notice], surges: Iterable[tuple[Surge, Space]]) -> None:
    """Each surge adds members to the notice that it repeats, or a notice to the list."""
    for surge, space in surges:
        now = surge.at.time
        remembered = [one for one in notices if one.members and now - one.fired < REMEMBERED_SECONDS]
        notice = _repeated(surge, remembered, space)
        if notice is None and sum(now - one.fired < OPEN_SECONDS for one in notices) >= _MAX_OPEN:
            notice = notices[-1]
        if notice is None:
            started = min(member.time for member in surge.members)
            notice = Notice(min(started, now), now, surge.share, surge.usual_share, [])
            notices.append(notice)
        known = {member.unit_id for member in notice.members}
        core = surge.members[: ceil(_CORE * len(surge.members))]
        new = [member for member in core if member.unit_id not in known]
        notice.members += new[: max(0, _MAX_MEMBERS - len(known))]


def _repeated(surge: Surge, notices: list[Notice], space: Space) -> Notice | None:
    if not notices:
        return None
    units = {member.unit_id for member in surge.members}
    for notice in notices:
        if any(member.unit_id in units for member in notice.members):
            return notice
    own = _middle(surge.members, space)
    closeness = [(_middle(notice.members, space) @ own.T).item() for notice in notices]
    return notices[closeness.index(max(closeness))] if max(closeness) >= _SAME_TOPIC else None


def _middle(members: list[Request], space: Space) -> Matrix:
    return space.middle([member.text for member in members[:: 1 + len(members) // 40]])
