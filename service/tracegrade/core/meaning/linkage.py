"""Average linkage on one matrix of closeness. SciPy's makes three more copies of it."""

import numpy as np
from numpy.typing import NDArray


def average_linkage(closeness: NDArray[np.float32], least: float) -> NDArray[np.intp]:
    """Labels from 0, once no two groups have a mean closeness of `least`. The matrix is used up.

    It follows nearest neighbours until two are each other's, and merges those.
    """
    count = len(closeness)
    np.fill_diagonal(closeness, -np.inf)
    labels, sizes = np.arange(count), [1] * count
    gone = np.zeros(count, np.float32)  # -inf for a group that is merged or finished
    for first in range(count):
        chain: list[int] = []
        while chain or not gone[first]:
            chain = chain or [first]
            last = chain[-1]
            row = closeness[last] + gone
            nearest = int(row.argmax())
            if row[nearest] < least:
                gone[chain.pop()] = -np.inf
            elif len(chain) > 1 and (nearest in chain or row[chain[-2]] >= row[nearest]):
                kept, merged = sorted((chain.pop(), chain.pop()))
                total = sizes[kept] + sizes[merged]
                mean = (closeness[kept] * sizes[kept] + closeness[merged] * sizes[merged]) / total
                closeness[kept] = closeness[:, kept] = mean
                sizes[kept], gone[merged] = total, -np.inf
                labels[labels == merged] = kept
            else:
                chain.append(nearest)
    return np.unique(labels, return_inverse=True)[1]
