import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegrade.core.explore.terms import MAX_TERM_BYTES, field_term, search_terms, unit_terms
from tracegrade.core.traces.model import Trace


def terms_of(text):
    return unit_terms(Trace(trace_id="", input=text), [], [])


def finds(search, text):
    held = terms_of(text)
    return all(
        term.text in held if term.whole else any(one.startswith(term.text) for one in held)
        for term in search_terms(search)
    )


@pytest.mark.parametrize(
    ("text", "found", "missed"),
    [
        ("Two REFUNDS, for order #A-1234.", ["refund", "a-1234 order"], ["fund", "fo", "refund late"]),
        ("Straße, café, İZMİR, kapı", ["STRASSE", "cafe", "izmir", "KAPI"], ["cafes"]),
        ("Почему списали ДЕНЬГИ?", ["деньг", "почему"], ["карта"]),
        ("我想退货，请问退款需要多长时间", ["退款", "货", "退款需要多长"], ["款退", "退货请问"]),
        ("พัสดุของฉันอยู่ที่ไหน", ["ของฉัน", "ไหน"], ["สินค้า"]),
        ("환불을 받고 싶어요", ["환불"], ["배송"]),
        ("أريد استرداد الْمَبْلَغ", ["مبلغ", "اريد"], ["شحن"]),
        ("मुझे पैसे वापस चाहिए", ["पैसे", "चाहिए"], ["पास"]),
        ("ｉＰｈｏｎｅが壊れた👍", ["iphone", "壊れ", "👍"], ["👎"]),
        ("Łódź, smørrebrød, cœur", ["lodz", "smorrebrod", "coeur"], ["lode"]),
        ("می\u200cخواهم کتاب ۱۲۳", ["میخواهم", "كتاب", "123"], ["124"]),
        ('{"city": "\\u6771\\u4eac", "note": "late\\nrefund"}', ["東京", "refund"], ["u6771", "nrefund"]),
        ({"question": ["line\none", 4711]}, ["one 4711"], ["question", "none"]),
    ],
)
def test_text_is_found_in_any_script(text, found, missed):
    assert [search for search in found + missed if finds(search, text)] == found


@given(st.text(min_size=1), st.text())
def test_a_text_is_found_by_itself_and_its_terms_need_no_quoting(text, other):
    assert finds(text, f"{other} {text}")
    assert not any(set(term) & set(" '\\\x00") for term in terms_of(text))


def test_attributes_are_terms_at_any_depth():
    held = unit_terms(Trace(trace_id="t", attributes={"a": {"b": [1, True]}, "c.d": "x"}), [], [])
    wanted = [("attributes.a.b", "1"), ("attributes.a.b", "true"), ("attributes.c.d", "x")]
    assert all(field_term(*pair) in held for pair in wanted)


def test_an_attribute_is_searched_only_if_it_looks_like_an_id():
    attributes = {"order": "ORD-7741", "ticket": 88123, "finish": "stop", "temperature": 0.125}
    held = unit_terms(Trace(trace_id="t", attributes=attributes), [], [])
    assert {term for term in held if not term.startswith("=")} == {"t", "ord", "7741", "88123"}


def test_a_huge_text_keeps_its_first_words():
    held = terms_of(" ".join(f"word{number}" for number in range(100_000)))
    assert "word0" in held
    assert MAX_TERM_BYTES - 20 < sum(map(len, held)) <= MAX_TERM_BYTES
