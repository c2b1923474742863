"""What private values look like in text."""

import re
from itertools import takewhile
from typing import Literal

from tracegrade.core.redaction.identity import BIRTH_DATES, BIRTH_YEAR, IP_ADDRESSES, NATIONAL_IDS, PASSPORT
from tracegrade.core.redaction.shapes import END, GAP, REFERENCE_LABEL, START, PrivateValueDetector
from tracegrade.core.redaction.substitutes import Substitutes
from tracegrade.core.traces.patterns import Pattern

Kind = Literal[
    "api_key", "email", "iban", "card", "phone", "national_id", "passport", "birth_date", "ip_address"
]
# These have no form of their own, so they are known by their fields, and only redaction looks for them.
RedactedKind = Literal[Kind, "name", "address"]

# A number does not start after a decimal point.
_NUMBER_START = r"(?:^\.?|[^0-9A-Za-z.]|[^0-9]\.)"
_GAP_OR_DOT = rf"(?:{GAP}|\.)"

# Scripts that put no space between words are left out: an address would swallow the sentence around it.
_LETTER = r"0-9A-Za-z\x{c0}-\x{24f}\x{370}-\x{52f}"
_EMAIL = (
    rf"([{_LETTER}](?:[{_LETTER}._+-]|'[A-Za-z])*(?:@|%40)"
    rf"(?:[{_LETTER}-]+\.)+(?:xn--[0-9a-z-]+|[A-Za-z]{{2,}}|[\x{{400}}-\x{{4ff}}]{{2,}}))"
)
_IMAGE_NAME = re.compile(r"@\dx\.(png|jpe?g|gif|webp|svg)$")
_PLACEHOLDER_EMAIL = re.compile(
    r"(?i)(you|your[._-]?(name|e?mail)|user(name)?|name|e?mail|someone|example)"
    r"@(example|your[.-]?(domain|company))\.(com|org|net)"
)

_CARD = (
    rf"{_NUMBER_START}((?:2[2-7]|[3-6]\d)\d\d(?:\d{{9,15}}|{_GAP_OR_DOT}{{1,2}}"
    rf"(?:\d{{6}}{_GAP_OR_DOT}\d{{4,5}}|(?:\d{{4}}{_GAP_OR_DOT}{{1,2}}){{2}}\d{{1,4}}))){END}"
)
_LONG_CARD = rf"{_NUMBER_START}([456]\d{{3}}(?:{GAP}\d{{4}}){{3}}{GAP}\d{{3}}){END}"
_CARD_LENGTHS = {"2": (16,), "3": (14, 15, 16), "4": (13, 16, 19), "5": (16, 18, 19), "6": (16, 17, 18, 19)}

# Countries by the length of their IBANs. A test compares this with python-stdnum's registry. It is not read from
# there, since upgrading that library would then change the `pii` grader's verdicts under the same version.
IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_BY_COUNTRY = "|".join(
    rf"(?i:{countries.replace(' ', '|')})\d\d(?:{GAP}?[0-9A-Za-z]){{{length - 4}}}"
    for length, countries in IBAN_COUNTRIES.items()
)
_HEX_ID = re.compile(r"[a-f]{2}\d+[a-f-][0-9a-f-]*")

# Patterns, not the phonenumbers library: that scans text some 200 times slower, and finds a national number
# only when told its country.
_NORTH_AMERICAN = rf"(?:\(\d{{3}}\){GAP}?\d{{3}}{_GAP_OR_DOT}?|(?:\d{{3}}{_GAP_OR_DOT}){{2}})\d{{4}}"
_PHONE_END = r"(?:$|[^0-9A-Za-z]|x\d)"
_DIGIT_GROUPS = rf"(?:(?:{_GAP_OR_DOT}|/|{GAP}?\(|\){GAP}?)?\d)"
_PHONE_SHAPES = (
    rf"\+1{_DIGIT_GROUPS}{{10}}",
    rf"\+[2-9]{_DIGIT_GROUPS}{{8,13}}",
    rf"(?:1{_GAP_OR_DOT})?{_NORTH_AMERICAN}",
    rf"00[1-9]\d{{0,2}}{GAP}\d{_DIGIT_GROUPS}{{7,10}}",
    rf"0[1-9](?:{_GAP_OR_DOT}\d\d){{4}}",
    rf"\([1-9]\d\) ?\d{{4,5}}{GAP}\d{{4}}",
    rf"(?:\(0[1-9]\d{{0,3}}\){GAP}?|0[1-9]\d{{0,3}}(?:{GAP}|/))\d{{3,4}}{GAP}?\d{{3,4}}",
)
_PHONE = rf"{_NUMBER_START}({'|'.join(_PHONE_SHAPES)}){_PHONE_END}"
PHONE_LABEL = (
    r"(?:^|[^a-z])(?:(?:tele|cell)?phone|mobile|tel|cell|fax)|whatsapp|msisdn"
    r"|t[eé]l[eé](?:f[oó]n[eo]?|phone)(?:nummer)?|celular|m[oó]vil|телефон|电话|手机号?|電話(?:番号)?"
    r"|(?-i:[a-z]{2}(?:Phone|Mobile))"  # homePhone, but not headphones or iPhone
)
_LABELLED_PHONE = (
    rf"(?i:(?:{PHONE_LABEL}|\b(?:call|dial|(?:text|reach|contact) (?:me|us)|my number))"
    r"""(?:[\s"'\\:=#.*_\[：是-]|s\b|number|no|is|me|us|him|her|back|at|on|\([a-z]{1,9}\)){0,10})"""
    rf"(\+?\(?\d{_DIGIT_GROUPS}{{6,14}}){_PHONE_END}"
)
_DATE_OR_AMOUNT = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?\b|\d\d?([-/.])\d\d?\2\d{4}\b|\+?\d+\.\d+$|\+?\d{1,3}(\.\d{3})+$"
    r"|20\d\d(0[1-9]|1[0-2])[0-3]\d$"
)
_GROUPS_OF_DIGITS = re.compile(r"\b\w\w\d\d \d{4} $")

_KEY_PREFIX = (
    r"sk-(?:ant-[a-z]+\d\d-|ant-|proj-|svcacct-|or-v1-|lf-)?|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_"
    r"|glpat-|xox[abeprs]-|xapp-|AIza|ya29\.|hf_|gsk_|xai-|pplx-|r8_|npm_|pypi-|lsv2_[a-z]{2}_|SG\."
    r"|tvly-|pcsk_|nvapi-|shp(?:at|ss|ca)_|dop_v1_|lin_api_|ntn_|sbp_|GOCSPX-"
)
_KEPT_KEY_PREFIX = re.compile(rf"{_KEY_PREFIX}|A[KS]IA|eyJ|")
_PREFIXED_KEY = (
    rf"{START}((?:{_KEY_PREFIX})[\w-]{{16,}}(?:\.[\w-]{{16,}})?|A[KS]IA[0-9A-Z]{{16}}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
KEY_LABEL = (
    r"(?:api|access|secret|private)[ _-]?key|(?:api|access|auth|refresh|session)[ _-]?token"
    r"|secret|password|passwd"
)
_LABELLED_KEY = (
    rf"""(?i:(?:{KEY_LABEL})(?:[ "'\\]{{0,6}}[:=]| is )[ "'`\\]{{0,6}}|\bbearer """
    r"""|authorization[ "'\\:=]{1,12}(?:basic|token) )([\w+/~!@#$%^*=.-]{7,}[\w=!])"""
)
# Too loose a label to trust with a short value, and in lower case inside a name it is usually a cursor or an id.
_NAMED_KEY = (
    r"""(?:[A-Z]_(?:KEY|TOKEN)|AccountKey|(?:^|[\s?&;])(?i:token|api[ _-]?key)|[?&]key)"""
    r"""(?: ?[:=] ?| )["'\\]{0,3}([\w+/=-]{20,})"""
)
_WEBHOOK = r"(?:hooks\.slack\.com/services/\w+/\w+|discord\.com/api/webhooks/\d+)/([\w-]{16,})"
_URL_PASSWORD = r"://[^\s:/@\x02]*:([^\s/\x02\"']+)@[0-9A-Za-z]"  # it ends at the last @
_PRIVATE_KEY = r"PRIVATE KEY-----([0-9A-Za-z+/=\s\\]{32,})"
_VARIABLE = re.compile(
    r"\$[A-Z_]+|\$?\{.*\}|<.*>|\[.*\]|%\w+%|(process\.env|os\.environ|settings|config|env)\.[\w.]+"
)
_PLACEHOLDER_WORD = re.compile(
    r"(?i)your|my|here|goes|insert|replace|enter|paste|with|the|me|this|change_?me|api|key|token|secret|pass(word)?"
    r"|example|placeholder|redacted|x{3,}"
)


def _is_placeholder(secret: str) -> bool:
    """YOUR_API_KEY, ${TOKEN} or xxxxxxxx: documentation's stand-in for a secret."""
    words = re.findall(r"[^\W_]+", secret)
    if _VARIABLE.fullmatch(secret) and not re.search(r"\d", secret):
        return True
    if {"your", "here"} & set(map(str.lower, words)):
        words = [word for word in words if not (word.isdigit() and len(word) < 6)]  # your-key-123
    telling = [word for word in words if _PLACEHOLDER_WORD.fullmatch(word)]
    return len(telling) == len(words) or (
        len(telling) >= 2 and all(w.isalpha() and len(w) < 16 for w in words)
    )


def _email(substitutes: Substitutes, address: str, before: str) -> str | None:
    if _PLACEHOLDER_EMAIL.fullmatch(address):
        return address
    return None if _IMAGE_NAME.search(address) else substitutes.email(address)


def _iban(substitutes: Substitutes, number: str, before: str) -> str | None:
    return None if _HEX_ID.fullmatch(number) else substitutes.iban(number)


def _card(substitutes: Substitutes, number: str, before: str) -> str | None:
    return substitutes.card(number) if _digit_count(number) in _CARD_LENGTHS[number[0]] else None


def _labelled_phone(substitutes: Substitutes, number: str, before: str) -> str | None:
    is_placeholder = len(set(re.findall(r"\d", number)[-7:])) == 1 and number[-1] == "0"
    return None if is_placeholder or _DATE_OR_AMOUNT.match(number) else substitutes.phone(number)


def _phone(substitutes: Substitutes, number: str, before: str) -> str | None:
    if number[0] != "+" and (_digit_count(number) < 10 or REFERENCE_LABEL.search(before)):
        return None
    if number[0] == "0" and _GROUPS_OF_DIGITS.search(before):
        return None  # the end of a longer number
    return _labelled_phone(substitutes, number, before)


def _key(substitutes: Substitutes, key: str, before: str) -> str | None:
    secret = _KEPT_KEY_PREFIX.sub("", key, count=1)
    if _is_placeholder(secret):
        return None
    words = re.split(r"[_.-]", secret)
    if all(word.isalpha() and word[1:] == word[1:].lower() and len(word) < 16 for word in words if word):
        return None  # prose or a name in code: "password: required", hf_hub_download_file
    return key.removesuffix(secret) + substitutes.scramble(secret)


def _scramble(substitutes: Substitutes, value: str, before: str) -> str | None:
    return None if _is_placeholder(value) else substitutes.scramble(value)


def _digit_count(number: str) -> int:
    return sum(map(str.isdigit, number))


# In order of precedence: the digits of an IBAN can look like a card, and those of a card like a phone number.
DETECTORS: dict[Kind, tuple[PrivateValueDetector, ...]] = {
    "api_key": (
        PrivateValueDetector(_PRIVATE_KEY, _scramble),
        PrivateValueDetector(_URL_PASSWORD, _scramble),
        PrivateValueDetector(_PREFIXED_KEY, _key),
        PrivateValueDetector(_LABELLED_KEY, _key),
        PrivateValueDetector(_NAMED_KEY, _key),
        PrivateValueDetector(_WEBHOOK, _scramble),
    ),
    "email": (PrivateValueDetector(_EMAIL, _email),),
    "iban": (PrivateValueDetector(f"{START}({_IBAN_BY_COUNTRY}){END}", _iban),),
    "national_id": NATIONAL_IDS,
    "passport": (PASSPORT,),
    "birth_date": (*BIRTH_DATES, BIRTH_YEAR),
    "ip_address": IP_ADDRESSES,
    "card": (PrivateValueDetector(_CARD, _card), PrivateValueDetector(_LONG_CARD, _card)),
    "phone": (PrivateValueDetector(_PHONE, _phone), PrivateValueDetector(_LABELLED_PHONE, _labelled_phone)),
}

ID_LABEL = r"(?:user|session|conversation|thread)[._-]?id"
ID_IN_JSON = PrivateValueDetector(
    rf'(?i:{ID_LABEL})\\*"\s*:\s*\\*"([^"\\\x02]+)', lambda subs, identifier, _: subs.pseudonym(identifier)
)


def custom_detector(pattern: Pattern) -> PrivateValueDetector:
    """The value is the group named `value`, or else the match less any literal text that it starts with."""
    literal, group = "", pattern.regex.groupindex.get(b"value", 0)
    if not group:
        unanchored = Pattern(pattern.source.removeprefix(r"\b")).regex
        bounds = zip(*unanchored.possiblematchrange(64), strict=False)
        shared = takewhile(lambda pair: pair[0] == pair[1], bounds)
        literal = bytes(byte for byte, _ in shared).decode(errors="ignore")

    def substitute(substitutes: Substitutes, value: str, before: str) -> str:
        secret = value.removeprefix(literal)
        if not any(map(str.isalnum, secret)) or (literal[-1:].isalpha() and secret[0].isalpha()):
            secret = value  # the literal text is a name or part of one, not a label
        return value.removesuffix(secret) + substitutes.scramble(secret)

    return PrivateValueDetector(pattern.source, substitute, group, as_written=True)
