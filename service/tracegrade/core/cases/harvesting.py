"""Which harvested units become new cases, and which only add to a known case's count."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from tracegrade.core.cases.numbers import ids_in
from tracegrade.core.cases.similarity import (
    Variant,
    group_variants,
    request_text,
    resembles_any,
    telling_numbers,
    wording,
)
from tracegrade.core.config.datasets import HarvestConfig
from tracegrade.core.traces.model import Trace

_EXAMPLES_KEPT = 5  # of the cases that were made before their numbers proved to be ids


class KeptUnit(NamedTuple):
    unit_id: str
    trace_id: str
    user_key: str | None
    session_key: str | None
    trace: Trace


class HarvestedCase(msgspec.Struct):
    case_id: str
    monitor: str
    control: bool
    wording: str  # its request, reduced for comparing
    template: bool  # it stands for many variants of one request
    count: int
    recent: bool = True  # added within the last hour
    active: bool = True  # enabled, or waiting for review
    untouched: bool = True  # nobody has approved, edited, labelled or run it


class Merged(NamedTuple):
    grown: list[HarvestedCase]  # known cases whose counts grew
    new: list[HarvestedCase]
    spare: list[str]  # ids of known cases that a grown one now stands for


def merge_duplicates(
    known: Sequence[HarvestedCase], units: Sequence[KeptUnit], monitor: str, control: bool
) -> Merged:
    arrived = [HarvestedCase(u.unit_id, monitor, control, _wording(u.trace), False, 1) for u in units]
    resembles = resembles_any(case.wording for case in arrived)
    known = [case for case in known if resembles(case.wording)]
    cases = [*known, *arrived]
    merged = Merged([], [], [])
    for members, template, text in group_variants([Variant(c.wording, c.count, c.template) for c in cases]):
        if arrivals := sum(index >= len(known) for index in members):
            first, is_known = cases[members[0]], members[0] < len(known)
            first.count = arrivals + (first.count if is_known else 0)
            first.template, first.wording = template, text
            (merged.grown if is_known else merged.new).append(first)
            later = (known[index] for index in members[_EXAMPLES_KEPT:] if index < len(known))
            spare = [c for c in later if c.untouched and telling_numbers(c.wording) != telling_numbers(text)]
            first.count += sum(case.count for case in spare)
            merged.spare.extend(case.case_id for case in spare)
    return merged


def _wording(trace: Trace) -> str:
    return wording(request_text(trace), ids_in(trace), trace.expected)


def room_left(config: HarvestConfig, monitor: str, harvested: Sequence[HarvestedCase], control: bool) -> int:
    """How many more cases the monitor may add before it meets a cap."""
    own = [case for case in harvested if case.monitor == monitor]
    limits = [
        config.max_cases - sum(case.active for case in harvested),
        config.max_per_hour - sum(case.recent for case in own),
    ]
    if control:
        controls = sum(case.control for case in own)
        limits.append(int(config.controls * (len(own) - controls)) - controls)
    return max(0, min(limits))
