"""Traffic with a canary in it."""

import random
import time
from datetime import UTC, datetime

CONFIG = """
graders:
  polite: {type: contains, text: WRONG, negate: true}
monitors:
  support: {graders: [polite], %s}
"""
SEGMENTED = CONFIG % "segment_by: attributes.version"
UNSEGMENTED = CONFIG % ""
QUESTION = {"monitor": "support", "field": "attributes.version", "stable": "v1", "candidate": "v2"}
OPTIONS = ["support", "--field", "attributes.version", "--stable", "v1", "--candidate", "v2"]


def traffic(minutes, rates, per_minute=30, start=None, more=lambda version, chance: {}):
    """Plain records that end now. `rates` gives the failure rate of each version, once for each turn it takes."""
    chance = random.Random(minutes)
    start = int(time.time() // 60) - minutes if start is None else start
    for minute in range(start, start + minutes):
        for number in range(per_minute):
            version, rate = rates[number % len(rates)]
            yield {
                "trace_id": f"{minute - start}-{number}-{rates}",
                "time": datetime.fromtimestamp(minute * 60 + number * 60 / per_minute, UTC).isoformat(),
                "input": f"Question {minute} {number}",
                "output": f"Answer of {version}{' WRONG' * (chance.random() < rate)}",
                "attributes": {"version": version},
            } | more(version, chance)
