import json
import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.core.redaction.scanner import kinds_in
from tracegrade.core.traces.model import Document, Message, ToolCall, Trace

redactor = Redactor(RedactionRules(), b"key")

# Assembled here, so that secret scanners leave this file alone.
KEYS = [
    prefix + body
    for prefix, body in [
        ("sk-ant-api03-", "Zx81kq0PLm4Tn7Vb2Rc9Yd5Wf3Hg6Js-uA_e"),
        ("sk-proj-", "Zx81kq0PLm4Tn7Vb2Rc9Yd5W"),
        ("sk-", "abcdefghijklmnopqrstuvwxyz"),
        ("sk_live_", "51Hx81kq0PLm4Tn7Vb2Rc9"),
        ("AKIA", "IOSFODNN7EXAMPLE"),
        ("ghp_", "Zx81kq0PLm4Tn7Vb2Rc9Yd5Wf3Hg6JsuA0e1"),
        ("xoxb-", "123456789012-4155550132-Zx81kq0PLm4Tn7Vb"),
        ("AIza", "SyZx81kq0PLm4Tn7Vb2Rc9Yd5Wf3Hg6JsuA"),
        ("eyJ", "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.dBjftJeZ4CVPmB92K27uhbUJU1p1r"),
    ]
]
EMAILS = ["ana.silva+shop@mail.example.co.uk", "o'brien@corp.io", "jörg@müller.de", "ana%40corp.io", "A@B.CO"]
CARDS = [
    "4111 1111 1111 1111",
    "5500-0055-5555-5559",
    "378282246310005",
    "3782 822463 10005",
    "4222222222222",
]
IBANS = ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "be68 5390 0754 7034", "NO9386011117947"]
PHONES = [
    *("+1 415 555 0132", "+14155550132", "(415) 555-0132", "415.555.0132", "1-800-555-0199", "555-123-4567"),
    *("+44 20 7946 0958", "+44 (0)20 7946 0958", "020 7946 0958", "07700 900123", "+49 30 901820"),
    *("+33 6 12 34 56 78", "06 12 34 56 78", "030/12345678", "+91 98765 43210", "0044 20 7946 0958"),
    *("(415)5550132", "(11) 91234-5678"),
]
PRIVATE = KEYS + EMAILS + CARDS + IBANS + PHONES
HARMLESS = [
    *("tool call 20270102", "next_page_token=9f8e7d6c5b4a39281706aa", "SORT_KEY=created_at_descending_order"),
    *('{"Headphones": "6992792935"}', "f662b179-3b4d-44ae-be96-1ecbc3e7344f"),
    *(
        "order 58213907",
        "Order #1234567890",
        "112-1234567-1234567",
        "ORD-415-555-0132",
        "order no. 415-555-0132",
    ),
    *("4111111111111112", "1234567812345670", "1Z999AA10123456784", "9400111899223197428490"),
    *(
        "2027-01-02",
        "2027-01-02T10:00:00+01:00",
        "02.01.2027 10:30",
        "01/02/2027",
        "20270102",
        "1798884000000",
    ),
    *("$1,299.00", "1 299 000,50 €", "+1234567.89", "0.4111111111111111", "+12.345.678.901", "100-200"),
    *("call me on 2027-01-02", "call about order 58213907", "phone 12999.00", "192.168.100.200", "v1.22.333"),
    *("550e8400-e29b-41d4-a716-446655440000", "4db3f5a1c0de4111111111111111abcd", "ISBN 0-306-40615-2"),
    *(
        "logo@2x.png",
        "@ana",
        "pkg@1.2.3",
        "password: required",
        "hf_hub_download_file_name",
        "task-list-of-things-to-do-1",
    ),
    *("DE00 3704 0044 0532 0130 00", r"C:\new\table", r"\u00e9t\u00e9 \/ 1", "a\x00b"),
]


def shape(text):
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", re.sub(r"\d", "0", text)))


@pytest.mark.parametrize("value", PRIVATE)
@pytest.mark.parametrize(
    "frame", ["{}", "It is {}.", '("{}"), thanks', "请联系{}谢谢", "**_{}_**", "a\x00{}\x00", r"x\n{}\n"]
)
def test_a_private_value_is_replaced_and_its_surroundings_are_not(value, frame):
    stand_in = redactor.text(value)
    assert value not in stand_in
    assert redactor.text(frame.format(value)) == frame.format(stand_in)
    assert redactor.text(stand_in) == stand_in
    assert Redactor(RedactionRules(), b"another key").text(value) != stand_in


@pytest.mark.parametrize("text", HARMLESS)
def test_order_numbers_dates_and_prices_survive(text):
    assert redactor.text(f"So {text} it is") == f"So {text} it is"


@pytest.mark.parametrize(
    ("kind", "values"),
    {"api_key": KEYS, "email": EMAILS, "card": CARDS, "iban": IBANS, "phone": PHONES}.items(),
)
def test_a_stand_in_is_a_valid_value_of_the_same_kind(kind, values):
    for value in values:
        stand_in = redactor.text(value)
        assert kinds_in(stand_in, ["api_key", "email", "card", "iban", "phone"]) == {kind}
        assert kind == "email" or shape(stand_in).lower() == shape(value).lower()


def test_one_value_written_two_ways_stays_one_value():
    def digits(text):
        return re.sub(r"\D", "", redactor.text(text))

    assert digits("+1 415 555 0132") == "1" + digits("(415) 555-0132") == "1" + digits("tel: 4155550132")
    assert digits("+33 6 12 34 56 78")[2:] == digits("06 12 34 56 78")[1:]
    assert digits("4111 1111 1111 1111") == digits("4111111111111111")
    assert redactor.text("Ana@Corp.io") == redactor.text("ana@corp.io") != redactor.text("eva@corp.io")


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("my phone number is 4155550132", "4155550132"),
        ('{"homePhone": "4155550132"}', "4155550132"),
        ("call me at 555-0132", "555-0132"),
        ("Phone (mobile): 4155550132", "4155550132"),
        ("Telefon: 01701234567", "1701234567"),
        ("teléfono 612 345 678", "612 345 678"),
        ("我的电话是13812345678", "3812345678"),
        *(
            (label + "9f8e7d6c5b4a39281706aa", "9f8e7d6c5b4a")
            for label in ("GITHUB_TOKEN=", "AZURE_OPENAI_KEY: ", "/v1?key=", "token=", "my API key ", "tvly-")
        ),
        ("https://hooks.slack.com/services/T0/B0/" + "a1b2c3d4e5f6a1b2c3d4", "a1b2c3d4e5f6"),
        ("Authorization: Bearer 9f8e7d6c5b4a39281706", "9f8e7d6c5b4a39281706"),
        ('{\\"api_key\\": \\"9f8e7d6c5b4a\\"}', "9f8e7d6c5b4a"),
        ("my password is hunter2hunter2.", "hunter2hunter2"),
        ("postgres://app:tr0ub4dor@db.internal/x", "tr0ub4dor"),
        ("postgres://app:tr0@ub4dor@db/x", "ub4dor"),
        ("redis://:tr0:ub4dor@cache:6379", "ub4dor"),
        ("4000 4111 1111 1111 1111 12/27", "4111 1111"),
        ("4111111111111111,5500005555555559", "5500005555555559"),
        ("415-555-0132x12", "555-0132"),
    ],
)
def test_values_that_only_their_context_gives_away(text, secret):
    assert secret not in redactor.text(text)
    assert shape(redactor.text(text)) == shape(text)


def test_json_escaped_in_a_string_is_seen_through_and_stays_json():
    key = "-----BEGIN PRIVATE" + " KEY-----\n" + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n" * 2 + "-----END"
    inner = {"to": "line\njörg@müller.de", "tab": "\t4111111111111111", "key": key, "quote": '"é\\'}
    for depth in (1, 2):
        text = json.dumps(inner) if depth == 1 else json.dumps(json.dumps(inner))
        redacted = json.loads(redactor.text(text))
        redacted = redacted if depth == 1 else json.loads(redacted)
        assert "MIIEvQ" not in redacted["key"] and redacted["key"].count("\n") == 3
        assert redacted | {"key": ""} == redactor.value(inner) | {"key": ""}


def test_keys_and_numbers_are_redacted_and_keep_their_types():
    value = {
        "ana@corp.io": [4111111111111111, 4111111111111111.0, 1798884000, 0.5, True, None],
        "phone": 4155550132,
    }
    before = json.dumps(value)
    card = int(redactor.text("4111111111111111"))
    assert redactor.value(value) == {
        redactor.text("ana@corp.io"): [card, float(card), 1798884000, 0.5, True, None],
        "phone": int(redactor.text("415-555-0132").replace("-", "")),
    }
    assert json.dumps(value) == before


def test_no_field_of_a_trace_keeps_a_private_value_or_a_raw_id():
    said = "ana@corp.io of cust-4711"
    call = ToolCall(said, {said: said}, [said])
    trace = Trace(
        trace_id="t1",
        user_id="cust-4711",
        session_id="chat",
        **dict.fromkeys(
            ("service", "model", "name", "kind", "input", "output", "expected", "error_message"), said
        ),
        messages=[Message(said, said, [call])],
        tool_calls=[call],
        documents=[Document(said, said)],
        attributes={
            said: said,
            "session.id": "chat",
            "room": "chat",
            "metadata": '{"sessionId": "chat"}',
            "enduser.id": 4711,
        },
        gaps={"output": said},
    )
    redacted = redactor.trace(trace)
    assert not re.search("ana@corp|4711|chat", msgspec.json.encode(redacted).decode())
    assert redacted.user_id == redactor.pseudonym("cust-4711")
    assert redacted.attributes["session.id"] == redacted.session_id == redactor.pseudonym("chat")
    assert redactor.trace(redacted) == redacted
    assert trace.input == said


def test_an_id_that_is_an_ordinary_word_is_left_in_the_text():
    redacted = redactor.trace(
        Trace(trace_id="t", user_id="guest", session_id="2027", output="Be my guest in 2027")
    )
    assert redacted.output == "Be my guest in 2027"


def test_custom_patterns_keep_their_label_and_format():
    custom = Redactor(
        RedactionRules(patterns=[r"\bEMP-\d{6}\b", r"(?i)patient: (?P<value>\pL+)", "Night(jar|hawk)", "x*"]),
        b"key",
    )
    redacted = custom.text("EMP-123456, Patient: Müller, Nightjar, EMP-123456")
    match = re.fullmatch(r"EMP-(\d{6}), Patient: [A-Z][a-z]{5}, [A-Z][a-z]{7}, EMP-\1", redacted)
    assert match and not re.search("123456|ller|Nightjar", redacted)


@pytest.mark.parametrize("before", ["Cancel my order, ", "Where is my order? "])
def test_a_reference_label_does_not_reach_past_the_end_of_its_clause(before):
    assert "555-123-4567" not in redactor.text(before + "555-123-4567")
    assert "555-123-4567" in redactor.text("My order: 555-123-4567")


def test_detectors_can_be_chosen_but_ids_are_always_hashed():
    text = "ana@corp.io 4111111111111111"
    assert Redactor(RedactionRules(detect=["card"]), b"key").text(text)[:12] == text[:12]
    off = Redactor(RedactionRules(enabled=False), b"key").trace(Trace(trace_id="t", user_id="u", input=text))
    assert (off.input, off.user_id) == (text, redactor.pseudonym("u"))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from(PRIVATE) | st.text(max_size=12), max_size=6),
    st.sampled_from([", ", "\n", " and "]),
)
def test_any_mixture_loses_its_private_values_once_and_for_all(parts, separator):
    redacted = redactor.text(separator.join(parts))
    assert not any(part in redacted for part in parts if part in PRIVATE)
    assert redactor.text(redacted) == redacted
