"""Generated requests against the API's own OpenAPI document. TRACEGRADE_TEST_EXAMPLES=200 looks harder."""

import os
from itertools import product

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.web.world import ADMIN

EXAMPLES = int(os.environ.get("TRACEGRADE_TEST_EXAMPLES", "8"))
CANARY = {"monitor": "support", "field": "model", "stable": "bot-small", "candidate": "bot-large"}
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def world(start_world):
    """One of its own, since these requests change and delete things."""
    with start_world() as started:
        yield started


@pytest.fixture(scope="module")
def operations(world):
    """By method and path: reads first and deletions last, so that each finds data."""
    schema = schemathesis.openapi.from_dict(world.api("/api/openapi.json"))
    found = [result.ok() for result in schema.get_all_operations()]
    found.sort(key=lambda operation: {"get": 0, "delete": 2}.get(operation.method.lower(), 1))
    return {operation.label: operation for operation in found}


@pytest.fixture(scope="module")
def names(world):
    """A value that exists, for each parameter that names something."""
    trace_id = world.incident()["trace_ids"][0]
    return {
        "monitor": "support",
        "grader": "grounded",
        "old": "grounded",
        "new": "stricter",
        "name": "golden",
        "case_id": "case-1",
        "run_id": "v2",
        "before": "v1",
        "after": "v2",
        "incident_id": world.incident()["id"],
        "trace_id": trace_id,
        "unit_id": trace_id,
        "hook": "start",
        **CANARY,
    }


@pytest.fixture(scope="module")
def send(world):
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        session.headers["Authorization"] = f"Bearer {ADMIN}"
        yield lambda case: case.call_and_validate(base_url=world.url, session=session, checks=CHECKS)


@pytest.fixture(scope="module")
def valid_case(names):
    """Generated requests seldom succeed, so these are written out."""
    trace, outputs = names["trace_id"], [{"id": "case-1", "output": "Fine."}]
    bodies = {
        "POST /v1/traces": {"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "no ids"}]}]}]},
        "POST /v1/logs": {},
        "POST /v1/records": [{"trace_id": "new", "input": "Hello", "output": "Hello"}, 7],
        "POST /v1/feedback": {"trace_id": trace, "score": 1},
        "POST /v1/evidence": {"scope": "agent", "kind": "heartbeat"},
        "POST /api/labels": {"trace_id": trace, "label": "fail", "grader": "no-apology"},
        "POST /api/review/{grader}": {"count": 1},
        "POST /api/series/{monitor}/{grader}/baseline": {"reason": "expected"},
        "POST /api/verdicts/labels": {
            "where": [f"trace_id={trace}"],
            "grader": "no-apology",
            "label_as": "fail",
        },
        "POST /api/verdicts/cases": {"where": [f"trace_id={trace}"], "dataset": "picked"},
        "POST /api/erasures": {"user": "nobody"},
        "POST /api/regrades": {"grader": "no-apology"},
        "POST /api/datasets/{name}/cases": {"trace_id": trace},
        "PATCH /api/datasets/{name}/cases": {"ids": ["case-1"], "set": {"category": "other"}},
        "POST /api/datasets/{name}/import": [{"id": "new", "input": "Hello"}],
        "POST /api/runs": {
            "dataset": "golden",
            "version": "v3",
            "graders": ["no-apology"],
            "outputs": outputs,
        },
        "POST /api/datasets/{name}/examples": {"unit_ids": [trace]},
        "POST /api/canaries": CANARY,
        "POST /api/canaries/flagger/{hook}": {
            "name": "a",
            "namespace": "b",
            "checksum": "c",
            "metadata": CANARY,
        },
        "POST /api/compare": {"before": "v1", "after": "v2", "judge": "stricter"},
        "POST /api/gate": {"run": "v2", "baseline": "v1"},
        "POST /api/releases": {"version": "v2", "override": "urgent", "by": "owner"},
    }

    def make(operation):
        label = operation.label
        values = names | {"format": "junit"} | ({"run_id": "v4"} if label.startswith("POST") else {})
        return operation.Case(
            path_parameters={one.name: values[one.name] for one in operation.path_parameters},
            query={
                one.name: values[one.name] for one in operation.query if one.is_required or one.name == "new"
            },
            **({"body": bodies[label], "media_type": "application/json"} if label in bodies else {}),
        )

    return make


def body_fields(operation):
    schema = operation.definition.raw["requestBody"]["content"]["application/json"]["schema"]
    if "$ref" in schema:
        schema = operation.schema.raw_schema["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    return schema.get("anyOf", [schema])[0].get("properties", {})


def test_each_operation_succeeds_with_the_answer_that_it_describes(
    world, operations, valid_case, send, subtests
):
    world.api("/api/review/grounded", {"count": 20})
    for item in world.api("/api/review/grounded?limit=12"):
        world.api("/api/labels", {"unit_id": item["unit_id"], "label": "pass", "grader": "grounded"})
    world.api("/api/releases", {"version": "v1"})
    world.api("/v1/records", [{"trace_id": "read", "input": "Hello", "output": "Hello"}, 7])
    world.api(
        "/api/runs", {"dataset": "golden", "version": "v4", "graders": ["no-apology"], "target": "slow"}
    )
    for label, operation in operations.items():
        if not label.startswith("DELETE"):  # the tests below need the data
            with subtests.test(label):
                reply = send(valid_case(operation))
                assert reply.status_code < 300, reply.text


def test_what_postgres_cannot_hold_is_no_server_error(operations, valid_case, send, subtests):
    """One field at a time, in a request that is otherwise good, so that the value reaches the query."""
    for label, operation in operations.items():
        fields = [("path_parameters", one.name) for one in operation.path_parameters]
        fields += [("query", one.name) for one in operation.query if one.name not in ("limit", "offset")]
        if isinstance(valid_case(operation).body, dict):
            fields += [("body", name) for name in body_fields(operation)]
        for (place, name), value in product(fields, ["a\x00b", 2**70, "a\ud800"]):
            if place == "body" or value != "a\ud800":  # only JSON can spell half a surrogate pair
                case = valid_case(operation)
                setattr(case, place, {**getattr(case, place), name: value})
                with subtests.test(f"{label} {name}={value!a}"):
                    send(case)


def test_no_generated_request_gets_a_server_error_or_an_undescribed_answer(operations, names, send, subtests):
    modes = schemathesis.GenerationMode
    for label, operation in operations.items():

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]), st.booleans())
        def check(case, makes_up_names):
            if not makes_up_names:
                case.path_parameters = {name: names[name] for name in case.path_parameters}
            send(case)

        with subtests.test(label):
            check()
