"""What a server's error response means. Its own words may quote the request, so they are kept apart."""

import re
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import msgspec

from tracegrade.core.errors import Unavailable
from tracegrade.core.grading.judge_context import CONTEXT_SETTINGS
from tracegrade.core.grading.verdict import DECLINED

OutageKind = Literal["throttled", "timeout", "failing", "unreachable", "misconfigured"]

FILTERED = f"{DECLINED}: the provider's content filter blocked it, so it waits for a person in `review`"

_NO_CREDIT_CODES = {
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit_reached",
    "enforced_spend_limit_reached",
}
_NO_CREDIT = re.compile(r"Your credit balance is too low|You have reached your specified [\w ]*usage limits")
_FILTER_CODES = {"content_filter", "content_policy_violation", "ResponsibleAIPolicyViolation"}
_SCHEMA = re.compile(r"output_config|output_format|response_format|json_schema|structured.outputs?", re.I)
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|large)|too many tokens", re.I)
_CODE = re.compile(r"[A-Za-z_]{1,60}")
_LONGEST_MESSAGE = 500
_QUOTATION = 16  # characters in common with a request


class Outage(Unavailable):
    """A failure that says nothing about the trace: the same call may succeed later."""

    def __init__(
        self, message: str, kind: OutageKind = "failing", retry_after: float = 0.0, server_message: str = ""
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.server_message = server_message


class ServerError(NamedTuple):
    codes: list[str]
    message: str

    @classmethod
    def read(cls, body: bytes) -> "ServerError":
        """Each API nests its codes and its message differently."""
        pending: list[Any] = []
        with suppress(ValueError, RecursionError):
            pending.append(msgspec.json.decode(body))
        codes, messages = [], []
        for part in pending:
            if isinstance(part, list):
                pending += part
            elif isinstance(part, dict):
                named = (part.get(key) for key in ("code", "error_code", "type"))
                codes += [code for code in named if isinstance(code, str) and _CODE.fullmatch(code)]
                messages += [part[key] for key in ("message", "error") if isinstance(part.get(key), str)]
                pending += part.values()
        message = messages[0] if messages else body.decode(errors="replace")
        return cls([code for code in dict.fromkeys(codes) if code != "error"], message[:_LONGEST_MESSAGE])

    @property
    def is_no_credit(self) -> bool:
        return bool(_NO_CREDIT_CODES.intersection(self.codes) or _NO_CREDIT.match(self.message))

    @property
    def is_filtered(self) -> bool:
        return bool(_FILTER_CODES.intersection(self.codes))

    @property
    def is_about_the_schema(self) -> bool:
        return bool(_SCHEMA.search(self.message))

    def reason(self, request: str) -> str:
        """Its codes, and its message unless that quotes the request."""
        starts = range(len(self.message) - _QUOTATION + 1)
        quotes = any(self.message[start : start + _QUOTATION] in request for start in starts)
        return ": ".join(filter(None, [", ".join(self.codes), "" if quotes else self.message]))


class Rejected(Exception):
    """The server will not take this request."""

    def __init__(self, status: int, error: ServerError) -> None:
        super().__init__(f"the judge's server rejected the request with HTTP {status}")
        self.status = status
        self.error = error

    def explanation(self, request: str) -> str:
        if self.error.is_filtered:
            return FILTERED
        reason = self.error.reason(request)
        explanation = f"{self} ({reason})" if reason else str(self)
        if self.status == 413 or _TOO_LONG.search(" ".join([*self.error.codes, self.error.message])):
            return f"{explanation}; the evidence is too long for the model: {CONTEXT_SETTINGS}"
        return explanation


def failure(status: int, body: bytes, host: str, retry_after: float, credentials: str) -> Outage | Rejected:
    error = ServerError.read(body)
    answered = f"the judge's server at {host} answered HTTP {status}"
    if status == 402 or error.is_no_credit:
        codes = "".join(f" ({code})" for code in _NO_CREDIT_CODES.intersection(error.codes))
        problem = "the account's credit balance or spend limit is used up; add credit, or raise the limit"
        return Outage(f"{answered}{codes}: {problem}", "misconfigured", server_message=error.message)
    if status in (400, 413, 422) or error.is_filtered or (status == 403 and error.is_about_the_schema):
        return Rejected(status, error)
    if status in (429, 503, 529):
        return Outage(answered, "throttled", retry_after, error.message)
    if status in (408, 409, 424) or status >= 500:
        return Outage(answered, "failing", retry_after, error.message)
    if status in (401, 403):  # the message is left out, since some servers repeat the key in it
        return Outage(f"{answered}; check {credentials}", "misconfigured")
    return Outage(f"{answered}; check judge.model and judge.base_url", "misconfigured", 0, error.message)
