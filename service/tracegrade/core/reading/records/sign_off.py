"""Whether a user's last message only ends the conversation. In doubt it is a request that went unanswered."""

import re

_END_MARK = re.compile(r"###STOP###\s*$")  # how simulated users, such as tau-bench's, hang up
_CLOSING = (
    "thanks|thank you|thankyou|thx|ty|cheers|bye|goodbye|appreciated?|take care|see you|you too"
    "|that'?s all|that is all|that'?s it|that'?s everything|nothing else|have a (?:good|great|nice|lovely) \\w+"
    "|gracias|adiós|merci|au revoir|danke|dank|tschüss|grazie|obrigad[oa]|tchau|bedankt|tack|dziękuję"
    "|спасибо|до свидания|teşekkürler|terima kasih|شكرا|धन्यवाद"
)
_UNSPACED_CLOSING = (
    "谢谢[你您]?|謝謝[你您]?|多谢|再见|ありがとう(?:ございま(?:す|した))?|감사합니다|ขอบคุณ(?:ครับ|ค่ะ)?"
)
_CLOSINGS = re.compile(rf"\b(?:{_CLOSING})\b|{_UNSPACED_CLOSING}")
# Words that ask for nothing. "Yes" and "please" are not among them.
_PLEASANTRIES = re.compile(
    "a|again|all|alright|and|assistance|awesome|brilliant|cool|everything|excellent|fine|for|good|got|great"
    "|help|helped|helpful|helps|i|info|information|is|it|lot|many|much|need|needed|no|nope|now|oh|ok|okay"
    "|perfect|really|so|sounds|that|that's|the|time|today|very|was|wonderful|worked|works|you|your"
    "|muchas|beaucoup|vielen|schön|mille|muito|большое|好的"
)
_WORD = re.compile(r"[\w']+|[?？؟]")
_LONGEST = 300


def is_sign_off(text: str) -> bool:
    if _END_MARK.search(text[-_LONGEST:]):
        return True
    if len(text) > _LONGEST:
        return False
    rest, closings = _CLOSINGS.subn(" ", text.lower().replace("’", "'"))
    return closings > 0 and all(map(_PLEASANTRIES.fullmatch, _WORD.findall(rest)))
