"""How often the gate's rule for repeated trials calls a case broken, with and without a real break.

    python -m bench.trials

A suite has 50 cases: 10 always pass, 14 always fail, and the rest pass with a chance drawn evenly from 0 to 1.
"""

import random

from tracegrade.core.stats.trials import Trials, find_drops

SUITES = 2000


def tried(chance: float, trials: int, rng: random.Random) -> Trials:
    passed = sum(rng.random() < chance for _ in range(trials))
    return Trials(passed, trials - passed)


def verdict(trials: int, broken: int, rng: random.Random) -> str:
    before = [1.0] * 10 + [0.0] * 14 + [rng.random() for _ in range(26)]
    after = [0.0] * broken + before[broken:]
    pairs = enumerate(zip(before, after, strict=True))
    drops = find_drops({str(n): (tried(a, trials, rng), tried(b, trials, rng)) for n, (a, b) in pairs})
    return "broke" if drops.certain else "unsure" if drops.unsure else "neither"


def main() -> None:
    rng = random.Random(2027)
    print("trials  really broken   broke  unsure")
    for trials in (1, 2, 4, 8):
        for broken in (0, 1, 3):
            found = [verdict(trials, broken, rng) for _ in range(SUITES)]
            shares = (found.count(word) / SUITES for word in ("broke", "unsure"))
            print(f"{trials:6}{broken:15}", *(f"{share:7.1%}" for share in shares))


if __name__ == "__main__":
    main()
