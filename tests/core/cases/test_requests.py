"""What a target is sent, whoever wrote the case."""

import io
import json
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.features.datasets.support import lines, parse
from tracegrade.core.cases.conversation import openai_messages
from tracegrade.core.cases.files import file_rows, read_cases, read_outputs
from tracegrade.core.cases.model import case_trace, checked_case, edited_case, right_answers
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.agent import ModelStep, run_agent
from tracegrade.core.runs.answers import Answer
from tracegrade.core.runs.replay import replaying, replaying_agent, target_request, unsent_keys
from tracegrade.core.traces.messages import parse_turns

ASKED = "Longest river in Spain?"


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


SESSION = [{"role": "system", "content": "Help."}, *chat("Hi", "Hello", ASKED, "Ebro")]


def stored(**fields):
    """As version 0.1.0 harvested it."""
    return {"id": "t", "enabled": True, "source": {"trace_id": "t", "output": "Tagus"}, **fields}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": chat(ASKED, "Ebro"), "expected": "Ebro"},
        {"input": ASKED, "messages": chat(ASKED, "Ebro", "Thanks, bye!"), "expected": "Ebro"},
        {"input": chat(ASKED, "Ebro"), "ideal": "Ebro"},
        {"inputs": {"messages": chat(ASKED)}, "outputs": "Ebro"},
        {"input": ASKED, "target": "Ebro"},
        {"input": ASKED, "expectedOutput": "Ebro"},
        {"Question": ASKED, "Answer": "Ebro"},
        {"user_input": ASKED, "response": "Tagus", "reference": "Ebro"},
        {"question": ASKED, "answer": "Tagus", "ground_truth": "Ebro"},
        {"input": ASKED, "actual_output": "Tagus", "expected_output": "Ebro"},
        {"instruction": ASKED, "input": "", "output": "Ebro"},
        {"input": ASKED, "expected": "Ebro", "metadata": {"reference": "Ebro"}, "output": "Tagus"},
        {"prompt": chat(ASKED, "Ebro"), "ideal": ["Ebro"]},
        {"inputs": {"messages": chat(ASKED, "Ebro")}, "target": ["Ebro"]},
        {"input": ASKED, "expected": "Ebro", "gold_label": "Ebro", "category": "Ebro", "target": "Ebro"},
        {"input": ASKED, "expected": "Ebro", "vars": {"answer": "Ebro"}, "chat": chat(ASKED, "Ebro")},
        {"input": ASKED, "expected": "Ebro", "metadata": '{"river": "Ebro", "log": [{"output": "Tagus"}]}'},
        {"input": ASKED, "expected": "Ebro", "attributes": {"output.value": "Tagus", "app.river": "Ebro"}},
    ],
)
def test_the_reference_is_graded_against_and_never_sent(row):
    [imported] = parse(lines([row]))
    for case in (imported, {"id": "as-stored-before", "enabled": True, **row}):
        request, trace = target_request(case), case_trace(case)
        assert "Ebro" not in json.dumps(request) and "Tagus" not in json.dumps(request)
        assert trace.expected == "Ebro"
        assert request.get("messages", chat(request.get("input"))) == chat(ASKED)


@pytest.mark.parametrize("reference", [{}, {"expected": "B"}])
@pytest.mark.parametrize(
    "column", ["Lösung", "col_3", "y", "a", "query", "correct_option", "labels", "metadata", "contexts_gold"]
)
def test_a_column_that_nothing_identifies_is_kept_for_graders_and_not_sent(column, reference):
    [case] = parse(lines([{"question": ASKED, column: "It is the Ebro", **reference}]))
    assert target_request(case) == {"id": case["id"], "enabled": True, "input": ASKED, "question": ASKED}
    assert case_trace(case).attributes[column] == "It is the Ebro" and unsent_keys([case]) == [column]


def test_columns_that_are_named_or_are_the_only_request_are_sent():
    sheet = "input,Land,tone,note\nWo?,Peru,dry,Lima\n"
    [plain], [case] = mapped(sheet, "a.csv"), mapped(sheet, "a.csv", "send=Land, tone")
    assert target_request(case) == target_request(plain) | {"Land": "Peru", "tone": "dry"}
    assert target_request(mapped(sheet, "a.csv", "send=LAND")[0])["LAND"] == "Peru"
    _, blank = mapped("input,expected,note\nWo?,Lima,in Peru\n,Quito,in Ecuador\n", "a.csv")
    assert "note" not in target_request(blank)
    assert target_request(parse(lines([{"land": "Peru", "expected": "Lima"}]))[0])["land"] == "Peru"
    with pytest.raises(BadInput, match="no row has 'lnad'"):
        mapped(sheet, "a.csv", "send=lnad,tone")


def test_a_questions_options_and_context_stay_whole():
    kept = {
        "choices": ["Ebro", "Tagus"],
        "options": {"A": "Ebro"},
        "A": "Ebro",
        "B": "Tagus",
        "context": "The Ebro is.",
    }
    kept |= {"metadata": {"options": {"A": "Ebro"}, "premium": True}, "history": chat("Hi", "Hello")}
    [case] = parse(lines([{"question": ASKED, "answer": "Ebro", "send": ["metadata"], **kept}]))
    request = target_request(case)
    assert kept.items() <= request.items() and request["documents"] == ["The Ebro is."]


@pytest.mark.parametrize(
    ("fields", "before", "after"),
    [
        ({"A": "Ebro", "B": "Tagus"}, [], "\n\nA: Ebro\nB: Tagus"),
        ({"options": ["Ebro", "Tagus"]}, [], "\n\nA) Ebro\nB) Tagus"),
        ({"language": "French", "gold": "Ebro", "send": "language"}, [], "\n\nlanguage: French"),
        ({"system_prompt": "Help.", "chat_history": chat("Hi", "Hello")}, SESSION[:3], ""),
        ({"attributes": {"plan": "pro", "expected": "B"}}, [], '\n\nattributes: {"plan":"pro"}'),
        ({"category": "rivers", "user_id": "u"}, [], ""),
        (
            {"category": "rivers", "user_id": "u", "send": "Category,user_id"},
            [],
            "\n\ncategory: rivers\nuser_id: u",
        ),
        ({"attributes": {"plan": "pro"}, "source": {"trace_id": "t"}}, [], ""),
        (
            {"attributes": {"plan": "pro"}, "source": {"trace_id": "t"}, "send": "attributes"},
            [],
            '\n\nattributes: {"plan":"pro"}',
        ),
    ],
)
async def test_a_model_is_shown_what_any_other_target_is_sent(fields, before, after):
    async def ask(messages, tools):
        return ModelStep(text=json.dumps(messages))

    [case] = parse(lines([{"question": ASKED, "answer": "A", **fields}]))
    answer = await replaying_agent(partial(run_agent, ask, "m", None, None))(case)
    assert json.loads(answer.record["output"]) == [*before, *chat(ASKED + after)]


@pytest.mark.parametrize(("column", "reference"), [("Response", {"expected": "ok"}), ("target", {})])
def test_a_key_that_would_not_be_sent_cannot_be_named(column, reference):
    sheet = lines([{"input": "Mark this", column: "7", **reference}])
    with pytest.raises(BadInput, match=f"--map given={column}"):
        mapped(sheet, "a.jsonl", f"send={column}")
    [case] = mapped(sheet, "a.jsonl", f"given={column}", "send=given")
    assert target_request(case)["given"] == "7"


@pytest.mark.parametrize(
    ("listed", "answers"),
    [
        ([{"river": "Ebro"}, {"river": "Tagus"}, {"river": "Ebro"}], [{"river": "Ebro"}, {"river": "Tagus"}]),
        ([[1, 2], [2, 1], None], [[1, 2], [2, 1], None]),
        (
            [{"text": "Ebro", "answer_start": 4}, {"text": "the Ebro", "answer_start": 0}],
            ["Ebro", "the Ebro"],
        ),
    ],
)
def test_right_answers_may_be_of_any_type(listed, answers):
    assert right_answers(parse(lines([{"input": ASKED, "right_answers": listed}]))[0]) == answers


def test_a_list_of_right_answers_counts_beside_or_after_one_reference():
    [case] = parse(lines([{"input": ASKED, "expected": "Tajo", "right_answers": ["Tagus", "Tajo"]}]))
    assert right_answers(case) == ["Tajo", "Tagus"]
    assert right_answers(edited_case(case, {"right_answers": ["Ebro", "Iber"]})) == ["Ebro", "Iber"]
    assert right_answers(edited_case(case, {"expected": "Tagus"})) == []


async def test_a_model_is_shown_the_choices():
    async def ask(messages, tools):
        return ModelStep(text=messages[-1]["content"])

    [case] = parse(lines([{"input": ASKED, "choices": ["Ebro", "Tagus"], "target": "A"}]))
    answer = await replaying_agent(partial(run_agent, ask, "m", None, None))(case)
    assert answer.record["output"] == f"{ASKED}\n\nA) Ebro\nB) Tagus"


@pytest.mark.parametrize("row", [{"turns": ["Hi", ASKED], "messages": SESSION}, {"turns": SESSION}])
async def test_a_session_starts_without_its_recorded_answers(row):
    sent = []

    async def application(request):
        sent.append(request["messages"])
        return Answer({"output": "new"})

    await replaying(application)(*parse(lines([row])))
    assert sent == [[SESSION[0], *chat("Hi")], [SESSION[0], *chat("Hi", "new", ASKED)]]


async def test_old_answers_stay_out_of_attributes_and_recordings():
    first, last = "Welcome to the river hotline!", 'It is the "Tagus",\nwhich flows to Lisbon.'
    calls = [
        {"name": "atlas", "arguments": {"q": ASKED}, "result": "…"},
        {"name": "send", "arguments": {"text": first}, "result": "sent"},
        {"name": "moderate", "arguments": json.dumps({"parts": [f"Check: {last}"]}), "result": "fine"},
    ]
    attributes = {"preview": last[:25] + "...", "log": json.dumps([{"said": first}]), "tenant": "a"}
    case = stored(turns=["Hi", ASKED], tool_calls=calls, attributes=attributes)
    case["source"] |= {"output": last, "earlier_outputs": [first]}
    request = target_request(case, recordings=True)
    assert "Tagus" not in json.dumps(request) and "hotline" not in json.dumps(request)
    assert ([call["name"] for call in request["tool_calls"]], request["attributes"]["tenant"]) == (
        ["atlas"],
        "a",
    )

    async def agent(request):
        assert len(request["tool_calls"]) == 3
        return Answer({"output": "new"})

    assert not (await replaying_agent(agent)(case)).problem


def test_history_and_other_keys_stay():
    case = {"id": "a", "messages": chat("Is 2 even?", "yes"), "input": "Is 4 even?", "target": "fr"}
    request = target_request(case | {"expected": "yes", "send": "target"})
    assert (request["messages"], request["target"]) == (chat("Is 2 even?", "yes", "Is 4 even?"), "fr")


@pytest.mark.parametrize("ending", [(), ("Tagus", "Thanks, bye!")])
def test_an_edited_input_is_what_is_asked(ending):
    case = stored(input=ASKED, messages=chat("Hi", "Hello", ASKED, *ending))
    assert target_request(case)["messages"] == chat("Hi", "Hello", ASKED)
    for edited in (edited_case(case, {"input": "And in Peru?"}), case | {"input": "And in Peru?"}):
        assert target_request(edited)["messages"] == chat("Hi", "Hello", "And in Peru?")
    assert (
        target_request(edited_case(case, {"input": "Longest river"}))["messages"][-1]
        == chat("Longest river")[0]
    )


def test_an_edit_keeps_the_template_around_the_request():
    case = stored(input={"question": ASKED}, messages=chat(f"Use the atlas. {ASKED}"))
    edited = edited_case(case, {"input": {"question": "Shortest?"}})
    assert target_request(edited)["messages"] == chat("Use the atlas. Shortest?")


def test_an_earlier_versions_calls_get_ids_and_its_answer_stays_behind():
    history = [
        {"role": "user", "content": "Hi"},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"name": "who", "arguments": {}, "result": None}],
        },
        {"role": "tool", "content": "Bo"},
        *chat(ASKED),
    ]
    calls = [{"name": "atlas", "result": "…"}, {"name": "final_answer", "arguments": {"answer": "Tagus"}}]
    case = stored(
        input=ASKED, messages=history, tool_calls=calls, attributes={"said": "Tagus", "tenant": "a"}
    )
    request = target_request(case, recordings=True)
    assert request["messages"][1:3] == [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [
                {"id": "call_1", "type": "function", "function": {"name": "who", "arguments": "{}"}}
            ],
        },
        {"role": "tool", "tool_call_id": "call_1", "content": "Bo"},
    ]
    assert "Tagus" not in json.dumps(request) and request["attributes"] == {"tenant": "a"}
    assert [call["name"] for call in request["tool_calls"]] == ["atlas"]
    assert "tool_calls" not in target_request(case)


ids = st.sampled_from([None, "a", "b", "no spaces"])
calls = st.lists(
    st.builds(lambda id: {"id": id, "function": {"name": "f", "arguments": "{}"}}, ids), max_size=2
)
messages = st.one_of(
    st.just({"role": "user", "content": "q"}),
    st.builds(lambda made: {"role": "assistant", "content": "a", "tool_calls": made}, calls),
    st.builds(lambda id: {"role": "tool", "tool_call_id": id, "content": "r"}, ids),
)


@given(st.lists(messages, max_size=8))
def test_every_call_has_its_own_id_and_is_answered_at_once(conversation):
    waiting, seen = [], set()
    for message in openai_messages(parse_turns(conversation)):
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            assert len(seen | set(waiting)) == len(seen) + len(waiting)
            seen.update(waiting)
    assert not waiting


def mapped(text, name, *pairs):
    return read_cases(file_rows(io.BytesIO(text.encode()), name, pairs))


def test_other_columns_are_mapped():
    sheet = "Spring quiz\nNr;Frage;Die Antwort\n1;Wo?;Hier\n"
    assert mapped(sheet, "quiz.csv", "id=nr", "input=Frage", "expected=die antwort") == [
        {"id": "1", "input": "Wo?", "expected": "Hier", "enabled": True}
    ]
    row = {"vars": {"q": ASKED, "gold": "Ebro"}, "messages": chat(ASKED, "Ebro")}
    for path in ("$.vars.gold", "$.messages[-1].content"):
        assert mapped(lines([row]), "a.jsonl", "input=$.vars.q", f"expected={path}")[0]["expected"] == "Ebro"
    [case] = mapped(lines([row]), "a.jsonl", "input=$.vars.q", "expected=$.vars.gold")
    assert "Ebro" not in json.dumps(target_request(case))
    [case] = mapped(lines([row]), "a.jsonl", "input=$.vars", "expected=$.vars.gold")
    assert case["input"] == {"q": ASKED}
    with pytest.raises(BadInput, match=r"no row has 'Fraeg'.*Nr, Frage, Die Antwort"):
        mapped(sheet, "quiz.csv", "input=Fraeg")


def test_a_repeated_row_counts_once_and_repeated_outputs_are_trials():
    assert len(parse(lines([{"input": "a"}, {"input": "a"}, {"input": "b"}]))) == 2
    rows = [
        ("f:1", {"id": "a", "output": "x", "trial": "1"}),
        ("f:2", {"id": "a", "output": "y", "trial": 0}),
    ]
    assert [record["output"] for record in read_outputs(rows).values()] == ["y", "x"]
    with pytest.raises(BadInput, match="number its `trial`"):
        read_outputs([*rows, ("f:3", {"id": "a", "output": "z"})])


def test_reading_a_case_puts_no_withheld_key_among_its_attributes():
    [case] = parse(lines([{"input": ASKED, "attributes": {"plan": "pro"}, "gold": "Ebro"}]))
    assert case_trace(case).attributes == {"plan": "pro", "gold": "Ebro"}
    assert target_request(case, recordings=True)["attributes"] == {"plan": "pro"}


LONG = "It is the Ebro, which runs east."


def sent_for(recordings=False, **fields):
    return target_request(checked_case({"id": "a", **fields}), recordings)


@pytest.mark.parametrize(
    ("expected", "telling"),
    [
        ("Ebro", {"hint": "ebro", "rivers": ["Ebro"], "aliases": ["Ebro", "Río Ebro"]}),
        (4, {"gold": 4}),
        (True, {"label": True}),
        (LONG, {"note": f"Reference: {LONG}", "checked": ["by Ana", LONG]}),
    ],
)
def test_attributes_give_the_reference_in_no_form(expected, telling):
    needed = {
        "max_results": 4,
        "intents": ["Ebro", "Tajo"],
        "stream": True,
        "choices": ["Ebro", "Tajo"],
        "context": f"Rivers: {LONG}",
        "page": f"Spain has many rivers, and one is the longest of them all. {LONG}",
    }
    assert sent_for(input=ASKED, expected=expected, attributes=telling | needed)["attributes"] == needed


@pytest.mark.parametrize(
    "fields",
    [
        {"input": ASKED, "actual_output": LONG},
        {"input": ASKED, "Response": LONG, "history": chat(ASKED, LONG)},
        {"input": ASKED, "response": LONG, "history": [["Hi", "Hello"], [ASKED, LONG]]},
        {"messages": chat(ASKED, LONG)},
        {"input": chat(ASKED, LONG)},
        {"turns": chat("Hi", LONG, ASKED, "Ebro")},
        {"input": ASKED, "source": {"trace_id": "t", "output": f"Hm. {LONG.upper()}"}},
    ],
)
def test_an_old_answer_is_withheld_wherever_the_case_records_it(fields):
    calls = [{"name": "reply", "arguments": {"text": LONG}}, {"name": "find", "arguments": {"q": "Tajo"}}]
    sent = sent_for(True, **fields, expected="Tajo", attributes={"last": LONG, "tier": 1}, tool_calls=calls)
    assert LONG not in json.dumps(sent)
    assert (sent["attributes"], [call["name"] for call in sent["tool_calls"]]) == ({"tier": 1}, ["find"])
