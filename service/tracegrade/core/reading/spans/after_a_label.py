"""Whether the sentences after a label answer the user, as after a router, or go beside a classifier's answer.

The two runs have the same shape, so the sentences need three signs that hold in most languages: the call has the user's
words as its own turn, they ask something, and its reply speaks to someone. Instructions to converse stand in for some.
"""

import re

from tracegrade.core.reading.spans.audience import (
    is_a_by_product,
    is_a_helper,
    is_told_to_answer,
    own_instructions,
    talks_to_the_user,
)
from tracegrade.core.reading.spans.checks import ends, lets_through
from tracegrade.core.reading.spans.prose import asks, has_a_question
from tracegrade.core.reading.spans.steps import Step

_OPENING = 200  # characters of the instructions, where a role or a task is named

# Instructions that give a role or a manner, or say to answer.
_TO_CONVERSE = re.compile(
    r"(?:\A\W*|[.!\n] *)(?:you (?:work|look|speak|handle|support|serve)|be|du|sie sind|eres|tu|vous|sei"
    r"|você|je|jij|jesteś|ты|вы|olet|kamu|anda|bạn|wewe|أنت"
    r"|answer|reply|respond|(?:be)?antworte\w*|respond[ea]|r[ée]ponds|rispondi|отвечай\w*)\b"
    r"|\A\W*(?:[你您]|あなた|당신|คุณ|आप|तुम)|\b(?:atiendes|\w{3,30}s[ıiuü]n\.)",
    re.I,
)
_A_HELPER = re.compile(
    r"\bass?ist[ea]n|\b(?:support|kundenberater|conseill|ассистент|помощник|консультант)|客服|助[手理]|アシスタント|상담원|सहायक|مساعد",
    re.I,
)
# "You", a polite ending or an apology. Words that mean something else in a neighbouring language are left out.
_TO_SOMEONE = re.compile(
    r"(?<=\w )Sie\b|\bIh(?:nen|r\w*)\b|(?i:\b(?:your?|sorry|dein\w*|di(?:r|ch)|leid|vous|votre|vos|désolée?|usted|tus?"
    r"|puedes|siento|sentimos|lament(?:o|amos)|você|desculp\w+|tu[oa]|puoi|dispiace|uw|jouw|twoj\w+|przeprasza\w+"
    r"|в(?:ы|ас|ам|аш\w*)|извин\w+|anda|kamu|maaf|bạn|\w{2,30}n[ıiuü]z|يمكنك|لديك|نعتذر|نأسف)\b)"
    r"|[您你]|抱歉|ください|ございま|いたします|세요|십시오|드리|죄송|ครับ|ค่ะ|นะคะ|आप"
)
_OF_THE_USER = re.compile(
    r"(?:\S+ ){0,2}?(?:l['’])?(?:(?:user|customer|kund(?:e|en|in)|(?:be)?nutzer(?:in)?|[ck]lient[ea]?|usu[aá]ri[oa]"
    r"|utilisateur|utente|klant|gebruiker|użytkownik|клиент|пользователь|müşteri|kullanıcı|asiakas|käyttäjä|pelanggan"
    r"|pengguna|khách hàng|العميل|المستخدم)\b|客[户人]|用户|顧客|ユーザー|利用者|고객|사용자|ลูกค้า|ผู้ใช้|ग्राहक)",
    re.I,
)
# A note, a summary, a draft or a justification; or any order whose object is the request.
_A_SIDE_TEXT = re.compile(
    r"\b(?:not(?:iz|a|itie|atk\w+)(?!:)|intern[aeo][ns]?|zusammenfass\w+|entw[iu]rf|begründ\w+|r[eé]sum(?:e|en|é|o|a)"
    r"|riassu\w+|borrador|brouillon|rascunho|bozza|(?:j|gi)ustifi\w+|uzasadn\w+|заметк\w+|черновик|обосн\w+|özet\w*"
    r"|taslak|catatan|draft|hand.?(?:over|off)|an? (?:\w+ )?(?:note|follow.up(?! q)))\b"
    r"|备注|总结|摘要|草|理由|メモ|要約|下書き|메모|요약|초안|이유|บันทึก|สรุป|ملاحظة|لخص|सारांश"
    r"|(?:\A|[.\n] *)(?!answer|resolve|handle|read|address|if|when)\w+ (?:the|this) (?:ticket|message|request|case)\b",
    re.I,
)
# The label's grounds, or a word to someone else. `Category: billing` only passes the label on.
_ABOUT_THE_LABEL = re.compile(
    r"\b(?:reason(?:s|ing)?|rationale|decisions?|verdict|rating|label\w*|[ck]lass?ifi\w+|[ck]at[eé]gor\w+"
    r"|категори\w+)\b(?!:| is\b)|(?:分类|分類|분류)(?![:：])"
    r"|(?:\A|[.\n] *)(?:tell|notify|alert|brief|inform) the (?!user|customer)",
    re.I,
)
_IN_DIALOGUE = re.compile(
    r"\A(?:yes|no|ja|nein|nee|s[íì]|sim|não|oui|non|да|нет|はい|네)[,.!、]|\b(?-i:I|[Ww]e)\b", re.I
)
_NEXT_CLAUSE = re.compile(
    r"[.!:\n]\s+|\n|[。，、]|,? (?:that|who|which|que|qui|che) |, (?=d(?:er|ie|as) |котор)"
)
# How to behave, as opposed to what to write.
_CONDUCT = re.compile(
    r"\W*(?:be|never|always|do|don't|use|keep|stay|only|if|when|today|it|our|answers?|helps?|reply|respond)\b"
    r"|[^.\n:：]{0,30}[:：]|<",
    re.I,
)


def answers_after_a_label(label: Step, last: Step) -> bool:
    given = last.question().replace(label.said, "", 1).strip()
    request = label.question().strip()
    is_the_users_turn = bool(given) and (given in request or last.question() in request)
    told, said = own_instructions(last, label).strip(), ends(last.said)
    if not told or (is_the_users_turn and not last.system_prompt()):
        return True  # it was given the user's words and no task
    opening = told[:_OPENING]
    if _A_SIDE_TEXT.search(opening) or _ABOUT_THE_LABEL.search(opening):
        return is_told_to_answer(opening)
    if talks_to_the_user(last, told):
        return True
    speaks_to_someone = bool(asks(said) or _TO_SOMEONE.search(said) or _IN_DIALOGUE.search(said))
    if is_a_by_product(label, last) or (_OF_THE_USER.match(said) and not speaks_to_someone):
        return False
    was_asked = has_a_question(given if is_the_users_turn else request)
    ends_with_the_request = bool(request and last.system_prompt()) and given.endswith(request)
    signs = (is_the_users_turn or ends_with_the_request) + was_asked + speaks_to_someone
    if lets_through(label.said) and signs >= 2:
        return True
    if not speaks_to_someone and _gives_an_order(told.removesuffix(given)):
        return False
    return signs >= _signs_needed(told)


def _signs_needed(told: str) -> int:
    if is_a_helper(told):
        return 1
    if not _TO_CONVERSE.search(told[:_OPENING]):
        return 3
    return 1 if _A_HELPER.search(told[:_OPENING]) else 2


def _gives_an_order(told: str) -> bool:
    """Whether a clause after the role may name a task. Which task need not be understood."""
    _, *rest = _NEXT_CLAUSE.split(told[:_OPENING].strip(), maxsplit=1)
    return any(clause and not _CONDUCT.match(clause) for clause in rest)
