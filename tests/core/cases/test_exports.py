"""Exports to other tools. The slow tests install each tool, and load the export with it."""

import json
import os
import shutil
import sys

import pytest

from bench.peers.environments import PYDANTIC_EVALS, Peer
from tests.support.marks import slow
from tests.support.process import TOOLS, Server, run, tool
from tracegrade.core.cases.files import left_out, write_file
from tracegrade.core.cases.model import checked_case

INSPECT = Peer("inspect-ai", "0.3.299")
PROMPTFOO = "0.121.20"
TEXTS = [
    "Where is my order?",
    "{{ 6*7 }} {{input}} {{ tenant }} {{ env.PLANTED }}",
    "{% if 1 %}yes{% endif %} {# note #} {% endraw %} {{",
    "file://planted.txt",
    "package:planted:name",
    '{{ "quoted" }} \\ \\n "\nsecond line\tปลา 😀',
    "ends with a line break\n",
    '{"a": {"b": 1}}',
    "exec:planted",
    "first line\r\n{{ 6*7 }} {% open\n{# open",
    "file://planted.txt\u2028{{ 6*7 }}",
]
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"order": 7}'}}
HISTORY = [
    {"role": "user", "content": "Order 7?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "sent"},
    {"role": "assistant", "content": "It was sent."},
    {"role": "user", "content": "When?"},
]
PLAIN = [checked_case({"id": text, "input": text, "expected": text, "category": text}) for text in TEXTS]
STRUCTURE = {"b": ["{{ 6*7 }}", "file://planted.txt"], "a": {"$ref": "planted.txt"}}
RICH = [
    checked_case(fields)
    for fields in (
        {"id": "object", "input": STRUCTURE, "expected": STRUCTURE, "tenant": "acme", "send": "tenant"},
        {
            "id": "chat",
            "input": "When?",
            "messages": [*HISTORY, {"role": "assistant", "content": "THE OLD ANSWER"}],
            "documents": ["file://planted.txt", "two"],
            "file://planted.txt": "a withheld key",
            "source": {"trace_id": "t", "output": "THE OLD ANSWER"},
        },
        {"id": "off", "input": "DISABLED", "enabled": False},
    )
]


@pytest.mark.parametrize("format", ["promptfoo", "inspect", "pydantic-evals"])
def test_no_old_answer_or_disabled_case_is_exported(format):
    written = write_file(RICH, format).decode()
    assert "It was sent." in written
    assert "THE OLD ANSWER" not in written
    assert "DISABLED" not in written
    assert b"DISABLED" in write_file(RICH[2:], format, state="disabled")


def exported(fields, format):
    written = write_file([checked_case({"id": "a", **fields})], format)
    return json.loads(written)["cases"][0] if format == "pydantic-evals" else json.loads(written)


@pytest.mark.parametrize("format", ["promptfoo", "inspect", "pydantic-evals"])
def test_an_export_names_what_each_case_lost(format):
    whole = {"input": "Which river?", "expected": "Ebro", "category": "rivers"}
    assert exported(whole, format)["metadata"] == {"category": "rivers"}
    assert left_out([checked_case({"id": "a", **whole})], format) == []

    fields = whole | {"tone": "SECRET", "graders": ["g"], "attributes": {"gold_answer": "Ebro", "tier": 1}}
    row = exported(fields, format)
    assert row["metadata"]["not_exported"] == ["tone", "graders", "attributes.gold_answer"]
    assert "SECRET" not in json.dumps(row)
    cases = [checked_case({"id": "a", **fields}), RICH[2]]
    assert [line.partition(";")[0] for line in left_out(cases, format)] == [
        "left out: 1 case not enabled",
        f"not sent to {format}: tone",
        "left out: attributes.gold_answer, graders",
    ]
    assert left_out(cases, "jsonl") == []


def test_what_only_one_tool_cannot_hold_is_named_too():
    spaced = {"input": "q", "user tier": "gold", "send": ["user tier"]}
    assert exported(spaced, "promptfoo")["metadata"] == {"not_exported": ["user tier"]}
    assert exported(spaced, "inspect")["metadata"] == {"user tier": "gold"}
    parts = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    shown = {"input": {"form": 7}, "messages": [{"role": "user", "content": parts}]}
    assert exported(shown, "inspect")["metadata"] == {
        "input": {"form": 7},
        "not_exported": ["messages.image_url"],
    }


def test_a_pydantic_evals_case_is_checked_or_says_that_it_is_not():
    row = exported({"input": "q", "right_answers": ["Lima", "Cuzco"]}, "pydantic-evals")
    assert row["metadata"]["right_answers"] == ["Lima", "Cuzco"]
    assert "no evaluator" in row["metadata"]["unchecked"]
    assert left_out(SEVERAL, "pydantic-evals")[0].startswith("2 cases unchecked")
    assert exported({"input": "q", "expected": None}, "pydantic-evals")["evaluators"] == [
        {"Equals": {"value": None}}
    ]


def test_promptfoo_gets_templates_and_file_names_as_literals():
    tests = [json.loads(line) for line in write_file(PLAIN, "promptfoo").splitlines()]
    assert tests[0]["vars"] == {"input": "Where is my order?"}
    assert tests[1]["vars"]["input"].startswith(r'{{ "\{\{ 6*7 \}\} ')
    assert tests[3]["assert"] == [{"type": "equals", "value": '{{ "file://planted.txt" }}'}]
    assert tests[3]["metadata"] == {"category": "[file://planted.txt]"}


SEVERAL = [
    checked_case({"id": said, "input": said, "target": ["Lima", "{{ 1 }}", "Cuzco"]})
    for said in ("Cuzco", "Quito")
]
NOTHING = checked_case({"id": "null", "input": None, "documents": ["d"], "expected": None})


@slow
def test_promptfoo_runs_it_and_text_stays_text(tmp_path):
    prefix = TOOLS / f"peers/promptfoo-{PROMPTFOO}"
    if not (prefix / "installed").exists():
        shutil.rmtree(prefix, ignore_errors=True)  # npm does not repair an interrupted install
        quiet = ("--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts")
        run(tool("npm"), "install", "--prefix", prefix, *quiet, f"promptfoo@{PROMPTFOO}")
        (prefix / "installed").touch()
    (tmp_path / "planted.txt").write_text("LEAKED")
    (tmp_path / "cases.jsonl").write_bytes(write_file(PLAIN + RICH + SEVERAL, "promptfoo"))
    config = {"prompts": ["{{input}}"], "providers": ["echo"], "tests": "file://cases.jsonl"}
    (tmp_path / "promptfooconfig.json").write_text(json.dumps(config))
    switches = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    env = {f"PROMPTFOO_DISABLE_{name}": "1" for name in switches} | {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PLANTED": "LEAKED",
        "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0",
    }
    # Its telemetry reports that it is switched off, so its requests go to a server of our own.
    with Sink() as sink:
        env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://{sink.address}")
        options = ("--no-cache", "--no-write", "--output", "out.json")
        run(prefix / "node_modules/.bin/promptfoo", "eval", *options, cwd=tmp_path, env=env)
    printed = (tmp_path / "out.json").read_text()
    results = sorted(json.loads(printed)["results"]["results"], key=lambda result: result["testIdx"])
    assert "LEAKED" not in printed
    assert [results.pop()["success"] for _ in SEVERAL] == [False, True]
    outputs = [(result.get("response") or {}).get("output", result.get("error")) for result in results]
    assert outputs[: len(TEXTS)] == TEXTS
    assert [json.loads(outputs[-2]), outputs[-1], len(outputs)] == [STRUCTURE, "When?", len(TEXTS) + 2]
    assert [result.get("error") for result in results if not result["success"]] == []


class Sink(Server):
    """Refuses whatever it is asked as a proxy."""

    def command(self):
        return [
            sys.executable,
            "-m",
            "http.server",
            "--bind",
            "127.0.0.1",
            "--directory",
            self.folder,
            self.port,
        ]


@slow
def test_inspect_loads_it(tmp_path):
    (tmp_path / "cases.jsonl").write_bytes(write_file(PLAIN + RICH + SEVERAL[:1], "inspect"))
    script = (
        "from inspect_ai.dataset import json_dataset\n"
        "for sample in json_dataset('cases.jsonl'): print(sample.model_dump_json())"
    )
    printed = run(INSPECT.programs() / "python", "-c", script, cwd=tmp_path)
    *plain, structured, chat, several = map(json.loads, printed.strip().split("\n"))
    assert several["target"] == ["Lima", "{{ 1 }}", "Cuzco"]
    assert [(each["id"], each["input"], each["target"]) for each in plain] == [(text,) * 3 for text in TEXTS]
    assert (json.loads(structured["target"]), structured["metadata"]) == (STRUCTURE, {"tenant": "acme"})
    assert [message["role"] for message in chat["input"]] == [message["role"] for message in HISTORY]
    [call] = chat["input"][1]["tool_calls"]
    assert (call["function"], call["arguments"], chat["input"][2]["tool_call_id"]) == (
        "find",
        {"order": 7},
        "c1",
    )


@slow
@pytest.mark.parametrize(
    ("cases", "task"),
    [(PLAIN, "inputs"), (PLAIN + RICH + SEVERAL + [NOTHING], "inputs['input']")],
    ids=["bare", "rich"],
)
def test_pydantic_evals_runs_it(tmp_path, cases, task):
    (tmp_path / "cases.json").write_bytes(write_file(cases, "pydantic-evals"))
    script = (
        "import json; from pydantic_evals import Dataset\n"
        f"report = Dataset.from_file('cases.json').evaluate_sync(lambda inputs: {task}, progress=False)\n"
        "print(json.dumps({c.name: [a.value for a in c.assertions.values()] for c in report.cases}))"
    )
    passed = json.loads(run(PYDANTIC_EVALS.programs() / "python", "-c", script, cwd=tmp_path))
    assert passed == {case["id"]: [True] if "expected" in case else [] for case in cases if case["enabled"]}


def test_a_category_that_is_named_in_send_is_part_of_the_request():
    case = {"id": "a", "enabled": True, "input": "q", "category": "rivers", "send": "category"}
    assert json.loads(write_file([case], "promptfoo"))["vars"] == {"input": "q", "category": "rivers"}
