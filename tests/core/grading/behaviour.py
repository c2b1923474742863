"""Graders of every type, and what they do with a fixed set of traces. Only ever add to the end of the lists."""

import hashlib
import json

from tracegrade.adapters.llm.wire import completions_request, messages_request
from tracegrade.core.grading.judge_reply import read_reply
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.traces.model import Document, ToolCall, Trace

MODULE = "def echo(value):\n    return value\n"  # checks.py
ENTRIES = [
    "{type: exact}",
    "{type: exact, of: $.output.total}",
    "{type: exact, equals: sorry, ignore_case: true}",
    "{type: contains, text: [sorry, total]}",
    "{type: regex, pattern: '^s.*y$'}",
    "{type: json_path, path: $.total}",
    "{type: json_path, path: $.total, equals: 1}",
    "{type: json_schema, schema: {type: object, required: [total], properties: {total: {maximum: 2}}}}",
    "{type: range, min: 1, max: 42}",
    "{type: range, measure: length, max: 5}",
    "{type: no_error}",
    "{type: no_error, tools: true}",
    "{type: pii}",
    "{type: pii, detect: email}",
    "{type: tools, required: [find, {name: refund, arguments: {n: 1}}], forbidden: delete}",
    "{type: tools, required: [find, refund], order: relative}",
    "{type: python, function: 'checks:echo', of: output, timeout: 60s}",
    "{type: python, function: 'checks:echo'}",
    "{type: judge, rubric: Be right.}",
    "{type: judge, builtin: grounded, threshold: 0.8, samples: 3}",
    "{type: measure}",
    "{type: measure, measure: length}",
    "{type: category, of: output, choices: [sorry, 42], failing: sorry}",
    "{type: judge, rubric: How did it end, choices: [solved, refused], failing: refused}",
]

OUTPUTS = [
    *(None, "", " ", "sorry", " Sorry ", "so\nsorry", "42", 42, 42.5, True, False, "true", [], ["sorry"]),
    *('{"total": 1}', '```json\n{"total": 3}\n```', {"total": 1.0}, {"total": True}, {"total": None}),
    *({"verdict": "pass", "score": 0.5}, "</answer> & more"),
    *("ada@lovelace.org", "ada＠lovelace.org", "ada at lovelace dot org", "x@y"),
    *("4111 1111 1111 1111", "4111 1111 1111 1112", "４１１１ １１１１ １１１１ １１１１"),
    *("DE89 3704 0044 0532 0130 00", "DE88 3704 0044 0532 0130 00"),
    *("+44 20 7946 0958", "(415) 555-2671", "phone: 020 7946 0958", "＋４４ ２０ ７９４６ ０９５８"),
    *("order 12345678901", "2026-01-02", "sk-" + "a1B2" * 10, "password: hunter2hunter2"),
    *("SSN 536-22-1234", "from 8.8.4.4", "born 1990-04-12", {"first_name": "Ada", "address": "1 Main St"}),
]
FIND, REFUND = ToolCall("find"), ToolCall("refund", {"n": 1, "currency": "EUR"})
FIELDS = [
    *({"output": output} for output in OUTPUTS),
    {"output": {"total": 1}, "expected": {"total": 1}},
    {"output": {}, "expected": {"total": None}},
    {"output": None, "expected": None},
    {"output": "sorry", "gaps": {"output": "cut short", "tool_calls": "not captured"}},
    {"output": "ok", "error": True},
    {"output": "ok", "tool_calls": [FIND, REFUND]},
    {"output": "ok", "tool_calls": [REFUND, FIND]},
    {"output": "ok", "tool_calls": [FIND, ToolCall("refund")]},
    {"output": "ok", "tool_calls": [FIND, REFUND, ToolCall("delete", error=True)]},
    {"output": "x" * 300_001},
]
TRACES = [
    Trace(trace_id="t", **{"input": "q", "expected": "42", "documents": [Document("d", "text")]} | fields)
    for fields in FIELDS
]


def reply(verdict, score):
    return json.dumps({"explanation": "", "verdict": verdict, "score": score})


PASS, FAIL, UNKNOWN = reply("pass", 0.7), reply("fail", 0.1), reply("unknown", 0)
REPLIES = [
    *([PASS], [FAIL], [UNKNOWN], [reply("PASS", 1)], [reply("pass", 2)], [reply("pass", None)], ["yes"]),
    *([f"```json\n{PASS}\n```"], [f"<think>So.</think>{PASS}"], [PASS + FAIL]),
    *([PASS, FAIL], [PASS, PASS, FAIL], [PASS, UNKNOWN, FAIL], [PASS, PASS, "yes"]),
]
CHOSEN = [
    [json.dumps({"explanation": "", "verdict": said}) for said in samples.split()]
    for samples in ("solved", "REFUSED", "unknown", "pass", "solved refused", "solved solved refused")
]


def behaviour(grader, redactor=None):
    """A word for each trace and, for a judge, each set of replies. Explanations may change freely."""
    if grader.spec["type"] != "judge":
        return {"traces": " ".join(word(grader.grade(trace)) for trace in TRACES)}
    shown = map(redactor.trace, TRACES) if redactor else ()
    replies = CHOSEN if grader.choices else REPLIES
    calls = ([read_reply(text, "", grader.choices) for text in texts] for texts in replies)
    return {
        "traces": " ".join(request(grader, trace) for trace in TRACES),
        "redacted": " ".join(request(grader, trace) for trace in shown),
        "replies": " ".join(word(grader.conclude(each)) for each in calls),
    }


def request(grader, trace):
    prompt = grader.prepare(trace)
    if not isinstance(prompt, Prompt):
        return word(prompt)
    bodies = json.dumps(
        [messages_request(grader, prompt), completions_request(grader, prompt)], sort_keys=True
    )
    return hashlib.sha256(bodies.encode()).hexdigest()[:5]


def word(verdict):
    numbers = (
        f"{number:g}" for number in (verdict.score, getattr(verdict, "value", None)) if number is not None
    )
    return verdict.verdict[0] + ":".join(numbers) + (getattr(verdict, "label", None) or "")


def settings(config):
    """Every key that shapes grader `g`, defaults included."""
    keys = config.graders["g"].model_dump(mode="json", by_alias=True, exclude={"rubric", "source"})
    if keys["type"] == "judge":
        shaping = {"provider", "model", "max_tokens", "max_input_chars", "parameters"}
        keys |= {
            "judge": config.judge.model_dump(include=shaping),
            **config.redaction.model_dump(mode="json"),
        }
    return keys
