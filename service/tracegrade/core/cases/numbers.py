"""Which numbers in a request name a thing, and which change the question.

"Where is order 7919?" is one request whatever the order. "Is 7919 prime?" is not. Each number is judged on its
own, and matters unless something shows that it is an id: a lost case costs more than a spare one.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from tracegrade.core.cases import number_signs as signs
from tracegrade.core.cases import number_words as words
from tracegrade.core.traces.model import Trace
from tracegrade.core.traces.paths import opened
from tracegrade.core.versions import content_version

# A request's numbers are stored as one text. An id is `_`, a likely one ends in `?` and a known amount in `!`.
_ID, _LIKELY, _AMOUNT = "_", "?", "!"
_OLD_MARKS = re.compile(r"^[=#?] |^\* ?| ?~\w*$")  # earlier versions wrote these around the numbers
_FEWEST_SIGNS = 6
_MOST_ROUND = 0.25  # one id in ten is round, and most amounts are
_LONGEST_NUMBERS = 4000  # characters
_ANSWER_READ = 1000  # characters
_WHEREABOUTS, _REMEDY = re.compile(words.WHEREABOUTS), re.compile(words.REMEDY)
_ABOUT_THE_NUMBER = re.compile(f"{words.ARITHMETIC}|{words.ASKING_THE_MEANING}|^what(?: is|'s) \\S+$")
_AMOUNT_ARGUMENT = re.compile(r"\b(?:amount|quantity|qty|price|total|count)\b")
_ID_ARGUMENT = re.compile(rf"{words.THING}(?: number| no| code)?$")


def ids_in(trace: Trace) -> dict[str, bool]:
    """Whether the application took a number for an id or an amount, in a tool's argument or its answer."""
    ids = {}
    if isinstance(trace.output, str):
        named = filter(signs.is_named_as_id, signs.tokens_in(trace.output[:_ANSWER_READ]))
        ids = {_comparable(found[0]): True for found in named if signs.digit_count(found[0]) >= 4}
    amounts, named_ids = {}, {}
    for call in trace.tool_calls:
        arguments = opened(call.arguments)
        for name, value in arguments.items() if isinstance(arguments, dict) else ():
            said = signs.spaced(f"{call.name} {name}")
            if said.endswith(" id") or (_ID_ARGUMENT.search(said) and signs.digit_count(str(value)) >= 3):
                named_ids[_comparable(str(value))] = True
            elif _AMOUNT_ARGUMENT.search(signs.spaced(name)):
                amounts[_comparable(str(value).removesuffix(".0"))] = False
    return ids | amounts | named_ids


def marked_numbers(text: str, ids: Mapping[str, bool]) -> str:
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
        is_id = ids.get(key) if times_said[key] == 1 or signs.digit_count(key) >= signs.LONG_NUMBER else None
        if is_id is False:
            return plain + _AMOUNT
        if signs.is_named_as_id(found, asks_where) or (is_id and not signs.is_amount(found)):
            return _ID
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


def with_proven_ids(variants: Sequence[tuple[str, int]]) -> list[str]:
    """The marked numbers of requests that have the same words, each given with how often it was seen.

    A position holds ids once six requests show signs of that, and a third of all do. So order 2024 is an id
    among other orders, but not among other years, and invoice 500 is none among other round numbers.
    """
    rows = [_OLD_MARKS.sub("", numbers).split() for numbers, _ in variants]
    like_ids: Counter[tuple[int, int]] = Counter()
    others: Counter[tuple[int, int]] = Counter()
    rounds: Counter[tuple[int, int]] = Counter()
    seen = set()
    for row, (_, occurrences) in zip(rows, variants, strict=True):
        for index, number in enumerate(row):
            position = (index, len(row))
            if number == _ID:
                like_ids[position] += occurrences
            elif signs.ROUND.fullmatch(number):
                rounds[position] += occurrences
            elif (position, number) not in seen:
                seen.add((position, number))
                (like_ids if number.endswith(_LIKELY) else others)[position] += 1
    proven = {
        each
        for each, count in like_ids.items()
        if count >= max(_FEWEST_SIGNS, others[each] / 2)
        and rounds[each] <= _MOST_ROUND * (count + others[each] + rounds[each])
    }

    def settled(number: str, position: tuple[int, int]) -> str:
        return _ID if position in proven and (number.isdigit() or number.endswith(_LIKELY)) else number

    return [" ".join(settled(each, (index, len(row))) for index, each in enumerate(row)) for row in rows]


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
