"""Tool requests that a model wrote as text, having no tool API."""

import re
from collections.abc import Iterable

from tracegrade.core.traces.gaps import WRITTEN_REQUEST
from tracegrade.core.traces.model import ToolCall, Trace

# ReAct, then the markup of Qwen, Mistral and Llama.
_WRITTEN_REQUEST = re.compile(
    r"^Action: *([\w.-][\w. -]{0,80})\nAction Input:|<function=([\w.-]{1,80})>"
    r'|(?:<tool_call>|\[TOOL_CALLS\]|\A)\s{0,9}\[?\{\s{0,9}"name": ?"([\w.-]{1,80})",\s{0,9}"(?:arguments|parameters)"',
    re.MULTILINE,
)


def writes_a_request(reply: str) -> bool:
    return _may_hold_one(reply) and _WRITTEN_REQUEST.search(reply) is not None


def note_written_requests(trace: Trace, replies: Iterable[str]) -> None:
    """Nothing shows whether the application understood such a request, or what came of it."""
    for reply in filter(_may_hold_one, replies):
        for request in _WRITTEN_REQUEST.finditer(reply):
            trace.tool_calls.append(ToolCall(next(filter(None, request.groups())).strip()))
            trace.gaps["tool_calls"] = WRITTEN_REQUEST


def _may_hold_one(reply: str) -> bool:
    """Far quicker than the pattern."""
    return "Action Input:" in reply or '"name"' in reply or "<function=" in reply
