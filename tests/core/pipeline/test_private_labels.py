"""No content becomes a metric label."""

import pytest

from tracegrade.core.config.monitor import MonitorConfig
from tracegrade.core.pipeline.segments import DimensionReader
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
        ("Acme Corp", "Acme Corp"),
        ("refund", "refund"),
        ("Help", "(content)"),
        ("Ines Prado", "(content)"),
        ("a refund from Acme", "(content)"),
        ("I have been unwell since last week", "(content)"),
        ("我想取消我的订单因为我生病了", "(content)"),
        ('{"city":"Oslo"}', "(content)"),
    ],
)
def test_content_under_any_other_name_is_hidden(value, label):
    reader = DimensionReader([FieldPath("attributes.x")], Redactor(RedactionRules(), b"key"))
    trace = Trace(
        trace_id="t",
        input="Help",
        output="You get a refund from Acme Corp.",
        attributes={"x": value},
        tool_calls=[ToolCall("f", {"full_name": "Ines Prado"})],
    )
    assert reader.of(trace, 0) == (("attributes.x", label),)


def labels(field, *traces):
    reader = DimensionReader([FieldPath(f"attributes.{field}")], Redactor(RedactionRules(), b"key"))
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
    assert labels("x", said, unsaid, said) == ["(content)", "acme", "acme"]
    assert labels("tenant", said, ("acme open", said[1])) == ["acme", "(content)"]
