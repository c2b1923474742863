"""Weighted verdict counts that merge by addition."""

import struct
from collections.abc import Iterable
from typing import Any, Literal, Self

from msgspec import Struct

OUTCOMES = ("pass", "fail", "unknown", "error")

# One verdict of a known session or user: the cluster's hash, the weight, and an index into OUTCOMES.
OBSERVATION = struct.Struct("<IfB")


def observation_array(observations: bytes | bytearray) -> Any:
    """Packed observations as a NumPy record array, without a copy."""
    import numpy as np

    return np.frombuffer(observations, dtype=[("cluster", "<u4"), ("weight", "<f4"), ("outcome", "u1")])


class Tally(Struct, gc=False):
    """A weight is one over the unit's inclusion probability."""

    seen: int = 0
    sampled: int = 0
    passed: int = 0
    failed: int = 0
    unknown: int = 0
    errors: int = 0
    pass_weight: float = 0.0
    fail_weight: float = 0.0
    unknown_weight: float = 0.0
    error_weight: float = 0.0
    pass_weight_squared: float = 0.0
    fail_weight_squared: float = 0.0
    max_weight: float = 0.0  # the largest the sampler allowed; merges by max

    def add(self, outcome: str, weight: float, count: int = 1) -> None:
        total = weight * count
        if outcome == "pass":
            self.passed += count
            self.pass_weight += total
            self.pass_weight_squared += total * weight
        elif outcome == "fail":
            self.failed += count
            self.fail_weight += total
            self.fail_weight_squared += total * weight
        elif outcome == "unknown":
            self.unknown += count
            self.unknown_weight += total
        else:
            self.errors += count
            self.error_weight += total
        self.max_weight = max(self.max_weight, weight)

    def merge(self, other: "Tally") -> None:
        self.seen += other.seen
        self.sampled += other.sampled
        self.passed += other.passed
        self.failed += other.failed
        self.unknown += other.unknown
        self.errors += other.errors
        self.pass_weight += other.pass_weight
        self.fail_weight += other.fail_weight
        self.unknown_weight += other.unknown_weight
        self.error_weight += other.error_weight
        self.pass_weight_squared += other.pass_weight_squared
        self.fail_weight_squared += other.fail_weight_squared
        self.max_weight = max(self.max_weight, other.max_weight)

    def by_outcome(self) -> list[tuple[Literal["pass", "fail", "unknown", "error"], int, float]]:
        """Each outcome with its count and its weight."""
        return [
            ("pass", self.passed, self.pass_weight),
            ("fail", self.failed, self.fail_weight),
            ("unknown", self.unknown, self.unknown_weight),
            ("error", self.errors, self.error_weight),
        ]

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> Self:
        total = cls()
        for tally in tallies:
            total.merge(tally)
        return total

    @property
    def verdicts(self) -> int:
        return self.passed + self.failed + self.unknown + self.errors

    @property
    def decided_weight(self) -> float:
        return self.pass_weight + self.fail_weight

    @property
    def missing_weight(self) -> float:
        return self.unknown_weight + self.error_weight
