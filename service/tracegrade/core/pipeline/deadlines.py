"""One deadline for each key, the earliest first."""

import heapq
import math


class Deadlines:
    def __init__(self) -> None:
        self.earliest = math.inf
        self._times: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # may also hold deadlines that no longer apply

    def __len__(self) -> int:
        return len(self._times)

    def get(self, key: str) -> float | None:
        return self._times.get(key)

    def set(self, key: str, time: float) -> None:
        self._times[key] = time
        heapq.heappush(self._heap, (time, key))
        self._tidy()

    def discard(self, key: str) -> None:
        if self._times.pop(key, None) is not None:
            self._tidy()

    def pop(self) -> str:
        _, key = self._heap[0]
        self.discard(key)
        return key

    def _tidy(self) -> None:
        if len(self._heap) > 2 * len(self._times) + 64:
            self._heap = sorted((time, key) for key, time in self._times.items())
        heap = self._heap
        while heap and self._times.get(heap[0][1]) != heap[0][0]:
            heapq.heappop(heap)
        self.earliest = heap[0][0] if heap else math.inf
