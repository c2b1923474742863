"""Tells a person's full name from a thing's, by which of its words are names and which are English words.

The list is part of the package, so that no library's upgrade changes what a judge's version sees. bench/names.py
makes it, and name_list.LICENSE gives its sources.
"""

import gzip
import re
from bisect import bisect_left
from functools import cache, lru_cache
from importlib.resources import files

from tracegrade.core.redaction.words import folded

LIST = files(__package__) / "name_list.txt.gz"  # sorted lines: one of these marks, then a folded word
GIVEN, FAMILY, COMMON, PROPER = "+", "=", "-", "^"

_WORD = re.compile(r"(?<!\w['’])[^\W\d_]{2,}")
_COINED = re.compile(r"[A-Z]{2,3}|(?!Ma?c|D[aei]|L[ae])[A-Z][a-z]+[A-Z]\w*")  # GTI, PowerShot
_SHORTEST_PART = 3


def is_likelier_a_person(name: str) -> bool:
    """No list has every name, so words that are on none count for a person."""
    words = [word for word in _WORD.findall(name) if not word.islower()]
    if name.isupper():
        words = [word.title() for word in words]
    weight = sum(_weight(word, is_first=not index) for index, word in enumerate(words))
    return weight > 0 or (weight == 0 and not (words and all(_is_common(folded(word)) for word in words)))


def is_only_a_name(word: str, kind: str) -> bool:
    """Listed as GIVEN or FAMILY, and no English word."""
    plain = folded(word)
    return _is_listed(kind + plain) and not _is_common(plain)


def is_plain_english(text: str) -> bool:
    """Ordinary words. One alone, such as `rose`, names nobody; `rose-baker` may."""
    words = [folded(word) for word in _WORD.findall(text)]
    if not words or (len(words) > 1 and _is_listed(GIVEN + words[0])):
        return False
    return all(map(_is_common, words))


@lru_cache(maxsize=1024)
def _weight(word: str, is_first: bool) -> int:
    """Above zero speaks for a person."""
    plain = folded(word)
    is_given, is_family = _is_listed(GIVEN + plain), _is_listed(FAMILY + plain)
    fits_its_place = is_given if is_first else is_family
    if _is_common(plain):
        is_also_a_name = is_given or is_family or _is_listed(PROPER + plain)
        return 1 if fits_its_place else -1 if is_also_a_name else -5
    if is_given or is_family:
        return 4 if fits_its_place else 1
    if _COINED.fullmatch(word):
        return -5
    if _is_listed(PROPER + plain):  # a maker or a place if it is first, and otherwise as likely a surname
        return -3 if is_first else 1
    return -2 if _is_a_compound(plain) else 1


def _is_common(word: str) -> bool:
    return _is_listed(COMMON + word) or (word.endswith("s") and _is_listed(COMMON + word[:-1]))


def _is_a_compound(word: str) -> bool:
    joints = range(_SHORTEST_PART, min(len(word), 20) - _SHORTEST_PART)
    return any(_is_listed(COMMON + word[:joint]) and _is_common(word[joint:]) for joint in joints)


def _is_listed(entry: str) -> bool:
    """Searches the text itself, since a set of the words would take ten times the memory."""
    lines, wanted = _lines(), entry.encode(errors="replace")

    def line_at(position: int) -> bytes:
        return lines[lines.rfind(b"\n", 0, position) + 1 : lines.index(b"\n", position)]

    return line_at(bisect_left(range(len(lines) - 1), wanted, key=line_at)) == wanted


@cache
def _lines() -> bytes:
    return gzip.decompress(LIST.read_bytes())
