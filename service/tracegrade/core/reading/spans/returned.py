"""The question and the answer inside what an application's own span took and returned."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tracegrade.core.reading.spans.prose import is_prose
from tracegrade.core.traces.embedded_json import is_repr, maybe_json
from tracegrade.core.traces.messages import last_user_text, message_list, parse_turns

_QUESTION_KEYS = (
    *("question", "query", "user_input", "user_message", "user_query", "user_prompt"),
    *("message", "input", "prompt", "task"),
)
_ANSWER_KEYS = (
    *("answer", "final_answer", "final_output", "output", "output_text"),
    *("response", "reply", "generation"),
)
# These hold an answer too, but just as often a status such as "ok".
_LOOSE_ANSWER_KEYS = ("content", "text", "result", "message", "completion", "raw")
# A framework's result object: the key of its answer, and a key by which to know it. CrewAI's, then Agno's.
_RESULT_OBJECTS = (
    ("raw", "json_dict"),
    ("raw", "tasks_output"),
    ("content", "content_type"),
    ("content", "run_id"),
    ("content", "agent_id"),
)
_QUOTED = re.compile(r"""[=:] ?(?:'((?:[^'\\]|\\.)++)'|"((?:[^"\\]|\\.)++)")""")


def question_in(value: Any) -> tuple[Any, bool]:
    """The best guess, and whether it is plainly the question."""
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:
        args, named = value["args"], value["kwargs"]
        if isinstance(args, list) and isinstance(named, dict):
            value = {str(index): each for index, each in enumerate(args)} | named
    if not isinstance(value, dict):
        messages = message_list(value)
        return (last_user_text(messages), True) if messages else (value or None, False)
    for candidate in (value, *value.values()):
        if messages := message_list(candidate):
            return last_user_text(messages), candidate is value
    for key in _QUESTION_KEYS:
        if isinstance(value.get(key), str):
            return value[key], not is_repr(value[key])
    given = [each for each in value.values() if each is not None and type(each) is not bool]  # not options
    return _inner_question(given, 2) or (given[0] if len(given) == 1 else value or None), False


def _inner_question(values: Iterable[Any], depth: int) -> str | None:
    """A pipeline's input is keyed by component: `{"retriever": {"query": ...}}`."""
    for value in values:
        if isinstance(value, dict):
            found = value.get("question") or value.get("query")
            found = found or (depth > 1 and _inner_question(value.values(), depth - 1))
            if isinstance(found, str):
                return found
    return None


def answer_in(value: Any) -> tuple[Any, bool]:
    """The best guess, and whether it is plainly the answer."""
    if isinstance(value, dict):
        if value.get("role") == "assistant" and isinstance(value.get("text"), str):
            return value["text"], True
        for key, sign in _RESULT_OBJECTS:
            if sign in value and isinstance(value.get(key), str):
                return value[key], True
    if messages := message_list(value):
        turns = parse_turns(messages[-1:], "assistant")
        if turns and turns[-1].role == "assistant" and turns[-1].text:
            return turns[-1].text, True
        return None, False
    return value, False


def texts_in(value: Any, depth: int = 3) -> Iterator[str]:
    """The texts in a structure, or quoted in a printed one."""
    if isinstance(value, str):
        if is_repr(value):
            yield from (_unescaped(single or double) for single, double in _QUOTED.findall(value))
        elif value:
            yield value
    elif depth and isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each, depth - 1)


def _unescaped(text: str) -> str:
    return text.replace("\\n", "\n").replace("\\'", "'")


def named_answer(returned: Any) -> str | None:
    """The text that a structure's own keys call its answer."""
    if not isinstance(returned, dict):
        return None
    for key in _ANSWER_KEYS:
        if isinstance(text := returned.get(key), str) and not is_repr(text):
            return text
    inner = [each for each in returned.values() if isinstance(each, dict)]
    if len(inner) == 1:  # a response's envelope
        return next((text for key in _ANSWER_KEYS if isinstance(text := inner[0].get(key), str)), None)
    return None


def own_answer(returned: Any, said: str) -> str | None:
    """The answer in what the application returned, where that is not simply what its model said."""
    parsed = maybe_json(said)
    if (named := named_answer(returned)) is not None:
        # A structured reply is kept whole, unless it is another step's, such as a check of the answer.
        return None if named in texts_in(parsed) and parsed is not said else named
    texts = list(texts_in(returned))
    if said in texts or (parsed is not said and not set(texts).isdisjoint(texts_in(parsed))):
        return None
    fields = returned if isinstance(returned, dict) else {}
    for text in (fields.get(key) for key in _LOOSE_ANSWER_KEYS):
        if isinstance(text, str) and text and not is_repr(text) and (text in said or is_prose(text)):
            return text
    if len(fields) == 1 and texts == list(fields.values()) and (texts[0] in said or is_prose(texts[0])):
        return texts[0]
    # Scaffolding, such as a ReAct agent's thoughts, comes before the answer.
    said = said.rstrip()
    endings = (text for text in texts if said.endswith(text))
    return next(
        (text for text in endings if is_prose(text) or said.endswith((f": {text}", f"\n{text}"))), None
    )


def disagrees(returned: Any, said: str, taken: Any) -> bool:
    """Whether the application returned sentences of its own, under no telling key, and none of the reply."""
    if not isinstance(returned, dict):
        return False
    parsed = maybe_json(said)
    written = set(texts_in(parsed))
    if any(
        text in written or said.strip() in text or (len(text) > 3 and text in said)
        for text in texts_in(returned)
    ):
        return False
    return any(is_prose(text) and text != taken for text in texts_in(returned, 1))
