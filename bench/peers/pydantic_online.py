"""CPU per call of pydantic-evals' online evaluation, net of the bare function. It runs in that library's
own environment, and reads a JSON array of [question, answer] pairs from standard input.

The figure is that of the cheapest settings tried. Results go to a sink that only counts them.
"""

import asyncio
import gc
import json
import re
import sys
import time
from collections import Counter
from dataclasses import dataclass

from pydantic_evals.evaluators import Evaluator
from pydantic_evals.online import OnlineEvalConfig, OnlineEvaluator, wait_for_evaluations

APOLOGY = re.compile("(?i)sorry")
WARM_UP = 200


@dataclass
class NotEmpty(Evaluator):
    def evaluate(self, ctx):
        return len(ctx.output) >= 1


@dataclass
class Short(Evaluator):
    def evaluate(self, ctx):
        return len(ctx.output) <= 4000


@dataclass
class NoApology(Evaluator):
    def evaluate(self, ctx):
        return APOLOGY.search(ctx.output) is None


async def cpu_of(function, questions, concurrency):
    started = time.process_time()
    for start in range(0, len(questions), concurrency):
        for question in questions[start : start + concurrency]:
            await function(question)
        await wait_for_evaluations()  # past its concurrency limit it would drop evaluations
    return time.process_time() - started


async def measure(pairs, concurrency, events):
    """Microseconds a call, and how many evaluations failed."""
    answers, questions, outcomes = dict(pairs), [question for question, _ in pairs], Counter()

    async def answer(question):
        return answers[question]

    async def sink(results, failures, context):
        outcomes.update(result.value for result in results)

    evaluators = [
        OnlineEvaluator(evaluator=kind(), max_concurrency=concurrency)
        for kind in (NotEmpty, Short, NoApology)
    ]
    graded = OnlineEvalConfig(default_sink=sink, emit_otel_events=events).evaluate(*evaluators)(answer)
    spent = await cpu_of(graded, questions, concurrency) - await cpu_of(answer, questions, concurrency)
    assert outcomes.total() == len(evaluators) * len(pairs), f"evaluations were dropped: {outcomes}"
    return spent / len(pairs) * 1e6, outcomes[False]


async def main(pairs):
    await measure(pairs[:WARM_UP], concurrency=10, events=True)
    default = await measure(pairs, concurrency=10, events=True)
    gc.freeze()  # as tracegrade does
    gc.set_threshold(20_000, 20, 50)
    cost, failed = min(
        [default, *[await measure(pairs, concurrency, events=False) for concurrency in (10, 100)]]
    )
    print(json.dumps({"default_us": default[0], "tuned_us": cost, "failed": failed}))


if __name__ == "__main__":
    asyncio.run(main(json.load(sys.stdin)))
