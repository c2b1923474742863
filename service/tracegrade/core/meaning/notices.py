"""Turns the many surges of one new topic into one notice."""

from collections.abc import Iterable

from msgspec import Struct

from tracegrade.core.meaning.novelty import Surge
from tracegrade.core.meaning.requests import Request
from tracegrade.core.meaning.vectors import Matrix, Space, unit_rows

OPEN_SECONDS = 86400
REMEMBERED_SECONDS = 14 * 86400  # by then the topic is well inside the reference

_MAX_OPEN = 5
_MAX_MEMBERS = 200
_COMPARED = 30  # members
_NEAR_CENTRE, _LEAST_CORE = 0.2, 5
_SAME_TOPIC = 0.35  # the cosine between two middles


class Notice(Struct):
    started: float
    fired: float
    share: float
    usual_share: float
    members: list[Request]
    id: str = ""  # of its incident, once it has one
    users: int | None = None  # when it fired


def add_surges(notices: list[Notice], surges: Iterable[tuple[Surge, Space]]) -> None:
    """Each surge adds members to the notice that it repeats, or a notice to the list."""
    for surge, space in surges:
        now, core = surge.at.time, _core(surge, space)
        remembered = [one for one in notices if one.members and now - one.fired < REMEMBERED_SECONDS]
        firing = sum(now - one.fired < OPEN_SECONDS for one in notices)
        if len(core) < _LEAST_CORE:
            if firing:  # a stray request, in a ball that the noticed topic fills
                continue
            core = surge.members[:_COMPARED]
        notice = _repeated(core, remembered, space)
        if notice is None and firing >= _MAX_OPEN:
            notice = notices[-1]
        if notice is None:
            started = min(member.time for member in core)
            notice = Notice(min(started, now), now, surge.share, surge.usual_share, [], users=surge.users)
            notices.append(notice)
        known = {member.unit_id for member in notice.members}
        new = [member for member in core if member.unit_id not in known]
        notice.members += new[: max(0, _MAX_MEMBERS - len(known))]


def _core(surge: Surge, space: Space) -> list[Request]:
    """Far from all references a ball is wide, and may hold other subjects than its centre's."""
    nearest = surge.members[:_COMPARED]
    vectors = space.directions([member.text for member in nearest])
    return [one for one, close in zip(nearest, vectors @ vectors[0], strict=True) if close >= _NEAR_CENTRE]


def _repeated(core: list[Request], notices: list[Notice], space: Space) -> Notice | None:
    units = {member.unit_id for member in core}
    for notice in notices:
        if 3 * sum(member.unit_id in units for member in notice.members) >= len(units):
            return notice
    if not notices:
        return None
    own = _middle(core, space)
    closeness = [(_middle(notice.members, space) @ own.T).item() for notice in notices]
    return notices[closeness.index(max(closeness))] if max(closeness) >= _SAME_TOPIC else None


def _middle(members: list[Request], space: Space) -> Matrix:
    texts = [member.text for member in members[:: 1 + len(members) // _COMPARED]]
    return unit_rows(space.directions(texts).sum(axis=0, keepdims=True))
