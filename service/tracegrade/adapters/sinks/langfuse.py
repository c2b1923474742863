"""Sends verdicts to Langfuse, as scores."""

import asyncio
from base64 import b64encode
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from tracegrade.adapters.sinks.score_store import REFUSALS, ScoreStore, read_key
from tracegrade.core.errors import BadInput
from tracegrade.core.pipeline.scores import Score

_PATH = "/api/public/scores"
_PER_REQUEST = 25  # verdicts, each of at most four scores
_SINGLES_AT_ONCE = 8


class _PartlyTaken(msgspec.Struct):
    rejected: int


class LangfuseSink(ScoreStore):
    name = "langfuse"
    keys = "LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY"

    def __init__(self, url: Callable[[], str]) -> None:
        public, secret = read_key("LANGFUSE_PUBLIC_KEY"), read_key("LANGFUSE_SECRET_KEY")
        if not (public and secret):
            raise BadInput(f"events.langfuse needs {self.keys}")
        super().__init__(url, {"authorization": f"Basic {b64encode(f'{public}:{secret}'.encode()).decode()}"})

    async def _send(self, scores: Sequence[Score]) -> None:
        for start in range(0, len(scores), _PER_REQUEST):
            part = scores[start : start + _PER_REQUEST]
            status, answer = await self._post(_PATH, [body for score in part for body in _bodies(score)])
            if status in REFUSALS:  # one of them is bad, or the server is too old to take a list
                await self._send_singly(part)
            else:
                # A 207 does not say which it rejected, and Langfuse asks that it is not sent again.
                self._settle(part, refused=min(_rejected(answer), len(part)) if status == 207 else 0)

    async def _send_singly(self, scores: Sequence[Score]) -> None:
        for start in range(0, len(scores), _SINGLES_AT_ONCE):
            sending = map(self._send_one, scores[start : start + _SINGLES_AT_ONCE])
            for outcome in await asyncio.gather(*sending, return_exceptions=True):
                if outcome is not None:
                    raise outcome

    async def _send_one(self, score: Score) -> None:
        statuses = [(await self._post(_PATH, body))[0] for body in _bodies(score)]
        self._settle([score], refused=any(status in REFUSALS for status in statuses))


def _bodies(score: Score) -> list[dict[str, Any]]:
    """A score has one value. The first goes under the grader's name, and the others get a suffix."""
    event = score.event
    values = [
        ("passed", "BOOLEAN", None if score.passed is None else int(score.passed)),
        ("label", "CATEGORICAL", event.label),
        ("value", "NUMERIC", event.value),
        ("score", "NUMERIC", event.score if score.is_graded else None),
    ]
    shared: dict[str, Any] = {
        "traceId": event.trace_id,
        # Langfuse replaces a score only if its id and its timestamp are the same.
        "timestamp": datetime.fromtimestamp(event.time, UTC).isoformat(timespec="milliseconds"),
        "metadata": score.metadata,
    }
    if score.span_id:
        shared["observationId"] = score.span_id
    bodies: list[dict[str, Any]] = []
    for part, data_type, value in values:
        if value is not None:
            name = f"{event.grader}.{part}" if bodies else event.grader
            bodies.append(
                shared | {"id": f"{event.id}-{part}", "name": name, "dataType": data_type, "value": value}
            )
    if bodies and score.explanation:
        bodies[0]["comment"] = score.explanation
    return bodies


def _rejected(answer: bytes) -> int:
    try:
        return max(msgspec.json.decode(answer, type=_PartlyTaken).rejected, 0)
    except msgspec.DecodeError:
        return 1
