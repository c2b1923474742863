"""The units that a monitor of some scope would grade, read from files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from tracegrade.core.config.model import Config
from tracegrade.core.pipeline.sessions import merge_turns
from tracegrade.core.reading.reader import read_spans
from tracegrade.core.traces.model import Trace
from tracegrade.features.intake.replay import OnRejection, assemble_files, read_traces


def read_units(
    paths: Iterable[Path], config: Config, scope: str, on_rejection: OnRejection
) -> Iterator[Trace]:
    """Traces and spans without LLM work are left out. A session is not split at its idle gaps."""
    if scope == "span":
        for assembly in assemble_files(paths, config, on_rejection):
            spans = read_spans(list(assembly.fragments.values()), mapping=config.spans)
            yield from (span for span in spans if span.kind)
        return
    sessions = defaultdict(list)
    for trace in read_traces(paths, config, on_rejection):
        if trace.kind and scope == "trace":
            yield trace
        elif trace.kind and trace.session_id:
            sessions[trace.session_id].append(trace)
    yield from map(merge_turns, sessions.values())
