"""What a text is like, going by its length and punctuation alone, so that it holds in any language."""

import re

_SENTENCE_END = re.compile(r"[\w\u0900-\u0dff][.!][\"')*]*(?:\s|$)|[。！।۔።։។။]|(?:ครับ|ค่ะ|นะคะ)(?:\s|$)")
_CLAUSE_END = re.compile(
    r", |[，、،\n\u2600-\u27bf\U0001f300-\U0001faff]|[?？؟] *\w"
)  # an emoji ends one too
_CODE = re.compile(r"\s*(?:[{\[]|```(?:json|sql|cypher)|(?:SELECT|MATCH)\s|WITH \w+ AS\b)")
# Where no spaces part words, a word has about two ideographs or four letters.
_WORD = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{1,4}"
    r"|\w[^\s\u3040-\u30ff\u3400-\u9fff]*"
)
_LONG_TEXT = 120
_MOST_COUNTED = 2000  # characters
_QUESTION_MARKS = ("?", "？", "؟")


def word_count(text: str) -> int:
    return len(_WORD.findall(text, 0, _MOST_COUNTED))


def is_prose(text: str) -> bool:
    """Whether this reads like something said to a person, unlike a label, a search query or JSON."""
    if _CODE.match(text) or (text.isascii() and " " not in text.strip()):
        return False
    return len(text) > _LONG_TEXT or _SENTENCE_END.search(text) is not None


def may_be_prose(text: str) -> bool:
    """Also true of a chat message with no full stop, which a long search query resembles."""
    if is_prose(text):
        return True
    return not _CODE.match(text) and word_count(text) >= (5 if has_clauses(text) else 10)


def is_code(text: str) -> bool:
    """JSON, or a query."""
    return _CODE.match(text) is not None


def has_clauses(text: str) -> bool:
    return _CLAUSE_END.search(text) is not None


def asks(text: str) -> bool:
    return text.rstrip().endswith(_QUESTION_MARKS)


def has_a_question(text: str) -> bool:
    return any(mark in text for mark in _QUESTION_MARKS)


def listed_questions(text: str) -> int:
    """How many lines there are, if each is a question."""
    lines = [line for line in text.splitlines() if line.strip()]
    return len(lines) if all(map(asks, lines)) else 0
