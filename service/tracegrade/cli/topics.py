"""The table of new topics, which `topics` and `backtest` share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracegrade.cli.shell import print_table
from tracegrade.core.formats import moment, percent

if TYPE_CHECKING:
    from tracegrade.features.meaning.notices import NewTopic


def print_new_topics(found: Sequence["NewTopic"]) -> None:
    rows = [
        (
            topic.name,
            moment(topic.incident.fired_at),
            percent(topic.incident.rate_after),
            topic.incident.who_asked,
            "\n".join(" ".join(example.request.split())[-100:] for example in topic.examples[:3]),
        )
        for topic in found
    ]
    if rows:
        print()
        print_table(["topic", "noticed", "share then", "people", "examples"], rows, "New topics")
