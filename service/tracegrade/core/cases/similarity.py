"""Groups requests that ask the same thing, in any script.

One changed word may be a slot in a template or another question altogether, and a pair of texts cannot tell
which. So the rule for a pair is strict, and looser ones apply only to several names or a flood of variants.
"""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, groupby, pairwise
from os.path import commonprefix
from typing import NamedTuple

import msgspec

from tracegrade.core.cases.number_words import NUMERALS
from tracegrade.core.cases.numbers import marked_numbers, telling, with_proven_ids, with_reference
from tracegrade.core.traces.model import Trace

_LONGEST_COMPARED = 4000  # longer wordings match only when equal
_LONGEST_FLOODED = 600  # a longer one is mostly preamble, and its few other words are the question
# A flood is this many near-equal wordings, seen this often in all. They then count as one template.
_FLOOD_VARIANTS, _FLOOD_COUNT = 6, 40
# This many wordings that differ only in names are a template too, if the rest is this long.
_NAMED_VARIANTS, _NAMED_LENGTH = 3, 40
# Bounds on the search for a similar wording, which keep the time linear in the number of texts.
_END_WORDS, _PROBES, _PROBE_DEPTH, _CANDIDATES = 24, 12, 32, 4
_NAME = "*"

_ASCII_WORD = re.compile(r"[A-Za-z0-9_@#-]+(?:\.[A-Za-z0-9_@#-]+)*")
_IDENTIFYING = re.compile(r"[0-9@]")
_SPOKEN_SIGN = re.compile(r"(?<=\b[A-Za-z])#(?!\s?\d)|(?<= )[%&*](?= \D)")  # C#, "What does % do?"
_NUMBERS = re.compile(r"0[0 ]*")
_UNSPACED_SCRIPTS = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
)
_INTRODUCTION = re.compile(r"\b(?:name is|i am|im|this is|dear|thanks|regards|mr|mrs|ms) \*")
_COURTESY = "(?i:hi there|hi|hello|hey|please|pls|thanks|thank you)"
_OPENING, _CLOSING = re.compile(f"^(?:{_COURTESY} )+"), re.compile(f"(?: {_COURTESY}){{1,4}}$")
_NEGATIONS = frozenset(
    """no not never nor none cannot without except stop undo dont doesnt didnt cant wont isnt arent wasnt
    werent hasnt havent hadnt shouldnt wouldnt couldnt mustnt aint nicht nichts kein keine keinen nie niemals
    ohne ne pas jamais sans non mai senza não nao nunca sem sin jamás niet geen nooit inte ikke ej ei nem nu
    değil tidak bukan jangan không đừng δεν μην не нет ні никогда без لا لم لن ليس نه לא אל नहीं मत न
    不 没 沒 别 別 勿 无 無 未 안 못 않 말 마""".split()  # noqa: SIM905
)
_SPELLED_NEGATIONS = tuple(map(" ".join, ("ない", "ません", "ไม่", "อย่า")))


class Variant(NamedTuple):
    wording: str
    occurrences: int = 1
    template: bool = False  # it has stood for a flood before


class RequestGroup(NamedTuple):
    members: list[int]  # ascending indexes into the input
    template: bool
    wording: str  # its first member's, without the names if those vary


def request_text(trace: Trace) -> str:
    """All that the user said: a last turn of "yes" means nothing alone. Without a request, the answer."""
    said = [message.content for message in trace.messages if message.role == "user"]
    if trace.input in said:
        while said[-1] != trace.input:  # what followed, such as a goodbye, is no part of the request
            said.pop()
    elif trace.input is not None:
        said.append(trace.input)
    return "\n".join(
        part if isinstance(part, str) else msgspec.json.encode(part, order="sorted").decode()
        for part in said or [trace.output]
    )


def wording(text: str, ids: Mapping[str, str] | None = None, expected: object = msgspec.UNSET) -> str:
    """The words of a request and, after a tab, its numbers. `ids` says of some whether they are ids."""
    return _joined(_words(text), with_reference(marked_numbers(text, ids or {}), expected))


def telling_numbers(wording: str) -> str:
    return telling(wording.partition("\t")[2])


def _joined(words: str, numbers: str) -> str:
    return f"{words}\t{numbers}" if numbers else words


def _words(text: str) -> str:
    """Without punctuation, numbers, ids, addresses and greetings. Names keep their capital."""
    text = _SPOKEN_SIGN.sub(lambda sign: unicodedata.name(sign[0]).lower(), text)
    cased = " ".join(
        word if word.istitle() and before[-1] not in ".!?" else word.casefold()
        for before, word in pairwise([".", *unicodedata.normalize("NFKC", text).split()])
    )
    masked = _ASCII_WORD.sub(lambda word: "0" if _IDENTIFYING.search(word[0]) else word[0], cased)
    plain = " ".join(_NUMBERS.sub(" 0 ", masked.translate(_PLAIN)).split())
    first, space, rest = _CLOSING.sub("", _OPENING.sub("", plain)).partition(" ")
    plain = first.casefold() + space + rest
    return plain if len(plain) <= _LONGEST_COMPARED else hashlib.sha256(plain.casefold().encode()).hexdigest()


def group_variants(variants: Sequence[Variant]) -> list[RequestGroup]:
    """Requests with the same words, split again by the numbers that matter."""
    unnumbered = [variant._replace(wording=variant.wording.partition("\t")[0]) for variant in variants]
    numbers = _settled_numbers(variants)
    groups = []
    for members, template, words in _group_by_words(unnumbered):
        if len(members) > 1:  # each customer's name makes other words, but their orders are still orders
            pooled = [(numbers[index], variants[index].occurrences) for index in members]
            numbers.update(zip(members, with_proven_ids(pooled, same_words=False), strict=True))
        parts: dict[tuple[str, str], list[int]] = defaultdict(list)
        for index in members:
            kept = telling(numbers[index])
            # Beside a number that matters, "plus" and "minus" are no slot in a template either.
            parts[kept, unnumbered[index].wording.casefold() if template and kept else ""].append(index)
        for (_, exact), part in parts.items():
            own_words = words if part[0] == members[0] and not exact else unnumbered[part[0]].wording
            groups.append(RequestGroup(part, template and not exact, _joined(own_words, numbers[part[0]])))
    return sorted(groups)


def _settled_numbers(variants: Sequence[Variant]) -> dict[int, str]:
    same_words: dict[str, dict[int, tuple[str, int]]] = defaultdict(dict)
    for index, variant in enumerate(variants):
        words, _, numbers = variant.wording.partition("\t")
        same_words[words.casefold()][index] = (numbers, variant.occurrences)
    settled: dict[int, str] = {}
    for alike in same_words.values():
        settled.update(zip(alike, with_proven_ids(list(alike.values()), same_words=True), strict=True))
    return settled


def _group_by_words(variants: Sequence[Variant]) -> list[RequestGroup]:
    unnamed = _without_varying_names({variant.wording for variant in variants})
    wordings = [unnamed.get(variant.wording, variant.wording) for variant in variants]
    equal: dict[str, list[int]] = defaultdict(list)
    for index, text in enumerate(wordings):
        equal[text.casefold()].append(index)
    # The shortest wording leads, since the others are mostly it with something added.
    pairs = {text: _word_pairs(text) for text in sorted(equal, key=len)}
    close = _cluster(pairs, _same_request)

    groups: list[RequestGroup] = []
    for leaders in _cluster({leader: pairs[leader] for leader in close}, _same_template).values():
        parts = [sorted(index for text in close[leader] for index in equal[text]) for leader in leaders]
        members = sorted(chain.from_iterable(parts))
        flood = (
            len(parts) >= _FLOOD_VARIANTS and sum(variants[i].occurrences for i in members) >= _FLOOD_COUNT
        )
        template = flood or any(variants[i].template for i in members)
        groups += (
            RequestGroup(part, template, wordings[part[0]]) for part in ([members] if template else parts)
        )
    return sorted(groups)


def resembles_any(wordings: Iterable[str]) -> Callable[[str], bool]:
    """A quick test that rules out most wordings, so that a few new texts need not meet every known one."""
    known = {pair for text in set(wordings) for pair in _word_pairs(text.casefold())}

    def resembles(other: str) -> bool:
        pairs = _word_pairs(other.casefold())
        return 3 * len(known.intersection(pairs)) >= len(pairs)

    return resembles


def _without_varying_names(wordings: set[str]) -> dict[str, str]:
    """The wordings that differ from several others only in their names, each with those left out."""
    frames: dict[str, list[str]] = defaultdict(list)
    for text in wordings:
        if not text.islower():
            runs = groupby(text.split(), key=lambda word: len(word) > 1 and word[0].isupper())
            frames[" ".join(_NAME if named else " ".join(run) for named, run in runs).casefold()].append(text)
    return {
        text: frame
        for frame, texts in frames.items()
        # In a short request the name is the question: "What is the capital of Peru?"
        if len(frame) >= _NAMED_LENGTH or _INTRODUCTION.search(frame)
        if len(texts) >= _NAMED_VARIANTS or frame in wordings
        for text in texts
    }


def _same_request(a: str, b: str) -> bool:
    """One slip of the keyboard in a long sentence, or a few words at the ends. `a` is not the longer."""
    if len(b) - len(a) > min(20, 0.4 * len(a)):
        return False
    return (f" {a} " in f" {b} " or _is_slip(a, b)) and _decisive(a) == _decisive(b)


def _is_slip(a: str, b: str) -> bool:
    """One letter added, dropped, changed or swapped, inside a word that is long enough to survive it."""
    if len(a) < 50 or len(b) - len(a) > 1:
        return False
    at = len(commonprefix([a, b]))  # noqa: RUF071
    rest, other = a[at:], b[at:]
    edited = other[1:] in (rest, rest[1:]) or other == rest[1::-1] + rest[2:]
    start, end = b[:at].rpartition(" ")[2], other.partition(" ")[0]
    return edited and bool(start) and len(start + end) >= 5


def _same_template(a: str, b: str) -> bool:
    if len(b) > _LONGEST_FLOODED:
        return False
    different = sum(len(word) + 1 for word in set(a.split()).symmetric_difference(b.split()))
    shared = (len(a) + len(b) - different) / 2
    return max(different, len(b) - len(a)) <= min(36, 0.5 * shared) and _decisive(a) == _decisive(b)


def _decisive(text: str) -> tuple[int, list[str]]:
    """How often it negates, and the numbers that it spells out."""
    words = text.split()
    negations = sum(word in _NEGATIONS for word in words) + sum(map(text.count, _SPELLED_NEGATIONS))
    return negations, [word for word in words if word in NUMERALS]


def _cluster(pairs: dict[str, list[str]], alike: Callable[[str, str], bool]) -> dict[str, list[str]]:
    """Each text joins a leader that it is like, or leads. Leaders are found through its rarest word pairs."""
    clusters: dict[str, list[str]] = {}
    leaders_with: dict[str, list[str]] = defaultdict(list)
    for text, own in pairs.items():
        leader_lists = sorted(filter(None, map(leaders_with.get, own)), key=len)[:_PROBES]
        candidates = Counter(chain.from_iterable(leaders[:_PROBE_DEPTH] for leaders in leader_lists))
        leader = next((other for other, _ in candidates.most_common(_CANDIDATES) if alike(other, text)), text)
        clusters.setdefault(leader, []).append(text)
        if leader is text:
            for pair in own:
                leaders_with[pair].append(text)
    return clusters


def _word_pairs(text: str) -> list[str]:
    """Of its two ends only, so that a long request costs no more than a short one."""
    words = ["", *text.partition("\t")[0].split(), ""]
    del words[_END_WORDS:-_END_WORDS]
    return list(dict.fromkeys(map(" ".join, pairwise(words))))


class _PlainCharacters(dict[int, str]):
    """For `str.translate`. In a script that is written without spaces, each character becomes a word."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        kind = unicodedata.category(character)[0]
        if kind not in "LMS":
            plain = "0" if kind == "N" else " "
        else:
            plain = f" {character} " if _UNSPACED_SCRIPTS.match(character) else character
        return self.setdefault(code, plain)


_PLAIN = _PlainCharacters.fromkeys(map(ord, "'\u2019"), "")
