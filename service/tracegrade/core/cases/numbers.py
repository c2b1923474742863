"""Which numbers in a request name a thing, and which change the question.

"Where is order 7919?" is one request whatever the order. "Is 7919 prime?" is not.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from tracegrade.core.cases import number_words as words
from tracegrade.core.traces.model import ToolCall
from tracegrade.core.traces.paths import opened

ANY = "*"  # stands for the numbers of a request that has been seen with many

# They start a request's numbers, and say how many different ones it takes to show that they only fill a slot.
_EXACT, _LOOKUP, _DOUBTFUL = "=", "#", "?"
_LOOKUP_VARIANTS, _DOUBTFUL_VARIANTS = 6, 24
_OTHER_VARIANTS = 128  # more than there are ages or percentages
_LONG_NUMBER = 5  # digits
_REACH = 40  # characters around a number that say what it is

_TOKEN = re.compile(
    r"[-−#]?(?:(?<![\w.])\.|[a-z_]*)\d[\da-z_]*(?:(?:[-.,:/⁄]|\s?[-+*×÷/^<>=]\s?(?=\d))[\da-z_]+)*"
)
_ADDRESS = re.compile(r"[^\s@]*@\S+")
_SUFFIXED = r"[-−]?[\d.,:]+-?[a-z]{1,6}(?:-[a-z]+)*"  # 40mg, 4-year-old, 10:30am
_COMPOUND = r"(?:[\d.,/]+(?:x|mg|mcg|ml|kg|g|ft|in|h|m|mm|cm|min|mmhg))+[\d.,]*"  # 100mg/5ml, 1920x1080
_QUANTITY = re.compile(f"{_SUFFIXED}|{_COMPOUND}")
_OPERATOR = re.compile(r"[\da-z)]\s?[+*×÷^]\s?[\d(]|\d[a-z]?\s?[=<>]\s?\d|\d [-−/x] \d|[√∫⁄]")
_WHOLE = re.compile(r"(?!\d{4}-\d\d-\d\d$|\d\d-\d\d-\d{4}$)\d[\d-]*")  # but no date
_YEAR = re.compile(r"(?:1[5-9]|20)\d\d")

_THING_BEFORE = re.compile(rf"{words.THING}(?:[\s:#.]*{words.NUMBER_SIGN})*[\s:#.]*$")
_THING_AFTER = re.compile(rf"\s?{words.NUMBER_SIGN}\s?{words.THING}")
_ABOUT_A_THING = re.compile(f"{words.THING}|{words.LOOKING_UP}")
_ARITHMETIC = re.compile(words.ARITHMETIC)
_DOSE_OR_AGE, _MEASURE, _MONEY = (
    re.compile(rf"\d[\s-]?{unit}") for unit in (words.DOSE_OR_AGE, words.MEASURE, words.MONEY)
)
_ID_ARGUMENT = re.compile(rf"(?:\bid|{words.THING}(?: number| no| code)?)$")
_WORD_BREAK = re.compile(r"[_-]|(?<=[a-z])(?=[A-Z])")


def looked_up(calls: Iterable[ToolCall]) -> frozenset[str]:
    """What the application itself passed to a tool as an id. Its code says so, whatever the user's language."""
    return frozenset(
        str(value).casefold().lstrip("#")
        for call in calls
        if isinstance(arguments := opened(call.arguments), dict)
        for name, value in arguments.items()
        if isinstance(value, str | int) and _ID_ARGUMENT.search(_WORD_BREAK.sub(" ", name).lower())
    )


def telling_numbers(text: str, ids: Collection[str] = ()) -> str:
    """The numbers that may change the question, as one text. Empty if there are none."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if "@" in text:
        text = " ".join(word for word in text.split() if not _ADDRESS.match(word))
    tokens = list(_TOKEN.finditer(text))
    about_a_thing = bool(tokens and _ABOUT_A_THING.search(text))
    kept = [found for found in tokens if not _is_identifier(found, ids, about_a_thing)]
    if not kept:
        return ""
    numbers = [_plain_digits(found[0]) for found in kept]
    names_a_thing = len(kept) < len(tokens)

    if _ARITHMETIC.search(text) or any(_has(_DOSE_OR_AGE, each) or _is_sum(each) for each in kept):
        return " ".join([_EXACT, *numbers])
    if names_a_thing:
        return " ".join([_LOOKUP, *numbers])
    if any(_has(_MEASURE, each) for each in kept):
        return " ".join([_EXACT, *numbers])
    bare = [_plain_digits(each[0]) for each in kept if _WHOLE.fullmatch(each[0]) and not _is_money(each)]
    longest = max(map(_digits, numbers if about_a_thing else bare), default=0)
    if longest >= (3 if about_a_thing else _LONG_NUMBER) or any(map(_is_code, kept)):
        return " ".join([_LOOKUP, *numbers])
    doubtful = any(_digits(each) == 4 and not _YEAR.fullmatch(each) for each in bare)
    return " ".join([_DOUBTFUL, *numbers] if doubtful else numbers)


def always_matter(numbers: str) -> bool:
    """Those of a sum, a measurement, a dose or an age."""
    return numbers.startswith(_EXACT)


def are_slots(numbers: Sequence[str], is_template: bool) -> bool:
    """Whether one request has been seen with so many numbers that they only fill a slot in it."""
    different = set(numbers)
    lookups = sum(each.startswith(_LOOKUP) for each in different)
    doubtful = sum(each.startswith(_DOUBTFUL) for each in different)
    return (
        ANY in different
        or lookups >= (1 if is_template else _LOOKUP_VARIANTS)
        or doubtful >= _DOUBTFUL_VARIANTS
        or len(different) >= _OTHER_VARIANTS
    )


def _is_identifier(found: re.Match[str], ids: Collection[str], about_a_thing: bool) -> bool:
    token, text = found[0], found.string
    if token.startswith("#") or token.lstrip("-") in ids:
        return True
    if _is_code(found) and (about_a_thing or _digits(token) >= _LONG_NUMBER):
        return True
    before = text[max(0, found.start() - _REACH) : found.start()]
    if not _THING_BEFORE.search(before) and not _THING_AFTER.match(text, found.end()):
        return False
    # "I claim 500 euros". Not so a long number: the next word only happens to spell a unit.
    return _digits(token) >= _LONG_NUMBER or not (_is_money(found) or _has(_DOSE_OR_AGE, found))


def _is_code(found: re.Match[str]) -> bool:
    token = found[0]
    prefixed = token.startswith("-") and _preceding(found).isalpha()
    if _digits(token) < 3 or not (prefixed or any(map(str.isalpha, token))):
        return False
    return not _QUANTITY.fullmatch(token.lstrip("-")) and not _OPERATOR.search(token)


def _has(unit: re.Pattern[str], found: re.Match[str]) -> bool:
    """Whether the unit follows the token, or any digit of it."""
    followed = unit.search(found.string, found.start(), found.end() + _REACH)
    return followed is not None and followed.start() < found.end()


def _is_money(found: re.Match[str]) -> bool:
    sign = _preceding(found)
    return _has(_MONEY, found) or (sign != "" and unicodedata.category(sign) == "Sc")


def _is_sum(found: re.Match[str]) -> bool:
    return bool(_OPERATOR.search(found.string, found.start(), found.end() + 4)) or _preceding(found) == "√"


def _preceding(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - 1) : found.start()]


def _digits(token: str) -> int:
    return sum(map(str.isdigit, token))


def _plain_digits(token: str) -> str:
    return "".join(str(unicodedata.digit(each, each)) for each in token if each != " ")
