"""The `json_schema` grader, and JSON Schema validation that fetches nothing and matches in linear time."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Annotated, Any, Literal

import pydantic
from msgspec import UNSET
from pydantic import AfterValidator, JsonValue, ValidationInfo, model_validator

from tracegrade.core.config.document import DocumentError, YamlDocument
from tracegrade.core.grading.base import ValueSpec, failing, passing
from tracegrade.core.grading.fields import Field
from tracegrade.core.grading.host import read_named_file
from tracegrade.core.grading.values import as_json
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.traces.patterns import Pattern

_compiled = lru_cache(maxsize=1024)(Pattern)


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not _compiled(pattern).search(instance):
        yield ValidationError("no match")


def _pattern_properties(validator: Any, patterns: Any, instance: Any, schema: Any) -> Iterator[Exception]:
    for key in instance if isinstance(instance, dict) else ():
        for pattern, subschema in patterns.items():
            if _compiled(pattern).search(key):
                yield from validator.descend(instance[key], subschema, schema_path=pattern)


def _additional_properties(validator: Any, extra: Any, instance: Any, schema: Any) -> Iterator[Exception]:
    patterns = [_compiled(pattern) for pattern in schema.get("patternProperties", ())]
    for key in instance if isinstance(instance, dict) else ():
        if key not in schema.get("properties", ()) and not any(pattern.search(key) for pattern in patterns):
            yield from validator.descend(instance[key], extra)


# jsonschema runs these three on the backtracking `re` module.
_LINEAR_KEYWORDS = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
}


def _dialect(schema: dict[str, Any]) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, default=Draft202012Validator)


def _usable(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import SchemaError
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("`$schema` must be the address of a JSON Schema draft")
    try:
        _dialect(schema).check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema at {error.json_path}: {error.message}") from None
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, Registry().resolver_with_root(root))]
    keywords: set[str] = set()
    while pending:
        resource, resolver = pending.pop()
        pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
        if not isinstance(contents := resource.contents, dict):
            continue
        keywords |= contents.keys()
        if resource is not root and "$schema" in contents:
            raise ValueError("`$schema` may appear only at the top of the schema")
        for pattern in (contents.get("pattern", ""), *contents.get("patternProperties", ())):
            _compiled(pattern)
        try:
            resolver.lookup(contents.get("$ref", ""))
        except Unresolvable:
            raise ValueError(
                f"$ref {contents['$ref']} is not in the schema, and nothing is fetched; copy it into $defs"
            ) from None
    if {"unevaluatedProperties", "patternProperties"} <= keywords:
        raise ValueError("unevaluatedProperties cannot be combined with patternProperties")
    return schema


JsonSchema = Annotated[dict[str, JsonValue], AfterValidator(_usable)]


def compile_schema(schema: dict[str, Any]) -> Callable[[Any], str | None]:
    """A function giving the first rule that a value breaks. It quotes the schema, never the value."""
    from jsonschema import validators
    from referencing import Registry

    # With `$schema` left in, a reference to the root would switch back to the library's own keywords.
    rules = {key: value for key, value in schema.items() if key != "$schema"}
    extend: Any = validators.extend
    validator = extend(_dialect(schema), _LINEAR_KEYWORDS)(rules, registry=Registry())

    def broken_rule(value: Any) -> str | None:
        error = next(validator.iter_errors(value), None)
        if error is None:
            return None
        rule = "/".join(map(str, error.absolute_schema_path))
        return f"{rule} ({error.message})" if error.validator == "required" else rule

    return broken_rule


class JsonSchemaSpec(ValueSpec):
    type: Literal["json_schema"]
    rules: JsonSchema = pydantic.Field(alias="schema")

    @model_validator(mode="before")
    @classmethod
    def _read_schema_file(cls, entry: Any, info: ValidationInfo) -> Any:
        if not isinstance(entry, dict) or "schema_file" not in entry:
            return entry
        if "schema" in entry:
            raise ValueError("give `schema` or `schema_file`, not both")
        entry = dict(entry)
        name = entry.pop("schema_file")
        text = read_named_file(name, info)
        try:
            schema = as_json(text)
            return entry | {"schema": YamlDocument(text.encode()).data if schema is UNSET else schema}
        except DocumentError as error:
            raise ValueError(f"{name} is neither JSON nor YAML: {error}") from None

    def compile(self, field: Field) -> Callable[[Any], Verdict]:
        broken_rule = compile_schema(self.rules)
        valid, not_json = passing(f"{field.name} fits the schema"), failing(f"{field.name} is not JSON")
        # Only a whole answer is JSON text. A string inside one is a string, unless the schema wants more.
        parses = field.is_whole or self.rules.get("type") in ("object", "array")

        def test(value: Any) -> Verdict:
            document = as_json(value) if parses else value
            if document is UNSET:
                return not_json
            rule = broken_rule(document)
            return valid if rule is None else failing(f"{field.name} breaks the schema's rule {rule}")

        return test
