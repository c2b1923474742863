"""The tool calls of a run, from tool spans and from the messages of its model calls."""

from collections import defaultdict, deque
from typing import Any

import msgspec

from tracegrade.core.reading.dialects import read
from tracegrade.core.reading.dialects.base import DialectSpan, ended_on_tool
from tracegrade.core.reading.span import CutShort
from tracegrade.core.reading.spans.calls import ModelCall
from tracegrade.core.reading.spans.details import Transcripts
from tracegrade.core.reading.spans.gaps import LengthLimit, capture_off, is_placeholder
from tracegrade.core.traces.embedded_json import bounded, maybe_json
from tracegrade.core.traces.gaps import (
    CAPTURE_OFF,
    DROPPED,
    LEFT_OUT,
    NOT_RECORDED,
    TRUNCATED,
)
from tracegrade.core.traces.messages import attach_results, is_question
from tracegrade.core.traces.model import ToolCall, Trace
from tracegrade.core.traces.tool_results import tool_result
from tracegrade.core.traces.turns import ToolRequest, Turn
from tracegrade.core.traces.written_requests import note_written_requests

_NAME_KEYS = ("gen_ai.tool.name", "tool.name", "tool_name", "spring.ai.tool.definition.name")
_encode = msgspec.json.Encoder(order="sorted").encode


def tool_spans(spans: list[DialectSpan]) -> list[DialectSpan]:
    """Tool spans, less those that only repeat the one around them."""
    tools = {span.id: span for span in spans if span.kind == "tool"}
    return [
        span
        for span in tools.values()
        if span.parent_id not in tools or _name(tools[span.parent_id]) != _name(span)
    ]


def fill_tool_calls(
    trace: Trace, spans: list[DialectSpan], calls: list[ModelCall], transcripts: Transcripts
) -> None:
    """What models asked for, joined with what tool spans say happened."""
    tools = tool_spans(spans)
    # Where tools have spans and content is captured, calls without content hide no tool.
    spans_suffice = bool(calls) and calls[-1].spans[0].dialect.traces_every_tool
    spans_suffice = (spans_suffice or bool(tools)) and trace.input is not None
    requested = _requests(trace, calls, transcripts, spans_suffice)
    if requested and not tools:
        _note_failures(requested, spans)
    by_key: defaultdict[object, deque[ToolCall]] = defaultdict(deque)
    if tools:
        for _, request in requested:
            for key in _keys(request):
                by_key[key].append(request.call)
    timeline = [(time, request.call) for time, request in requested]
    joined: set[int] = set()
    for span in tools:
        ran = read_tool(trace, span, transcripts.limit)
        asked = None
        for key in _keys(ran):
            queue = by_key.get(key)
            while queue and id(queue[0]) in joined:
                queue.popleft()
            if queue:
                asked = queue[0]
                break
        if asked is None:
            timeline.append((span.start, ran.call))
            continue
        joined.add(id(asked))
        asked.error |= ran.call.error
        if asked.arguments is None:
            asked.arguments = ran.call.arguments
        if ran.call.result is not None:
            asked.result = ran.call.result
    timeline.sort(key=lambda entry: entry[0])
    trace.tool_calls = [call for _, call in timeline]
    if not timeline and len(calls) > 1:
        replies = (turn for call in calls[:-1] for turn in transcripts.read(call, "reply")[0])
        note_written_requests(trace, (turn.text or "" for turn in replies))


def _note_failures(requested: list[tuple[int, ToolRequest]], spans: list[DialectSpan]) -> None:
    """Some handlers give a tool an ordinary span, known only by having the tool's name."""
    waiting: defaultdict[str, deque[ToolCall]] = defaultdict(deque)
    for _, request in requested:
        waiting[request.call.name].append(request.call)
    for span in spans:
        if span.kind in (None, "chain") and (calls := waiting.get(span.raw.name)):
            calls.popleft().error |= span.failed


def _keys(request: ToolRequest) -> list[object]:
    """Ways to recognise a call, the surest first."""
    name = request.call.name
    keys: list[object] = [(name, _encode(request.call.arguments)), (name,)]
    return [request.id, *keys] if request.id else keys


def _requests(
    trace: Trace, calls: list[ModelCall], transcripts: Transcripts, spans_suffice: bool
) -> list[tuple[int, ToolRequest]]:
    """Each request with its time. Requests come from replies, and their results from later prompts."""
    known = _ToolRequests()
    replies: list[list[ToolRequest] | None] = []
    for call in calls:
        reply, gap = transcripts.read(call, "reply")
        requests = [request for turn in reply for request in turn.requests]
        replies.append(requests if requests or any(turn.text for turn in reply) else None)
        for request in requests:
            known.add(call.spans[-1].end, request)
            if transcripts.limit.cuts(request.call.arguments, call.spans[0]):
                gap = TRUNCATED
        if gap and (requests or not reply):
            trace.gaps["tool_calls"] = gap
    # The last prompt usually holds the whole history, and then no other is parsed.
    for index in reversed(range(len(calls))):
        before = replies[index - 1] if index else []
        if index < len(calls) - 1 and before is not None and all(r.call.result is not None for r in before):
            continue
        prompt, gap = transcripts.read(calls[index], "prompt")
        known.read_prompt(prompt, calls[index].spans[-1])
        # Dropped attributes are the prompt's oldest messages, which hold no result of this run. Other gaps may.
        if spans_suffice and not prompt and gap and gap.startswith(CAPTURE_OFF):
            continue
        if gap and gap != DROPPED and (known.entries or before is None or gap.startswith(CAPTURE_OFF)):
            trace.gaps["tool_calls"] = gap
    # No later prompt shows what the last call asked for.
    if replies and replies[-1] is None and not spans_suffice and trace.gaps.get("output") == NOT_RECORDED:
        trace.gaps.setdefault("tool_calls", NOT_RECORDED)
    elif not (known.entries or spans_suffice) and any(ended_on_tool(call.spans[0]) for call in calls):
        trace.gaps.setdefault("tool_calls", LEFT_OUT)
    return known.entries


class _ToolRequests:
    """The tool requests seen so far, waiting for their results.

    Ids can be absent or reused, so the nth time a prompt mentions a key, it means the nth request with that key.
    """

    def __init__(self) -> None:
        self.entries: list[tuple[int, ToolRequest]] = []
        self._by_key: defaultdict[object, list[tuple[int, ToolRequest]]] = defaultdict(list)

    def add(self, time: int, request: ToolRequest) -> None:
        self.entries.append((time, request))
        for key in _keys(request):
            self._by_key[key].append((time, request))

    def read_prompt(self, prompt: list[Turn], span: DialectSpan) -> None:
        # Tool calls before the last question belong to earlier turns of the conversation.
        start = next((n for n in reversed(range(len(prompt))) if is_question(prompt[n])), 0)
        attach_results(prompt[start:])
        mentions: defaultdict[object, int] = defaultdict(int)
        answered = {turn.answers.id for turn in prompt if turn.answers}
        for request in [request for turn in prompt[start:] for request in turn.requests]:
            if request.id not in self._by_key:
                key = _keys(request)[-2]
                if not self._resolve(key, request, mentions, span):
                    self.add(span.start, request)
            elif request.call.result is not None and request.id not in answered:  # its result has no id
                self._resolve(request.id, request, mentions, span)
        # A user's text can follow a result, so results are sought before the question too.
        for turn in prompt[start:] + prompt[:start][::-1]:
            if turn.answers and turn.answers.id:
                self._resolve(turn.answers.id, turn.answers, mentions, span)
        self._pair_unmatched([turn.answers for turn in prompt[start:] if turn.answers], span)

    def _pair_unmatched(self, answers: list[ToolRequest], span: DialectSpan) -> None:
        """Some libraries give a request one id and its result another. A lone pair still belongs together."""
        unmatched = [answer.call for answer in answers if answer.id and answer.id not in self._by_key]
        if len(unmatched) == 1:
            waiting = [each.call for at, each in self.entries if each.call.result is None and at < span.end]
            if len(waiting) == 1:
                waiting[0].result, waiting[0].error = unmatched[0].result, unmatched[0].error

    def _resolve(
        self, key: object, seen: ToolRequest, mentions: defaultdict[object, int], span: DialectSpan
    ) -> bool:
        """Copy a result to the request that it belongs to, if there is one."""
        known = self._by_key.get(key, ())
        mentions[key] += 1
        if mentions[key] > len(known):
            return False
        time, request = known[mentions[key] - 1]
        if request.call.result is None and time < span.end:
            request.call.result, request.call.error = seen.call.result, seen.call.error
        return True


def read_tool(trace: Trace, span: DialectSpan, limit: LengthLimit) -> ToolRequest:
    dialect = span.dialect
    call = ToolCall(_name(span), error=span.failed)
    try:
        call.arguments = bounded(_arguments(read(span, "input")))
        call.result, failed = tool_result(read(span, "output"))
        call.error |= failed
    except CutShort as cut:
        trace.gaps["tool_calls"] = cut.reason
    if is_placeholder(call.arguments) or is_placeholder(call.result):
        call.arguments = call.result = None
        trace.gaps["tool_calls"] = capture_off(span)
    elif limit.cuts_any((call.arguments, call.result), span):
        trace.gaps["tool_calls"] = TRUNCATED
    if call.result is None and (call.error or span.threw):
        call.error, call.result = True, span.error_message
    return ToolRequest(span.label(dialect.tool_id_keys), call)


def _name(span: DialectSpan) -> str:
    name: str = (
        span.label(span.dialect.tool_name_keys)
        or span.label(_NAME_KEYS)
        or span.raw.name.removeprefix("execute_tool ")
    )
    return name


def _arguments(value: Any) -> Any:
    """A decorator records a Python call as `{args, kwargs}`."""
    if isinstance(value, dict) and "kwargs" in value and not value.get("args", len(value) > 1):
        return value["kwargs"]
    return maybe_json(value)
