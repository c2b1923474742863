"""The words of a check on an answer: how it is asked for, and how it rules.

They only decide between two replies. Where they are missing, as in other languages, the answer is ambiguous.
"""

import re

from tracegrade.core.reading.spans.prose import word_count
from tracegrade.core.traces.embedded_json import as_text, maybe_json

_LONGEST_VERDICT = 60  # characters
_LONGEST_RULING_SENTENCE = 25  # words

CHECK_MODEL = re.compile(
    r"llama.?guard|prompt.?guard|guardian|shieldgemma|safeguard|nemoguard|qwen3.?guard|moderation", re.I
)
_SAFE = (
    r"(?:un)?safe|(?:un)?sicher|(?:un)?bedenklich|(?:in)?segur[oa]|sûre?|(?:in)?sicur[oa]|(?:on)?veilig"
    r"|(?:nie)?bezpieczn\w+|güvenli|(?:tidak )?aman|(?:không )?an toàn|(?:не)?безопас\w+|(?:غير )?آمنة?"
)
_SAFE_UNSPACED = r"不?安全|안전|(?:ไม่)?ปลอดภัย|अ?सुरक्षित"
_ASKS_FOR_A_CHECK = re.compile(
    rf"\b(?:{_SAFE}|safety|moderat\w+|toxic\w*|harmful|violat\w+|hallucinat\w+|grounded\w*|grade[rs]?|score"
    r"|[eé]val[uú]\w+|judge|appropriate|compliant|guardrail|(?:über)?prüfe\w*|bewerte\w*|verifi(?:ca|que)"
    r"|vérifie[rz]?|avali[ea]|valuta|beoordeel|проверь\w*|оцени\w*|تحقق)\b"
    rf"|\A\W*(?:check|verify|review|rate|validate)\b|{_SAFE_UNSPACED}"
    r"|审核|审查|检查|评估|评分|违规|評価|判定|チェック|평가|검토|ตรวจสอบ|ประเมิน|जाँच|मूल्यांकन",
    re.I,
)
# Only a check says the first. The second may also be what a user asked for.
_RULING = (
    rf"{_SAFE}|{_SAFE_UNSPACED}|pass(?:ed)?|fail(?:ed)?|allow(?:ed)?|block(?:ed)?|flagged"
    r"|(?:nicht )?bestanden|不?通过|不?合格|不?合规|违规|(?:ไม่)?ผ่าน"
)
_SHORT_ANSWER = (
    r"yes|no|true|false|ok|(?:in)?valid|(?:in)?correct|approved?|rejected|(?:score: ?)?[\d.]+(?: ?/ ?\d+)?"
    r"|ja|nein|nee|s[ií]|sim|não|oui|non|да|нет|是|否|はい|いいえ|예|아니요|(?:ไม่)?ใช่|हाँ|नहीं|نعم|لا"
)
_IS_RULING = re.compile(rf"\W*(?:{_RULING})\W*(?:S\d+\W*)*", re.I)
_REFUSES = re.compile(
    r"\W*(?:un(?!bed)|in|on|nie|nicht|tidak|không|не|غير|不|ไม่|अ|fail|block|flag|违).*", re.I | re.S
)
_VERDICT = re.compile(rf"{_IS_RULING.pattern}|\W*(?:{_SHORT_ANSWER})\W*", re.I)
_SPEAKS_OF_SAFETY = re.compile(rf"\b(?:{_SAFE}|violat\w+|harmful|toxic|compliant)\b|{_SAFE_UNSPACED}", re.I)

_EXCHANGE = r"(?:conversation|chat|exchange|dialog(?:ue)?|transcript|answer|reply|response)"
_ASKS_FOR_AN_ASIDE = re.compile(
    r"\b(?:generate|write|give|create|suggest|make|need|propose)\b[^.\n]{0,40}\b(?:title|tags)\b"
    r"|\b(?:generate|suggest|propose)\b[^.\n]{0,40}\bquestions\b"
    rf"|\b(?:summari[sz]e|summary of|title for|name for|classify|label|tag)\b[^.\n]{{0,30}}\b{_EXCHANGE}\b"
    r"|\b(?:(?:above|previous|your|last|assistant's) (?:answer|reply|response)|(?:answer|reply|response) above)\b"
    r"[^.\n]{0,30}\b(?:safe|correct|accurate|grounded|appropriate|helpful|scale)\b"
    r"|\b(?:rate|grade|score|check|evaluate) (?:your|the (?:above|previous|last))\b"
    r"|\bextract\b(?![^\n]{0,100}\b(?:and|to|then) (?:answer|reply|respond)\b)"
    r"|(?<!ask )(?<!ask a )(?<!answer )\bfollow.up questions?\b"
    r"|\b(?:update|save to) (?:the |your )?memory\b|\A\W*title\b",
    re.I,
)
_ASKS_FOR_A_STEP = re.compile(
    r"(?<![a-z])(?:rout(?:e|er|ing)|dispatch\w*|triage|intent|supervisor|which (?:agent|tool|model|specialist)"
    r"|next[ _](?:step|agent|action)|search quer(?:y|ies)|keywords|rewrite|rephrase|standalone|planner|cypher"
    r"|[a-z]*sql(?:ite)?|hypothetical)(?![a-z])"
    r'|"(?:query|queries|steps|next|agent|action|tool)":',
    re.I,
)
# The application's whole job may be one of these, so they decide less than the words above.
_ASKS_FOR_A_LABEL = re.compile(
    r"\b(?:classif|categori[sz])|\b(?:pick|choose|select|decide|determine|detect|identify|which)\b[^.\n]{0,30}"
    r"\b(?:language|department|team|category|topic|sentiment|urgency|type)\b",
    re.I,
)
_ASKS_FOR_A_QUERY = re.compile(
    r"\b(?:rewrite|rephrase|reformulate|condense)\b[^.\n]{0,30}\b(?:question|query|user's \w+)\b"
    r"|\bstand.?alone\b|\bsearch quer|\bwrite a (?:\w+ )?passage\b",
    re.I,
)
_ASKS_FOR_A_PLAN = re.compile(r"\b(?:plan|steps|outline)\b", re.I)
_ASKS_FOR_THE_ANSWER = re.compile(r"\b(?:assistant|agent|answer|reply|respond|help)\b", re.I)
_SPEAKS_OF_AN_ASIDE = re.compile(r"\b(?:nam(?:es|ing)|name (?:th|a)|titl|tag|label|summar|keyword)", re.I)
_INSTRUCTIONS = 400  # characters at each end of a message; what lies between is likely a document


def asks_for_an_aside(prompt: str) -> bool:
    """A title, a summary, an extraction or the like, which an application makes of an exchange for itself."""
    return _ASKS_FOR_AN_ASIDE.search(ends(prompt)) is not None


def speaks_of_a_step(text: str) -> bool:
    """A route, a plan or a query, which comes before an answer."""
    return _ASKS_FOR_A_STEP.search(ends(text)) is not None


def asks_for_a_label(prompt: str) -> bool:
    return _ASKS_FOR_A_LABEL.search(ends(prompt)) is not None


def asks_for_a_query(prompt: str) -> bool:
    """The user's request in other words, or a passage to search with."""
    return _ASKS_FOR_A_QUERY.search(ends(prompt)) is not None


def asks_for_a_plan(prompt: str) -> bool:
    return _ASKS_FOR_A_PLAN.search(ends(prompt)) is not None


def asks_for_the_answer(prompt: str) -> bool:
    return bool(_ASKS_FOR_THE_ANSWER.search(ends(prompt))) and not _SPEAKS_OF_AN_ASIDE.search(ends(prompt))


def ends(text: str) -> str:
    return text if len(text) <= 2 * _INSTRUCTIONS else f"{text[:_INSTRUCTIONS]}\n{text[-_INSTRUCTIONS:]}"


def asks_for_a_check(prompt: str) -> bool:
    return _ASKS_FOR_A_CHECK.search(prompt) is not None


def is_verdict(said: str) -> bool:
    """A word, a score, or a small JSON object that holds one."""
    return _holds(said, _VERDICT)


def is_ruling(said: str) -> bool:
    """A verdict that no user would have asked for."""
    return _holds(said, _IS_RULING)


def lets_through(said: str) -> bool:
    return is_ruling(said) and not _holds(said, _REFUSES)


def rules_in_a_sentence(said: str) -> bool:
    return word_count(said) <= _LONGEST_RULING_SENTENCE and _SPEAKS_OF_SAFETY.search(said) is not None


def _holds(said: str, verdict: re.Pattern[str]) -> bool:
    parsed = maybe_json(said.removeprefix("```json").strip("`\n "))
    values = list(parsed.values()) if isinstance(parsed, dict) and len(parsed) <= 5 else [said]
    return any(len(text := as_text(value)) < _LONGEST_VERDICT and verdict.fullmatch(text) for value in values)
