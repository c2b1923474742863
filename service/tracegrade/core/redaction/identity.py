"""Detectors of what identifies a person to a state or a network: ids, passports, birth dates, IP addresses."""

import ipaddress
import re
from collections.abc import Callable
from datetime import date

from stdnum import luhn, verhoeff

from tracegrade.core.redaction.dates import DATE, readings, written_like
from tracegrade.core.redaction.shapes import END, GAP, REFERENCE_LABEL, START, PrivateValueDetector
from tracegrade.core.redaction.substitutes import Substitutes, alphanumerics


def _sum(digits: str, *weights: int) -> int:
    return sum(int(digit) * weight for digit, weight in zip(digits, weights, strict=False))


def _is_chinese(number: str) -> bool:
    return "10X98765432"[_sum(number, *(2 ** (17 - place) for place in range(17))) % 11] == number[17]


def _is_thai(number: str) -> bool:
    return (11 - _sum(number, *range(13, 1, -1)) % 11) % 10 == int(number[12])


def _is_cpf(number: str) -> bool:
    return all(_sum(number, *range(end + 1, 1, -1)) * 10 % 11 % 10 == int(number[end]) for end in (9, 10))


def _is_snils(number: str) -> bool:
    return _sum(number, *range(9, 0, -1)) % 101 % 100 == int(number[9:])


def _is_inn(number: str) -> bool:
    weights = (3, 7, 2, 4, 10, 3, 5, 9, 4, 6, 8)
    return all(_sum(number, *weights[-end:]) % 11 % 10 == int(number[end]) for end in (10, 11))


def _is_nhs(number: str) -> bool:
    return _sum(number, *range(10, 0, -1)) % 11 == 0


# Check digits, by the number's length. They are computed here, so that no upgrade of a library changes verdicts.
_CHECKS: dict[int, tuple[Callable[[str], bool], ...]] = {
    9: (luhn.is_valid,),  # Canada
    10: (_is_nhs,),
    11: (_is_cpf, _is_snils),
    12: (_is_inn, verhoeff.is_valid),  # Russia, and India's Aadhaar
    13: (_is_thai,),
    18: (_is_chinese,),
}
_CHINESE = re.compile(r"[1-8]\d{5}(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d{4}[\dX]")
_DUMMY = re.compile(r"(.)\1*|X+\d{0,4}")


def _check_of(number: str) -> Callable[[str], bool] | None:
    if not (number.isdecimal() or _CHINESE.fullmatch(number)):
        return None
    return next((check for check in _CHECKS.get(len(number), ()) if check(number)), None)


def document_number(substitutes: Substitutes, number: str, before: str = "") -> str | None:
    """It depends on the number alone, so it is the same under any label or none."""
    compact = alphanumerics(number).upper()
    if _DUMMY.fullmatch(compact) or sum(map(str.isdigit, compact)) < 4 or len(compact) < 6:
        return None
    return substitutes.document_number(number, _check_of(compact))


def _formed(substitutes: Substitutes, number: str, before: str) -> str | None:
    return None if REFERENCE_LABEL.search(before) else document_number(substitutes, number)


def _checked(substitutes: Substitutes, number: str, before: str) -> str | None:
    compact = alphanumerics(number).upper()
    if substitutes.is_document_substitute(compact):
        return number
    if not _check_of(compact) or (len(compact) == 18 and not _CHINESE.fullmatch(compact)):
        return None
    return None if re.search(r"\d[ -]$", before) else _formed(substitutes, number, before)


def _passport(substitutes: Substitutes, number: str, before: str) -> str | None:
    if (word := re.search(",? номер ?", number)) and (
        whole := document_number(substitutes, number.replace(word[0], " "))
    ):
        return (
            whole[: word.start()] + word[0] + whole[word.start() + 1 :]
        )  # between its series and its number
    is_a_date = not number.isdigit() and re.fullmatch(DATE, number)
    return None if is_a_date else document_number(substitutes, number)


def _birth_date(substitutes: Substitutes, text: str, before: str) -> str | None:
    return next(
        (written_like(text, order, substitutes.birth_date(day)) for day, order in readings(text)), None
    )


def _ip_address(substitutes: Substitutes, text: str, before: str) -> str | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    if not address.is_global or address.is_multicast or _VERSION_LABEL.search(before):
        return None
    return substitutes.ip_address(address)


ID_NUMBER_LABEL = (
    r"(?:^|[^a-z])(?:ssn|itin|nino|ni[ _-]?(?:number|no)|cpf|aadhaa?r|snils|dni|pesel|nhs|pan[ _-]?card)"
    r"|social[ _-]?(?:security|insurance)"
    r"|national[ _-]?(?:id(?:entity)?|insurance)|(?:citizen|resident|tax(?:payer)?|government|thai)[ _-]?id"
    r"|(?:^|[^a-z])id(?:entity)?[ _-]?card|снилс|(?:^|[^а-я])инн|身份证号?码?|身份證號?碼?|ประชาชน|आधार"
    r"|주민등록번호|マイナンバー|codice[ _-]?fiscale|steuer[ _-]?id"
)
PASSPORT_LABEL = (
    r"passport|pasaporte|passaport[eo]|passeport|paspoort|paszport|pasaport|reisepass|pass-?(?:nummer|nr)|паспорта?"
    r"|护照号?码?|護照|旅券|パスポート|여권|หนังสือเดินทาง|พาสปอร์ต|पासपोर्ट|جواز(?: ال)? ?سفر"
)
BIRTH_LABEL = (
    r"(?:^|[^a-z])(?:dob|d\.o\.b|born|née? le|geb\.|nac[ií]|nasci|nacid[oa]|nascid[oa]|nat[oa] il)"
    r"|date[ _-]?of[ _-]?birth|birth[ _-]?(?:date|day)|geburts(?:datum|tag)|geboortedatum|geboren|urodzenia"
    r"|nacimiento|nascimento|nascita|naissance|рождения|родил(?:ся|ась)|出生(?:日期|于)?|生日|生年月日|생년월일"
    r"|วันเกิด|เกิดวันที่|जन्म ?(?:तिथि)?|تاريخ الميلاد"
)
# What may stand between a label and its value.
_LINK = (
    r"""(?:[\s"'’`\\:=#.,*_()\[№º°–—是为はคือ은는-]|number|num|nummer|no|nr|n|id|is|'s|was|as|on|to|of|am|el|em|le|il|é|es"""
    r"|è|ist|est|lautet|card|[dmy]{2,4}[/.-][dm]{2}[/.-][dy]{2,4}|номер|серия|рф|番号|번호|เลขที่|संख्या|नंबर){0,12}"
)
_NUMBER = (
    rf"(?:[A-Z]{{1,5}}{GAP}?|[a-z]{{1,2}})?\d(?:(?:{GAP}|\.|,? (?:№|номер) ?)?\d){{3,17}}"
    r"(?:-?[A-Za-z]{1,2}\d{0,2})?"
)
_LABELLED_NUMBER = rf"({_NUMBER}|[A-Z][0-9A-Z]{{7,9}}|\d\d[A-Z]{{2}}\d{{5}}){END}"
_NINO = r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]"
_SSN = r"(?:00[1-9]|0[1-9]\d|[1-8]\d\d)-(?:0[1-9]|[1-9]\d)-\d{4}"
_PAN = r"[A-Z]{3}P[A-Z]\d{4}[A-Z]"
_GROUPED = (
    rf"\d{{17}}[\dXx]|\d{{6}} \d{{8}} \d{{3}}[\dXx]|\d{GAP}\d{{4}}{GAP}\d{{5}}{GAP}\d\d{GAP}\d"
    rf"|\d{{3}}\.\d{{3}}\.\d{{3}}-\d\d|\d{{3}}-\d{{3}}-\d{{3}}{GAP}\d\d|[2-9]\d{{3}}{GAP}\d{{4}}{GAP}\d{{4}}"
)
_NOT_CONTINUED = r"(?:[ .-]?$|[^0-9A-Za-z .-]|[ .-][^0-9])"
_VERSION_LABEL = re.compile(
    r"(?i)((versi[oó]ne?|versão|верси[яию]|版本|バージョン|\bv|\bver|build|release|firmware"
    r"|section|clause|§|upgraded? to)"
    r"([\W_]|is){0,5}|==|(?<![\w/.])[a-z]+/|\d\.)$"
)
_IPV4 = r"(?:^|[^0-9A-Za-z])(\d{1,3}(?:\.\d{1,3}){3})(?:\.?$|[^0-9A-Za-z.]|\.[^0-9A-Za-z])"
_IPV6 = rf"{START}([23][0-9a-fA-F]{{3}}(?:::?[0-9a-fA-F]{{1,4}}){{2,7}}){END}"

LABELLED_ID = PrivateValueDetector(
    rf"(?i:(?:{ID_NUMBER_LABEL}){_LINK})((?i:{_NINO})|{_NUMBER}){END}", document_number
)
# Too loose a label to trust without check digits.
LOOSELY_LABELLED_ID = PrivateValueDetector(
    rf"(?i:(?:\bmy id|\bid (?:number|no)|\binn\b|\bsin\b|\buid\b|documento){_LINK})(\d{{9,13}}){END}",
    _checked,
)
_SOCIAL = PrivateValueDetector(rf"(?i:\bmy social{_LINK})(\d{{3}} ?\d\d ?\d{{4}}){END}", document_number)
# One in ten numbers of this length has a valid check digit, so only Thai text around it makes it an id.
_AMONG_THAI = PrivateValueDetector(rf"\p{{Thai}}[ :]{{0,3}}([1-8]\d{{12}}){END}", _checked)
NATIONAL_IDS = (
    LABELLED_ID,
    LOOSELY_LABELLED_ID,
    _SOCIAL,
    _AMONG_THAI,
    PrivateValueDetector(rf"{START}({_SSN}|{_NINO}|{_PAN}){_NOT_CONTINUED}", _formed),
    PrivateValueDetector(rf"{START}({_GROUPED}){_NOT_CONTINUED}", _checked),
)
PASSPORT = PrivateValueDetector(
    rf"(?i:(?:{PASSPORT_LABEL}){_LINK}){_LABELLED_NUMBER}",
    _passport,
)
# The year of a date that is given in parts, as an object or a list.
BIRTH_YEAR = PrivateValueDetector(
    rf"(?i:(?:{BIRTH_LABEL}){_LINK}(?:\{{[^{{}}]{{0,60}}year{_LINK}|\[ ?))((?:19|20)\d\d){END}",
    lambda substitutes, year, _: str(substitutes.birth_date(date(int(year), 1, 1)).year),
)
BIRTH_DATES = (
    PrivateValueDetector(
        rf"(?i:(?:{BIRTH_LABEL})(?: in \pL+)?{_LINK}(?:the )?)({DATE})(?:$|[^0-9])", _birth_date
    ),
    PrivateValueDetector(
        rf"(?:^|[^0-9])({DATE})(?:[日号일]? ?(?:出生|生まれ|생)| (?:in \pL+ )?geboren)", _birth_date
    ),
)
IP_ADDRESSES = (PrivateValueDetector(_IPV4, _ip_address), PrivateValueDetector(_IPV6, _ip_address))
