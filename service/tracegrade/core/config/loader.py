"""Turns the text of a configuration into a Config. Each error names the file, the line, the key and the fix."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tracegrade.core.config.document import DocumentError, Location, YamlDocument
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.core.traces.compiled import suggest

_MAX_ERRORS_SHOWN = 20


def parse_config(source: bytes, path: Path = Path("tracegrade.yaml"), **context: Any) -> Config:
    """Errors name `path`. Validators reach other files through `context`, whose `locate` completes a path."""
    try:
        document = YamlDocument(source)
    except DocumentError as error:
        raise BadInput(f"{path}:{error.line}: {error}") from None
    if not isinstance(document.data, dict | None):
        raise BadInput(f"{path}:1: a configuration maps sections, such as `graders:`, to their settings")
    # A section whose entries are all commented out is null. An `x-` section only holds anchors.
    sections = {
        name: section
        for name, section in (document.data or {}).items()
        if not name.startswith("x-") and (section is not None or name not in Config.model_fields)
    }
    try:
        return Config.model_validate(sections, context={"locate": path.parent.joinpath, **context})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the thing to fix.
        errors = sorted(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        messages = dict.fromkeys(_describe(details, document, path) for details in errors)
        raise BadInput("\n".join(list(messages)[:_MAX_ERRORS_SHOWN])) from None


def _describe(error: ErrorDetails, document: YamlDocument, path: Path) -> str:
    location, problem = error["loc"], _problem(error)
    if not location:  # a check across sections names its own key
        key, _, rest = problem.partition(": ")
        if (key.split(".")[0],) in document.lines:
            location, problem = tuple(key.split(".")), rest
    written: Location = ()
    for part in location:
        if (*written, part) in document.lines:  # pydantic also lists the members of unions
            written = (*written, part)
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in written).removeprefix(".")
    return f"{path}:{document.lines.get(written, 1)}: {key or 'configuration'}: {problem}"


def _problem(error: ErrorDetails) -> str:
    location, given, context = error["loc"], error["input"], error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            known = [field.alias or name for name, field in _fields(_types_at(location[:-1]))]
            return f"unknown key; {suggest(str(location[-1]), known)}" if known else "unknown key; remove it"
        case "missing":
            return f"add the key `{location[-1]}`"
        case "union_tag_not_found":
            return f"add the key `type`; {suggest('', _tags(_types_at(location)))}"
        case "union_tag_invalid":
            return f"unknown type `{context['tag']}`; {suggest(context['tag'], _tags(_types_at(location)))}"
        case "string_pattern_mismatch" if context["pattern"].startswith(r"^\w"):
            return "a name holds letters, digits, `_`, `.` and `-`, and starts with a letter or digit"
        case "string_type" if given is None:
            return "has no value; put text such as null, or text that starts with #, in quotes"
        case "string_type":
            return "must be text; put it in quotes"
        case "model_type" | "dict_type" | "model_attributes_type":
            return "must be a mapping of keys to values; check the indentation and the space after each colon"
        case "list_type" | "tuple_type":
            return "must be a list, such as [a, b]"
    return error["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)


def _types_at(location: Location) -> list[Any]:
    """The types that a value may have at a location in the configuration."""
    types: list[Any] = [Config]
    for part in location:
        inner = [field.annotation for name, field in _fields(types) if part in (name, field.alias)]
        inner += [get_args(each)[-1] for each in types if get_origin(each) in (dict, list)]
        tagged = [each for each in types if part in _tags([each])]
        types = tagged or [each for annotation in inner for each in _alternatives(annotation)] or types
    return types


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (None, dict, list, Literal):
        yield annotation
    else:
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from _alternatives(argument)


def _fields(types: list[Any]) -> list[tuple[str, Any]]:
    models = (each for each in types if isinstance(each, type) and issubclass(each, BaseModel))
    return [field for model in models for field in model.model_fields.items()]


def _tags(types: list[Any]) -> list[str]:
    return [tag for name, field in _fields(types) if name == "type" for tag in get_args(field.annotation)]
