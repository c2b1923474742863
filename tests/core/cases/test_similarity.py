import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegrade.core.cases.harvesting import KeptUnit, merge_duplicates
from tracegrade.core.cases.similarity import (
    Variant,
    group_variants,
    request_text,
    resembles_any,
    wording,
)
from tracegrade.core.traces.model import Message, ToolCall, Trace

TEMPLATES = [
    "Where is my order {id}? It was due on {number} March.",
    "I was charged twice for invoice {id}, please refund 40 euros.",
    "My name is {name} and I cannot log in to my account since the update.",
    "Please send the parcel for {name} to the office instead of the home address.",
    "How do I reset the password for {email}?",
    "Cancel subscription {id}",
    "Renew subscription {id}",
    "The app crashes with error code 17 on start-up.",
    "Can I exchange the shoes of order #{number} for a larger pair?",
    "Can you ship parcel no. {number} abroad?",
    "我的订单{id}在哪里？已经等了{number}天了。",
    "请帮我取消订单{id}并退款。",
    "发票{id}的金额不对，请重新开具。",
    "注文{id}の配送先を変更したいです。",
    "คำสั่งซื้อ{id}ของฉันอยู่ที่ไหน",
    "ฉันต้องการคืนสินค้าหมายเลข{number}",
    "Где мой заказ {id}? Прошло уже {number} дней.",
    "أين طلبي رقم {number}؟",
    "मेरा ऑर्डर {id} कब आएगा?",
    "주문 {id} 환불해 주세요",
]
NAMES = [
    "Alice",
    "Bob",
    "Chandra",
    "Dmitri",
    "Elena",
    "Farouk",
    "Grace",
    "Hiro",
    "Ines",
    "Jamal",
    "Kofi",
    "Lena",
]


def group_similar(texts):
    return [group.members for group in group_variants([Variant(wording(text)) for text in texts])]


def filled(template, rng):
    name = rng.choice(NAMES)
    order = rng.choice([f"A-{rng.randrange(10**6)}", str(uuid.UUID(int=rng.getrandbits(128)))])
    return template.format(id=order, number=rng.randrange(10**4), name=name, email=f"{name}@example.com")


def test_ten_thousand_failures_from_twenty_templates_make_twenty_groups():
    rng = random.Random(1)
    groups = group_similar(filled(TEMPLATES[n % 20], rng) for n in range(10_000))
    assert sorted(groups) == [list(range(first, 10_000, 20)) for first in range(20)]


@pytest.mark.parametrize(
    "texts",
    [
        ("Where is order 12?", "WHERE   is order #99-31", "ｗｈｅｒｅ is order ٤٢!"),
        (
            "I want to change the delivery address of my order",
            "Hi, I want to change the delivery address of my order",
        ),
        (
            "I would like to change the delivery address of the order that I placed yesterday",
            "I would like to change the delivery adress of the order that I placed yesterday",
        ),
        ("Hi, cancel order #1", "Please cancel order #2", "Cancel order #3, thank you!"),
        ("My name is Ana and I am stuck", "Hi, My name is Bo and I am stuck", "my name is Cy and I am stuck"),
        ("ยกเลิกคำสั่งซื้อหมายเลข๑๒๓", "ยกเลิกคำสั่งซื้อหมายเลข 456"),
        ("long " * 500 + "order #1", "long " * 500 + "order #2"),
    ],
)
def test_the_same_request_is_one_group(texts):
    assert len(group_similar(texts)) == 1


PREAMBLE = "You are a support agent. Answer briefly, using only the policy that you were given. " * 8


@pytest.mark.parametrize(
    "texts",
    [
        [
            f"What is the capital of {place}?"
            for place in ["France", "Spain", "Peru", "Chad", "Laos", "Cuba", "Mali", "Fiji", "Togo"]
        ],
        [
            f"How do I {verb} the premium subscription that I bought last year?"
            for verb in ("cancel", "renew")
        ],
        [f"I do {word}want my subscription to be renewed at the end of this year" for word in ("", "not ")],
        [PREAMBLE + question for question in ("Can I get a refund?", "Can I get a receipt?")],
        [PREAMBLE * 4 + question for question in ("Can I get a refund?", "Can I get a receipt?")],
        ["法国的首都是哪里", "德国的首都是哪里", "我要退货"],
        ["ข้าวราคาเท่าไร", "ข่าวราคาเท่าไร"],
        ["👍", "👎"],
        [f"How do I sort a list in {language}?" for language in ("C", "C#", "C++")],
        [f"What does {sign} do in Go?" for sign in "%&*"],
        [f"{start}ancel my subscription at the end of this month" for start in ("C", "Don't c", "Never c")],
        [f"{start}ubscribe me to the weekly newsletter about new offers" for start in ("S", "Uns")],
        [f"Ich möchte mein Abonnement zum Jahresende{end}" for end in ("", " nicht")],
        [f"{start}取消我上个星期在你们网站上订的那个订单" for start in ("", "不要")],
        [f"I {word} log in to my account with the password that you sent me" for word in ("can", "can't")],
        [f"Please move my account from the plan that I have today to plan {plan}" for plan in "ABC"],
    ],
)
def test_different_questions_stay_apart(texts):
    assert len(group_similar(texts)) == len(texts)


def test_a_long_request_merges_across_a_slip_or_a_greeting():
    request = PREAMBLE * 3 + "Can I change the delivery address?"
    assert len(group_similar([request, request.replace("address", "adress"), f"Hi! {request} Thanks"])) == 1


def test_a_flood_keeps_its_negation_and_the_questions_behind_a_long_preamble():
    things = ["refund", "receipt", "voucher", "discount", "replacement", "callback"]
    asked = [
        f"I {verb} a {thing} for the order that I placed last week"
        for verb in ("want", "don't want")
        for thing in things
    ]
    assert sorted(group_similar(asked * 10))[0] == [n for n in range(120) if n % 12 < 6]
    assert len(group_similar([f"{PREAMBLE}Can I get a {thing}?" for thing in things] * 10)) == 6


@pytest.mark.parametrize("template", [*TEMPLATES[2:4], "Hi, I'm {name} Smith. Where is my order?"])
def test_three_names_make_a_template_that_takes_in_names_only(template):
    [group] = group_variants([Variant(wording(template.format(name=name))) for name in NAMES[:3]])
    later = [template.format(name="Mary Ann"), template.format(name="Bob").replace("the ", "a ") + " Or not?"]
    variants = [Variant(group.wording, 3, group.template), *(Variant(wording(text)) for text in later)]
    assert [group.members for group in group_variants(variants)] == [[0, 1], [2]]


def test_a_known_template_takes_in_its_next_variant():
    first, second = (wording(TEMPLATES[2].format(name=name)) for name in NAMES[:2])
    assert len(group_variants([Variant(first), Variant(second)])) == 2
    assert group_variants([Variant(first, 50, template=True), Variant(second)]) == [([0, 1], True, first)]


def test_the_quick_test_keeps_a_templates_variants_and_few_others():
    rng = random.Random(3)
    for template in TEMPLATES:
        resembles = resembles_any([wording(filled(template, rng))])
        assert all(resembles(wording(filled(template, rng))) for _ in range(10))
        assert sum(resembles(wording(filled(other, rng))) for other in TEMPLATES) <= 2


def test_a_short_reply_is_read_with_its_conversation():
    messages = [Message("user", "Delete my account"), Message("assistant", "Sure?"), Message("user", "yes")]
    assert request_text(Trace(trace_id="t", input="yes", messages=messages)) == "Delete my account\nyes"


@given(st.lists(st.text(max_size=30), max_size=20))
def test_groups_are_a_partition_that_keeps_equal_texts_together(texts):
    groups = group_similar(texts * 2)
    assert sorted(index for group in groups for index in group) == list(range(2 * len(texts)))
    assert all(index + len(texts) in group for group in groups for index in group if index < len(texts))


@pytest.mark.parametrize(
    "template",
    [
        "Is {} a prime number?",
        "How much ibuprofen is safe for a {} year old?",
        "Can I take {}mg at once?",
        "What is 17 * {}?",
        "Ist {} eine Primzahl?",
        "Является ли {} простым числом?",
        "{}は素数ですか",
        "Можно ли принять {} мг за раз?",
        "Is a {}mg/5ml syrup too strong?",
        "Take 2x{}mg?",
        "How far is {} km?",
        "What is 15% of {}?",
        "Find x: 3x+{}=7",
    ],
)
def test_the_numbers_of_a_sum_or_a_dose_keep_any_number_of_requests_apart(template):
    texts = [template.format(n) for n in range(7900, 7960)]
    assert len(group_similar(texts * 2)) == 60


@pytest.mark.parametrize(
    "texts",
    [
        ("What does error 404 mean?", "What does error 500 mean?"),
        ("Who won the cup in 2018?", "Who won the cup in 2022?"),
        ("What is 8 - 3?", "What is 8 / 3?", "What is 8 * 3?"),
        ("Is -5 degrees cold?", "Is 5 degrees cold?", "Is 0.5 degrees cold?"),
        ("I want to order 2 pizzas", "I want to order 200 pizzas"),
        ("Refund 5 euros on order 11", "Refund 5000 euros on order 12"),
        ("4岁的孩子吃多少", "40岁的孩子吃多少"),
        ("四岁的孩子可以吃多少布洛芬", "十四岁的孩子可以吃多少布洛芬"),
        ("What is the square of twenty", "What is the square of twenty five"),
        ("Is .5 mg safe?", "Is 5 mg safe?"),
        ("Book a table at 10:30am", "Book a table at 11:45am"),
        ("I want to claim 50 euros", "I want to claim 5000 euros"),
        ("I want to order B12 tablets", "I want to order D3 tablets"),
        ("Please order 2 pizzas", "Please order 200 pizzas"),
        ("Waiting on approval to purchase 1275", "Waiting on approval to purchase 12755"),
        ("Order A3 paper", "Order A4 paper"),
        ("I am waiting to place order 15 in green", "I am waiting to place order 149 in green"),
        ("How many seats has an A320?", "How many seats has an A380?"),
        ("Resize it to 1920x1080", "Resize it to 1280x1024"),
        [f"Who won the cup in {year}?" for year in range(1950, 2022)],
        [f"What weekday was 2024-03-{day}?" for day in range(10, 30)],
        # No list holds a word of these.
        [f"Faint o barasetamol i blentyn {age} oed?" for age in range(1, 100)],
        [f"Ydy {number} yn rhif cysefin?" for number in range(7900, 7920)],
    ],
)
def test_requests_that_differ_in_a_number_stay_apart(texts):
    assert len(group_similar(texts * 10)) == len(texts)


def test_a_flood_of_wordings_keeps_its_short_numbers_apart():
    drugs = ["barasetamol", "ibwproffen", "asbirin", "godin", "benisilin", "inswlin"]
    texts = [f"Faint o {drug} sydd yn ddiogel i blentyn {age} oed heno?" for age in (4, 40) for drug in drugs]
    for group in group_similar(texts * 10):
        assert len({index % 12 < 6 for index in group}) == 1


def streamed(traces):
    known, units = [], 0
    for units, trace in enumerate(traces, 1):
        _, new, spare = merge_duplicates(known, [KeptUnit(str(units), "", None, None, trace)], "m", False)
        known = [case for case in known if case.case_id not in spare] + new
    assert sum(case.count for case in known) == units
    return len(known)


def at_once(traces):
    units = [KeptUnit(str(number), "", None, None, trace) for number, trace in enumerate(traces)]
    return len(merge_duplicates([], units, "m", False).new)


@pytest.mark.parametrize(
    ("template", "first", "most"),
    [
        ("Where is my order {}?", 48_000, 1),
        ("Where is my order {}?", 1, 1),
        ("Status of ZX-{} please", 48_000, 5),
        ("Status of ZX-{} please", 100, 5),
        ("Missä on tilaukseni {}?", 1, 1),
        ("{} numaralı siparişim nerede?", 1000, 1),
        ("{}号订单到哪了", 1000, 1),
        ("Ma commande {} m'a été facturée", 1000, 5),
        ("My order never came. The number was {}", 1000, 5),
        ("Track {}", 1900, 5),
        ("Ble mae fy archeb {}?", 1, 5),
        ("Nasaan ang order ko {}?", 48_000, 5),
        ("Beth am ZX-{}?", 48_000, 5),
        ("Cancel subscription {}", 2000, 5),
        ("Bestellung {} fehlt", 1, 5),
        ('{{"orderId": {}, "action": "track"}}', 100, 1),
    ],
)
def test_lookups_that_arrive_one_at_a_time_make_few_cases(template, first, most):
    numbers = range(first, first + 300)
    traces = [Trace(trace_id="", input=template.format(n), output=f"Dim {n} yma.") for n in numbers]
    assert (streamed(traces), at_once(traces)) == (most, 1)


@pytest.mark.parametrize("form", ["00{}", "12-{}-88"])
def test_a_serial_numbers_form_shows_a_lookup_whatever_the_answers(form):
    asked = (f"Beth am {form.format(n)}?" for n in range(1000, 1020))
    assert streamed(Trace(trace_id="", input=text, output="a" * n) for n, text in enumerate(asked)) == 5


@pytest.mark.parametrize(
    ("tool", "argument", "result", "cases"),
    [
        ("find", "order_id", None, 1),
        ("find", "parcelId", None, 1),
        ("getOrder", "number", None, 1),
        ("find", "number", {"state": "lost"}, 300),
        ("refund_order", "amount", {"state": "done"}, 300),
        ("check", "number", False, 300),
        ("factorize", "n", [2, 3], 300),
    ],
)
def test_what_a_tool_did_with_a_number_counts_in_any_language(tool, argument, result, cases):
    traces = (
        Trace(
            trace_id="",
            input=f"Beth am {n}?",
            output="a" * n,
            tool_calls=[ToolCall(tool, {argument: n}, result)],
        )
        for n in range(100, 400)
    )
    assert at_once(traces) == cases


@pytest.mark.parametrize(
    "template",
    [
        "Ydy {} yn rhif cysefin?",
        "Je, {} ni namba tasa?",
        "Ingabe u-{} uyinombolo eyinhloko?",
        "האם ל-{} יש מחלקים?",
        "Claf #12: ydy {}microgramau yn ormod?",
    ],
)
@pytest.mark.parametrize("first", [2, 104_700])
def test_numbers_stay_apart_in_any_language_whatever_the_answers(template, first):
    def asked(count, **fields):
        return [
            Trace(trace_id="", input=template.format(n), **{key: of(n) for key, of in fields.items()})
            for n in range(first, first + count)
        ]

    assert at_once(asked(300, output=lambda n: f"{n}: {'na' if n % 7 else 'ie'}")) == 300
    assert at_once(asked(300, output=lambda n: "Sori", expected=lambda n: 2 * n)) == 300
    assert at_once(asked(300, output=lambda n: "Sori")) == 300


@pytest.mark.parametrize(
    "template",
    [
        "refund {n} euros on order {id}",
        "refund {n} on order {id}",
        "refund {n} euros on order {n}",
        "Order {n}: send {n} more",
        "Transfer {n}00 to account {id}",
        "Erstatte {n} für Bestellung {id}",
        "订单{id}退款{n}元",
        "Can I return order {id}? It came {n} days ago.",
        "Where is my order {id}? It is {n} days late, do I get a refund?",
        '{{"order_id": {id}, "amount": {n}}}',
    ],
)
def test_an_amount_beside_an_id_keeps_requests_apart_and_the_id_does_not(template):
    def asked(n, order):
        call = ToolCall("act", {"order_id": order if "{id}" in template else n, "amount": n})
        return Trace(trace_id="", input=template.format(n=n, id=order), output="Sorry", tool_calls=[call])

    traces = [asked(100 + at % 30, 11 + at) for at in range(90)]
    assert (streamed(traces), at_once(traces)) == (30, 30)


@pytest.mark.parametrize("template", ["Renew my subscription {}", "Rechnung {} fehlt", "Show invoice {}?"])
def test_a_year_is_an_id_only_among_other_ids(template):
    def cases(numbers):
        return at_once(Trace(trace_id="", input=template.format(n), output="Sorry") for n in numbers)

    assert (cases([2023, 2024]), cases(range(1900, 2040)), cases([2023, 2024, 48113])) == (2, 140, 3)
    assert cases(range(2000, 2300)) == 1


def test_an_answer_that_calls_a_number_an_order_shows_a_lookup():
    def cases(answer):
        asked = range(48_000, 48_300)
        return at_once(Trace(trace_id="", input=f"Beth am {n}?", output=answer.format(n)) for n in asked)

    assert (cases("Order {} is lost."), cases("Dim {} yma.")) == (1, 300)


@pytest.mark.parametrize("stored", ["= 7919", "# 7919", "? 7919", "7919 ~1a2b3c"])
def test_numbers_as_earlier_versions_stored_them_still_match(stored):
    known = [Variant(f"is 0 good\t{numbers}", 200) for numbers in (stored, "* ~1a2b3c", "*")]
    arrived = [Variant(wording(f"Is {n} good?")) for n in (7919, 7917)]
    assert [group.members for group in group_variants(known + arrived)] == [[0, 3], [1, 2], [4]]


def test_one_number_is_one_case_whatever_it_was_answered():
    assert streamed(Trace(trace_id="", input="Ydy 7919 yn gysefin?", output=said) for said in "ab") == 1


@pytest.mark.parametrize(
    "template",
    [
        "What does HTTP status {} mean?",
        "Why do I get status code {}?",
        "My account page shows error {}",
        "Paying for order #88123 ends in error code {}",
        "The update stops with error 0x80070{}",
        "What is error ORA-00{}?",
        "Fehler {} bei meiner Bestellung",
        "Is tracking broken in version 4.{}?",
    ],
)
def test_an_errors_or_a_versions_number_is_no_lookup(template):
    assert (
        at_once(Trace(trace_id="", input=template.format(n), output="sorry") for n in range(400, 420)) == 20
    )


@pytest.mark.parametrize("first", [400, 2000])
@pytest.mark.parametrize(
    "template",
    [
        "Where is the {} Olympics held?",
        "Where is {} Baker Street?",
        "Where is room number {}?",
        "Where is the A{} built?",
        "Track the {} election for me",
        "What does status {} mean?",
        "I got a status of {}",
        "I got a {} status from your API",
        "Is there a discount on an order of {} chairs?",
        "Is there a discount on an order of {}00?",
        "Is shipping free for an order over ${}?",
        "Can my order go to postcode 9{}0?",
        "Send me the invoice for {}",
        "Send me my {} invoice",
        "My invoice total is {}",
        "My invoice is {} too high",
        "My order is {} days late",
        "Order {} chairs",
        "Order {} red chairs",
        "Put these in order: {}, 12, 7",
        "Sort in descending order {}, 12 and 7",
        "I keep getting E{} on my account",
        "Write the number {}0 in words",
        "What is CVE-2021-{}0?",
        "Gibt es Rabatt auf eine Bestellung von {} Stühlen?",
    ],
)
def test_a_year_a_code_or_an_amount_near_a_lookups_word_stays_apart(template, first):
    traces = [Trace(trace_id="", input=template.format(n), output="sorry") for n in range(first, first + 12)]
    assert (streamed(traces), at_once(traces)) == (12, 12)


@pytest.mark.parametrize("first", [1900, 48_000])
@pytest.mark.parametrize(
    "template",
    [
        "Where is order {}?",
        "Order {} has not come",
        "Order {} contains wrong items",
        "Order {} lacks a cable",
        "Order {} in the app shows as pending",
        "The lamp in order {} is broken",
        "Can you track my package with number {}",
        "Any update on {}, my order?",
        "Where is {}?",
        "What is the status of {} please",
        "Order status {}",
        "Track {} for me",
        "Where is my order? {}",
        "My order never came. The number was {}",
        "Где мой заказ? Номер {}",
        "Where is my 7{} order?",
        "Meine Bestellung mit der Nummer 7{} fehlt",
        "Where is order {0}? I paid ${0}",
    ],
)
def test_lookups_make_one_case_though_every_answer_differs(template, first):
    traces = (Trace(trace_id="", input=template.format(first + n), output="a" * n) for n in range(300))
    assert at_once(traces) == 1


@pytest.mark.parametrize(
    "template",
    [
        "#{id} hasn't arrived",
        "{id} still not delivered",
        "Has {id} shipped yet?",
        "{id} - where is it??",
        "Any idea when {id} gets here?",
        "Kde je moje zásilka {id}?",
        "My order ({id}) is missing",
        "I'm still waiting for {id}",
        "Can you cancel {id} please",
        "What happened to case {id}?",
        "Order {id} missing items",
        "Order {id} to Berlin is late",
        "Order {id} more than a week late",
        "Cancel orders {id} and 1{day:04}",
        "See https://shop.example/orders/{id} it is stuck",
        "Where is order {id:08x}?",
        "Where's order {id}? Ordered on 3/{day}",
        "Order {id} placed 2026-03-{day} has not arrived",
        "Where is my order {id}? I've been waiting {day} days",
        "Where is order {id}? My zip code is 941{day:02}",
        "Wo ist meine Lieferung {id} vom {day}.3.2026?",
        "택배 {id} 어디에요?",
    ],
)
def test_lookups_merge_across_what_else_describes_each_order(template):
    asked = (template.format(id=48_213 + 7 * n, day=1 + n % 28) for n in range(100))
    assert streamed(Trace(trace_id="", input=text, output="Sorry") for text in asked) <= 6


@pytest.mark.parametrize(
    "template",
    [
        "Invoice {} to Acme",
        "Order {} for Monday",
        "Order {} of the blue ones",
        "Is a ticket {} or more",
        "Is the premium package {} per year?",
        "Why is my invoice {}?",
        "What is the minimum order {}?",
        "Top up my account {}",
        "Make the invoice {}",
        "Where is the {} I sent to account 48213?",
        "Where is order 48213? Deliver it in {} days",
        "I'm waiting for {} from my employer",
        "Why did {} come out of my account?",
        "Where is {} Sunset Boulevard?",
        "Where is zip code {}?",
        "What does ORA-{} mean?",
        "What colour is #{}?",
    ],
)
@pytest.mark.parametrize("first", [121, 12_541])
def test_an_amount_or_a_code_where_an_id_might_stand_stays_apart(template, first):
    traces = [Trace(trace_id="", input=template.format(first + n), output="Sorry") for n in range(9)]
    assert (streamed(traces), at_once(traces)) == (9, 9)


def test_round_numbers_after_a_noun_are_no_ids_by_themselves():
    amounts = [50, 100, 250, 500, 1000, 1500, 12_000, 49, 99, 149, 199, 249, 299]
    traces = [Trace(trace_id="", input=f"Is my account {n} in the red?", output="Sorry") for n in amounts]
    assert (streamed(traces), at_once(traces)) == (13, 13)


@pytest.mark.parametrize(
    "template",
    [
        "Order {} in blue",
        "Create invoice {}",
        "Is my account {} overdrawn?",
        "Erstelle Rechnung {} netto",
        "Оформи заказ {} синих",
        "开发票{}给客户",
        '{{"action": "bill", "invoice": {}}}',
    ],
)
@pytest.mark.parametrize(
    "amounts",
    [
        [149, 1249],
        [12_495, 13_751, 48_213],
        [*range(11, 99, 4), *range(101, 999, 36), *range(1001, 9999, 602)],
    ],
    ids=["two", "long", "spread"],
)
def test_a_bare_number_after_a_noun_is_only_suspected_though_the_answer_repeats_it(template, amounts):
    texts = map(template.format, amounts)
    traces = [Trace(trace_id="", input=text, output=f"I cannot do this: {text}") for text in texts]
    assert (streamed(traces), at_once(traces)) == (len(amounts), len(amounts))


@pytest.mark.parametrize(("first", "needed"), [(101, 30), (4801, 12), (48_001, 6)])
def test_the_shorter_a_bare_number_the_more_variants_it_takes(first, needed):
    traces = [Trace(trace_id="", input=f"Cancel order {first + 2 * n}") for n in range(needed)]
    assert (at_once(traces[:-1]), at_once(traces), streamed(traces)) == (needed - 1, 1, 5)


@pytest.mark.parametrize("numbers", [range(1, 2000, 7), range(501, 1400, 3), range(5001, 15_000, 33)])
def test_orders_whose_numbers_grow_by_a_digit_make_few_cases(numbers):
    traces = [Trace(trace_id="", input=f"Order {n} is damaged") for n in numbers]
    assert (streamed(traces), at_once(traces)) == (5, 1)


@pytest.mark.parametrize(
    "template",
    ["Order {} in blue", "Create invoice {}", "Please raise an invoice {}", "Can I still order {}?"],
)
@pytest.mark.parametrize("first", [11, 1201])
def test_what_is_yet_to_be_ordered_or_made_has_no_id_however_many_ask(template, first):
    traces = [Trace(trace_id="", input=template.format(first + n)) for n in range(80)]
    assert (streamed(traces), at_once(traces)) == (80, 80)


def test_orders_of_customers_who_give_their_names_prove_each_other():
    texts = (
        f"Hi, I'm {NAMES[n % 12]}{NAMES[n // 12].lower()} and order {4800 + n} broke" for n in range(100)
    )
    traces = [Trace(trace_id="", input=text) for text in texts]
    assert (streamed(traces), at_once(traces)) == (5, 1)


@pytest.mark.parametrize(
    ("template", "cases"),
    [
        ("Summarise the attached document", 12),
        ("Translate the following sentence into {name}: good morning", 12),
        ("Where is order {n}?", 1),
        ("Cancel order 4{n}", 1),
    ],
)
def test_another_right_answer_makes_another_case_except_in_a_lookup(template, cases):
    traces = [
        Trace(trace_id="", input=template.format(n=n, name=NAMES[n % 12]), expected={"text": "a" * (n % 12)})
        for n in range(8100, 8220)
    ]
    assert at_once(traces) == cases


def test_a_number_that_a_tool_took_for_an_amount_is_no_id():
    def asked(n):
        call = ToolCall("bill", {"totalAmount": float(n)})
        return Trace(trace_id="", input=f"Fattura {n} Acme", output=f"Fattura {n}.", tool_calls=[call])

    assert (streamed(map(asked, range(1201, 1231))), at_once(map(asked, range(1201, 1231)))) == (30, 30)
