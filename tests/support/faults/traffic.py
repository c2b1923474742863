"""Numbered traces whose verdicts follow from their numbers."""

import asyncio
import time
from collections import deque

from tests.support.model_server import MARKER
from tests.support.spans import agent_spans, model_call, request

_LARGE_TEXT = "again " * 250_000  # above a stock broker's limit, unless it is compressed


def apologises(n):
    return n % 7 == 0


def is_wrong(n):
    return n % 5 == 0


class Traffic:
    """With a `pause`, some runs fall silent for that many seconds, and a few hold a very large span."""

    def __init__(self, site, chance, pause=None):
        self._site, self._chance, self._pause = site, chance, pause
        self._paused = deque()  # when each wave's long runs go on, and their numbers
        self.sent_at = {}  # by number

    def is_long(self, n):
        return bool(self._pause) and n % 101 == 0

    def spans_of(self, n):
        return 3 + self.is_long(n)

    async def send_steadily(self, numbers):
        size = min(max(len(numbers) // 10, 1), 500)
        for start in range(0, len(numbers), size):
            wave = numbers[start : start + size]
            self.sent_at |= dict.fromkeys(wave, time.time())
            long = [n for n in wave if self.is_long(n)]
            short = [span for n in wave if not self.is_long(n) for span in self._ending(n)]
            await self._send(short + [_first_step(n) for n in long])
            if long:
                self._paused.append((time.monotonic() + self._pause, long))
            await self._resume_runs()
            await asyncio.sleep(0.3)

    async def finish(self):
        while self._paused:
            await self._resume_runs()
            await asyncio.sleep(0.3)

    async def _resume_runs(self):
        due = []
        while self._paused and self._paused[0][0] < time.monotonic():
            due += self._paused.popleft()[1]
        if due:
            await self._send([span for n in due for span in self._ending(n)])

    def _ending(self, n):
        extra = {"note": _LARGE_TEXT} if self._pause and n % 5003 == 1 else {}
        return agent_spans(n, f"Answer {n}. {'sorry' * apologises(n)} {MARKER * is_wrong(n)}", **extra)

    async def _send(self, spans):
        """Split and shuffled over the partitions, a twentieth of the records twice."""
        self._chance.shuffle(spans)
        payloads = [request(spans[start : start + 20]) for start in range(0, len(spans), 20)]
        payloads += [payload for payload in payloads if self._chance.random() < 0.05]
        await self._site.send(payloads, self._chance)


def _first_step(n):
    """It would get the opposite of the final answer's verdict."""
    start = agent_spans(n)[-1].start_time_unix_nano
    answer = "Let me look." if apologises(n) else "sorry, one moment"
    times = {"start_time_unix_nano": start, "end_time_unix_nano": start + 1}
    return model_call(n, 4, answer, question="Where is my order?", **times)
