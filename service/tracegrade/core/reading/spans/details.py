"""The costly fields of a trace: messages, documents and attributes."""

from collections.abc import Collection
from typing import Any

from tracegrade.core.reading.dialects import is_content, read
from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.span import CutShort, plain
from tracegrade.core.reading.spans.calls import ModelCall, Side
from tracegrade.core.reading.spans.definitions import offered_tools
from tracegrade.core.reading.spans.gaps import LengthLimit, capture_off, is_placeholder, why_missing
from tracegrade.core.traces.embedded_json import bounded
from tracegrade.core.traces.gaps import FAILED_EARLY, TRUNCATED
from tracegrade.core.traces.messages import parse_turns, to_messages
from tracegrade.core.traces.model import ReplayNotes, Trace
from tracegrade.core.traces.replay import call_ids
from tracegrade.core.traces.turns import Turn


class Transcripts:
    """Each call's prompt and reply as turns, parsed once. Remembers why any was not whole."""

    def __init__(self, limit: LengthLimit) -> None:
        self.limit = limit
        self._parsed: dict[tuple[bytes, str], tuple[list[Turn], str | None]] = {}

    def read(self, call: ModelCall, side: Side) -> tuple[list[Turn], str | None]:
        key = call.spans[0].id, side
        if key not in self._parsed:
            self._parsed[key] = self._parse(call, side)
        return self._parsed[key]

    def _parse(self, call: ModelCall, side: Side) -> tuple[list[Turn], str | None]:
        try:
            messages, span = call.messages(side)
        except CutShort as cut:
            return [], cut.reason
        turns = parse_turns(messages) if side == "prompt" else call.reply_turns()
        texts = [turn.text for turn in turns if turn.text is not None]
        if any(map(is_placeholder, texts)):
            return [turn for turn in turns if not is_placeholder(turn.text)], capture_off(span)
        if side == "prompt" and not texts:
            reason = FAILED_EARLY if span.failed else why_missing(span)
            return [turn for turn in turns if turn.requests], reason
        if side == "prompt" and (lost := span.dialect.lost(span)):
            return turns, lost
        return turns, TRUNCATED if self.limit.cuts_any(texts, span) else None


def fill_messages(
    trace: Trace,
    calls: list[ModelCall],
    enclosing: list[DialectSpan],
    transcripts: Transcripts,
    for_replay: bool = False,
) -> None:
    """The conversation of the call that answered, or else as an agent's span sums it up."""
    prompt, prompt_gap = _history(calls, transcripts)
    reply, reply_gap = transcripts.read(calls[-1], "reply") if calls else ([], None)
    agents = [span for span in enclosing if span.dialect.sums_up_calls]
    if agents and not prompt and (whole := transcripts.read(ModelCall(agents), "prompt"))[0]:
        prompt, prompt_gap = whole[0], whole[1] or (prompt_gap if prompt_gap != FAILED_EARLY else None)
        if prompt[-1].role == "assistant":  # it already ends with the answer
            reply, reply_gap = prompt[-1:], None
            prompt = prompt[:-1]
        elif not reply:
            reply = transcripts.read(ModelCall(agents), "reply")[0]
    trace.messages = to_messages(prompt + [turn for turn in reply if turn.text is not None or turn.requests])
    if for_replay:
        tools, ids = offered_tools(calls, enclosing), call_ids(prompt)
        if tools or ids:
            trace.replay = ReplayNotes(tools, ids)
    if gap := prompt_gap or reply_gap or (None if reply else trace.gaps.get("output")):
        trace.gaps["messages"] = gap


def _history(calls: list[ModelCall], transcripts: Transcripts) -> tuple[list[Turn], str | None]:
    """The last prompt. Where prompts hold only new tool results, the calls before supply the rest."""
    pieces: list[list[Turn]] = []
    gap = None
    for call in reversed(calls):
        if pieces:
            pieces.append(transcripts.read(call, "reply")[0])
        prompt, gap = transcripts.read(call, "prompt")
        if gap or call is calls[0] or {turn.role for turn in prompt} - {"system"} != {"tool"}:
            pieces.append(prompt)
            break
        pieces.append([turn for turn in prompt if turn.role == "tool"])
    return [turn for piece in reversed(pieces) for turn in piece], gap


def fill_documents(trace: Trace, retrievers: list[DialectSpan], limit: LengthLimit) -> None:
    seen: set[tuple[str | None, str]] = set()
    for span in retrievers:
        try:
            documents = read(span, "documents")
        except CutShort as cut:
            trace.gaps["documents"] = cut.reason
            continue
        contents = [document.content for document in documents]
        if any(map(is_placeholder, contents)) or (not documents and trace.input is None and not span.failed):
            trace.gaps["documents"] = capture_off(span)
            continue
        if gap := span.dialect.lost(span) or (limit.cuts_any(contents, span) and TRUNCATED):
            trace.gaps["documents"] = gap
        # Retrievers wrap one another.
        trace.documents += [each for each in documents if (each.id, each.content) not in seen]
        seen.update((each.id, each.content) for each in documents)


def read_attributes(spans: list[DialectSpan], content_keys: Collection[str] = ()) -> dict[str, Any]:
    """Where spans disagree, the first wins, and any span wins over a resource."""
    found: dict[str, Any] = {}
    for span in spans:
        dialect, attributes = span.dialect, span.attributes
        for key in attributes:
            if key not in found and not is_content(key):
                value = attributes[key]
                read_value = value.string_value or value.int_value or plain(value)
                if dialect.decodes_attributes:
                    read_value = dialect.attribute(key, read_value)
                found[key] = read_value if type(read_value) in (str, int) else bounded(read_value)
    for key in content_keys:
        found.pop(key, None)
    for origin in {id(span.origin): span.origin for span in spans}.values():
        found = origin.attributes | found
    return dict(sorted(found.items()))
