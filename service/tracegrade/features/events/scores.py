"""Turns verdict events into the scores that Langfuse or Phoenix shows."""

from collections.abc import Sequence

from tracegrade.adapters.sinks.langfuse import LangfuseSink
from tracegrade.adapters.sinks.phoenix import PhoenixSink
from tracegrade.adapters.store.outbox import kept_explanations
from tracegrade.core.config.events import ScoreStoreConfig, SinkName
from tracegrade.core.errors import Unavailable
from tracegrade.core.pipeline.events import VerdictEvent
from tracegrade.core.pipeline.scores import Delivery, Score
from tracegrade.features.runtime import Runtime


class ScoreSink:
    def __init__(self, runtime: Runtime, name: SinkName) -> None:
        self._runtime, self._name = runtime, name
        client = LangfuseSink if name == "langfuse" else PhoenixSink
        self._store = client(lambda: str(self._config().url))

    async def close(self) -> None:
        await self._store.close()

    async def send(self, events: Sequence[VerdictEvent]) -> Delivery:
        scores = [self._score(event) for event in events if _says_something(event)]
        # Read now, and never put in the outbox: what was erased meanwhile is not sent.
        if scores and self._config().explanations:
            kept = await kept_explanations(self._runtime.db, {score.event.trace_id for score in scores})
            for score in scores:
                event = score.event
                key = event.trace_id, score.span_id, event.monitor, event.grader, event.grader_version
                score.explanation = kept.get(key)
        return await self._store.send(scores)

    def _config(self) -> ScoreStoreConfig:
        events = self._runtime.config.events
        if (config := events.langfuse if self._name == "langfuse" else events.phoenix) is None:
            raise Unavailable(f"events.{self._name} has been removed from the configuration")
        return config

    def _score(self, event: VerdictEvent) -> Score:
        config = self._runtime.config
        monitor, spec = config.monitors.get(event.monitor), config.graders.get(event.grader)
        span_id = event.span_id if monitor and monitor.scope == "span" else None
        gives_scores = bool(event.judge_model) or (spec is not None and spec.type == "python")
        return Score(event, span_id, is_graded=gives_scores or event.score not in (0, 1))


def _says_something(event: VerdictEvent) -> bool:
    """The stores average what they get, so `unknown` and `error` are left out."""
    has_result = event.rated or event.value is not None or event.label is not None
    return event.verdict in ("pass", "fail") and has_result
