from datetime import UTC, datetime

import pytest
from msgspec import UNSET
from pydantic import TypeAdapter

from tracegrade.core.traces.filters import FieldPath, Filter
from tracegrade.core.traces.model import DETAILS, Message, ToolCall, Trace
from tracegrade.core.traces.paths import JsonPath, TracePath

TRACE = Trace(
    trace_id="t1",
    time=datetime(2027, 1, 2, 10, tzinfo=UTC),
    service="support-bot",
    model="small",
    input="Where is my order?",
    output='{"order": {"id": 7, "note": null}}',
    messages=[Message("user", "Where is my order?")],
    tool_calls=[ToolCall("search", {"q": "a"}, '{"hits": 2}'), ToolCall("refund", error=True)],
    duration_ms=950.0,
    attributes={
        "app.tier": "2",
        "retries": 1,
        "tags": ["a", "b"],
        "meta": '{"plan.name": "pro"}',
        "beta": True,
    },
)


@pytest.mark.parametrize(
    ("holds", "fails"),
    [
        ({}, {"not": {}}),
        ({"service": "support-bot"}, {"service": "support"}),
        ({"model": ["small", "large"]}, {"model": {"not_in": ["small"]}}),
        ({"service": "support-bot", "error": False}, {"service": "support-bot", "error": "yes"}),
        ({"duration_ms": 950}, {"duration_ms": {"ne": 950}}),
        ({"duration_ms": {"gt": 900, "lte": 950}}, {"duration_ms": {"gt": 900, "lt": 950}}),
        ({"input_tokens": None}, {"input_tokens": {"gte": 0}}),
        ({"time": {"gte": "2027-01-02"}}, {"time": {"lt": "2027-01-02T11:00+01:00"}}),
        ({"input": {"matches": "(?i)^where"}}, {"user_id": {"matches": ".*"}}),
        ({"input": {"contains": "order"}}, {"input": {"not": {"contains": "order"}}}),
        ({"model": {"exists": True}}, {"documents": {"exists": True}}),
        ({"attributes.app.tier": 2}, {"attributes.app.tier": {"gt": 2}}),
        ({"attributes": {"retries": "1", "beta": True}}, {"attributes.retries": True}),
        ({"attributes.tags": "b"}, {"attributes.tags": {"ne": "b"}}),
        ({"attributes.meta.plan.name": "pro"}, {"attributes.meta.plan": {"exists": True}}),
        ({"tool": "refund"}, {"tool": {"matches": "^cancel"}}),
        ({"tool_calls.error": True}, {"tool_calls.result.hits": 3}),
        ({"output.order.id": 7}, {"$.tool_calls[?(@.error == true)].name": "search"}),
        ({"or": [{"model": "x"}, {"tool": "search"}]}, {"and": [{"model": "x"}, {"tool": "search"}]}),
        ({"failed": "polite"}, {"failed": ["short", "valid"]}),
    ],
)
def test_what_a_filter_matches(holds, fails):
    assert Filter(holds).matches(TRACE, failed={"polite"})
    assert not Filter(fails).matches(TRACE, failed={"polite"})


def test_a_filter_tells_what_it_needs_and_dumps_as_written():
    source = {"or": [{"tool": "a"}, {"not": {"attributes.x": 1, "failed": "polite"}}], "model": "m"}
    adapter = TypeAdapter(Filter)
    compiled = adapter.validate_python(source)
    assert (compiled.details, compiled.graders) == ({"tool_calls", "attributes", "model"}, {"polite"})
    assert adapter.dump_python(compiled, mode="json") == source


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"servce": "a"}, "did you mean `service`"),
        ({"deployment.environment": "prod"}, "attributes.deployment.environment"),
        ({"$.outptu.a": 1}, "did you mean `output`"),
        ({"input": {"match": "a"}}, "did you mean `matches`"),
        ({"input": {"matches": "(?=a)"}}, "RE2"),
        ({"duration_ms": {"gt": "slow"}}, "takes a number"),
        ({"model": []}, "at least one"),
        ({"or": {"model": "a"}}, "list of filters"),
        ("service = a", "maps fields to values"),
    ],
)
def test_a_mistake_in_a_filter_names_the_fix(source, message):
    with pytest.raises(ValueError, match=message):
        Filter(source)


def test_a_field_path_gives_none_for_what_is_absent():
    values = [
        FieldPath(name).value(TRACE) for name in ("model", "attributes.app.tier", "attributes.x", "span_id")
    ]
    assert values == ["small", "2", None, None]


@pytest.mark.parametrize(
    ("path", "matches", "details"),
    [
        ("$.output.order.id", [7], set()),
        ("$.output.order.note", [None], set()),
        ("$.output.order.total", [], set()),
        ("$.input[0]", [], set()),
        ("$.expected", [], set()),
        ("$.messages[-1]", [{"role": "user", "content": "Where is my order?"}], {"messages"}),
        ("$.attributes['app.tier']", ["2"], {"attributes"}),
        ("$.tool_calls[*].result.hits", [2], {"tool_calls"}),
        ("$.tool_calls[?(@.name =~ '^se')].arguments.q", ["a"], {"tool_calls"}),
        ("$.tool_calls.`len`", [2], {"tool_calls"}),
        ("$.output..id", [7], set()),
        ("$.messages[?(@.content == $.input)].role", ["user"], DETAILS),
    ],
)
def test_jsonpath_into_a_trace(path, matches, details):
    assert (TracePath(path).find(TRACE), TracePath(path).details) == (matches, details)


def test_the_value_of_a_path_is_a_list_only_if_it_could_match_several():
    data = {"a": [{"b": 1}]}
    assert [JsonPath(path).value(data) for path in ("$.a[0].b", "$.a[*].b", "$.c")] == [1, [1], UNSET]


@pytest.mark.filterwarnings("ignore:V2DEP02")
def test_a_path_that_compiles_never_raises_or_repeats_text():
    with pytest.raises(ValueError, match="`&` cannot join paths"):
        JsonPath("$.q&a")
    assert JsonPath("$[?(@.a && @.b)].a").find([{"a": 1, "b": 2}, {"a": 3}]) == [1]
    assert JsonPath("$.a.`parent`.`parent`").find({"a": 1}) == []
    total = JsonPath("$.price * $.count")
    assert [total.find({"price": price, "count": 3}) for price in (2.5, "2.5", [2.5])] == [[7.5], [], []]


def test_patterns_that_would_backtrack_for_ever_finish():
    text = "a" * 5000 + "!"
    assert not Filter({"input": {"matches": "^(a+)+$"}}).matches(Trace(trace_id="t", input=text))
    assert JsonPath("$[?(@ =~ '^(a+)+$')]").find([text, "aa"]) == ["aa"]


def test_a_filter_names_the_condition_that_decided():
    trace = Trace(trace_id="t", service="shop", model="small")
    where = Filter({"service": "shop", "and": [{"model": {"ne": "small"}}, {"error": True}]})
    assert where.unmet(trace) == "model: {ne: small}"
    assert (
        Filter({"or": [{"model": "large"}, {"service": ["shop", "till"]}]}).met(trace)
        == "service: [shop, till]"
    )
    assert Filter({"service": "shop"}).unmet(trace) == Filter({"service": "till"}).met(trace) == ""
