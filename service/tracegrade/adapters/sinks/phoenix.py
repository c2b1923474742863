"""Sends verdicts to Phoenix, as annotations of traces and spans."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tracegrade.adapters.sinks.score_store import REFUSALS, ScoreStore, read_key
from tracegrade.core.pipeline.scores import Score

_PER_REQUEST = 100
_IDS = {"trace": re.compile("[0-9a-f]{32}"), "span": re.compile("[0-9a-f]{16}")}


class PhoenixSink(ScoreStore):
    name = "phoenix"
    keys = "PHOENIX_API_KEY"

    def __init__(self, url: Callable[[], str]) -> None:
        key = read_key(self.keys)
        super().__init__(url, {"authorization": f"Bearer {key}"} if key else {})

    async def _send(self, scores: Sequence[Score]) -> None:
        for level, pattern in _IDS.items():
            own = [score for score in scores if bool(score.span_id) == (level == "span")]
            usable = [score for score in own if pattern.fullmatch(_target(score))]
            for start in range(0, len(usable), _PER_REQUEST):
                await self._annotate(level, usable[start : start + _PER_REQUEST])
            # A plain record's id may be any text, and then names nothing in Phoenix.
            foreign = [score for score in own if not pattern.fullmatch(_target(score))]
            self._settle(foreign, refused=len(foreign))

    async def _annotate(self, level: str, scores: Sequence[Score]) -> None:
        if not scores:
            return
        body = {"data": [each for score in scores for each in _annotations(level, score)]}
        # Without `sync`, Phoenix answers 200 even for a trace that it does not have.
        status, answer = await self._post(f"/v1/{level}_annotations?sync=true", body, also=(404,))
        if status == 404:  # it stores none of the request, and names the ids that it lacks
            lacking = set(_IDS[level].findall(answer.decode(errors="replace")))
            if not (missing := [score for score in scores if _target(score) in lacking]):
                raise self._failure(status)
            self._postpone(missing)
            await self._annotate(level, [score for score in scores if _target(score) not in lacking])
        elif status not in REFUSALS:
            self._settle(scores)
        elif half := len(scores) // 2:
            await self._annotate(level, scores[:half])
            await self._annotate(level, scores[half:])
        else:
            self._settle(scores, refused=1)


def _target(score: Score) -> str:
    return (score.span_id or score.event.trace_id).lower()


def _annotations(level: str, score: Score) -> list[dict[str, Any]]:
    """Phoenix keeps one annotation for each target, name and identifier, so a repeat replaces itself."""
    event = score.event
    measured = {"label": event.label, "score": event.value}
    results: dict[str, dict[str, Any]] = {event.grader: measured}
    if score.passed is not None:
        number = float(score.passed) if event.score is None else event.score
        results = {event.grader: {"label": event.verdict, "score": number}}
        if event.label is not None or event.value is not None:
            results[f"{event.grader}.value"] = measured
    results[event.grader]["explanation"] = score.explanation
    shared = {
        f"{level}_id": _target(score),
        "annotator_kind": "LLM" if event.judge_model else "CODE",
        "identifier": f"tracegrade/{event.monitor}/{event.grader_version}",
        "metadata": score.metadata,
    }
    return [shared | {"name": name, "result": result} for name, result in results.items()]
