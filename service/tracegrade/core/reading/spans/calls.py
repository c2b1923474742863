"""Finds the model calls in a trace. Stacked instrumentation records one call in several spans."""

from collections import defaultdict, deque
from operator import attrgetter
from typing import Any

from msgspec import Struct

from tracegrade.core.reading.dialects.base import DialectSpan, Tokens
from tracegrade.core.reading.span import CutShort

_by_end = attrgetter("end", "id")
_MAX_HOPS = 3  # plain spans, such as a retry or an HTTP request, between two records of one call
# A model call under one of these works for it, and does not answer the user.
_HELPER_KINDS = frozenset({"tool", "retriever", "reranker", "guardrail", "evaluator"})


class ModelCall(Struct, gc=False, eq=False):
    """One request to a model."""

    # Outermost first. The outermost usually has the most content, and the innermost the provider's token counts.
    spans: list[DialectSpan]
    _prompt: tuple[list[Any], DialectSpan] | None = None  # cached: it is long, and several fields read it

    def messages(self, side: str) -> tuple[list[Any], DialectSpan]:
        """The `prompt` or the `reply`, and the span that holds it. Raises CutShort."""
        if side == "reply":
            return self._read(side)
        self._prompt = self._prompt or self._read(side)
        return self._prompt

    def _read(self, side: str) -> tuple[list[Any], DialectSpan]:
        cut = None
        for span in self.spans:
            try:
                if messages := getattr(span.dialect, side)(span):
                    return messages, span
            except CutShort as error:
                cut = error.reason
        if cut:
            raise CutShort(cut)
        return [], self.spans[0]

    def tokens(self) -> Tokens:
        for span in reversed(self.spans):
            tokens = span.dialect.tokens(span)
            if tokens != (None, None):
                return tokens
        return None, None

    def model(self) -> str | None:
        for span in self.spans:
            if model := span.dialect.model(span):
                return model
        for span in self.spans:
            if model := span.dialect.requested_model(span):
                return model
        return None


def find_calls(spans: dict[bytes, DialectSpan]) -> list[ModelCall]:
    """In the order they ended."""
    records = [span for span in spans.values() if span.kind == "llm"]
    records.sort(key=_by_end)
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
    return _merge_duplicates(calls) if len(scopes) > 1 else calls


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


def main_calls(calls: list[ModelCall], spans: dict[bytes, DialectSpan]) -> list[ModelCall]:
    """The calls that were not made on behalf of a tool or a guardrail, or else all. The last one answered."""
    aside: dict[bytes, bool] = {}  # span id -> whether it is under a tool, a guardrail or the like
    main = []
    for call in calls:
        path = []
        span = spans.get(call.spans[0].parent_id)
        while span and span.kind not in _HELPER_KINDS and span.id not in aside:
            aside[span.id] = False
            path.append(span.id)
            span = spans.get(span.parent_id)
        if span and aside.get(span.id, True):
            aside.update(dict.fromkeys(path, True))
        else:
            main.append(call)
    return main or calls
