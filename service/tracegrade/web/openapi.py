"""What FastAPI cannot see for itself: the tokens, which middleware checks, and the shapes of results and errors."""

from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi import FastAPI

from tracegrade.web.results import ERROR_SCHEMA, RESULT_TYPE, result_types

_PUBLIC_TAG = "probes"
_RESULT_PREFIX = "result."  # keeps their names apart from those of request bodies
_REFERENCE = f"#/components/schemas/{_RESULT_PREFIX}{{name}}"
_ERROR_BODY = {
    "type": "object",
    "properties": {"error": {"type": "string"}, "message": {"type": "string", "description": "For OTLP."}},
    "minProperties": 1,
    "additionalProperties": False,
}
_ERROR = {
    "description": "A refusal or a failure. OTLP exports answer with a `google.rpc.Status` instead.",
    "content": {"application/json": {"schema": ERROR_SCHEMA}},
}


class DescribedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        document["security"] = [{"token": []}]
        components = document["components"]
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        components["schemas"]["Error"] = _ERROR_BODY
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        results, parts = msgspec.json.schema_components(result_types, ref_template=_REFERENCE)
        components["schemas"] |= {f"{_RESULT_PREFIX}{name}": part for name, part in parts.items()}
        for path in document["paths"].values():
            for operation in path.values():
                operation["responses"].pop("422", None)  # bad input is a 400 here
                for response in operation["responses"].values():
                    for media in response.get("content", {}).values():
                        media["schema"] = _filled_in(media.get("schema", {}), results)
                if _PUBLIC_TAG in operation["tags"]:
                    operation["security"] = []
                else:
                    operation["responses"]["default"] = _ERROR
        return document


def _filled_in(schema: dict[str, Any], results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The schema, with each result's own in place of its marker."""
    if "anyOf" in schema:
        return {"anyOf": [_filled_in(option, results) for option in schema["anyOf"]]}
    return results[int(schema[RESULT_TYPE])] if RESULT_TYPE in schema else schema
