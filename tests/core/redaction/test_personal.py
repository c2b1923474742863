import json
import re
from datetime import date

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from stdnum.br import cpf
from stdnum.in_ import aadhaar
from stdnum.ru import inn
from stdnum.th import pin

from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.core.redaction.scanner import kinds_in
from tracegrade.core.traces.model import Message, ToolCall, Trace

redactor = Redactor(RedactionRules(), b"key")

FOUND = [
    *(("national_id", "It is {}.", n) for n in ("536-22-1234", "AB 12 34 56 C", "JG103759A", "ABCPE1234F")),
    *(("national_id", "It is {}.", n) for n in ("1-1017-00230-70-8", "529.982.247-25", "112-233-445 95")),
    ("national_id", "It is {}", "2341 2341 2346"),
    ("national_id", "我的号码{}谢谢", "11010519491231002X"),
    ("national_id", "My SSN is {}", "536221234"),
    ("national_id", "NHS number: {}", "943 476 5919"),
    ("national_id", "Мой ИНН {}", "500100732259"),
    ("national_id", "meu CPF é {}", "52998224725"),
    ("national_id", "เลขบัตรประชาชน {} ค่ะ", "๑๑๐๑๗๐๐๒๓๐๗๐๘"),
    ("national_id", "My ID number is {}", "1101700230708"),
    ("passport", "My passport number is {}.", "X12345678"),
    ("passport", "Passport no. {} expires", "C01X00T47"),
    ("passport", "паспорт {}", "4509 123456"),
    ("passport", "护照号码：{}", "E12345678"),
    *(("birth_date", "DOB: {}.", d) for d in ("1990-04-05", "04/05/1990", "25.12.1984", "5 Apr 1990")),
    ("birth_date", "I was born on {}", "April 5th, 1990"),
    ("birth_date", "生年月日は{}日", "1990年4月5"),
    ("national_id", "my social is {}", "536 22 1234"),
    ("national_id", "ของผมคือ {} ครับ", "1101700230708"),
    ("passport", "Meine Passnummer lautet {}", "C01X00T47"),
    ("passport", "mon passeport est le {}", "12AB34567"),
    ("passport", "паспорт РФ: серия {}", "4509, номер 123456"),
    ("passport", "여권번호 {}", "M12345678"),
    ("birth_date", "Ich bin am {} geboren", "3. März 1985"),
    ("birth_date", "nací el {}", "3 de marzo de 1985"),
    ("birth_date", "我是{}日出生的", "1985年3月3"),
    ("birth_date", "เกิดวันที่ {}", "3 มีนาคม 2528"),
    ("birth_date", "Date of birth (DD/MM/YYYY): {}", "03/03/1985"),
    ("birth_date", "Дата рождения — {}", "03.03.1985"),
    ("birth_date", "I was born in Leeds on {}", "3 March 1985"),
    ("ip_address", "https://example.com/geo/{}", "81.2.69.142"),
    ("ip_address", "from {}:443", "81.2.69.142"),
    ("ip_address", "http://{}/a", "81.2.69.142"),
    ("ip_address", "from [{}]", "2a02:c7f:1234::5"),
    ("card", "カードは{}です", "５５００－００５５－５５５５－５５５９"),
    ("email", "メール：{}、よろしく", "ｈａｎａ＠ｃｏｒｐ．ｊｐ"),
    ("phone", "電話は{}です", "０９０ー１２３４ー５６７８"),
]


@pytest.mark.parametrize(("kind", "frame", "value"), FOUND)
def test_a_value_is_replaced_once_and_its_surroundings_stay(kind, frame, value):
    text = frame.format(value)
    redacted = redactor.text(text)
    before, after = frame.split("{}")
    assert value not in redacted and redacted.startswith(before) and redacted.endswith(after)
    assert redactor.text(redacted) == redacted
    assert kinds_in(text, [kind]) == {kind}


@pytest.mark.parametrize(
    "text",
    [
        *("order 536-22-1234", "ORD-536-22-1234", "529.982.247-26", "1101700230708", "2341 2341 2346 0001"),
        *("Bestellnummer 536-22-1234", "Pedido nº 415-555-0132", "คำสั่งซื้อ 1101700230708", "Версия 8.3.22.17"),
        *("10.0.0.1 and 203.0.113.9", "version 1.2.3.4", "Chrome/120.0.0.0", "1.2.3.4.5", "20:30:15"),
        *(
            "My passport expires 2031-04-05",
            "passport is valid",
            "It flies on 1990-04-05",
            "SSN: XXX-XX-XXXX",
        ),
        *(
            "apiKey: YOUR_API_KEY_GOES_HERE",
            "Bearer YOUR_ACCESS_TOKEN",
            "sk-" + "x" * 24,
            "password=$DB_PASSWORD",
        ),
        *("postgres://app:password@db/x", "you@example.com", "phone: 000-000-0000", "全角の１２３，そのまま"),
    ],
)
def test_references_versions_and_placeholders_survive(text):
    assert redactor.text(text) == text


@pytest.mark.parametrize(
    ("scheme", "number"),
    [(cpf, "52998224725"), (aadhaar, "234123412346"), (inn, "500100732259"), (pin, "1101700230708")],
)
def test_an_ids_substitute_has_valid_check_digits(scheme, number):
    assert scheme.is_valid(redactor.value({"national_id": number})["national_id"])


def test_full_width_and_plain_forms_agree_and_own_patterns_see_the_text_as_written():
    assert redactor.text("ａｎａ＠ｃｏｒｐ．ｉｏ") == redactor.text("ana@corp.io")
    own = Redactor(RedactionRules(patterns=["社員：(?P<value>[０-９]+)"]), b"key")
    assert "１２３４５６" not in own.text("社員：１２３４５６")


CUSTOMER = {
    "name": {"first_name": "Will", "last_name": "Müller"},
    "address": {"address1": "41 Juniper Street", "address2": "Suite 217", "city": "Austin", "zip": 78750},
    "dob": "1990-05-04",
    "ssn": 536221234,
    "orders": [{"id": "W78750", "name": "Müller Rice Pudding", "price": 78750}],
}


def conversation(result):
    return Trace(
        trace_id="t",
        input="I am will_muller_12, 04/05/1990. Will you send it to 41 juniper st, 78750? 536 22 1234",
        output="Done, Will. WILL MÜLLER of May 4th, 1990 gets Müller Rice Pudding in Austin. It will ship.",
        messages=[Message("user", "Hello,\nMüller here")],
        tool_calls=[ToolCall("will_call", {"user_id": "will_muller_12"}, result)],
    )


@pytest.mark.parametrize("written", [lambda value: value, json.dumps], ids=["object", "text"])
def test_a_fields_value_is_replaced_throughout_by_one_substitute(written):
    redacted = redactor.trace(conversation(written(CUSTOMER)))
    [call] = redacted.tool_calls
    record = json.loads(call.result) if isinstance(call.result, str) else call.result
    first, last = record["name"].values()
    number, street, _ = record["address"]["address1"].split()
    year, month, day = record["dob"].split("-")
    ssn, login = str(record["ssn"]), f"{first}_{last}_12".lower()
    assert not re.search(
        "Will|ller|Juniper|Suite 217|78750|1990|536221234", json.dumps(record | {"orders": 0})
    )
    assert redacted.input == (
        f"I am {login}, {day}/{month}/{year}. Will you send it to {number} {street.lower()} st, "
        f"{record['address']['zip']}? {ssn[:3]} {ssn[3:5]} {ssn[5:]}"
    )
    assert redacted.output.startswith(f"Done, {first}. {first.upper()} {last.upper()} of ")
    assert redacted.output.endswith(f"{year} gets Müller Rice Pudding in Austin. It will ship.")
    assert redacted.messages[0].content == f"Hello,\n{last} here"
    assert (call.name, call.arguments) == ("will_call", {"user_id": login})
    assert (record["orders"][0]["id"], record["orders"][0]["name"]) == ("W78750", "Müller Rice Pudding")
    assert redactor.trace(redacted) == redacted


@pytest.mark.parametrize(
    ("fields", "said", "secret"),
    [
        ({"attributes": {"user.full_name": "Ines Prado"}}, "Hi Ines", "Ines"),
        ({"attributes": {"metadata": '{"customerName": "Ines Prado"}'}}, "Hi prado", "rado"),
        ({"tool_calls": [ToolCall("get_customer", result={"name": "Ines Prado"})]}, "Hi Ines", "Ines"),
        ({"tool_calls": [ToolCall("f", {"name": "Ines Prado", "email": "a@b.co"})]}, "Hi Ines", "Ines"),
        ({"tool_calls": [ToolCall("f", {"passengers": ["Ines Prado"]})]}, "Hi Ines", "Ines"),
        ({"tool_calls": [ToolCall("f", result="User(first_name='Ines', age=3)")]}, "Hi Ines", "Ines"),
        (
            {"tool_calls": [ToolCall("f", {"shipping_address": "9 Elm Row, Leeds LS1 4AP"})]},
            "to Elm Row",
            "Elm",
        ),
        ({"tool_calls": [ToolCall("f", {"last_name": "王", "first_name": "小明"})]}, "王小明您好", "王"),
        ({"tool_calls": [ToolCall("f", {"last_name": "Иванов"})]}, "Передайте Иванову", "Иванов"),
        ({"tool_calls": [ToolCall("f", {"passport": {"number": "K1234567"}})]}, "K1234567 it is", "1234567"),
        ({"input": "My user ID is ines_prado_12."}, "Hi Ines", "nes"),
        ({"input": "My name is Ines Prado"}, "Hi Ines", "Ines"),
    ],
)
def test_other_ways_to_name_a_person(fields, said, secret):
    redacted = redactor.trace(Trace(trace_id="t", output=said, **fields))
    assert secret not in msgspec.json.encode(redacted).decode()
    assert redactor.trace(redacted) == redacted


@pytest.mark.parametrize(
    "value",
    [
        {"name": "Blue Kettle", "price": 20, "file_name": "Notes", "tool_name": "Search", "city": "Oslo"},
        {"first_name": {"type": "string", "description": "The first name"}, "address": {"type": "string"}},
        {"first_name": "<first name>", "last_name": "YOUR_NAME", "full_name": "N/A", "address": "{address}"},
        {"full_name": "python/cpython", "server.address": "db.internal", "app.version": "8.8.4.4"},
    ],
)
def test_what_names_no_person_survives(value):
    assert redactor.value(value) == value


def test_kinds_can_be_left_out():
    assert Redactor(RedactionRules(detect=["email"]), b"key").value(CUSTOMER) == CUSTOMER


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(max_size=20), st.text(max_size=20), st.dates(), st.text(max_size=30))
@example("", "", date(2000, 1, 1), "\x070")
def test_json_text_stays_json_whatever_its_fields_hold(name, address, born, note):
    record = {"last_name": name, "address": address, "dob": str(born), "ssn": note, "note": note + name}
    for escaped in (True, False):
        assert len(json.loads(redactor.value(json.dumps(record, ensure_ascii=escaped)))) == 5
