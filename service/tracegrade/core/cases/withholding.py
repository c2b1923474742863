"""Finds a case's reference and old answers outside the keys that are meant for them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import UNSET

from tracegrade.core.cases.columns import (
    DOCUMENT_NAMES,
    REQUEST_NAMES,
    holds_an_answer,
    key_names,
    plain_name,
)
from tracegrade.core.cases.conversation import messages_in, up_to_request
from tracegrade.core.cases.model import Fields, has_request
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.messages import parse_turns
from tracegrade.core.traces.paths import opened

_DISTINCTIVE_LENGTH = 20  # a shorter answer may be part of another text by chance
# One of a question's options is the right one, and leaving it out would give that away.
_CHOICES = re.compile(r"(?:answer)?(?:choice|option|candidate)[sa-j\d]")
_LETTER = re.compile("[a-j]")
_OPTIONS = re.compile(f"{_CHOICES.pattern}|{_LETTER.pattern}|(?:candidate)?labels|classes|categories")
_NAMED_AS_INPUT = re.compile(r"context|(?:chat|conversation)?history|system(?:prompt|message)?|vars")
_SUGGESTIVE = re.compile(r"answer|gold|label|truth|correct|target|solution|categor|class|intent|result|out")
_TELLING = re.compile(r"gold|truth|correct|alias|accepted|^refs?$|label$")  # no setting is named so
_PASSAGE = re.compile(r"context|passage|document")  # the application had them too, whatever they hold


class Answers:
    """Texts that a target must not be shown."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._values = [opened(value) for value in values if value not in (None, UNSET, "", [], {})]
        self._whole = {_squeezed(as_text(value)) for value in self._values}
        texts = self._whole | {_squeezed(text) for value in self._values for text in _texts(value)}
        self._distinctive = [text for text in texts if len(text) >= _DISTINCTIVE_LENGTH]

    def equal(self, value: Any) -> bool:
        """Flags and numbers are left out, since settings equal an answer of `true` or `1` all the time."""
        if isinstance(value := opened(value), str):
            return _squeezed(value) in self._whole
        if isinstance(value, list) and len(value) == 1 and self.equal(value[0]):
            return True
        return isinstance(value, list | dict) and value in self._values

    def quoted_in(self, value: Any, known: str = "") -> bool:
        """Whole, inside JSON, or cut short. What the `known` request itself says is no secret."""
        for text in map(_squeezed, _texts(value)):
            if text in self._whole and text not in _squeezed(known):
                return True
            start = text.rstrip(".… ")
            for answer in self._distinctive:
                is_part = answer.startswith(start) or (2 * len(start) >= len(answer) and start in answer)
                cut = len(start) >= _DISTINCTIVE_LENGTH and is_part
                if (answer in text or cut) and (start if cut else answer) not in _squeezed(known):
                    return True
        return False

    def restated_in(self, value: Any, known: str) -> bool:
        """Whether a text in it is little but an answer, as in "Reference: …". A passage that holds one is not."""
        return any(
            answer in text and 2 * len(answer) >= len(text) and answer not in _squeezed(known)
            for text in map(_squeezed, _texts(value))
            for answer in self._distinctive
        )

    def given_as(self, name: str, value: Any) -> bool:
        """Whether both the name and the value tell, as with `gold: 4` or `aliases: ["Lima", "Lima, Peru"]`."""
        listed = inner if isinstance(inner := opened(value), list) else []
        return bool(_TELLING.search(plain_name(name))) and any(
            self.equal(as_text(each)) for each in (value, *listed)
        )


def unidentified_keys(case: Fields, own: Iterable[str]) -> list[str]:
    """Those of its `own` keys that nothing shows to be part of the request. Any of them may hold the answer."""
    if not has_request(case) and "send" not in case:  # then they are all that there is to ask
        return []
    named = set(map(plain_name, key_names(case.get("send"))))
    lettered = {"a", "b"} <= set(map(plain_name, case))  # a lone `a` is what goes with a `q`

    def is_input(name: str, value: Any) -> bool:
        if name in named or _CHOICES.fullmatch(name) or _NAMED_AS_INPUT.fullmatch(name):
            return True
        if name in map(plain_name, REQUEST_NAMES):  # beside a `question`, a `query` is the answer
            request = case.get("input")
            return value == request or (isinstance(value, str) and as_text(request).startswith(value))
        if name in map(plain_name, DOCUMENT_NAMES):
            return bool(value == case.get("documents"))
        return lettered and bool(_LETTER.fullmatch(name))

    return [key for key in own if not is_input(plain_name(key), case[key])]


def described_without(value: Any, old: Answers, reference: Answers, request: str) -> Any:
    """Attributes or metadata, without the members that are named as answers or that quote one."""
    inner = opened(value)
    if isinstance(inner, list):
        cleaned: Any = [
            described_without(each, old, reference, request) if isinstance(each, dict) else each
            for each in inner
        ]
    elif isinstance(inner, dict):
        cleaned = {}
        for key, member in inner.items():
            if any(map(holds_an_answer, key.split("."))) or old.equal(member):
                continue
            if _OPTIONS.fullmatch(plain_name(key)):
                cleaned[key] = member
            elif not (
                reference.equal(member) or reference.given_as(key, member) or old.given_as(key, member)
            ):
                member = described_without(member, old, reference, request)
                restated = not _PASSAGE.search(plain_name(key)) and reference.restated_in(member, request)
                if not restated and not old.quoted_in(member, request):
                    cleaned[key] = member
    else:
        return value
    return _in_form_of(value, inner, cleaned)


def own_keys_without(fields: dict[str, Any], answers: Answers, request: str) -> dict[str, Any]:
    """These are part of the request, so one goes only if its name and its value both tell."""
    kept = {}
    for key, value in fields.items():
        name, inner = plain_name(key), opened(value)
        if _OPTIONS.fullmatch(name):
            kept[key] = value
        elif isinstance(inner, list) and (listed := messages_in(inner)):
            final = parse_turns(listed[-1:])
            answered = final and final[-1].role == "assistant" and answers.equal(final[-1].text)
            kept[key] = _in_form_of(value, inner, up_to_request(listed) if answered else inner)
        elif name.startswith("expected") or (
            (_SUGGESTIVE.search(name) or holds_an_answer(key)) and answers.equal(as_text(value))
        ):
            continue
        elif isinstance(inner, list) and inner and _is_answered_request(inner[-1], answers, request):
            kept[key] = _in_form_of(value, inner, inner[:-1])
        elif isinstance(inner, dict):
            kept[key] = _in_form_of(value, inner, own_keys_without(inner, answers, request))
        else:
            kept[key] = value
    return kept


def _is_answered_request(pair: Any, answers: Answers, request: str) -> bool:
    """Some histories are pairs of a question and its answer."""
    return isinstance(pair, list) and len(pair) == 2 and pair[0] == request and answers.equal(pair[1])


def _in_form_of(given: Any, inner: Any, cleaned: Any) -> Any:
    if cleaned == inner:
        return given
    return as_text(cleaned) if isinstance(given, str) else cleaned


def _texts(value: Any) -> Iterator[str]:
    pending = [value]
    for each in pending:
        if isinstance(each := opened(each), str):
            yield each
        elif isinstance(each, dict | list):
            pending += each.values() if isinstance(each, dict) else each


def _squeezed(text: str) -> str:
    return " ".join(text.casefold().split())
