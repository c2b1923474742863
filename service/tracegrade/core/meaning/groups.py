"""Groups texts by meaning, names the groups and picks their examples."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import log
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tracegrade.core.meaning.linkage import average_linkage
from tracegrade.core.meaning.terms import FILLER, is_piece
from tracegrade.core.meaning.vectors import Matrix, Space, WordTable, unit_rows

EXAMPLES = 5
NO_TEXT = "(no text)"

_CLUSTERED = 2000  # wordings; any further ones join the nearest group
_LONG_WORDING = 300  # bytes. Past this mean, half as many are clustered, since the texts take the memory.
_NEIGHBOURS, _TEXTS_FOR_A_NEIGHBOUR = 8, 13  # among few texts, most neighbours are of other subjects
_LEAST_CLOSENESS = 0.15  # of a neighbour, and of a text to the middle of a group that it joins
# The mean cosine distance at which groups stay apart, by a text's usual closeness to its fifth neighbour.
# Neighbours draw a subject together less if they have little in common, or are near copies from a template.
_CUTS = {0.19: 0.88, 0.36: 0.65, 0.5: 0.57, 0.65: 0.61, 0.82: 0.88}
_FEW_TEXTS = 50
# By the closeness that unrelated texts keep, where there are too few to take their mean away.
_CUTS_OF_FEW = {-0.05: 0.76, 0.0: 0.68, 0.1: 0.5}
_DOMINANT, _DOMINANT_ALONE = 0.5, 0.7  # shares; the second, of many wordings with no other traffic to compare
_LEAST_DOMINANT = 12  # wordings
_LEAST_GROUP = 3  # wordings, for a group to draw others in
_REFINEMENTS = 2
_TEMPLATE_COPIES, _TEMPLATE_CLOSENESS, _TEMPLATE_CLOSENESS_OF_FEW = 20, 0.45, 0.38
_LEAST_BACKGROUND = 40
_NAME_TERMS, _NAME_LENGTH = 3, 100
_CHUNK = 200

Item = TypeVar("Item")


class Group(NamedTuple):
    name: str
    members: list[int]  # indexes of the texts
    examples: list[int]  # the most typical member, then others that differ from it and from each other


class Grouping:
    """Every text is in one of `groups`, even if alone.

    `background` is other traffic. Without it, a subject that most of the texts share looks like a preamble.
    `together` makes one group of them, for its name and examples.
    """

    def __init__(
        self,
        texts: Sequence[str],
        table: WordTable | None,
        background: Sequence[str] = (),
        *,
        together: bool = False,
    ) -> None:
        usual = list(dict.fromkeys(background))
        enough = len(usual) >= _LEAST_BACKGROUND
        own = spread(list(dict.fromkeys(texts)), len(usual) if enough else _CLUSTERED)
        self._space = Space([*usual, *own], table, centred=not together, among=texts)
        self._texts = texts
        # A wording is known by its terms, joined, which take far less memory so.
        wording_of = {text: " ".join(self._space.terms(text)) for text in dict.fromkeys(texts)}
        alike: dict[str, list[int]] = defaultdict(list)
        for index, text in enumerate(texts):
            alike[wording_of[text]].append(index)
        wordless = alike.pop("", [])
        # The most frequent wordings are clustered, and an even spread of the rest.
        are_long = sum(len(words.encode()) for words in alike) > _LONG_WORDING * len(alike)
        self._clustered = most = _CLUSTERED // 2 if are_long else _CLUSTERED
        frequent = sorted(alike, key=lambda words: -len(alike[words]))[: most // 4]
        others = spread(list(alike), most - len(frequent))
        wordings = list(dict.fromkeys([*frequent, *others, *alike]))
        self._members = [alike[words] for words in wordings]
        self._wordings = wordings
        self._vectors = self._embed(wordings[:most])
        labels = np.zeros(len(self._vectors), np.intp) if together else _cluster(self._vectors)
        if not together and len(labels):
            copies = np.array([len(members) for members in self._members[:most]])
            labels = _templates_apart(self._vectors, labels, copies)
        if not together and (term := self._dominant_term(usual if enough else [])):
            labels = _joined(labels, [term in words.split() for words in wordings[:most]])
        self._middles = _middles(self._vectors, labels)
        parts: list[list[int]] = [[] for _ in self._middles]
        for row, label in enumerate([*labels, *self._nearest(wordings[most:])]):
            if label >= 0:
                parts[label].append(row)
            else:
                parts.append([row])
        self.groups = [self._group(rows) for rows in parts]
        del self._vectors, self._wordings  # `place` does without them
        if wordless:
            self.groups.append(Group(self._quoted(wordless[0]) or NO_TEXT, wordless, wordless[:1]))

    def place(self, texts: Sequence[str]) -> list[int]:
        """For each of some other texts, the index of its group, or -1."""
        return self._nearest([" ".join(self._space.terms(text)) for text in texts])

    def _embed(self, wordings: Sequence[str]) -> Matrix:
        return self._space.embed_terms(map(str.split, wordings), len(wordings))

    def _dominant_term(self, usual: Sequence[str]) -> str | None:
        """One that most of the texts share, and other traffic does not. Centring would shatter its subject."""
        counts = Counter(
            term for words in self._wordings for term in dict.fromkeys(words.split()) if term not in FILLER
        )
        share = _DOMINANT if usual or len(self._wordings) < _FEW_TEXTS else _DOMINANT_ALONE
        least = max(share * len(self._wordings), _LEAST_DOMINANT)
        for term, count in counts.most_common(1):
            if count >= least and len(term) > 1:
                elsewhere = sum(term in self._space.terms(text) for text in usual) / max(1, len(usual))
                return term if count / len(self._wordings) >= 2 * elsewhere else None
        return None

    def _nearest(self, wordings: Sequence[str]) -> list[int]:
        if not len(self._middles):
            return [-1] * len(wordings)
        found: list[int] = []
        for start in range(0, len(wordings), _CHUNK):
            closeness = self._embed(wordings[start : start + _CHUNK]) @ self._middles.T
            found += np.where(
                closeness.max(axis=1) >= _LEAST_CLOSENESS, closeness.argmax(axis=1), -1
            ).tolist()
        return found

    def _group(self, rows: list[int]) -> Group:
        members = sorted(index for row in rows for index in self._members[row])
        chosen = rows
        if len(rows) > 1:
            clustered = [row for row in rows if row < self._clustered]
            counts = np.array([len(self._members[row]) for row in clustered], np.float32)
            chosen = [clustered[place] for place in _varied(self._vectors[clustered], counts)]
        examples = [self._members[row][0] for row in chosen]
        return Group(self._name(rows, len(members), chosen[0]), members, examples)

    def _name(self, rows: list[int], size: int, typical: int) -> str:
        """Its most telling words. A quotation reads better if it stands for most, or has no spaces."""
        counts = Counter(term for row in rows for term in dict.fromkeys(self._wordings[row].split()))
        scores = {
            term: count * log(1 + 1 / (0.02 + self._space.share(term)))
            for term, count in counts.items()
            if count > 1 and count * 5 >= len(rows) and len(term) > 2 and term not in FILLER
        }
        by_stem: dict[str, str] = {}
        for term in sorted(scores, key=lambda term: -scores[term]):
            by_stem.setdefault(term[:4], term)
        words = list(by_stem.values())[:_NAME_TERMS]
        if (
            not words
            or len(self._members[typical]) * 2 >= size
            or any(map(is_piece, self._wordings[typical].split()))
        ):
            return self._quoted(self._members[typical][0])
        return ", ".join(words)

    def _quoted(self, index: int) -> str:
        text = " ".join(self._space.boilerplate.strip(self._texts[index]).split())
        return text if len(text) <= _NAME_LENGTH else f"{text[: _NAME_LENGTH - 1]}…"


def spread(items: list[Item], most: int) -> list[Item]:
    if len(items) <= most:
        return items
    return [items[place * len(items) // most] for place in range(most)]


def _cluster(vectors: Matrix) -> NDArray[np.intp]:
    """Average linkage, after each vector has been drawn towards its neighbours. Labels count from 0."""
    if len(vectors) < 2:
        return np.zeros(len(vectors), np.intp)
    smooth, cut = _towards_neighbours(vectors), _cut(vectors)
    labels = average_linkage(smooth @ smooth.T, 1 - cut)
    for _ in range(_REFINEMENTS):
        closeness = smooth @ _middles(vectors, labels).T
        closeness[:, np.bincount(labels) < _LEAST_GROUP] = -1
        joins = closeness.max(axis=1) >= 1 - cut
        labels = np.unique(np.where(joins, closeness.argmax(axis=1), labels), return_inverse=True)[1]
    return labels


def _templates_apart(vectors: Matrix, labels: NDArray[np.intp], copies: NDArray[np.intp]) -> NDArray[np.intp]:
    """A few templates are each other's only neighbours, whatever they ask."""
    least = _TEMPLATE_CLOSENESS if len(vectors) >= _FEW_TEXTS else _TEMPLATE_CLOSENESS_OF_FEW
    templated = np.bincount(labels, copies * (copies >= _TEMPLATE_COPIES)) > 0.8 * np.bincount(labels, copies)
    for label in np.flatnonzero(templated):
        rows = np.flatnonzero(labels == label)
        parts = average_linkage(vectors[rows] @ vectors[rows].T, least)
        labels[rows] = labels.max() + 1 + parts
    return np.unique(labels, return_inverse=True)[1]


def _joined(labels: NDArray[np.intp], marked: list[bool]) -> NDArray[np.intp]:
    """Makes one of the groups whose members are mostly marked."""
    mostly = np.bincount(labels, marked) > 0.7 * np.bincount(labels)
    return np.unique(np.where(mostly[labels], -1, labels), return_inverse=True)[1]


def _cut(vectors: Matrix) -> float:
    if len(vectors) < _FEW_TEXTS:
        unrelated = np.quantile(vectors @ vectors.T, 0.25)
        return float(np.interp(unrelated, list(_CUTS_OF_FEW), list(_CUTS_OF_FEW.values())))
    closeness = vectors[:: 1 + len(vectors) // 200] @ vectors.T
    to_fifth_neighbour = float(np.median(np.partition(closeness, -6)[:, -6]))
    return float(np.interp(to_fifth_neighbour, list(_CUTS), list(_CUTS.values())))


def _towards_neighbours(vectors: Matrix) -> Matrix:
    """Two steps along the links between nearest neighbours. A link that both ends share counts double."""
    from scipy.sparse import csr_array

    size = len(vectors)
    count = min(_NEIGHBOURS, 1 + size // _TEXTS_FOR_A_NEIGHBOUR)  # itself included
    nearest, weights = np.empty((size, count), np.intp), np.empty((size, count), np.float32)
    for start in range(0, size, _CHUNK):
        part = slice(start, start + _CHUNK)
        closeness = vectors[part] @ vectors.T
        nearest[part] = np.argpartition(closeness, -count)[:, -count:]
        weights[part] = np.take_along_axis(closeness, nearest[part], axis=1)
    weights[weights < _LEAST_CLOSENESS] = 0
    links = csr_array((weights.ravel(), nearest.ravel(), np.arange(size + 1) * count), (size, size))
    pull = links + links.T
    return unit_rows(pull @ unit_rows(pull @ vectors))


def _middles(vectors: Matrix, labels: NDArray[np.intp]) -> Matrix:
    sums = np.zeros((labels.max(initial=-1) + 1, vectors.shape[1]), np.float32)
    for vector, label in zip(vectors, labels, strict=True):
        sums[label] += vector
    return unit_rows(sums)


def _varied(vectors: Matrix, counts: Matrix) -> list[int]:
    """Each is the farthest from those before it, but none is from the group's fringe."""
    typical = vectors @ (counts @ vectors)
    chosen = [int(typical.argmax())]
    nearest = np.where(typical >= np.quantile(typical, 0.3), -1.0, 2.0 if len(vectors) > 10 else -1.0)
    while len(chosen) < min(EXAMPLES, len(vectors)):
        nearest = np.maximum(nearest, vectors @ vectors[chosen[-1]])
        nearest[chosen[-1]] = np.inf
        chosen.append(int(nearest.argmin()))
    return chosen
