"""Which fields hold a person's name, address, birth date or id, going by their keys and their neighbours."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from tracegrade.core.redaction.field_names import (
    Meaning,
    is_person,
    may_be_person,
    meaning_inside,
    meaning_of,
    owner_of_name,
    words_of,
)
from tracegrade.core.redaction.words import BUSINESS_WORDS
from tracegrade.core.redaction.written_fields import may_hold_records, records_in

Fields = Iterator[tuple[Meaning | None, str]]

_PERSONAL_NEIGHBOUR = re.compile(
    r"(?:^| )(?:e ?mail|phone|mobile|age|gender|address|user id|customer id|party size|correo|t[eé]l[eé]fon[eo]?"
    r"|téléphone|телефон|电话|手机号?|電話番号|전화번호|เบอร์โทร)(?: |$)"
)
_THINGS_NEIGHBOUR = re.compile(
    r"(?:^| )(?:price|precio|preço|prix|preis|цена|sku|product id|item id|rating|cuisine|stars|ticker|arguments"
    r"|parameters)$"
)
_CAPITALISED = r"[^\W\d_a-zа-я][^\W\d_]*"
_FULL_NAME = re.compile(
    rf"{_CAPITALISED}(?:[ '.,-]+(?:(?:d[aeo]s?|del|la|van|von|der|bin|al) )*{_CAPITALISED}){{1,3}}"
    r"|[\u3400-\u9fff\uac00-\ud7af]{2,4}"
)
_ONE_NAME = re.compile(_CAPITALISED)
_DEEPEST = 60
_MOST_NEIGHBOURS = 100


def fields_in(value: Any, key: str = "", depth: int = 0) -> Fields:
    """Every text in a JSON value, with what its key says of it. `key` may be the name of a tool."""
    if depth > _DEEPEST:
        return
    if isinstance(value, str):
        if isinstance(inner := _parsed(value), dict | list):
            yield from fields_in(inner, key, depth + 1)
            return
        yield None, value
        for record, is_marked in records_in(value):
            fields = _own_fields(record, key)
            yield from fields if is_marked else (field for field in fields if _is_written_as(*field))
    elif isinstance(value, dict):
        for record in (value, *_records_within(value)):
            yield from _own_fields(record, key)
        for name, member in value.items():
            # A wrapper such as `data` says nothing, so the key above it still does.
            yield from fields_in(
                member, key if name in ("data", "result", "results") else str(name), depth + 1
            )
    elif isinstance(value, list | tuple):
        for element in value:
            if isinstance(element, str) and _is_a_persons_name(element, key):
                yield "name", element
            yield from fields_in(element, key, depth + 1)


def may_hold_fields(text: str) -> bool:
    """Whether `fields_in` can give more than the text itself."""
    return "[" in text or "{" in text or may_hold_records(text)


def _own_fields(members: Mapping[Any, Any], parent: str) -> Fields:
    for name, member in members.items():
        key = str(name)
        meaning = meaning_of(key) or meaning_inside(parent, key)
        for value in member if isinstance(member, list) else [member]:
            if type(value) is int and meaning:
                yield meaning, str(value)
            elif type(value) is str and (found := meaning or _meaning_among(members, key, value, parent)):
                yield "thing" if found == "name" and _is_a_business(value) else found, value


def _records_within(members: dict[Any, Any]) -> Iterator[dict[Any, Any]]:
    """A query's rows under their columns, or a field that is given as a key and a value."""
    columns, rows = members.get("columns"), members.get("rows") or members.get("data")
    if isinstance(columns, list) and isinstance(rows, list):
        names = [str(column.get("name") if isinstance(column, dict) else column) for column in columns]
        yield from (dict(zip(names, row, strict=False)) for row in rows if isinstance(row, list))
    elif "value" in members:
        key = members.get("key") or members.get("field") or members.get("name")
        if isinstance(key, str):
            yield {key: members["value"]}


def _meaning_among(members: Mapping[Any, Any], key: str, value: str, parent: str) -> Meaning | None:
    """Of a key that says too little alone, such as `name` or `customer`."""
    owner = owner_of_name(key)
    if owner is None:
        return "name" if _is_a_persons_name(value, key) else None
    is_full_name = _FULL_NAME.fullmatch(value) is not None
    if owner:
        return "name" if is_person(owner) or (is_full_name and may_be_person(owner)) else None
    neighbours = [str(each) for each in islice(members, _MOST_NEIGHBOURS)]
    if any(_THINGS_NEIGHBOUR.search(words_of(each)) for each in neighbours):
        return "thing"
    if is_person(parent) or meaning_of(parent) == "address" or (is_full_name and may_be_person(parent)):
        return "name"
    has_personal_neighbour = any(
        _PERSONAL_NEIGHBOUR.search(words_of(each)) or meaning_of(each) not in (None, "thing")
        for each in neighbours
    )
    is_a_keyword = value.islower() and " " not in value
    return "name" if has_personal_neighbour and not is_a_keyword else "thing"


def _is_a_persons_name(value: str, key: str) -> bool:
    return may_be_person(key) and _FULL_NAME.fullmatch(value) is not None and not _is_a_business(value)


def _is_a_business(name: str) -> bool:
    words = re.findall(r"\w+", name[:200].lower())
    return len(words) > 1 and not BUSINESS_WORDS.isdisjoint(words)


def _is_written_as(meaning: Meaning | None, value: str) -> bool:
    """After a colon there may as well be a sentence: `Address: the customer by name`."""
    if meaning in ("name", "login"):
        return bool(_FULL_NAME.fullmatch(value) or _ONE_NAME.fullmatch(value))
    return meaning == "thing" or any(map(str.isdigit, value))


def _parsed(text: str) -> Any:
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
