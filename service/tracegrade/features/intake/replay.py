"""Files through the pipeline, with no database."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from tracegrade.adapters.trace_files import read_files
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import Grader
from tracegrade.core.pipeline.assembly import INCOMPLETE, Arrival, Assembler, Assembly
from tracegrade.core.pipeline.outcome import Effects, SessionTurn
from tracegrade.core.pipeline.sessions import add_episode, episodes_by_session, redacted_together
from tracegrade.core.pipeline.sharing import Sides
from tracegrade.core.pipeline.step import Pipeline
from tracegrade.core.reading.reader import read_trace
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.model import Rejection, Trace

OnRejection = Callable[[Rejection], None]

_FURTHEST_AHEAD = 10 * 365 * 86400  # made-up history may well run past today


def refuse(rejection: Rejection) -> None:
    raise BadInput(f"{rejection.position}: {rejection.reason}")


def assemble_files(paths: Iterable[Path], config: Config, on_rejection: OnRejection) -> Iterator[Assembly]:
    assembler = Assembler(config.assembly)
    for offset, decoded in enumerate(read_files(list(paths), config.mapping)):
        for rejection in decoded.rejections:
            on_rejection(rejection)
        yield from assembler.gather(Arrival(time.time(), offset, decoded.fragments))
    yield from assembler.finish()


def as_trace(assembly: Assembly, config: Config) -> Trace:
    trace = read_trace(list(assembly.fragments.values()), mapping=config.spans)
    if assembly.closed in INCOMPLETE:
        trace.gaps = dict.fromkeys(("input", "output"), f"the trace is incomplete: {assembly.closed}")
    return trace


def read_traces(paths: Iterable[Path], config: Config, on_rejection: OnRejection = refuse) -> Iterator[Trace]:
    return (as_trace(assembly, config) for assembly in assemble_files(paths, config, on_rejection))


def replay(
    paths: Iterable[Path],
    config: Config,
    graders: Mapping[str, Grader],
    redactor: Redactor,
    on_rejection: OnRejection = refuse,
    canaries: Mapping[str, Iterable[Sides]] | None = None,
) -> Iterator[Effects]:
    """What `ingest --own-time` would store, with a set in place of the ledger."""
    pipeline = Pipeline(config, graders, redactor, own_time_until=time.time() + _FURTHEST_AHEAD)
    pipeline.share_judge_calls(canaries or {})
    seen: set[str] = set()
    turns: list[SessionTurn] = []
    kept: dict[str, Trace] = {}
    for batch in pipeline.evaluate(assemble_files(paths, config, on_rejection)):
        new = []
        for outcome in batch:
            trace_id = outcome.assembly.trace_id
            if trace_id in seen or outcome.provisional:
                continue
            seen.add(trace_id)
            new.append(outcome)
            turns += outcome.turns
            if any(turn.draw < turn.probability for turn in outcome.turns):
                kept[trace_id] = redactor.trace(as_trace(outcome.assembly, config))
        effects = Effects.of(new)
        effects.undated = sum(each.parsed is not None and not each.parsed.trace.time for each in new)
        yield effects
    for monitor in pipeline.monitors:
        policy, effects = monitor.policy, Effects()
        own = sorted((t for t in turns if t.monitor == policy.monitor), key=lambda t: (t.session_key, t.time))
        for episode in episodes_by_session(own, policy.config.session_idle, time.time(), finish=True):
            kept |= redacted_together([episode], kept, redactor)
            add_episode(effects, episode, policy, kept)
        yield effects
