import gc

import psutil
import pytest

from tests.support.graders import grader, rebuilt, trace
from tests.support.waiting import eventually
from tracegrade.core.errors import BadInput
from tracegrade.core.traces.model import Message

CHECKS = """\
import os, sys

def obey(trace):
    print("noise", trace["output"])
    return eval(trace["output"])

def stubborn(trace):
    while trace["output"] == "spin":
        try:
            sum(range(10**12))
        except BaseException:
            pass
    return True

async def is_short(value):
    return len(value) < 3
"""


@pytest.fixture
def build(tmp_path):
    (tmp_path / "checks.py").write_text(CHECKS)
    return lambda keys: grader(f"{{type: python, {keys}}}", directory=tmp_path)


def test_results_become_verdicts(build):
    obey = build("function: 'checks:obey', timeout: 60s")
    for result, verdict, score in [
        ("True", "pass", 1),
        ("False, 'too long'", "fail", 0),
        ("None", "unknown", None),
        ("{'verdict': 'pass', 'score': 0.5}", "pass", 0.5),
        ("{'verdict': 'pass', 'score': float('nan')}", "error", None),
        ("'yes'", "error", None),
        ("1", "pass", 1),
        ("0.25", "fail", 0.25),
        ("7", "error", None),
        ("{'score': 0.75, 'reason': 'close'}", "pass", 0.75),
        ("{'score': None}", "unknown", None),
        ("{'verdict': 'fail', 'score': 0.9}", "fail", 0.9),
        ("{'verdict': 'pass', 'score': 0.9, 'value': 42, 'label': ['own']}", "pass", 0.9),
        ("{'verdict': False, 'error': 'no total', 'label': 'pass'}", "fail", 0),
        ("{'verdict': 'fail', 'score': True}", "fail", 1),
        ("{'score': 0.9, 'error': 'timed out'}", "error", None),
        ("{'verdict': 'good', 'score': 0.9}", "error", None),
        ("'unknown', 'no idea'", "unknown", None),
        ("[True]", "error", None),
        ("{'ok': True}", "error", None),
        ("sys.exit(0)", "error", None),
        ("os._exit(0)", "error", None),
        ("True", "pass", 1),
    ]:
        got = obey.grade(trace(output=result))
        assert (got.verdict, got.score) == (verdict, score), result
    raised = obey.grade(trace(output="int('private')"))
    assert (raised.verdict, raised.explanation) == ("error", "the function raised ValueError at line 5")
    assert obey.grade(trace()).verdict == "unknown"


def test_of_chooses_the_argument(build):
    assert (
        build("function: checks.is_short, of: input, timeout: 60s").grade(trace(input="ab")).verdict == "pass"
    )


def test_a_runaway_is_ended_and_then_rationed(build):
    stubborn = build("function: 'checks:stubborn', timeout: 300ms")
    assert "past its 0.3 s limit" in stubborn.grade(trace(output="spin")).explanation
    assert stubborn.grade(trace(output="fine")).verdict == "pass"
    verdicts = [stubborn.grade(trace(output="spin")) for _ in range(200)]
    assert {verdict.verdict for verdict in verdicts} == {"error"}
    assert sum(verdict.explanation.startswith("not run") for verdict in verdicts) >= 190


def test_a_few_traces_that_crash_it_cost_no_other_its_verdict(build):
    obey = build("function: 'checks:obey', timeout: 60s, concurrency: 1")
    outputs = ["True"] * 100 + ["os._exit(1)"] * 6 + ["True"] * 100
    verdicts = [obey.grade(trace(output=output)).verdict for output in outputs]
    assert verdicts == ["pass"] * 100 + ["error"] * 6 + ["pass"] * 100


def test_the_child_ends_with_its_grader(build):
    before = set(psutil.Process().children())
    obey = build("function: 'checks:obey'")
    obey.start()
    (child,) = set(psutil.Process().children()) - before
    del obey
    gc.collect()
    assert not child.is_running()


def test_a_version_runs_the_source_it_was_made_from(build, tmp_path):
    old = build("function: 'checks:obey', timeout: 60s")
    (tmp_path / "checks.py").write_text("def obey(trace): return False")
    new, stored = build("function: 'checks:obey', timeout: 60s"), rebuilt(old.spec)
    assert stored.version == old.version != new.version
    assert [each.grade(trace(output="True")).verdict for each in (old, stored, new)] == [
        "pass",
        "pass",
        "fail",
    ]


def test_a_module_in_a_package_imports_its_neighbours(build, tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/limits.py").write_text("LONGEST = 3")
    (tmp_path / "rules/size.py").write_text(
        "from .limits import LONGEST\ndef fits(v): return len(v) <= LONGEST"
    )
    assert build("function: 'rules.size:fits', of: output").grade(trace(output="abcd")).verdict == "fail"


def test_a_function_that_cannot_be_loaded_is_named(build, tmp_path):
    (tmp_path / "typo.py").write_text("def f(:")
    (tmp_path / "needy.py").write_text("import not_installed\ndef f(trace): ...")
    for function, message in [
        ("nowhere:f", "no Python module"),
        ("checks:f", "not define"),
        ("typo:f", "line 1"),
    ]:
        with pytest.raises(BadInput, match=message):
            build(f"function: '{function}'")
    needy = build("function: 'needy:f'")
    assert needy.grade(trace(output="x")).verdict == "error"
    with pytest.raises(BadInput, match="not_installed"):
        needy.start()


def test_numbers_and_labels(build):
    measured = build("function: 'checks:obey', returns: number, timeout: 60s")
    assert measured.yields == "number"
    got = [measured.grade(trace(output=result)) for result in ("-3.5", "{'value': 0}", "None", "'a'", "True")]
    assert [(each.verdict, each.value) for each in got] == [
        ("pass", -3.5),
        ("pass", 0),
        ("unknown", None),
        ("error", None),
        ("error", None),
    ]
    assert build("function: 'checks:obey', returns: label").yields == "label"
    rated = build("function: 'checks:obey', returns: label, failing: rude, timeout: 60s")
    got = [rated.grade(trace(output=result)) for result in ("'rude'", "'fail'", "3")]
    assert rated.yields == "pass_fail"
    assert [(each.verdict, each.label) for each in got] == [
        ("fail", "rude"),
        ("pass", "fail"),
        ("error", None),
    ]
    strict = build("function: 'checks:obey', threshold: 0.9, timeout: 60s")
    assert [strict.grade(trace(output=score)).verdict for score in ("0.89", "0.9")] == ["fail", "pass"]
    with pytest.raises(BadInput, match="returns: label"):
        build("function: 'checks:obey', failing: rude")


def test_memory_is_limited_and_a_leak_blames_no_trace(build):
    obey = build("function: 'checks:obey', memory: 64MiB, timeout: 60s, concurrency: 1")
    greedy = obey.grade(trace(output="(b'x' * 2**27, __import__('time').sleep(30))"))
    assert (greedy.verdict, greedy.explanation) == ("error", "checks:obey went past its 64 MiB memory limit")
    leak = "vars(os).setdefault('kept', []).append(b'x' * 2**24) or __import__('time').sleep(0.03) or True"
    assert {obey.grade(trace(output=leak)).verdict for _ in range(8)} == {"pass"}


def processes_used(obey, work, calls):
    futures = [obey.submit(trace(output=f"({work}) and 0 or os.getpid()")) for _ in range(calls)]
    return len({future.result().value for future in futures})


def test_calls_that_wait_run_side_by_side_and_calls_that_compute_do_not(build):
    waiting = build("function: 'checks:obey', returns: number, timeout: 60s, concurrency: 3")
    assert processes_used(waiting, "__import__('time').sleep(0.1)", 12) == 3
    computing = build("function: 'checks:obey', returns: number, timeout: 2s")
    clock = "__import__('time').process_time"
    spin = f"(lambda clock, began: any(clock() > began + 0.6 for _ in iter(int, 1)))({clock}, {clock}())"
    eventually(lambda: "ran past" not in (computing.grade(trace(output=spin)).explanation or ""))
    assert processes_used(computing, "__import__('time').sleep(0.05)", 4) == 1


def test_no_way_of_reading_a_missing_field_passes(build):
    obey = build("function: 'checks:obey', timeout: 60s")
    model = "__import__('pydantic').create_model('T', tool_calls=(list, ...))"

    def verdict(expression):
        messages = [Message("assistant", "Done.")]
        return obey.grade(trace(output=expression, messages=messages, gaps={"tool_calls": "lost"})).verdict

    for expression in [
        "not trace['tool_calls']",
        "not trace.pop('tool_calls')",
        "not trace.setdefault('tool_calls', [])",
        "dict(trace)['tool_calls'] == []",
        "len(trace.copy()['tool_calls']) == 0",
        "not __import__('copy').deepcopy(trace)['tool_calls']",
        "(lambda tool_calls, **rest: all(call['name'] != 'refund' for call in tool_calls))(**trace)",
        "not __import__('types').SimpleNamespace(**trace).tool_calls",
        "all(not value for key, value in trace.items() if key == 'tool_calls')",
        "'delete' + '_user' not in __import__('json').dumps(trace)",
        "'delete' + '_user' not in str(trace)",
        f"not {model}.model_validate(trace).tool_calls",
        "not any(message.get('tool_calls') for message in trace['messages'])",
        "not any('tool_calls' in message for message in trace['messages'])",
    ]:
        assert verdict(expression) == "unknown", expression
    for expression in [
        "bool(__import__('types').SimpleNamespace(**trace).output)",
        "bool(__import__('copy').deepcopy(trace)['output'])",
        "trace['messages'][0]['content'] == 'Done.'",
        "trace['tool_calls'] == [] and 'tool_calls' in trace['gaps']",
        "bool(trace['gaps'] and __import__('json').dumps(trace))",
    ]:
        assert verdict(expression) == "pass", expression
