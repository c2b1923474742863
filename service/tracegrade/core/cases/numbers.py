"""Which numbers in a request name a thing, and which change the question.

"Where is order 7919?" is one request whatever the order. "Is 7919 prime?" is not.
"""

import re
import unicodedata
from collections.abc import Sequence

ANY = "*"  # stands for the numbers of a request that has been seen with many

_EXACT, _LOOKUP = "=", "#"  # they start a request's numbers
_LOOKUP_VARIANTS = 6
_FLOOD_COUNT = 40
_LONG_NUMBER = 4  # digits
_REACH = 40  # characters around a number that say what it is

_TOKEN = re.compile(r"[-−#]?[a-z_]*\d[\da-z_]*(?:(?:[-.,:/]|\s?[-+*×÷/^<>=]\s?(?=\d))[\da-z_]+)*")
_ADDRESS = re.compile(r"[^\s@]*@\S+")
_QUANTITY = re.compile(r"[-−]?[\d.,]+-?[a-z]{1,6}(?:-[a-z]+)*")  # 40mg, 4-year-old
_NAMED_THING = re.compile(
    r"(?:\b(?:(?<!\bto )(?<!\bi )order|invoice|ticket|booking|reservation|account|parcel|package|shipment"
    r"|tracking|subscription|transaction|receipt|claim|customer|confirmation|reference|ref|id|sku"
    r"|bestellung|bestellnummer|auftrag|rechnung|commande|facture|pedido|factura|encomenda|ordine|bestelling"
    r"|zamówieni\w|sipariş\w*|заказ\w*|طلب\w*)|订单|訂單|发票|注文|주문|คำสั่งซื้อ|คําสั่งซื้อ|ऑर्डर)"
    r"(?:[\s:#.]*(?:number|no|nr|num|id|code|is|n[oº°]|número|numéro|номер|رقم|号|番号|번호))*[\s:#.]*$"
)
_ARITHMETIC = re.compile(
    r"\b(?:prim[eoz]\w*|premier|factor\w*|divi[ds]\w*|multipl\w*|times|plus|minus|sum|product of|square\w*"
    r"|root|percent\w*|convert|calculat\w*|compute|solve|equation|greater|larger than|smaller than|leap year"
    r"|dos(?:e|es|is|age)|overdose)\b|\d\s?[+*×÷^=]\s?\d|\d [-/] \d|质数|素数|剂量"
)
_SENSITIVE_UNIT = re.compile(
    r"[\s-]?(?:(?:year|yr|month|week|day)s?[\s-]old|mg|mcg|ml|kg|lbs?|años|ans|jahre)\b|\s?[岁歳]"
)


def telling_numbers(text: str) -> str:
    """The numbers that may change the question, as one text. Empty if there are none."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if "@" in text:
        text = " ".join(word for word in text.split() if not _ADDRESS.match(word))
    numbers: list[str] = []
    names_a_thing, exact = False, False
    for found in _TOKEN.finditer(text):
        token = found[0]
        if _is_identifier(token, text[max(0, found.start() - _REACH) : found.start()]):
            names_a_thing = True
            continue
        numbers.append("".join(str(unicodedata.digit(each, each)) for each in token if each != " "))
        digits_end = found.start() + len(token.rstrip("abcdefghijklmnopqrstuvwxyz-"))
        exact = exact or bool(_SENSITIVE_UNIT.match(text, digits_end))
    if not numbers:
        return ""
    if exact or _ARITHMETIC.search(text):
        return " ".join([_EXACT, *numbers])
    is_lookup = names_a_thing or any(sum(map(str.isdigit, each)) >= _LONG_NUMBER for each in numbers)
    return " ".join([_LOOKUP, *numbers] if is_lookup else numbers)


def always_matter(numbers: str) -> bool:
    """Those of a sum, a dose or an age."""
    return numbers.startswith(_EXACT)


def are_slots(numbers: Sequence[str], occurrences: int) -> bool:
    """Whether one request has been seen with so many numbers that they only fill a slot in it."""
    different = set(numbers)
    if ANY in different:
        return True
    lookups = sum(each.startswith(_LOOKUP) for each in different)
    return lookups >= _LOOKUP_VARIANTS or (len(different) >= _LOOKUP_VARIANTS and occurrences >= _FLOOD_COUNT)


def _is_identifier(token: str, before: str) -> bool:
    if token.startswith("#") or _NAMED_THING.search(before):
        return True
    is_code = any(map(str.isalpha, token)) or (token.startswith("-") and before[-1:].isalpha())
    return is_code and sum(map(str.isdigit, token)) >= 3 and not _QUANTITY.fullmatch(token.lstrip("-"))
