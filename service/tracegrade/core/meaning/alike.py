"""Texts that may ask the same thing. A request and its negation look alike too, so a person must decide."""

from collections.abc import Sequence

import numpy as np

from tracegrade.core.meaning.vectors import Space, WordTable

_ALIKE = 0.8  # a cosine
_CHUNK = 500


def look_alikes(texts: Sequence[str], table: WordTable | None) -> list[list[tuple[int, float]]]:
    """Sets of indexes, each with its closeness to the first of its set. The largest set comes first."""
    vectors = Space(texts, table).embed(texts)
    free, found = np.ones(len(texts), bool), []
    for start in range(0, len(texts), _CHUNK):
        for index, closeness in enumerate(vectors[start : start + _CHUNK] @ vectors.T, start):
            if not free[index]:
                continue
            free[index] = False
            if len(others := np.flatnonzero(free & (closeness >= _ALIKE))):
                free[others] = False
                found.append([(int(each), round(float(closeness[each]), 3)) for each in (index, *others)])
    return sorted(found, key=len, reverse=True)
