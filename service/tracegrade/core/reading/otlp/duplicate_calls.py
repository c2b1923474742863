"""Marks the Anthropic SDK's span of a call that another library recorded in a trace of its own.

With no span active, each starts a trace. The SDK's has no content, and alone it looks like any call with
capture off. Only here, while both are still in one request, can they be told to be one call.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from tracegrade.core.reading.dialects.events import INPUT
from tracegrade.core.reading.span import Origin
from tracegrade.core.traces.model import Fragment

SDK_SCOPE = b'"com.anthropic.sdk.'


def mark_duplicate_calls(fragments: list[Fragment], parse: Callable[[str, bytes], tuple[Any, bytes]]) -> None:
    lone = [each for each in fragments if not each.parent_id and SDK_SCOPE in each.origin]
    others = [each for each in fragments if not each.parent_id and SDK_SCOPE not in each.origin]
    if not (lone and others):
        return
    recorded = {_response_id(parse("Span", each.data)[0]) for each in others} - {None}
    for fragment in lone:
        span = parse("Span", fragment.data)[0]
        if _response_id(span) in recorded and all(pair.key != INPUT for pair in span.attributes):
            origin = msgspec.json.decode(fragment.origin, type=Origin)
            fragment.origin = msgspec.json.encode(msgspec.structs.replace(origin, is_duplicate=True))


def _response_id(span: Any) -> str | None:
    return next(
        (pair.value.string_value for pair in span.attributes if pair.key == "gen_ai.response.id"), None
    )
