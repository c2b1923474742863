"""Substitutes for private values: the same for the same value and key, and of the same format.

A substitute ends in a keyed check of its own beginning. That is how a second redaction knows to leave it alone.
"""

import hashlib
import math
import string
from collections.abc import Sequence

from stdnum import luhn
from stdnum.iso7064 import mod_97_10

_CHECK_STRENGTH = 10**7  # at most one real value in so many passes for a substitute
_FICTIONAL_AREA = "555"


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
        digits = _alphanumerics(number)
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
        digits = _alphanumerics(number)
        if not luhn.is_valid(digits):
            return None
        body = digits[:2] + self.scramble(digits[2:-1])
        return _laid_out_like(number, body + luhn.calc_check_digit(body))

    def iban(self, number: str) -> str | None:
        """Keeps the country. None unless the check digits hold."""
        compact = _alphanumerics(number).upper()
        country = compact[:2]
        if not compact.isascii() or mod_97_10.calc_check_digits(compact[4:] + country) != compact[2:4]:
            return None
        account = self.scramble(compact[4:])
        return _laid_out_like(number, country + mod_97_10.calc_check_digits(account + country) + account)

    def scramble(self, text: str) -> str:
        """A digit for each digit and a letter for each letter. Text too short for a check gets none."""
        characters = _alphanumerics(text)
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


def _alphanumerics(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _alphabet(character: str) -> str:
    if character.isdigit():
        return string.digits
    return string.ascii_uppercase if character.isupper() else string.ascii_lowercase


def _laid_out_like(original: str, characters: str) -> str:
    supply = iter(characters)
    return "".join([next(supply) if character.isalnum() else character for character in original])
