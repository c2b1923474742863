"""The `console` section."""

import re
from datetime import datetime
from urllib.parse import quote

from pydantic import field_validator

from tracegrade.core.schema import Section
from tracegrade.core.traces.model import Trace

_NAMES = ("trace_id", "span_id", "service", "from_ms", "to_ms")
_PLACE = re.compile(r"\{(\w+)\}")  # other braces stay, since Grafana's addresses hold JSON
_MARGIN_MS = 3_600_000


class ConsoleConfig(Section):
    trace_url: str | None = None

    @field_validator("trace_url")
    @classmethod
    def _is_a_template(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not re.match(r"https?://[^/{}\s]+/", url):
            raise ValueError("it must begin with http:// or https://, a host and a slash")
        if unknown := set(_PLACE.findall(url)).difference(_NAMES):
            raise ValueError(f"there is no {{{min(unknown)}}}; it takes {', '.join(_NAMES)}")
        if "{trace_id}" not in url:
            raise ValueError("it must hold {trace_id}")
        return url

    def link_to(self, trace_id: str, time: datetime, content: Trace | None) -> str | None:
        """The trace's address in the user's own trace store."""
        if self.trace_url is None:
            return None
        milliseconds = int(time.timestamp() * 1000)
        values = {
            "trace_id": trace_id,
            "span_id": (content and content.span_id) or "",
            "service": (content and content.service) or "",
            "from_ms": str(milliseconds - _MARGIN_MS),
            "to_ms": str(milliseconds + _MARGIN_MS),
        }
        return _PLACE.sub(lambda place: quote(values[place[1]], safe=""), self.trace_url)
