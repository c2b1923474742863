"""Which numbers in a request name a thing, and which change the question.

"Where is order 7919?" is one request whatever the order. "Is 7919 prime?" is not. Each number is judged on its
own, and matters unless something shows that it is an id: a lost case costs more than a spare one.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import UNSET

from tracegrade.core.cases import number_signs as signs
from tracegrade.core.cases import number_words as words
from tracegrade.core.traces.model import Trace
from tracegrade.core.traces.paths import opened
from tracegrade.core.versions import content_version

# A request's numbers are stored as one text. An id is `_`, a likely one ends in `?` and a known amount in `!`.
_ID, _LIKELY, _AMOUNT = "_", "?", "!"
_OLD_MARKS = re.compile(r"^[=#?] |^\* ?| ?~\w*$")  # earlier versions wrote these around the numbers
_FEWEST_SIGNS = 6
_BARE_FOR_A_SIGN = {1: 5, 2: 5, 3: 5, 4: 2}  # by length: so many bare numbers count as one sign of ids
_LEAST_ALIKE = 0.85  # one system's ids mostly differ in length by a digit at most, and amounts by more
_MOST_ROUND = 0.25  # one id in ten is round, and most amounts are
_LONGEST_NUMBERS = 4000  # characters
_ANSWER_READ = 1000  # characters
_WHEREABOUTS, _REMEDY = re.compile(words.WHEREABOUTS), re.compile(words.REMEDY)
_ABOUT_THE_NUMBER = re.compile(f"{words.ARITHMETIC}|{words.ASKING_THE_MEANING}|^what(?: is|'s) \\S+$")
_AMOUNT_ARGUMENT = re.compile(r"\b(?:amount|quantity|qty|price|total|count)\b")
_ID_ARGUMENT = re.compile(rf"{words.THING}(?: number| no| code)?$")


def ids_in(trace: Trace) -> dict[str, str]:
    """The marks of the numbers that the application took for ids or amounts, in a tool's argument or its answer."""
    ids = {}
    for found in signs.tokens_in(trace.output[:_ANSWER_READ] if isinstance(trace.output, str) else ""):
        if signs.digit_count(found[0]) < 4:
            continue
        if signs.is_named_as_id(found):
            ids[_comparable(found[0])] = _ID
        elif signs.follows_a_noun(found):  # it may only repeat the request
            ids.setdefault(_comparable(found[0]), _LIKELY)
    amounts, named_ids = {}, {}
    for call in trace.tool_calls:
        arguments = opened(call.arguments)
        for name, value in arguments.items() if isinstance(arguments, dict) else ():
            said = signs.spaced(f"{call.name} {name}")
            if said.endswith(" id") or (_ID_ARGUMENT.search(said) and signs.digit_count(str(value)) >= 3):
                named_ids[_comparable(str(value))] = _ID
            elif _AMOUNT_ARGUMENT.search(signs.spaced(name)):
                amounts[_comparable(str(value).removesuffix(".0"))] = _AMOUNT
    return ids | amounts | named_ids


def marked_numbers(text: str, ids: Mapping[str, str]) -> str:
    """A request's numbers in order, each marked with what is known of it."""
    tokens = list(signs.tokens_in(text))
    if not tokens:
        return ""
    folded = tokens[0].string
    names_a_thing, is_about_it = bool(signs.THING.search(folded)), bool(_ABOUT_THE_NUMBER.search(folded))
    asks_where = bool(_WHEREABOUTS.search(folded)) and not _REMEDY.search(folded)
    times_said = Counter(_comparable(found[0]) for found in tokens)

    def marked(found: re.Match[str]) -> str:
        plain, key = signs.plain_digits(found[0]), _comparable(found[0])
        # In "order 12: send 12 more", a tool's `order_id=12` does not say which.
        taken = ids.get(key) if times_said[key] == 1 or signs.digit_count(key) >= signs.LONG_NUMBER else None
        if taken == _AMOUNT:
            return plain + _AMOUNT
        if signs.is_named_as_id(found, asks_where) or (taken == _ID and not signs.is_amount(found)):
            return _ID
        if signs.follows_a_noun(found) or (taken == _LIKELY and not signs.is_amount(found)):
            return plain + _LIKELY
        may_be_id = not is_about_it and not signs.ROUND.fullmatch(plain)
        is_sought = asks_where and len(tokens) == 1 and signs.may_be_sought(found)
        is_likely = may_be_id and (is_sought or signs.looks_like_id(found, names_a_thing))
        return plain + _LIKELY if is_likely else plain

    marks = list(map(marked, tokens))
    if asks_where and _ID in marks:
        marks = [
            _ID if signs.describes_the_thing(found) else mark
            for found, mark in zip(tokens, marks, strict=True)
        ]
    numbers = " ".join(marks)
    return numbers if len(numbers) <= _LONGEST_NUMBERS else content_version(telling(numbers))


def with_reference(numbers: str, expected: object) -> str:
    """Another right answer makes another question, unless the request names a thing that it may be about."""
    if expected is UNSET or any(each == _ID or each.endswith(_LIKELY) for each in numbers.split()):
        return numbers
    return f"{numbers} {content_version(expected)}{_AMOUNT}".lstrip()


def with_proven_ids(variants: Sequence[tuple[str, int]], same_words: bool) -> list[str]:
    """The marked numbers of like requests, each given with how often it was seen.

    Where a position proves to hold ids, likely ones become ids. Among the `same_words` so does any other
    number: order 2024 is an id among other orders.
    """
    rows = [_OLD_MARKS.sub("", numbers).split() for numbers, _ in variants]
    positions: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)
    for row, (_, occurrences) in zip(rows, variants, strict=True):
        for index, number in enumerate(row):
            positions[index, len(row)][number] += occurrences
    proven = {position for position, numbers in positions.items() if _are_ids(numbers)}

    def settled(number: str, position: tuple[int, int]) -> str:
        may_be_id = number.endswith(_LIKELY) or (same_words and number.isdigit())
        return _ID if may_be_id and position in proven else number

    return [" ".join(settled(each, (index, len(row))) for index, each in enumerate(row)) for row in rows]


def _are_ids(seen: Counter[str]) -> bool:
    """Of the numbers at one position: six signs say so, a third of all agree, and few are round."""
    rounds = {number for number in seen if signs.ROUND.fullmatch(number.removesuffix(_LIKELY))}
    rest = seen.keys() - rounds - {_ID}
    likely = [number.removesuffix(_LIKELY) for number in rest if number.endswith(_LIKELY)]
    bare = Counter(len(each) for each in likely if each.isdigit())
    evidence = seen[_ID] + len(likely) - sum(bare[length] for length in _BARE_FOR_A_SIGN)
    if any(bare[length] + bare[length + 1] >= _LEAST_ALIKE * bare.total() for length in bare):
        evidence += max(bare[length] // needed for length, needed in _BARE_FOR_A_SIGN.items())
    times_round = sum(seen[number] for number in rounds)
    return (
        evidence >= _FEWEST_SIGNS
        and 2 * (seen[_ID] + len(likely)) >= len(rest) - len(likely)
        and times_round <= _MOST_ROUND * (seen[_ID] + len(rest) + times_round)
    )


def telling(numbers: str) -> str:
    """Those of the marked numbers that keep a request apart from others."""
    return " ".join(each.rstrip(_LIKELY + _AMOUNT) for each in numbers.split() if each != _ID)


def exact_numbers(text: str) -> str:
    """A request's numbers if they are surely the question: those of a sum, a measurement, a dose or an age."""
    measures = any(
        signs.is_sum(found) or signs.has_unit(signs.MEASURED, found) for found in signs.tokens_in(text)
    )
    return (
        telling(marked_numbers(text, {}))
        if measures or signs.ARITHMETIC.search(signs.folded_text(text))
        else ""
    )


def _comparable(token: str) -> str:
    return signs.plain_digits(token).casefold().lstrip("#-").replace("-", "_")
