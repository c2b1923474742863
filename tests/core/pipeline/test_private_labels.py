"""No content becomes a metric label."""

import pytest

from tests.support.graders import grader
from tracegrade.core.config.monitor import MonitorConfig
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline.admitted_values import AdmittedValues
from tracegrade.core.pipeline.segments import DimensionReader, LabelGuard
from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.core.traces.filters import FieldPath
from tracegrade.core.traces.model import ToolCall, Trace


@pytest.mark.parametrize(
    "field",
    [
        *("$.tool_calls[0].arguments.name", "tool_calls.0.result", "$..name", "$.*", "$['output']", "$"),
        *(
            "attributes.input.value",
            "$.attributes['gen_ai.prompt.0.content']",
            "attributes.tool.parameters.city",
        ),
        *("attributes.user.email", "attributes.customer.name", "attributes.app.userQuery"),
    ],
)
def test_a_field_that_may_hold_content_is_refused(field):
    with pytest.raises(ValueError, match="metric labels"):
        MonitorConfig(graders=["g"], segment_by=field)


@pytest.mark.parametrize(
    "field",
    ["$.model", "$.tool_calls[0].name", "attributes.prompt.version", "$.attributes['gen_ai.response.model']"],
)
def test_a_field_that_names_a_kind_is_allowed(field):
    assert MonitorConfig(graders=["g"], segment_by=field).dimension_fields == [field]


@pytest.mark.parametrize(
    ("value", "label"),
    [
        ("v2.1", "v2.1"),
        ("oluwaseun", "(content)"),
        ("Breast Cancer", "(content)"),
        ("refund", "(content)"),
        ("Help", "(content)"),
        ("Ines Prado", "(content)"),
        ("a refund from Acme", "(content)"),
        ("I have been unwell since last week", "(content)"),
        ("我想取消我的订单因为我生病了", "(content)"),
        ('{"city":"Oslo"}', "(content)"),
    ],
)
def test_content_under_any_other_name_is_hidden(value, label):
    reader = DimensionReader(
        [FieldPath("attributes.x")], Redactor(RedactionRules(), b"key"), AdmittedValues()
    )
    trace = Trace(
        trace_id="t",
        input="Help",
        output="You get a refund from Acme Corp.",
        attributes={"x": value},
        tool_calls=[ToolCall("f", {"full_name": "Ines Prado"})],
    )
    assert reader.of(trace, 0) == (("attributes.x", label),)


def labels(field, *traces):
    reader = DimensionReader(
        [FieldPath(f"attributes.{field}")], Redactor(RedactionRules(), b"key"), AdmittedValues()
    )
    made = (Trace(trace_id="t", attributes={field: value}, **content) for value, content in traces)
    return [reader.of(trace, 0)[0][1] for trace in made]


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ("herpes", {"input": "Is Herpes contagious?"}),
        ("I was diagn", {"input": "I was diagnosed today"}),
        ("糖尿病", {"input": "我有糖尿病怎么办"}),
        ("W78750", {"tool_calls": [ToolCall("find", {"order": {"id": "W78750"}})]}),
        ("Dear Ines", {"output": "Dear Ines, it has shipped."}),
    ],
)
def test_a_word_or_two_of_the_conversation_is_no_label(value, content):
    assert labels("x", (value, content)) == ["(content)"]


def test_a_value_that_some_trace_does_not_say_is_a_label():
    said, unsaid = ("acme", {"input": "Is acme open?"}), ("acme", {"input": "Are you open?"})
    assert labels("customer", said, unsaid, said) == ["(content)", "acme", "acme"]
    assert labels("tenant", said, unsaid, said) == ["(content)", "acme", "acme"]


def by_users(value, *users, said=""):
    return [(value, {"user_id": user, "input": f"{said} number {n}"}) for n, user in enumerate(users)]


@pytest.mark.parametrize("field", ["tenant", "x"])
@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("herpes", "I have herpes"),
        ("my test results", ""),
        ("糖尿病", ""),
        *((name, "") for name in ("Oluwaseun Adeyemi", "Priya", "mia_li_3668", "maria.garcia")),
    ],
)
def test_what_only_one_or_two_people_show_is_no_label(field, value, said):
    assert set(labels(field, *by_users(value, *"aaabab", said=said))) == {"(content)"}


@pytest.mark.parametrize(
    ("value", "said"), [("refund", "A refund"), ("Goldman Sachs", ""), ("late delivery", "")]
)
@pytest.mark.parametrize("users", ["abca", [None] * 4])
def test_what_three_unrelated_traces_share_is_a_label(value, said, users):
    assert labels("tenant", *by_users(value, *users, said=said)) == ["(content)"] * 2 + [value] * 2


def test_a_tenant_that_every_answer_names_is_cleared_by_sharing():
    turns = [("Acme Corp", {"user_id": user, "output": "Thanks for calling Acme Corp."}) for user in "abc"]
    assert labels("x", *turns) == ["(content)", "(content)", "Acme Corp"]


def test_sharing_clears_neither_a_word_that_all_say_nor_a_name_without_user_ids():
    assert set(labels("x", *by_users("herpes", *"abcd", said="herpes"))) == {"(content)"}
    assert set(labels("tenant", *by_users("Maria Garcia", *[None] * 4))) == {"(content)"}


@pytest.mark.parametrize(
    "value", ["acme", "Acme Corp", "gpt-5-mini", "v2.1", "prompt v2", "pt-BR", "POST /chat"]
)
def test_an_identifier_is_a_label_at_once(value):
    for field in ("tenant", "app.customer"):
        assert labels(field, (value, {"input": "Hello"})) == [value]


@pytest.mark.parametrize(
    ("field", "word"),
    [
        *(("diagnosis", "herpes"), ("health.plan", "dialysis"), ("befund", "Schwangerschaft")),
        *(("tenant", "giuseppina"), ("plan", "giuseppina"), ("handled_by", "baker"), ("x", "rose-baker")),
    ],
)
def test_a_word_that_is_nowhere_else_needs_three_people(field, word):
    assert labels(field, *by_users(word, *"aaabc")) == ["(content)"] * 4 + [word]


def test_a_functions_label_is_one_at_once_only_if_its_module_spells_it_out(tmp_path):
    source = "def sort(trace):\n    return trace.attributes.get('x') or 'no finding'\n"
    (tmp_path / "sorting.py").write_text(source)
    sorter = grader("{type: python, function: 'sorting:sort', returns: label}", directory=tmp_path)
    guard = LabelGuard(Redactor(RedactionRules(), b"k"), AdmittedValues())

    def label(text, user):
        unit = Trace(trace_id="t", user_id=user, input="Is there no finding?")
        return guard.safe(sorter, Verdict("pass", None, "", label=text), unit).label

    assert [label(text, "a") for text in ("no finding", "herpes", "W78750")] == [
        "no finding",
        *["(content)"] * 2,
    ]
    assert [label("herpes", user) for user in "abc"] == ["(content)", "(content)", "herpes"]
    assert [label("finding", user) for user in "abcd"] == ["(content)"] * 4  # which they all said


def test_a_category_is_held_to_the_same():
    sorter, guard = (
        grader("{type: category, of: attributes.topic}"),
        LabelGuard(Redactor(RedactionRules(), b"k"), AdmittedValues()),
    )
    units = [
        Trace(trace_id="t", user_id=user, input="I have herpes", attributes={"topic": value})
        for value, user in zip(("herpes", "Ines Prado", *["health"] * 3), "aaabc", strict=True)
    ]
    found = [guard.safe(sorter, sorter.grade(unit), unit).label for unit in units]
    assert found == ["(content)"] * 4 + ["health"]


@pytest.mark.parametrize(
    "name", ["maria-garcia", "Maria Garcia", "giuseppina_rossi", "tanaka.hiroshi", "oliver-wyman"]
)
def test_a_tenant_named_like_a_person_needs_user_ids(name):
    assert set(labels("tenant", *by_users(name, *[None] * 201))) == {"(content)"}
    assert labels("tenant", *by_users(name, *"abc"))[-1] == name


def test_without_user_ids_part_of_a_name_needs_a_slug_or_a_crowd():
    assert labels("tenant", *by_users("anna-staging", *[None] * 4))[1:3] == ["(content)", "anna-staging"]
    crowd = [None] * 200
    assert labels("tenant", *by_users("Anna", *crowd))[-2:] == ["(content)", "Anna"]
    assert labels("tenant", *by_users("wagner-schmidt", *crowd))[-2:] == ["(content)", "wagner-schmidt"]
    assert set(labels("x", *by_users("anna-staging", *crowd))) == {"(content)"}


def test_sessions_do_not_add_to_the_users_that_a_name_needs():
    assert set(labels("tenant", *by_users("Maria Garcia", None, None, None, "a"))) == {"(content)"}


def test_a_label_stays_one_when_a_button_sends_it_as_the_request():
    pressed = ("refund request", {"input": "refund request"})
    found = labels("intent", pressed, *by_users("refund request", *"abc"), pressed)
    assert found == ["(content)"] * 3 + ["refund request"] * 2


def test_one_quotation_does_not_hide_a_label_for_the_day():
    quoting = by_users("card not working", *"abc", said="My card not working")
    found = labels("intent", *quoting, *by_users("card not working", "d"), quoting[0])
    assert found == ["(content)"] * 3 + ["card not working"] * 2


@pytest.mark.parametrize("user", ["a", None])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("warehouse", "north"), ("warehouse", "East-side"), ("ui.surface", "checkout"), ("ab", "control")),
        *(("membership", "gold"), ("plan", "free"), ("app.feature", "order status")),
    ],
)
def test_an_ordinary_word_counts_from_the_first_trace(field, value, user):
    content = {"user_id": user, "input": "Hello", "output": "Feel free to ask for your order status."}
    assert labels(field, (value, content)) == [value]


@pytest.mark.parametrize("field", ["plan", "warehouse"])
def test_an_ordinary_word_that_the_user_says_is_still_held_back(field):
    assert labels(field, ("dialysis", {"input": "When is my dialysis?"})) == ["(content)"]


@pytest.mark.parametrize("field", ["finding", "topic", "plan"])
@pytest.mark.parametrize("word", ["herpes", "Divorce", "hepatitis", "hiv_positive", "selfHarm"])
def test_a_private_word_needs_three_people_under_any_name(field, word):
    assert labels(field, *by_users(word, *"aaabc")) == ["(content)"] * 4 + [word]


@pytest.mark.parametrize("field", ["finding", "app.tag", "x", "topic", "intent", "triage.category"])
@pytest.mark.parametrize("value", ["gout", "debt", "Lupus", "type2_db", "F32.1", "MS", "47", "Gicht"])
def test_any_value_needs_three_people_unless_its_name_shows_that_code_sets_it(field, value):
    assert labels(field, *by_users(value, *"aaabc")) == ["(content)"] * 4 + [value]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("plan", "pro"),
        ("region", "tacoma"),
        ("app.version", "2027.01-rc1"),
        ("tenant_id", "t-41"),
        ("x", "B"),
    ],
)
def test_an_ordinary_dimension_counts_from_the_first_trace(field, value):
    assert labels(field, *by_users(value, "a")) == [value]
