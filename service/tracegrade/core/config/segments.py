"""Which fields `segment_by` may name. Their values become metric labels, which anyone can read."""

import re
from collections.abc import Sequence

from tracegrade.core.redaction.detectors import KEY_LABEL
from tracegrade.core.redaction.field_names import meaning_of, words_of
from tracegrade.core.traces.filters import FieldPath
from tracegrade.core.traces.paths import TracePath

_WITHOUT_CONTENT = {
    *("model", "service", "name", "kind", "error", "tool", "gaps"),
    *("trace_id", "span_id", "time", "duration_ms", "input_tokens", "output_tokens", "upstream_probability"),
}
# The names under which instrumentation libraries and applications record what was said, or who said it.
_CONTENT_ATTRIBUTE = re.compile(
    r"(?:^| )(?:(?:input|output|prompt|completion|message|content|text|body|query|question|answer|reply|response"
    r"|argument|arg|parameter|result|document|instruction|statement|stacktrace|comment)s?(?: value| \d+)?"
    rf"|e ?mail|phone(?: number)?|ip|user ?name|authorization|cookie|{KEY_LABEL})$"
    r"|(?:^| )(?:input value|output value|(?:input|output) messages|arguments|tool parameters) "
)


def check_segment(path: FieldPath) -> None:
    """Raises ValueError unless the field is one that holds no content."""
    if not holds_no_content(path.source):
        raise ValueError(
            f"segments become metric labels, so `{path.source}` cannot be one: it may hold content or name a "
            "person; try `model`, `service`, or an attribute that names a kind, such as `attributes.plan`"
        )


def holds_no_content(source: str) -> bool:
    keys = TracePath(source).keys if source.startswith("$") else source.split(".")
    return bool(keys and _is_allowed(keys))


def _is_allowed(keys: Sequence[str | int]) -> bool:
    field, *rest = keys
    if field == "tool_calls":
        return len(rest) == 2 and rest[1] in ("name", "error")
    if field != "attributes":
        return field in _WITHOUT_CONTENT
    name = ".".join(map(str, rest))
    # A user's id is allowed, since its label is a keyed hash.
    return meaning_of(name) in (None, "thing", "login") and not _CONTENT_ATTRIBUTE.search(words_of(name))
