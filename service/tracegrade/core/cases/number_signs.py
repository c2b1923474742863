"""What the form of one number, and the words around it, say about whether it is an id."""

import re
import unicodedata
from collections.abc import Iterator

from tracegrade.core.cases import number_words as words

LONG_NUMBER = 5  # digits
_GENERATED_CODE = 20  # characters: a UUID or a hash, which nobody knows by name
_REACH = 40  # characters around a number that say what it is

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
ROUND = re.compile(r"[1-9](?:\d*00|\d{0,2}0)")
_DATE = re.compile(r"\d\d?(?:st|nd|rd|th|/\d\d?)|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_NEVER_A_QUANTITY = re.compile(r"\d+/0\d{3,}|[\da-f]{8,}")
_SERIAL = re.compile(r"(?:\d+[-/])?0\d{3,}|\d+(?:-\d+){2,}|.*[a-z].*")  # nobody counts so
_OPERATOR = re.compile(r"[\da-z)]\s?[+*×÷^]\s?[\d(]|\d[a-z]?\s?[=<>]\s?\d|\d [-−/x] \d|[√∫⁄]")

# What stands before it.
_THING_NAMED = rf"{words.THING}(?: ?{words.MY})?"
_SIGN, _IS = rf"[\s:#.]*(?:{words.NUMBER}|code)", "(?: (?:is|was|ist|lautet|es|est|é|è))?"
_NUMBERED_THING = re.compile(rf"{_THING_NAMED}(?:{_SIGN})+{_IS}[\s:#.]*$")
_THING_BEFORE = re.compile(rf"{_THING_NAMED}[\s:#/(]*$")
_BEFORE_AN_AMOUNT = re.compile(
    rf"(?:(?:{words.BEFORE_A_VERB}|{words.SIZING}) {words.THING}|{words.PAYING} {words.PAYEE}) $"
)
_COMMAND = re.compile(rf"(?:^|[.!?,] ){words.ALSO_A_VERB} $")
_CREATED = re.compile(rf"(?:^|[.!?,] |{words.BEFORE_A_VERB} |\bto ){words.CREATING} {words.THING} $")
_MAY_BE_A_VERB = re.compile(rf"\bto {words.ALSO_A_VERB} $")
_ASKING_IF = re.compile(rf"(?:^|[.!?,] |why )(?:is|was) (?:\w+ ){{1,2}}{words.THING} $")
_ACTED_ON = re.compile(rf"{words.ACTING_ON} $")
_DETAIL_BEFORE = re.compile(rf"(?:\bpaid \W?|{words.MONTH} |{words.CONTACT}(?:{_SIGN})*{_IS}[\s:+]*)$")
_AMOUNT_OR_PLACE_BEFORE = re.compile(rf"(?:\b(?:the|my|of|to|in|over|under|error|code)|{words.CONTACT}) $")
_LISTED_WITH = re.compile(rf"{words.THING} #?(\d{{4,}})(?:,| and| &) $")
_IDENTIFIER_BEFORE = re.compile(rf"{words.IDENTIFIER}[\s:]*$")
_ASKED_FOR = re.compile(rf"{words.ASKING_FOR}(?: my)?[\s:]*$")
_CALLED_A_NUMBER = re.compile(rf"{words.NUMBER}{_IS}[\s:.]*$")
_SAID_ALONE = re.compile(r"(?:^|[.!?。\n]|\bstatus:?)\s*$")
_FAULT_BEFORE = re.compile(rf"{words.FAULT_OR_VERSION}(?:{_SIGN})*[\s:(]*$")
# What stands after it.
_NUMBERED_THING_AFTER = re.compile(rf"\s?{words.NUMBER}\s?{words.THING}")
_NO_NOUN_AFTER = re.compile(rf" ?(?:$|[^\w -]|- |{words.NO_NOUN}|\w+ (?:the|an?|my|me)\b)")
_PLURAL_AFTER = re.compile(r"(?: [a-z]+)? [a-z]{3,}(?<![su])s\b")
_ARRIVING_AFTER = re.compile(
    rf"(?: (?:has|have|did|is|was|still|not|never|been|yet)(?:n['’]?t)?){{0,4}} {words.ARRIVING}(?! instead)"
)
_MORE_WORDS = re.compile(rf"(?!{_ARRIVING_AFTER.pattern}) [a-z]")
_TO_WHOM_AFTER = re.compile(
    rf" {words.TO_WHOM}(?![^.!?]{{0,80}}\b(?:is|was|has|had|did|never)(?:n['’]?t)?\b)"
)
_KIND_AFTER = re.compile(rf" {words.OF_WHAT_KIND}(?: \w+){{0,2}}(?:,? please)?[.!]?$")
_STREET_AFTER = re.compile(r"(?: \w+){0,3} (?:street|st|road|rd|avenue|ave|boulevard|blvd|drive|lane|way)\b")
_NOTHING_AFTER = re.compile(r"(?: now| today| this \w+)? ?(?:$|[.!?])")
_WHEN = f"(?:{words.DAYS}|{words.MONTH})"
MEASURED, _COUNTED, _DATED = (
    re.compile(rf"\d[\s-]?{unit}") for unit in (words.MEASURE, f"(?:{words.OTHER_UNIT}|{_WHEN})", _WHEN)
)

THING, ARITHMETIC = re.compile(words.THING), re.compile(words.ARITHMETIC)
_WORD_BREAK = re.compile(r"[_-]|(?<=[a-z])(?=[A-Z])")


def tokens_in(text: str) -> Iterator[re.Match[str]]:
    return _TOKEN.finditer(folded_text(text))


def folded_text(text: str) -> str:
    # An underscore in place of the hyphen keeps a code in one token, once its capitals are gone.
    text = _PREFIXED.sub(lambda prefix: prefix[0][:-1] + "_", unicodedata.normalize("NFKC", text))
    text = _KEY.sub(lambda key: f"{spaced(key[1])}: ", text).casefold()
    return " ".join(word for word in text.split() if not _ADDRESS.match(word)) if "@" in text else text


def is_named_as_id(found: re.Match[str], asks_where: bool = False) -> bool:
    """Whether the text itself says so: "order number 12", "invoice #4812", "Where is order 12?", or a UUID."""
    token, before = found[0], _before(found)
    if is_amount(found):
        return False
    if _NUMBERED_THING.search(before) or _followed_by(_NUMBERED_THING_AFTER, found):
        return True
    if _is_quantity(token):
        return False
    if _is_serial(token) and len(token) >= _GENERATED_CODE:
        return True
    is_code = _is_serial(token) and (token.startswith(("#", "0")) or digit_count(token) >= LONG_NUMBER)
    is_sought = asks_where and not _MAY_BE_A_VERB.search(before)
    is_sought &= digit_count(token) >= LONG_NUMBER or not _followed_by(_MORE_WORDS, found)
    return (is_code or is_sought or bool(_IDENTIFIER_BEFORE.search(before))) and follows_a_noun(found)


def follows_a_noun(found: re.Match[str]) -> bool:
    """As an id would. So may an amount: "Order 149 in blue"."""
    token = found[0]
    if is_amount(found) or _is_quantity(token):
        return False
    if (listed := _LISTED_WITH.search(_before(found))) and len(listed[1]) == len(token):
        return _stands_alone(found)
    return _labels_a_thing(found)


def may_be_sought(found: re.Match[str]) -> bool:
    """Of the only number in a request that asks where something is."""
    if digit_count(found[0]) < LONG_NUMBER or _is_quantity(found[0]) or is_amount(found):
        return False
    return not (
        _AMOUNT_OR_PLACE_BEFORE.search(_before(found))
        or _followed_by(_TO_WHOM_AFTER, found)
        or _followed_by(_STREET_AFTER, found)
    )


def describes_the_thing(found: re.Match[str]) -> bool:
    """When an order was placed or due, how long it has taken, what was paid, or a postcode to find it by."""
    return bool(_DATE.fullmatch(found[0]) or has_unit(_DATED, found) or _DETAIL_BEFORE.search(_before(found)))


def looks_like_id(found: re.Match[str], names_a_thing: bool) -> bool:
    """Whether it has an id's form or place. One such number may still be a model or a standard."""
    token, before, digits = found[0], _before(found), digit_count(found[0])
    if digits < 3 or _is_quantity(token) or is_amount(found) or _FAULT_BEFORE.search(before):
        return False
    is_long = digits >= LONG_NUMBER
    if _is_serial(token) and (is_long or token.startswith("#") or (names_a_thing and "_" in token)):
        return True
    if is_long and (THING.match(found.string, found.end() + 1) or _followed_by(_ARRIVING_AFTER, found)):
        return True
    if is_long and _ACTED_ON.search(before) and not _followed_by(_TO_WHOM_AFTER, found):
        return not _counts_things(found)
    if names_a_thing and is_long and _CALLED_A_NUMBER.search(before):
        return True
    is_the_things = names_a_thing and (_CALLED_A_NUMBER.search(before) or _SAID_ALONE.search(before))
    return _stands_alone(found) and bool(_ASKED_FOR.search(before) or (is_the_things and digits >= 4))


def _labels_a_thing(found: re.Match[str]) -> bool:
    """As in "my order 120", but not in "Order 120 chairs", "Invoice 120 to Acme" or "Is a ticket 120?"."""
    before = _before(found)
    if not _THING_BEFORE.search(before) or _BEFORE_AN_AMOUNT.search(before):
        return False
    for lead, rest in ((_COMMAND, _TO_WHOM_AFTER), (_ASKING_IF, _NOTHING_AFTER)):
        if found[0].isdigit() and lead.search(before) and _followed_by(rest, found):
            return False
    is_short = found[0].isdigit() and len(found[0]) < LONG_NUMBER
    if is_short and (
        _CREATED.search(before) or (_COMMAND.search(before) and _followed_by(_KIND_AFTER, found))
    ):
        return False
    return not _counts_things(found)


def _counts_things(found: re.Match[str]) -> bool:
    return _followed_by(_PLURAL_AFTER, found) and not _stands_alone(found)


def _is_serial(token: str) -> bool:
    return token.startswith("#") or bool(_SERIAL.fullmatch(token))


def _is_quantity(token: str) -> bool:
    return bool(_QUANTITY.fullmatch(plain_digits(token))) and not _NEVER_A_QUANTITY.fullmatch(token)


def is_amount(found: re.Match[str]) -> bool:
    sign = _before(found).rstrip()[-1:]
    is_price = sign != "" and unicodedata.category(sign) == "Sc"
    return is_price or has_unit(_COUNTED, found) or has_unit(MEASURED, found) or is_sum(found)


def is_sum(found: re.Match[str]) -> bool:
    return bool(_OPERATOR.search(found.string, max(0, found.start() - 1), found.end() + 4))


def has_unit(unit: re.Pattern[str], found: re.Match[str]) -> bool:
    """Whether the unit follows the token. A code such as `4f8a12g` only happens to end in one."""
    is_code = _is_serial(found[0]) and not _is_quantity(found[0])
    followed = unit.search(found.string, found.start(), found.end() + _REACH)
    return not is_code and followed is not None and followed.start() < found.end()


def _stands_alone(found: re.Match[str]) -> bool:
    """Whether it counts nothing and describes nothing."""
    return _followed_by(_NO_NOUN_AFTER, found)


def _followed_by(pattern: re.Pattern[str], found: re.Match[str]) -> bool:
    return bool(pattern.match(found.string, found.end()))


def _before(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - _REACH) : found.start()]


def spaced(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower()


def digit_count(token: str) -> int:
    return sum(map(str.isdigit, token))


def plain_digits(token: str) -> str:
    return "".join(str(unicodedata.digit(each, each)) for each in token if not each.isspace())
