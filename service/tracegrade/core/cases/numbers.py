"""Which numbers in a request name a thing, and which change the question.

"Where is order 7919?" is one request whatever the order. "Is 7919 prime?" is not. Each number is judged on its
own, and matters unless something shows that it is an id: a lost case costs more than a spare one.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from tracegrade.core.cases import number_words as words
from tracegrade.core.traces.model import Trace
from tracegrade.core.traces.paths import opened
from tracegrade.core.versions import content_version

# A request's numbers are stored as one text. An id is `_`, and a number that is likely to be one ends in `?`.
_ID, _LIKELY = "_", "?"
_OLD_MARKS = re.compile(r"^[=#?] |^\* ?| ?~\w*$")  # earlier versions wrote these around the numbers
_FEWEST_SIGNS = 6
_LONGEST_NUMBERS = 4000  # characters
_LONG_NUMBER = 5  # digits
_GENERATED_CODE = 20  # characters: a UUID or a hash, which nobody knows by name
_REACH = 40  # characters around a number that say what it is
_ANSWER_READ = 1000  # characters

_TOKEN = re.compile(
    r"[-−#]?(?:(?<![\w.])\.|(?<![a-z_])[a-z_]+)?\d[\da-z_]*(?:(?:[-.,:/⁄]|\s?[-+*×÷/^<>=]\s?(?=\d))[\da-z_]+)*"
)
_ADDRESS = re.compile(r"[^\s@]*@\S+")
_KEY = re.compile(r'\b([A-Za-z_]{2,40})(?:": ?"?|=|: )')  # `"orderId": 12` reads as `order id: 12`
_PREFIXED = re.compile(r"\b[A-Z]+-(?=\d)", re.ASCII)  # many languages join a small word to a number so too

# The forms of a token.
_YEAR = r"(?:19|20)\d\d"
_QUANTITY = re.compile(
    rf"""[-−]?[\d.,:]+-?[a-z]+(?:-[a-z]+)*  # 40mg, 4-year-old, 10:30am
    | (?:[\d.,/]+(?:x|mg|mcg|ml|kg|g|ft|in|h|m|mm|cm|min|mmhg))+[\d.,]*  # 100mg/5ml, 1920x1080
    | [-−]?\d*(?:[.,:/]\d+)+  # 4.50, 1,000, 10:30, 3/2024
    | (?:\d\d?|{_YEAR})(?:-(?:\d\d?|{_YEAR}))+ | {_YEAR} | (?:q|fy)\d+  # 3-5, 2024-03-15, FY24
    | (?:0x|cve|iso|iec|rfc).*  # names of errors and standards
    """,
    re.VERBOSE,
)
_SERIAL = re.compile(r"(?:\d+[-/])?0\d{3,}|\d+(?:-\d+){2,}|.*[a-z].*")  # nobody counts so
_OPERATOR = re.compile(r"[\da-z)]\s?[+*×÷^]\s?[\d(]|\d[a-z]?\s?[=<>]\s?\d|\d [-−/x] \d|[√∫⁄]")

# What stands before it.
_THING_NAMED = rf"{words.THING}(?: ?{words.MY})?"
_SIGN, _IS = rf"[\s:#.]*(?:{words.NUMBER}|code)", "(?: (?:is|was|ist|lautet|es|est|é|è))?"
_NUMBERED_THING = re.compile(rf"{_THING_NAMED}(?:{_SIGN})+{_IS}[\s:#.]*$")
_THING_BEFORE = re.compile(rf"{_THING_NAMED}[\s:#]*$")
_AS_A_VERB = re.compile(rf"{words.BEFORE_A_VERB} {words.THING} $")
_SELDOM_SHORT = re.compile(rf"{words.SELDOM_SHORT}[\s:]*$")
_ASKED_FOR = re.compile(rf"{words.ASKING_FOR}(?: my)?[\s:]*$")
_CALLED_A_NUMBER = re.compile(rf"{words.NUMBER}{_IS}[\s:.]*$")
_SAID_ALONE = re.compile(r"(?:^|[.!?。\n]|\bstatus:?)\s*$")
_FAULT_BEFORE = re.compile(rf"{words.FAULT_OR_VERSION}(?:{_SIGN})*[\s:(]*$")
# What stands after it.
_NUMBERED_THING_AFTER = re.compile(rf"\s?{words.NUMBER}\s?{words.THING}")
_NO_NOUN_AFTER = re.compile(rf" ?(?:$|[^\w -]|- |{words.NO_NOUN}|\w+ (?:the|an?|my|me)\b)")
_PLURAL_AFTER = re.compile(r"(?: [a-z]+)? [a-z]{3,}(?<![su])s\b")
_MEASURED, _COUNTED = (re.compile(rf"\d[\s-]?{unit}") for unit in (words.MEASURE, words.OTHER_UNIT))

_THING, _ARITHMETIC = re.compile(words.THING), re.compile(words.ARITHMETIC)
_ID_ARGUMENT = re.compile(rf"{words.THING}(?: number| no| code)?$")
_WORD_BREAK = re.compile(r"[_-]|(?<=[a-z])(?=[A-Z])")


def ids_in(trace: Trace) -> frozenset[str]:
    """What the application itself took for an id, in a tool's argument or its answer, however the user put it."""
    ids = set()
    for call in trace.tool_calls:
        arguments = opened(call.arguments)
        for name, value in arguments.items() if isinstance(arguments, dict) else ():
            said = _spaced(f"{call.name} {name}")
            if said.endswith(" id") or (_ID_ARGUMENT.search(said) and _digits(str(value)) >= 3):
                ids.add(_comparable(str(value)))
    if isinstance(trace.output, str):
        named = filter(_is_named_as_id, _tokens(trace.output[:_ANSWER_READ]))
        ids.update(_comparable(found[0]) for found in named if _digits(found[0]) >= 4)
    return frozenset(ids)


def marked_numbers(text: str, ids: Collection[str] = ()) -> str:
    """A request's numbers in order, each marked with what is known of it."""
    tokens = list(_tokens(text))
    if not tokens:
        return ""
    folded = tokens[0].string
    names_a_thing, calculates = bool(_THING.search(folded)), bool(_ARITHMETIC.search(folded))
    times_said = Counter(_comparable(found[0]) for found in tokens)

    def marked(found: re.Match[str]) -> str:
        plain, key = _plain_digits(found[0]), _comparable(found[0])
        # In "order 12: send 12 more", a tool's `order_id=12` does not say which.
        is_known = key in ids and (times_said[key] == 1 or _digits(key) >= _LONG_NUMBER)
        if _is_named_as_id(found) or (is_known and not _is_amount(found)):
            return _ID
        return plain + _LIKELY if not calculates and _looks_like_id(found, names_a_thing) else plain

    numbers = " ".join(map(marked, tokens))
    return numbers if len(numbers) <= _LONGEST_NUMBERS else content_version(telling(numbers))


def with_proven_ids(variants: Sequence[tuple[str, int]]) -> list[str]:
    """The marked numbers of requests that have the same words, each given with how often it was seen.

    A position holds ids once six requests show signs of that, and a third of all do. So order 2024 is an id
    among other orders, but not among other years.
    """
    rows = [_OLD_MARKS.sub("", numbers).split() for numbers, _ in variants]
    signs: Counter[tuple[int, int]] = Counter()
    others: Counter[tuple[int, int]] = Counter()
    seen = set()
    for row, (_, occurrences) in zip(rows, variants, strict=True):
        for index, number in enumerate(row):
            position = (index, len(row))
            if number == _ID:
                signs[position] += occurrences
            elif (position, number) not in seen:
                seen.add((position, number))
                (signs if number.endswith(_LIKELY) else others)[position] += 1
    proven = {each for each, count in signs.items() if count >= max(_FEWEST_SIGNS, others[each] / 2)}

    def settled(number: str, position: tuple[int, int]) -> str:
        return _ID if position in proven and (number.isdigit() or number.endswith(_LIKELY)) else number

    return [" ".join(settled(each, (index, len(row))) for index, each in enumerate(row)) for row in rows]


def telling(numbers: str) -> str:
    """Those of the marked numbers that keep a request apart from others."""
    return " ".join(each.removesuffix(_LIKELY) for each in numbers.split() if each != _ID)


def exact_numbers(text: str) -> str:
    """A request's numbers if they are surely the question: those of a sum, a measurement, a dose or an age."""
    measures = any(_is_sum(found) or _has(_MEASURED, found) for found in _tokens(text))
    return telling(marked_numbers(text)) if measures or _ARITHMETIC.search(_folded(text)) else ""


def _tokens(text: str) -> Iterator[re.Match[str]]:
    return _TOKEN.finditer(_folded(text))


def _folded(text: str) -> str:
    # An underscore in place of the hyphen keeps a code in one token, once its capitals are gone.
    text = _PREFIXED.sub(lambda prefix: prefix[0][:-1] + "_", unicodedata.normalize("NFKC", text))
    text = _KEY.sub(lambda key: f"{_spaced(key[1])}: ", text).casefold()
    return " ".join(word for word in text.split() if not _ADDRESS.match(word)) if "@" in text else text


def _is_named_as_id(found: re.Match[str]) -> bool:
    """Whether the text itself says so: "order number 12", "invoice 4812", or a UUID."""
    token, before = found[0], _before(found)
    if _is_amount(found):
        return False
    if _NUMBERED_THING.search(before) or _NUMBERED_THING_AFTER.match(found.string, found.end()):
        return True
    if _is_quantity(token):
        return False
    if _is_serial(token):
        return len(token) >= _GENERATED_CODE or _labels_a_thing(found)
    return _labels_a_thing(found) and (_digits(token) >= 4 or _stands_alone(found))


def _looks_like_id(found: re.Match[str], names_a_thing: bool) -> bool:
    """Whether it has an id's form or place. One such number may still be a model or a standard."""
    token, before, digits = found[0], _before(found), _digits(found[0])
    if digits < 3 or _is_quantity(token) or _is_amount(found) or _FAULT_BEFORE.search(before):
        return False
    is_long = digits >= _LONG_NUMBER
    if _is_serial(token) and (is_long or token.startswith("#") or (names_a_thing and "_" in token)):
        return True
    if _labels_a_thing(found) or (is_long and _THING.match(found.string, found.end() + 1)):
        return True
    if names_a_thing and is_long and _CALLED_A_NUMBER.search(before):
        return True
    is_the_things = names_a_thing and (_CALLED_A_NUMBER.search(before) or _SAID_ALONE.search(before))
    return _stands_alone(found) and bool(_ASKED_FOR.search(before) or (is_the_things and digits >= 4))


def _labels_a_thing(found: re.Match[str]) -> bool:
    """As in "my order 120", but not in "I want to order 120", "Order 120 chairs" or "Is delivery 120?"."""
    before = _before(found)
    if not _THING_BEFORE.search(before) or _AS_A_VERB.search(before):
        return False
    if _digits(found[0]) < 4 and _SELDOM_SHORT.search(before):
        return False
    return _stands_alone(found) or not _PLURAL_AFTER.match(found.string, found.end())


def _is_serial(token: str) -> bool:
    return token.startswith("#") or bool(_SERIAL.fullmatch(token))


def _is_quantity(token: str) -> bool:
    return bool(_QUANTITY.fullmatch(_plain_digits(token))) and not re.fullmatch(r"\d+/0\d{3,}", token)


def _is_amount(found: re.Match[str]) -> bool:
    sign = _before(found).rstrip()[-1:]
    is_price = sign != "" and unicodedata.category(sign) == "Sc"
    return is_price or _has(_COUNTED, found) or _has(_MEASURED, found) or _is_sum(found)


def _is_sum(found: re.Match[str]) -> bool:
    return bool(_OPERATOR.search(found.string, max(0, found.start() - 1), found.end() + 4))


def _has(unit: re.Pattern[str], found: re.Match[str]) -> bool:
    """Whether the unit follows the token. A code such as `4f8a12g` only happens to end in one."""
    is_code = _is_serial(found[0]) and not _is_quantity(found[0])
    followed = unit.search(found.string, found.start(), found.end() + _REACH)
    return not is_code and followed is not None and followed.start() < found.end()


def _stands_alone(found: re.Match[str]) -> bool:
    """Whether it counts nothing and describes nothing."""
    return bool(_NO_NOUN_AFTER.match(found.string, found.end()))


def _before(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - _REACH) : found.start()]


def _spaced(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower()


def _comparable(token: str) -> str:
    return _plain_digits(token).casefold().lstrip("#-").replace("-", "_")


def _digits(token: str) -> int:
    return sum(map(str.isdigit, token))


def _plain_digits(token: str) -> str:
    return "".join(str(unicodedata.digit(each, each)) for each in token if not each.isspace())
