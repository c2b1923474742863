"""Finds the model calls in a trace. Stacked instrumentation records one call in several spans."""

from collections import defaultdict, deque
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct

from tracegrade.core.reading.dialects import other_dialects, read
from tracegrade.core.reading.dialects.base import DialectSpan, ended_on_tool
from tracegrade.core.reading.dialects.usage import Tokens
from tracegrade.core.reading.span import CutShort
from tracegrade.core.traces.messages import parse_turns
from tracegrade.core.traces.turns import Turn

Side = Literal["prompt", "reply"]

_by_end = attrgetter("end", "id")
_MAX_HOPS = 3  # plain spans, such as a retry or an HTTP request, between two records of one call


class ModelCall(Struct, gc=False, eq=False):
    """One request to a model."""

    # Outermost first. The outermost usually has the most content, and the innermost the provider's token counts.
    spans: list[DialectSpan]
    continues: "ModelCall | None" = None  # the call before, if this one's token counts include that one's
    # Cached, since several fields read them.
    _prompt: tuple[list[Any], DialectSpan] | None = None
    _reply: tuple[list[Any], DialectSpan] | None = None
    _reply_turns: list[Turn] | None = None

    def messages(self, side: Side) -> tuple[list[Any], DialectSpan]:
        """The prompt or the reply, and the span that holds it. Raises CutShort."""
        if side == "reply":
            self._reply = self._reply or self._read(side)
            return self._reply
        self._prompt = self._prompt or self._read(side)
        return self._prompt

    def reply_turns(self) -> list[Turn]:
        """Raises CutShort."""
        if self._reply_turns is None:
            self._reply_turns = parse_turns(self.messages("reply")[0], "assistant")
        return self._reply_turns

    def _read(self, side: Side) -> tuple[list[Any], DialectSpan]:
        cut = None
        for span in self.spans:
            try:
                if messages := read(span, side):
                    return messages, span
            except CutShort as error:
                cut = error.reason
        if cut:
            raise CutShort(cut)
        return [], self.spans[0]

    def tokens(self) -> Tokens:
        taken, given = self._recorded_tokens()
        if self.continues and taken and given:
            taken_before, given_before = self.continues._recorded_tokens()
            # A prompt only grows within a tool loop, so a running sum at least stays above the last.
            if taken_before and given_before and taken > taken_before and given > given_before:
                return taken - taken_before, given - given_before
        return taken, given

    def _recorded_tokens(self) -> Tokens:
        for span in reversed(self.spans):
            if (tokens := span.dialect.tokens(span)) != (None, None):
                return tokens
        others = (other.tokens(span) for span in reversed(self.spans) for other in other_dialects(span))
        return next((tokens for tokens in others if tokens != (None, None)), (None, None))

    def model(self) -> str | None:
        for span in self.spans:
            if model := span.dialect.model(span):
                return model
        for span in self.spans:
            if model := span.dialect.requested_model(span):
                return model
        others = ((other, span) for span in self.spans for other in other_dialects(span))
        return next(
            filter(None, (other.model(span) or other.requested_model(span) for other, span in others)), None
        )


def find_calls(spans: dict[bytes, DialectSpan]) -> list[ModelCall]:
    """In the order they ended."""
    records = [span for span in spans.values() if span.kind == "llm"]
    if len(records) < 2:
        return [ModelCall(records)] if records else []
    records.sort(key=_by_end)
    if _are_side_by_side(records, spans):
        return [ModelCall([span]) for span in records]
    # Span id -> the LLM span around it. A wrapper around several calls, such as retries, belongs to the last.
    wrappers: dict[bytes, DialectSpan] = {}
    wrapped: set[bytes] = set()
    for span in reversed(records):
        outer = _enclosing_record(span, spans)
        if outer and outer.id not in wrapped and not _are_different_calls(span, outer):
            wrappers[span.id] = outer
            wrapped.add(outer.id)
    calls = []
    scopes = set()
    for span in records:
        if span.id not in wrapped:
            stack = [span]
            while outer := wrappers.get(stack[-1].id):
                stack.append(outer)
            calls.append(ModelCall(stack[::-1]))
            scopes.add(stack[-1].origin.scope)
    _link_running_usage(calls)
    return _merge_duplicates(calls) if len(scopes) > 1 else calls


def _are_side_by_side(records: list[DialectSpan], spans: dict[bytes, DialectSpan]) -> bool:
    """The usual case: one library recorded them all, none inside another, each with its own token counts."""
    scope = records[0].origin.scope
    for span in records:
        parent = spans.get(span.parent_id)
        may_be_nested = parent and (parent.kind == "llm" or (parent.kind is None and parent.parent_id))
        if may_be_nested or span.origin.scope != scope or span.dialect.has_running_usage:
            return False
    return True


def _link_running_usage(calls: list[ModelCall]) -> None:
    """Within one tool loop, Spring AI adds each call's usage to that of the call before."""
    asking: dict[bytes, ModelCall] = {}  # by parent
    for call in calls:
        span = call.spans[-1]
        if span.dialect.has_running_usage:
            call.continues = asking.pop(span.parent_id, None)
            if ended_on_tool(span):
                asking[span.parent_id] = call


def _enclosing_record(span: DialectSpan, spans: dict[bytes, DialectSpan]) -> DialectSpan | None:
    parent = spans.get(span.parent_id)
    hops = 0
    while parent and parent.kind is None and hops < _MAX_HOPS:
        parent, hops = spans.get(parent.parent_id), hops + 1
    return parent if parent and parent.kind == "llm" and parent is not span else None


def _response_id(span: DialectSpan) -> str | None:
    return span.label(span.dialect.response_id_keys)


def _are_different_calls(inner: DialectSpan, outer: DialectSpan) -> bool:
    """LiteLLM writes onto whatever span is active, which may also hold other libraries' calls."""
    return "litellm.call_id" in outer.attributes and _response_id(inner) not in (None, _response_id(outer))


def _merge_duplicates(calls: list[ModelCall]) -> list[ModelCall]:
    """Join calls that different libraries recorded at the same time, with one response id or equal usage."""
    merged: list[ModelCall] = []
    taken: set[tuple[bytes, str]] = set()
    recent: defaultdict[object, defaultdict[str, deque[ModelCall]]] = defaultdict(lambda: defaultdict(deque))
    for call in calls:
        lead = call.spans[0]
        scope = lead.origin.scope
        keys = [key for key in (_response_id(lead), call.tokens()) if key]
        duplicate = None
        for queue in (queue for key in keys for other, queue in recent[key].items() if other != scope):
            while queue and (queue[0].spans[-1].end <= lead.start or (queue[0].spans[-1].id, scope) in taken):
                queue.popleft()
            if queue:
                duplicate = queue[0]
                break
        if duplicate:
            duplicate.spans[:0] = call.spans  # it ended later, so it is the outer one
            taken.add((duplicate.spans[-1].id, scope))
        else:
            merged.append(call)
            for key in keys:
                recent[key][scope].append(call)
    return merged


def ancestors(span: DialectSpan, spans: dict[bytes, DialectSpan]) -> list[DialectSpan]:
    """The outermost first."""
    line: list[DialectSpan] = []
    parent = spans.get(span.parent_id)
    while parent and len(line) < len(spans):  # parent ids can form a loop
        line.append(parent)
        parent = spans.get(parent.parent_id)
    return line[::-1]
