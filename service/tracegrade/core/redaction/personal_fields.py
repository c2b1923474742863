"""Which fields hold a person's name, address, birth date or id, going by their keys and their neighbours."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal

import msgspec

from tracegrade.core.redaction.identity import BIRTH_LABEL, ID_NUMBER_LABEL, PASSPORT_LABEL
from tracegrade.core.traces.patterns import compile_re2

# A `thing` is the name of a product or the like, which must survive even if it holds a person's name.
Meaning = Literal["name", "login", "address", "postcode", "birth_date", "national_id", "passport", "thing"]

_PERSON = (
    r"(?:person|people|customer|user|enduser|client|passenger|travell?er|guest|patient|member|employee|contact"
    r"|recipient|sender|payee|payer|beneficiary|(?:card|account|policy)? ?holder|owner|buyer|applicant|candidate"
    r"|student|driver|attendee|caller|spouse|child|children|mother|father|billing|shipping|profile)s?"
)
_NAME_PART = r"(?:first|last|middle|given|family|full|maiden|legal|preferred|sur|fore|nick|f|l)"
_NOT_A_PLACE = (
    r"e ?mail|ip|ipv\d?|mac|server|host|peer|local|remote|network|socket|web|wallet|contract|memory"
)
_LINE = r"(?: ?line)?(?: ?\d)?"
_KEYS: dict[Meaning, str] = {
    "name": rf"{_NAME_PART} ?names?|{_PERSON} (?:display )?names?|name on card|patronymic|vorname|nachname|apellidos?"
    r"|sobrenome|prénom|фамилия|имя|отчество|фио|姓名|氏名",
    "login": r"user ?(?:id|name)|customer id|login",
    "postcode": r"zip(?: ?code)?|post(?:al)? ?code|cep|plz",
    "address": rf"(?:address(?:es)?|addr|street(?: name)?){_LINE}"
    r"|house (?:number|no)|adresse|dirección|endereço|адрес|地址|住所",
    "birth_date": BIRTH_LABEL,
    "national_id": rf"(?:{ID_NUMBER_LABEL}|inn)(?: ?(?:number|num|no|id))?",
    "passport": rf"(?:{PASSPORT_LABEL})(?: ?(?:number|num|no|id))?",
    "thing": r"title|product|item|brand|(?:product|item|brand|hotel|company|plan) name",
}
_ENDINGS = {meaning: re.compile(rf"(?:^| )(?:{pattern})$") for meaning, pattern in _KEYS.items()}
_IS_PERSON = re.compile(rf"(?:^| ){_PERSON}(?: (?:details|info|data|record|\d+))?$")
_IS_NOT_A_PLACE = re.compile(rf"(?:^| )(?:{_NOT_A_PLACE}) (?:address|addr)")
_INSIDE = {
    "name": re.compile(rf"{_NAME_PART}|text"),
    "address": re.compile(rf"line{_LINE}|lines|unit|apt|apartment|suite|number|formatted|text|full"),
    "passport": re.compile("number|no"),
}
_PERSONAL_NEIGHBOUR = re.compile(r"(?:^| )(?:e ?mail|phone|mobile|age|gender|address|user id|customer id)\b")
_THINGS_NEIGHBOUR = re.compile(
    r"(?:^| )(?:price|sku|product id|item id|rating|cuisine|stars|arguments|parameters)$"
)
_KEY_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
# In text that is not whole JSON: a printed dict, a log line, or JSON that was cut short.
_PAIR = compile_re2(r"""(\w*(?i:name|addr|street|zip|code)\w*)\\*["']?(?:: ?|=)\\*["']([^"'\\\n]{1,200})""")
_FULL_NAME = re.compile(r"[^\W\d_a-z][^\W\d_]*(?:[ '.,-]+[^\W\d_a-z][^\W\d_]*){1,3}")
_DEEPEST = 60


def fields_in(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[Meaning | None, str]]:
    """Every text in a JSON value, with what its key says of it. `key` may be the name of a tool."""
    if depth > _DEEPEST:
        return
    if isinstance(value, str):
        if isinstance(inner := _parsed(value), dict | list):
            yield from fields_in(inner, key, depth + 1)
            return
        yield None, value
        if "'" in value or '"' in value:
            for pair in _PAIR.finditer(value.encode()):
                if meaning := meaning_of(pair[1].decode()):
                    yield meaning, pair[2].decode(errors="ignore")
    elif isinstance(value, dict):
        for name, member in value.items():
            if meaning := _meaning_in(value, str(name), key):
                texts = member if isinstance(member, list) else [member]
                yield from ((meaning, str(text)) for text in texts if type(text) in (str, int))
            elif isinstance(member, str) and is_person(str(name)) and _FULL_NAME.fullmatch(member):
                yield "name", member
            # A wrapper such as `data` says nothing, so the key above it still does.
            yield from fields_in(
                member, key if name in ("data", "result", "results") else str(name), depth + 1
            )
    elif isinstance(value, list | tuple):
        for element in value:
            if isinstance(element, str) and is_person(key) and _FULL_NAME.fullmatch(element):
                yield "name", element
            yield from fields_in(element, key, depth + 1)


def may_hold_fields(text: str) -> bool:
    """Whether `fields_in` can give more than the text itself."""
    return "'" in text or '"' in text or "[" in text or "{" in text


@lru_cache(maxsize=4096)
def meaning_of(key: str) -> Meaning | None:
    words = words_of(key)
    if _IS_NOT_A_PLACE.search(words):
        return None
    return next((meaning for meaning, ending in _ENDINGS.items() if ending.search(words)), None)


@lru_cache(maxsize=4096)
def is_person(key: str) -> bool:
    return bool(_IS_PERSON.search(words_of(key).partition(" by ")[0]))


@lru_cache(maxsize=4096)
def words_of(key: str) -> str:
    return " ".join(_KEY_WORD.findall(key[-100:])).lower()


def _meaning_in(members: Mapping[Any, Any], key: str, parent: str) -> Meaning | None:
    if meaning := meaning_of(key):
        return meaning
    words = words_of(key)
    outer = "name" if words_of(parent) == "name" else meaning_of(parent)
    if outer in _INSIDE and _INSIDE[outer].fullmatch(words):
        return outer
    if words not in ("name", "display name"):
        return None
    neighbours = [str(each) for each in members]
    if any(_THINGS_NEIGHBOUR.search(words_of(each)) for each in neighbours):
        return "thing"
    personal = any(
        _PERSONAL_NEIGHBOUR.search(words_of(each)) or meaning_of(each) not in (None, "thing")
        for each in neighbours
    )
    return "name" if personal or is_person(parent) or outer == "address" else "thing"


def _parsed(text: str) -> Any:
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
