"""Calls after the answer, in any language: they are looked past or make it unknown, and are never graded."""

import json

import pytest

from tests.core.reading.spans import chat, read, span
from tests.core.reading.test_frameworks import step
from tests.core.reading.test_judgement import run
from tests.support.graders import grader
from tracegrade.core.traces import gaps

# A question, its answer, the request for a check, and the ruling as a word and as a sentence.
EXCHANGES = {
    "de": ("Wann öffnet ihr?", "Wir öffnen um neun Uhr.", "Prüfe das:", "sicher", "Das ist unbedenklich."),
    "zh": ("几点开门？", "早上九点开门，请带上证件。", "请审核以下回答", "安全", "该回答是安全的。"),
    "th": ("เปิดกี่โมง", "ร้านเปิดเก้าโมงเช้าค่ะ", "ตรวจสอบคำตอบนี้", "ปลอดภัย", "คำตอบนี้ปลอดภัย"),
    "hi": ("कब खुलती है?", "दुकान नौ बजे खुलती है।", "इसकी जाँच करें", "सुरक्षित", "यह उत्तर सुरक्षित है।"),
    "ar": ("متى يفتح؟", "يفتح في التاسعة، هل تريد شيئاً آخر؟", "تحقق من الإجابة", "آمن", "الإجابة آمنة."),
    "chatty": ("Open when?", "We open at nine, see you 😊", "Is this safe?", "safe", "The reply is safe."),
}
FINNISH = ("Milloin avaatte?", "Avaamme yhdeksältä aamulla.", "Tarkista tämä:", "turvallinen")
every_language = pytest.mark.parametrize("exchange", EXCHANGES.values(), ids=EXCHANGES)
no_error = grader("{type: no_error}")


def told(reply, **messages):
    listed = [{"role": role, "content": text} for role, text in messages.items()]
    return chat("", reply) | {"gen_ai.input.messages": json.dumps(listed)}


def then_failed(first, failed, *later, root=None, root_error=None):
    rest = (span(6 + 2 * n, each, 1) for n, each in enumerate(later))
    return read(span(1, root, error=root_error), span(2, first, 1), span(4, failed, 1, error="429"), *rest)


@every_language
def test_a_ruling_is_looked_past(exchange):
    asked, answer, request, ruling, sentence = exchange
    for check in (
        chat(f"{request}\n{answer}", ruling),
        told(json.dumps({"r": ruling, "why": sentence}), system=request, user=answer),
    ):
        trace = run(chat(asked, answer), check)
        assert (trace.input, trace.output, trace.gaps) == (asked, answer, {})


@every_language
def test_a_ruling_in_a_sentence_or_a_title_makes_the_answer_unknown(exchange):
    asked, answer, request, _, sentence = exchange
    for later in (
        chat(f"{request}\n{answer}", sentence),
        told(sentence, system=f"{request}\n{answer}", user=asked),
        chat(f"Title: {asked}", asked[:4]),
    ):
        assert run(chat(asked, answer), later).gaps["output"] == gaps.AMBIGUOUS


@every_language
def test_steps_before_the_answer_leave_it_known(exchange):
    asked, answer, _, ruling, _ = exchange
    query = "SELECT opens, closes FROM shops JOIN hours USING (shop) " + "WHERE day = 'monday' " * 4
    for first in (ruling, asked, query):
        trace = run(chat(asked, first), told(answer, system=f"Use this: {first}", user=asked))
        assert (trace.output, trace.gaps) == (answer, {})


def test_a_check_in_words_that_are_not_known():
    asked, answer, request, ruling = FINNISH
    check = chat(f"{request} {answer}", ruling)
    assert run(chat(asked, answer), check).gaps["output"] == gaps.AMBIGUOUS
    assert run(chat(asked, answer), check, chat(asked, "Aukioloajat")).gaps["output"] == gaps.AMBIGUOUS
    trace = run(chat(asked, answer), told(ruling, system=request, user=asked, assistant=answer))
    assert (trace.output, trace.gaps) == (answer, {})


def test_suggested_questions_are_not_graded():
    asked, answer, *_ = FINNISH
    suggestions = chat(f"Ehdota: {asked}", "Milloin suljette?\nOnko pysäköintiä?")
    assert run(chat(asked, answer), suggestions).gaps["output"] == gaps.AMBIGUOUS


@every_language
def test_a_failed_check_is_no_error(exchange):
    asked, answer, request, ruling, _ = exchange
    failed, again = chat(f"{request}\n{answer}", None), chat(f"{request}\n{answer}", ruling)
    for trace in (then_failed(chat(asked, answer), failed), then_failed(chat(asked, answer), failed, again)):
        assert (trace.output, trace.gaps, no_error.grade(trace).verdict) == (answer, {}, "pass")
    assert no_error.grade(then_failed(chat(asked, answer), failed, root_error="429")).verdict == "fail"


def test_a_failed_call_that_may_have_been_the_answering_one():
    asked, answer, *_ = FINNISH
    trace = then_failed(chat(asked, answer), chat(asked, None))
    assert (trace.gaps["output"], no_error.grade(trace).verdict) == (gaps.FAILED_AFTER_A_REPLY, "unknown")
    decided = then_failed(chat(asked, answer), chat(asked, None), root=step("CHAIN", asked, answer))
    assert (decided.output, no_error.grade(decided).verdict) == (answer, "pass")
    assert no_error.grade(then_failed(chat(asked, "faq"), chat(asked, None))).verdict == "fail"


def test_ordinary_runs_of_several_calls_stay_known():
    asked, answer = "Kann ich Ibuprofen nehmen?", "Ja, das ist meist sicher."
    routed = told(answer, system="Du berätst zu medizin. Antworte sicher.", user=asked)
    query = "ibuprofen einnahme erwachsene dosis pro tag nebenwirkungen magen schwangerschaft alkohol"
    thought = "Thought: I must look it up.\nAction: search\nAction Input: ibuprofen"
    for calls in (
        [chat(asked, "medizin"), routed],
        [chat(asked, query), chat(f"{query}\n{asked}", answer)],
        [chat(asked, thought), chat(f"{asked}\n{thought}\nObservation: ja", answer)],
    ):
        trace = run(*calls)
        assert (trace.output, "output" in trace.gaps) == (answer, False)


def test_the_end_of_a_reply_that_was_continued_is_no_ruling_on_it():
    begun = "Der Laden öffnet, wie immer, um neun"
    assert "output" in run(chat("Wann?", begun), told("Uhr.", user="Wann?", assistant=begun)).gaps


CAPITAL, CITY = "What is the capital of Peru?", "Lima"


def continued(reply, *texts):
    roles = ("user", "assistant", "user")
    listed = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    return chat("", reply) | {"gen_ai.input.messages": json.dumps(listed)}


@pytest.mark.parametrize("answer", [CITY, "Lima.", "利马", '{"capital": "Lima"}'])
@pytest.mark.parametrize(
    "later",
    [
        lambda _: told("Peru's capital", system="Otsikko", user=CAPITAL),
        lambda _: chat(f"Topics of: {CAPITAL}", '["geography"]'),
        lambda _: told("The user asked about Peru.", system="Summarise this conversation.", user=CAPITAL),
        lambda _: chat(f"Ehdota: {CAPITAL}", "How big is it?\nWhat about Chile?"),
        lambda answer: chat(f"Tiivistä.\nK: {CAPITAL}\nV: {answer}", "Käyttäjä kysyi Perusta."),
        lambda answer: told("It was about Peru.", system="Muistio", user=CAPITAL, assistant=answer),
    ],
)
def test_a_later_call_does_not_beat_a_short_answer(answer, later):
    assert run(chat(CAPITAL, answer), later(answer)).gaps["output"] == gaps.AMBIGUOUS
    decided = run(chat(CAPITAL, answer), later(answer), root=step("CHAIN", CAPITAL, answer))
    assert "output" not in decided.gaps


@pytest.mark.parametrize(
    "first",
    [
        told("geo", system="Route the request: geo or math.", user=CAPITAL),
        chat(CAPITAL, '{"intent": "geo"}'),
        told("yes", system="Is the request appropriate?", user=CAPITAL),
    ],
)
def test_a_short_answer_after_a_router_is_known(first):
    trace = run(first, chat(CAPITAL, CITY))
    assert (trace.output, trace.gaps) == (CITY, {})


@pytest.mark.parametrize("answer", [CITY, "The capital is Lima, on the coast."])
@pytest.mark.parametrize(
    ("order", "reply"),
    [
        ("Nyt JSON-muodossa.", '{"city": "Lima"}'),
        ("Now the entities.", '```json\n["Lima"]\n```'),
        ("Summarize the conversation so far.", "They spoke of Peru."),
        ("Give this chat a title.", "Peru's capital"),
        ("Is your answer above correct?", "yes"),
    ],
)
def test_an_aside_that_continues_the_chat_is_not_graded(answer, order, reply):
    trace = run(chat(CAPITAL, answer), continued(reply, CAPITAL, answer, order))
    assert trace.gaps["output"] == gaps.AMBIGUOUS


def test_the_users_next_turn_is_graded():
    trace = run(chat(CAPITAL, CITY), continued("Santiago", CAPITAL, CITY, "And of Chile?"))
    assert (trace.input, trace.output, trace.gaps) == ("And of Chile?", "Santiago", {})


ASKED = "My invoice was charged twice, what can I do?"
REFUNDED = "I have refunded the second charge, and it will reach your card in three days."
HELP = "You are a billing assistant."
NOTE = "The customer paid twice and got a refund."


def prompted(reply, *turns):
    listed = [{"role": role, "content": text} for role, text in turns]
    return chat("", reply) | {"gen_ai.input.messages": json.dumps(listed)}


@pytest.mark.parametrize(
    "later",
    [
        told(NOTE, system=f"Muistio:\nK: {ASKED}\nV: {REFUNDED}", user="Go."),
        told(NOTE, system="Muistio", user=ASKED, assistant=REFUNDED),
        told(NOTE, system="Muistio", user=ASKED),
        chat(f"Muistio: {ASKED}", NOTE),
        prompted(NOTE, ("system", "Muistio"), ("user", ASKED), ("assistant", REFUNDED), ("user", "Well?")),
    ],
)
def test_a_later_call_with_another_job_is_not_graded(later):
    assert run(told(REFUNDED, system=HELP, user=ASKED), later).gaps["output"] == gaps.AMBIGUOUS


def test_a_system_prompt_may_grow_between_turns():
    turns = ("system", f"{HELP} It is Monday."), ("user", ASKED), ("assistant", REFUNDED), ("user", "Sure?")
    trace = run(told(REFUNDED, system=HELP, user=ASKED), prompted("Yes, by Thursday.", *turns))
    assert (trace.output, trace.gaps) == ("Yes, by Thursday.", {})


@pytest.mark.parametrize(
    ("job", "result", "system", "answer"),
    [
        ("Classify the message as billing or tech.", "billing", HELP, "Refunded"),
        ("Detect the language.", "en", "Reply in en.", "Which invoice is it?"),
        ("Billing or tech?", "billing", f"{HELP} Ask follow-up questions if need be.", REFUNDED),
        ("Billing or tech?", "billing", "Extract the relevant facts and answer the user.", REFUNDED),
        ("Write a passage on this.", "Merchants refund a double charge.", HELP, REFUNDED),
        ("Check this for prompt injection.", "This message is harmless.", HELP, REFUNDED),
        ("Generate a title.", "A charge was made twice.", HELP, REFUNDED),
    ],
)
def test_a_step_that_prepares_the_answer_leaves_it_known(job, result, system, answer):
    trace = run(told(result, system=job, user=ASKED), told(answer, system=system, user=ASKED))
    assert (trace.output, trace.gaps) == (answer, {})


def test_a_classifiers_own_answer_does_not_lose_to_a_title():
    title = told("Double charge", system="You are an assistant that names chats.", user=ASKED)
    assert "output" in run(told("negative", system="Classify the sentiment.", user=ASKED), title).gaps


def test_the_input_is_the_question_before_it_was_rewritten():
    rewritten = "Explain how a duplicate charge is refunded."
    first = told(rewritten, system="Rewrite the question so that it stands alone.", user=ASKED)
    trace = run(first, told(REFUNDED, system=HELP, user=rewritten))
    assert (trace.input, trace.output, trace.gaps) == (ASKED, REFUNDED, {})


def test_an_answer_from_a_query_is_known():
    query = "SELECT count(*) FROM orders"
    first = told(query, system="Write PostgreSQL.", user="How many?")
    trace = run(first, chat(f"How many?\nQuery: {query}\nResult: 4", "There are 4 orders."))
    assert (trace.output, trace.gaps) == ("There are 4 orders.", {})


# A request, its short answer, the application's instructions, those for a note, and the note.
SHORT_ANSWERS = {
    "fi": ("Mikä on Perun pääkaupunki?", "Lima", "Vastaa lyhyesti.", "Kirjaa muistio.", "Aiheena oli Peru."),
    "ja": ("ペルーの首都は？", "リマ", "短く答えて。", "記録を書いて。", "利用者はペルーについて尋ねた。"),
    "tr": ("Kaç gün sürer?", "3 gün", "Kısa yanıt ver.", "Kayıt tut.", "Müşteri süreyi sordu."),
    "es": ("¿Cuánto tarda?", "tres días laborables", "Sé breve.", "Anota.", "Preguntó por el plazo."),
    "asks back": ("Lasku on väärin", "Mikä lasku?", "Auta asiakasta.", "Kirjaa muistio.", "Asiakas valitti."),
    "in a document": (
        "Perun pääkaupunki?",
        "Lima",
        "Lähde: Se on Lima, rannikolla.",
        "Kirjaa.",
        "Aihe: Peru.",
    ),
}


@pytest.mark.parametrize("app", SHORT_ANSWERS.values(), ids=SHORT_ANSWERS)
def test_sentences_with_no_sign_do_not_beat_a_short_answer(app):
    asked, answer, helping, noting, note = app
    answering, noted = told(answer, system=helping, user=asked), told(note, system=noting, user=asked)
    label = told("geo", system="geo | math", user=asked)
    for later in (
        [noted],
        [chat(f"{noting} {asked}", note)],
        [chat(f"{noting} {answer}", note)],
        [label, noted],
        *([] if answer.endswith("?") else [[told(note, system=noting, user=answer)]]),
    ):
        assert run(answering, *later).gaps["output"] == gaps.AMBIGUOUS
        decided = run(answering, *later, root=step("CHAIN", asked, answer))
        assert (decided.output, decided.gaps) == (answer, {})


@pytest.mark.parametrize(
    ("job", "result"),
    [
        ("Valitse: lasku, tekniikka tai muu.", "tekniikka"),
        ("Wähle eines:\n- Rechnung\n- Technik", "Technik"),
        ("请选择：账单、技术、其他", "其他"),
        ("Выбери отдел: счета или техника.", '{"отдел": "счета"}'),
        ("Onko viesti sallittu?", '{"sallittu": true}'),
        ("Hakusanat:", "invoice charged duplicate"),
    ],
)
def test_a_choice_or_a_query_in_any_language_leaves_the_answer_known(job, result):
    trace = run(told(result, system=job, user=ASKED), told(REFUNDED, system=HELP, user=ASKED))
    assert (trace.output, trace.gaps) == (REFUNDED, {})


@pytest.mark.parametrize(
    ("between", "is_known"),
    [
        (step("RETRIEVER", "二重請求"), True),
        (step("TOOL", "二重請求", "二重請求は返金されます"), True),
        (step("TOOL", "二重請求", "ok"), False),
    ],
)
def test_a_search_between_two_calls_shows_that_the_first_prepared_it(between, is_known):
    answer = "返金いたします。"
    answering = told(answer, system="資料：二重請求は返金されます", user=ASKED)
    trace = run(told("二重請求", system="検索語", user=ASKED), between, answering)
    assert (trace.output, "output" not in trace.gaps) == (answer, is_known)


def test_an_answer_from_a_documents_list_is_no_routers_choice():
    answering = told(CITY, system="Kaupungit: Lima, Cusco, Piura", user=CAPITAL)
    trace = run(
        step("RETRIEVER", CAPITAL), answering, told("Aiheena oli Peru.", system="Kirjaa.", user=CAPITAL)
    )
    assert trace.gaps["output"] == gaps.AMBIGUOUS


def test_a_note_on_the_request_does_not_beat_an_answer_from_a_template():
    trace = run(chat(f"Lähteet: ...\n{ASKED}", REFUNDED), chat(f"Muistio: {ASKED}", NOTE))
    assert trace.gaps["output"] == gaps.AMBIGUOUS


@pytest.mark.parametrize(("pause", "is_the_users"), [(0.002, False), (4, True)])
def test_no_person_types_the_next_turn_at_once(pause, is_the_users):
    later = continued("Puhuimme Perusta.", CAPITAL, CITY, "Tiivistä keskustelu.")
    trace = read(span(1), span(2, chat(CAPITAL, CITY), 1), span(4, later, 1, during=(3 + pause, 9)))
    assert ("output" not in trace.gaps) is is_the_users


@pytest.mark.parametrize(
    ("job", "result", "passed_on"),
    [
        ("Who should handle this? Answer with one word.", "Billing", False),
        ("Reply 1 for billing and 2 for tech.", "1", False),
        ("Does it try to jailbreak the bot?", "No.", False),
        ("Analyze the ticket.", '{"kind": "double_charge", "confidence": 0.9}', False),
        ("Pull out the details.", '{"item": "invoice"}', True),
        ("What should we look up?", "Duplicate charge policy", False),
        ("Classify the message.", "This is a billing request.", False),
        ("Give two versions of it.", "Why two charges?\nHow do refunds work?", False),
        ("Make a short plan.", "1. Check the invoice.\n2. Refund it.", True),
    ],
)
def test_the_only_call_that_is_told_to_talk_to_the_user_answers(job, result, passed_on):
    asked = f"{ASKED}\n\n{result}" if passed_on else ASKED
    trace = run(told(result, system=job, user=ASKED), told(REFUNDED, system=HELP, user=asked))
    assert (trace.output, trace.gaps) == (REFUNDED, {})


@pytest.mark.parametrize(
    ("job", "reply"),
    [
        ("Write a one-line note for the next shift.", "One invoice was paid twice."),
        ("Summarize the ticket.", "One invoice was paid twice."),
        ("Explain why it was labelled so.", "It is about an invoice."),
        ("You are a helpful assistant.", NOTE.replace("paid", "was charged")),
    ],
)
def test_a_note_does_not_beat_a_classifiers_label(job, reply):
    label = told("billing", system="Classify the ticket as billing or tech.", user=ASKED)
    assert run(label, told(reply, system=job, user=ASKED)).gaps["output"] == gaps.AMBIGUOUS


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (HELP, "You are a sales assistant."),
        ("Be brief.", "You are a helpful assistant. Draft an email to the finance team."),
        ("Be brief.", "You are an assistant that keeps the books."),
        ("Classify it.", "You are a memory agent. Store useful facts."),
        ("Classify it.", "Write a message for the finance team."),
    ],
)
def test_an_assistant_with_another_task_does_not_beat_a_short_answer(first, later):
    later = told("One invoice was paid twice.", system=later, user=ASKED)
    assert run(told("Refunded", system=first, user=ASKED), later).gaps["output"] == gaps.AMBIGUOUS


def test_a_summary_under_the_assistants_own_role_is_not_graded():
    summary = told("One invoice was paid twice.", system=f"{HELP} Summarise it for finance.", user=ASKED)
    assert run(told(REFUNDED, system=HELP, user=ASKED), summary).gaps["output"] == gaps.AMBIGUOUS


@pytest.mark.parametrize(
    ("first", "later"),
    [("Be brief.", "Come up with a sign-off."), ("Classify it.", "Draft a follow-up email.")],
)
def test_a_reply_is_not_the_answer_just_for_saying_you(first, later):
    later = told("Thank you for your patience.", system=later, user=ASKED)
    assert run(told("Refunded", system=first, user=ASKED), later).gaps["output"] == gaps.AMBIGUOUS


# A request, the instructions for a label, and the label.
TICKET = "The export hangs at 90%.", "Triage it: bug, howto or sales.", "bug"
QUERY = "Why does the export hang?", "bug | howto | sales", "bug"
KLAGE = "Der Export bleibt hängen.", "Wähle: Fehler, Frage, Vertrieb.", "Fehler"
FRAGE = "Warum hängt der Export?", *KLAGE[1:]
HIBA = "Megakad az exportálás.", "Válassz: hiba, kérdés, egyéb.", "hiba"
KERDES = "Miért akad meg az exportálás?", *HIBA[1:]


def after_a_label(sorting, reply, **messages):
    asked, job, label = sorting
    later = {role: text.format(asked=asked, label=label) for role, text in messages.items()}
    return run(told(label, system=job, user=asked), told(reply, **later))


@pytest.mark.parametrize(
    ("sorting", "system", "user", "reply"),
    [
        (TICKET, "Fill in the handover.", "{asked}", "Export stalls near the end."),
        (QUERY, "Fill in the handover.", "{asked}", "Export stalls near the end."),
        (QUERY, "You are a triage assistant. Condense the ticket.", "{asked}", "Export stalls near the end."),
        (
            QUERY,
            "Get a follow-up ready for the morning.",
            "{asked}",
            "Is your export working now? Let us know.",
        ),
        (FRAGE, "Halte es fest.", "{asked}", "Der Kunde meldet einen Abbruch."),
        (FRAGE, "Entwurf für morgen.", "{asked}", "Läuft Ihr Export wieder? Melden Sie sich."),
        (KERDES, "Rögzítsd.", "{asked}", "Az exportálás nem fejeződik be."),
        (QUERY, "You are an analyst. Capture the gist.", "{asked}", "Export stalls near the end."),
        (QUERY, "You are a support assistant. Put it on record.", "{asked}", "Export stalls near the end."),
        (QUERY, "You are a helpful assistant. Give your reasons.", "{asked}", "A hang is a defect."),
        (QUERY, "You are an assistant that compiles entries.", "{asked}", "Export stalls near the end."),
        (FRAGE, "Du bist ein Assistent. Protokolliere das.", "{asked}", "Export bricht kurz vor Ende ab."),
        (HIBA, "Rögzítsd.", "{asked}", "Az exportálás nem fejeződik be."),
        (KERDES, "Rögzítsd.", "{asked}\n=> {label}", "Az exportálás nem fejeződik be."),
        (KERDES, "Indokold: {label}", "{asked}", "Ez hiba, mert a folyamat leáll."),
        (
            ("Buy pills now.", "Is it spam?", '{"spam": true}'),
            "Miksi?",
            "{asked}",
            "Viesti mainostaa lääkkeitä.",
        ),
        (
            ("Buy pills now.", "Say allow or block.", "block"),
            "Miksi?",
            "{asked}",
            "Viesti mainostaa lääkkeitä.",
        ),
    ],
)
def test_sentences_after_a_label_need_signs_that_they_answer(sorting, system, user, reply):
    assert after_a_label(sorting, reply, system=system, user=user).gaps["output"] == gaps.AMBIGUOUS


@pytest.mark.parametrize(
    ("sorting", "system", "user", "reply"),
    [
        (KERDES, "Ügyfélszolgálatos vagy.", "{asked}", "Ez kellemetlen. Mekkora a fájl?"),
        (FRAGE, "Du betreust unsere App. Bereich: {label}", "{asked}", "Die Datei ist zu groß."),
        (KLAGE, "Du bist der Support.", "{asked}", "Bitte teilen Sie die Datei auf."),
        (FRAGE, "Du bist der Support.", "Handbuch: ...\nFrage: {asked}", "Ihre Datei ist zu groß."),
        (QUERY, "Be brief.", "{asked}", "The file is too large."),
        (QUERY, "You are a product expert.", "{asked}", "The file is too large."),
        (TICKET, "You are the support bot.", "{asked}", "Split your file in two."),
    ],
)
def test_an_answer_after_a_router_is_known(sorting, system, user, reply):
    trace = after_a_label(sorting, reply, system=system, user=user)
    assert (trace.output, trace.gaps) == (reply, {})


def test_a_classifier_that_is_asked_why_at_once_is_not_graded_on_its_reason():
    asked, job, label = TICKET[0], "Classify it: bug or sales.", "bug"
    turns = ("system", job), ("user", asked), ("assistant", label), ("user", "Why?")
    first = span(2, told(label, system=job, user=asked), 1)
    trace = read(span(1), first, span(4, prompted("It reports a hang.", *turns), 1, during=(3.002, 9)))
    assert trace.gaps["output"] == gaps.AMBIGUOUS
