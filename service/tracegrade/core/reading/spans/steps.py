"""A model call as one step of a run: what it was told, what it said, and how it stands to an earlier one."""

from msgspec import Struct

from tracegrade.core.reading.dialects.base import ANSWER_TOOLS, DialectSpan
from tracegrade.core.reading.span import CutShort
from tracegrade.core.reading.spans.calls import ModelCall
from tracegrade.core.reading.spans.checks import (
    asks_for_a_check,
    is_verdict,
)
from tracegrade.core.reading.spans.returned import named_answer
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.messages import is_question, parse_turns
from tracegrade.core.traces.reasoning import without_reasoning
from tracegrade.core.traces.turns import Turn
from tracegrade.core.traces.written_requests import writes_a_request

_PROBE = 40  # characters of a reply by which it is recognised in a later prompt
_LONGEST_SPEAKER = 20  # characters, such as `Assistant: `


class Step(Struct, gc=False):
    """One call's part in a run."""

    call: ModelCall
    reader: ModelCall  # the call, or the agent around it where only that has content
    said: str
    goes_on: bool  # it asked for a tool, so the next call continues it
    _prompt: list[Turn] | None = None

    def prompt(self) -> list[Turn]:
        if self._prompt is None:
            try:
                self._prompt = parse_turns(self.reader.messages("prompt")[0])
            except CutShort:
                self._prompt = []
        return self._prompt

    def system_prompt(self) -> str:
        return next((turn.text for turn in self.prompt() if turn.role == "system" and turn.text), "")

    def question(self) -> str:
        return next((turn.text or "" for turn in reversed(self.prompt()) if is_question(turn)), "")

    @property
    def failed(self) -> bool:
        return not self.said and self.call.spans[0].failed


def read_step(call: ModelCall, spans: dict[bytes, DialectSpan]) -> Step:
    reader = call
    turns = _reply(call)
    if not turns:
        parent = spans.get(call.spans[0].parent_id)
        around = (parent, parent and spans.get(parent.parent_id))
        if agent := next((span for span in around if span and span.kind == "agent"), None):
            reader = ModelCall([agent])
            turns = _reply(reader)
    requests = [request.call for turn in turns for request in turn.requests]
    if requests and requests[-1].name in ANSWER_TOOLS:
        arguments = requests[-1].arguments
        return Step(call, reader, named_answer(arguments) or as_text(arguments), goes_on=False)
    said = without_reasoning("".join(turn.text or "" for turn in turns if turn.role == "assistant"))
    goes_on = bool(requests) or ("Final Answer:" not in said and writes_a_request(said))
    return Step(call, reader, said.rpartition("Final Answer:")[2].strip(), goes_on)


def _reply(call: ModelCall) -> list[Turn]:
    try:
        return call.reply_turns()
    except CutShort:
        return []


def continues(earlier: Step, last: Step, prompt: list[Turn]) -> bool:
    """Whether the same model goes on with the same conversation."""
    in_history = any(
        turn.role == "assistant" and quotes(turn.text or "", earlier.said) for turn in prompt[:-1]
    )
    return in_history and (earlier.call.model() == last.call.model() or not is_verdict(last.said))


def quotes(text: str, said: str) -> bool:
    return said[:_PROBE] in text or said[-_PROBE:] in text


def instructions(step: Step, other: Step) -> list[str]:
    """What the step was told and the other was not. The user's own words are in both prompts."""
    shared = [turn.text for turn in other.prompt() if turn.text]
    told = [turn.text for turn in step.prompt() if turn.role == "system" and turn.text]
    question = other.question()
    own = [text for text in (*told, step.question()) if not any(text in each for each in shared)]
    return [text.replace(question, "") for text in own]


def is_shown_as_the_answer(earlier: Step, last: Step) -> bool:
    """Whether the last prompt holds the earlier exchange: as messages, or written out with the reply next."""
    question = earlier.question()
    for turn in last.prompt():
        text = turn.text or ""
        if turn.role == "assistant" and text.strip() == earlier.said:
            return True
        after = text.partition(question)[2] if question else ""
        if earlier.said in after[: _LONGEST_SPEAKER + len(earlier.said)]:
            return True
    return False


def is_checked_by(earlier: Step, last: Step) -> bool:
    prompt = last.prompt()
    told = [turn.text or "" for turn in prompt]
    if (
        not earlier.said
        or continues(earlier, last, prompt)
        or not any(quotes(text, earlier.said) for text in told)
    ):
        return False
    return any(asks_for_a_check(text.replace(earlier.said, "")) for text in told)
