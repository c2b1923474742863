"""Substitutes for private values: the same for the same value and key, and of the same format.

A substitute ends in a keyed check of its own beginning. That is how a second redaction knows to leave it alone.
"""

import hashlib
import math
import string
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from ipaddress import IPv4Address, IPv6Address
from itertools import product

from stdnum import luhn
from stdnum.iso7064 import mod_97_10

_CHECK_STRENGTH = 10**7  # at most one real value in so many passes for a substitute
_FICTIONAL_AREA = "555"
# Hardly anyone alive was born in these years, and no public host has these addresses.
_FIRST_BIRTH, _LAST_BIRTH = date(1910, 1, 1), date(1924, 12, 31)
_TEST_IPV4, _TEST_IPV6 = IPv4Address("198.18.0.0"), IPv6Address("2001:db8::")
_SYLLABLES = ["bdfgklmnprstvz", "aeiou"] * 4


class Substitutes:
    def __init__(self, key: bytes) -> None:
        self._key = hashlib.sha256(key).digest()

    def pseudonym(self, identifier: str) -> str:
        digits = identifier.removeprefix("anon_")
        if len(digits) != 24 or digits == identifier or digits[16:] != self._hash(digits[:16], 4).hex():
            digits = self._hash(f"id:{identifier}", 8).hex()
            digits += self._hash(digits, 4).hex()
        return f"anon_{digits}"

    def cluster(self, identifier: str) -> int:
        """A quick 32-bit keyed hash, for grouping verdicts."""
        return int.from_bytes(hashlib.blake2s(identifier.encode(), key=self._key, digest_size=4).digest())

    def email(self, address: str) -> str:
        def domain(name: str) -> str:
            return f"{self._draw(name, [string.ascii_lowercase] * 6)}.example.com"

        at = "@" if "@" in address else "%40"
        name, _, host = address.lower().rpartition(at)
        if host != domain(name):
            name = self._draw(f"{name}@{host}", [string.ascii_lowercase] * 10)
        return f"{name}{at}{domain(name)}"

    def phone(self, number: str) -> str:
        """Keeps the country or trunk prefix, so that one number written two ways stays one number."""
        digits = alphanumerics(number)
        country = 1 if digits[0] in "17" else 2
        prefix = country if number.startswith("+") else int(digits[0] == "0")
        prefix = min(max(prefix, len(digits) - 10), len(digits) - 7)
        national = digits[prefix:]
        head = national[:-3]
        if not head.startswith(_FICTIONAL_AREA) or national[-3:] != self._draw(head, [string.digits] * 3):
            head = _FICTIONAL_AREA + self._draw(national, [string.digits] * (len(national) - 6))
        return _laid_out_like(number, digits[:prefix] + head + self._draw(head, [string.digits] * 3))

    def card(self, number: str) -> str | None:
        """Keeps the two digits that name the network. None unless the Luhn check holds."""
        digits = alphanumerics(number)
        if not luhn.is_valid(digits):
            return None
        body = digits[:2] + self.scramble(digits[2:-1])
        return _laid_out_like(number, body + luhn.calc_check_digit(body))

    def iban(self, number: str) -> str | None:
        """Keeps the country. None unless the check digits hold."""
        compact = alphanumerics(number).upper()
        country = compact[:2]
        if not compact.isascii() or mod_97_10.calc_check_digits(compact[4:] + country) != compact[2:4]:
            return None
        account = self.scramble(compact[4:])
        return _laid_out_like(number, country + mod_97_10.calc_check_digits(account + country) + account)

    def document_number(self, number: str, is_valid: Callable[[str], bool] | None) -> str:
        """Keeps the first character. The last two are chosen so that `is_valid` still holds."""
        compact = alphanumerics(number).upper()
        if self.is_document_substitute(compact):
            return number
        alphabets = [_alphabet(character) for character in compact]
        split = len(compact) // 2
        head = compact[0] + self._draw(compact, alphabets[1:split])
        body = head + self._draw(head, alphabets[split:-2])
        endings = ("".join(pair) for pair in product(string.digits, repeat=2)) if is_valid else ()
        valid = (ending for ending in endings if is_valid and is_valid(body + ending))
        return _laid_out_like(number, body + next(valid, self._draw(head, alphabets[split:])[-2:]))

    def is_document_substitute(self, compact: str) -> bool:
        split = len(compact) // 2
        check = compact[split:-2] if len(compact) >= 9 else compact[split:]  # no shorter one has check digits
        return check == self._draw(compact[:split], list(map(_alphabet, check)))

    def birth_date(self, day: date) -> date:
        if _FIRST_BIRTH <= day <= _LAST_BIRTH:
            return day
        drawn = int.from_bytes(self._hash(day.isoformat(), 4))
        return _FIRST_BIRTH + timedelta(drawn % (_LAST_BIRTH - _FIRST_BIRTH).days)

    def ip_address(self, address: IPv4Address | IPv6Address) -> str:
        drawn = int.from_bytes(self._hash(str(address), 8))
        return str(_TEST_IPV4 + drawn % 2**17 if address.version == 4 else _TEST_IPV6 + drawn)

    def word(self, word: str) -> str:
        """For a lower-case word of a name or an address: one that can be pronounced. For a number, a number."""
        if word.isdigit():
            first, alphabets, split = "9", [string.digits] * 4, 2
        else:
            first, alphabets, split = "", _SYLLABLES, 5
        head = word[: len(first) + split]
        if not head.startswith(first) or word != head + self._draw(head, alphabets[split:]):
            head = first + self._draw(word, alphabets[:split])
        return head + self._draw(head, alphabets[split:])

    def scramble(self, text: str) -> str:
        """A digit for each digit and a letter for each letter. Text too short for a check gets none."""
        characters = alphanumerics(text)
        alphabets = [_alphabet(character) for character in characters]
        split = len(alphabets)
        while split > 0 and math.prod(map(len, alphabets[split:])) < _CHECK_STRENGTH:
            split -= 1
        if split < 3:
            return _laid_out_like(text, self._draw(characters, alphabets))
        if characters[split:] == self._draw(characters[:split], alphabets[split:]):
            return text
        head = self._draw(characters, alphabets[:split])
        return _laid_out_like(text, head + self._draw(head, alphabets[split:]))

    def _draw(self, seed: str, alphabets: Sequence[str]) -> str:
        noise = memoryview(self._hash(seed, 2 * len(alphabets)))
        pairs = zip(alphabets, noise[::2], noise[1::2], strict=True)
        return "".join([alphabet[(high << 8 | low) % len(alphabet)] for alphabet, high, low in pairs])

    def _hash(self, text: str, length: int) -> bytes:
        return hashlib.shake_256(self._key + text.encode(errors="replace")).digest(length)


def alphanumerics(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _alphabet(character: str) -> str:
    if character.isdigit():
        return string.digits
    return string.ascii_uppercase if character.isupper() else string.ascii_lowercase


def _laid_out_like(original: str, characters: str) -> str:
    supply = iter(characters)
    return "".join([next(supply) if character.isalnum() else character for character in original])
