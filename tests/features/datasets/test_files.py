import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.features.datasets.support import (
    GRADERS,
    TESTER,
    answers,
    edit,
    everything_stored,
    export,
    lines,
    load,
    numbered,
    parse,
    run,
)
from tracegrade.core.cases.files import write_file
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.features.datasets.library import delete_dataset
from tracegrade.features.runs.history import open_case

AWKWARD = [
    "=1+1",
    "'=1",
    "''@a",
    " =1",
    "\t+x",
    "-5",
    "null",
    "json:1",
    "[1]",
    "{",
    "",
    " ",
    "a\r\nb",
    "a\x00",
    "007",
]
texts = st.sampled_from(AWKWARD) | st.text(max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(-1e9, 1e9) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
fields = st.fixed_dictionaries(
    {"input": values},
    optional={
        "expected": values,
        "category": texts,
        "=note": values,
        "count": values,
        "enabled": st.booleans(),
    },
)


@given(st.lists(fields, min_size=1, max_size=3), st.sampled_from(["jsonl", "json", "csv"]))
def test_an_export_imports_as_it_was(rows, format):
    cases = parse(lines({"id": f"-{number}", **row} for number, row in enumerate(rows)))
    written = write_file(cases, format)
    assert json.dumps(parse(written, f"cases.{format}"), sort_keys=True) == json.dumps(cases, sort_keys=True)
    if format == "csv":
        cells = [cell for row in csv.reader(io.StringIO(written.decode(), newline="")) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_a_spreadsheet_is_read_as_people_fill_it_in():
    sheet = (
        "\ufeffID;Input;Expected;Enabled;Graders\r\n7;2+2;4;TRUE;right, polite\r\n8;a;null;no;\r\n9;b;;;\r\n"
    )
    assert parse(sheet, "cases.csv") == [
        {"id": "7", "input": "2+2", "expected": "4", "enabled": True, "graders": ["right", "polite"]},
        {"id": "8", "input": "a", "expected": None, "enabled": False},
        {"id": "9", "input": "b", "enabled": True},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '{"id": 1, "input": "a"}\n{"id": "1", "input": "b"}',
            "cases.jsonl:2: this id '1' is also at cases.jsonl:1",
        ),
        ('{"input": "a"}\n{"input": \n', "cases.jsonl:2"),
        ('{"text": "a"}', "needs `input`.*--map"),
        ('{"input": "a", "enabled": "false"}', "true or false"),
        ('{"input": "a", "graders": "right"}', "list of grader names"),
        ('{"input": "a", "id": [1]}', "`id` is"),
        ('{"input": "a", "messages": 3}', "`messages`"),
        ("", "no cases"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, message):
    with pytest.raises(BadInput, match=message):
        parse(text)


async def test_versions_never_change_and_store_only_what_they_change(make_runtime):
    runtime = await make_runtime()
    await load(runtime, numbered(3))
    first = await export(runtime, "golden")
    assert (await load(runtime, numbered(3))).version == 1

    await edit(runtime, "golden", ["c1"], {"enabled": False, "note": "nul \x00"}, ["expected"])
    await load(runtime, [{"id": "new", "input": "x"}])
    assert (await load(runtime, numbered(1), replace=True)).version == 4

    assert await export(runtime, "golden", 1) == first
    third = await export(runtime, "golden", 3)
    assert [case["id"] for case in third] == ["c0", "c1", "c2", "new"]
    assert third[1] == {"id": "c1", "input": "question 1", "enabled": False, "note": "nul \x00"}
    assert await export(runtime, "golden") == first[:1]
    assert await runtime.db.fetchval("SELECT count(*) FROM cases") == 5
    with pytest.raises(NotFound, match="no version 5"):
        await export(runtime, "golden", 5)


async def test_deleting_a_dataset_takes_its_runs_and_nothing_else(make_runtime):
    runtime = await make_runtime(GRADERS)
    for name in ("zebra", "kept"):
        await load(runtime, numbered(1, note=name), name)
        await run(runtime, answers(name), dataset=name)
    await delete_dataset(runtime.db, "zebra", TESTER)
    await runtime.db.execute("DELETE FROM audit")
    assert "zebra" not in await everything_stored(runtime.db)
    assert (await open_case(runtime.db, "v1", "c0")).result.answer == {"output": "kept"}
