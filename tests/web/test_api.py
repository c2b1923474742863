"""The JSON API against its OpenAPI document and its manual."""

import json
import re
from pathlib import Path

import pytest
from fastapi.openapi.models import OpenAPI
from jsonschema import Draft202012Validator


@pytest.fixture(scope="module")
def document(world):
    return world.api("/api/openapi.json")


def test_the_document_is_well_formed_and_declares_the_token(document):
    OpenAPI.model_validate(document)
    schemas = document["components"]["schemas"]
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) <= schemas.keys()
    ids = [operation["operationId"] for path in document["paths"].values() for operation in path.values()]
    assert len(ids) == len(set(ids))
    [[scheme]] = document["security"]
    assert document["components"]["securitySchemes"][scheme] == {"type": "http", "scheme": "bearer"}


def test_every_list_is_paged(world, document):
    given = {"name": "golden", "run_id": "v1", "grader": "grounded", "incident_id": world.incident()["id"]}
    checked = 0
    for template, operations in document["paths"].items():
        parameters = operations.get("get", {}).get("parameters", [])
        needs = {parameter["name"] for parameter in parameters if parameter["required"]}
        if "get" not in operations or not template.startswith("/api/") or needs - given.keys():
            continue
        if not template.endswith("/export") and isinstance(
            whole := world.api(path := template.format(**given)), list
        ):
            assert {"limit", "offset"} <= {parameter["name"] for parameter in parameters}, path
            assert world.api(f"{path}?limit=1&offset=1") == whole[1:2], path
            checked += 1
    assert checked >= 10


def test_the_manual_lists_every_endpoint(document):
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
    listed = set(re.findall(r"^\| `([A-Z]+) (/\S*)`", manual, re.M))
    assert listed == {
        (method.upper(), path) for path, methods in document["paths"].items() for method in methods
    }


def test_every_operation_describes_its_answers(document):
    def says_something(schema):
        if "anyOf" in schema:
            return all(map(says_something, schema["anyOf"]))
        if schema.get("type") == "array":
            return says_something(schema.get("items", {}))
        return "$ref" in schema or "properties" in schema or schema.get("type") == "string"

    undescribed = [
        (method, path, status)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
        for status, response in operation["responses"].items()
        for media in response.get("content", {"": {}}).values()
        if status != "204" and not says_something(media.get("schema", {}))
    ]
    assert not undescribed
