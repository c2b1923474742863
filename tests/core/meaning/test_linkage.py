import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from tracegrade.core.meaning.linkage import average_linkage
from tracegrade.core.meaning.vectors import unit_rows


@pytest.mark.parametrize("seed", range(10))
def test_it_finds_the_groups_that_scipy_does(seed):
    rng = np.random.default_rng(seed)
    vectors = unit_rows(rng.normal(size=(80, 5)).astype(np.float32))
    vectors[70:] = vectors[0]  # ties
    least = rng.uniform(0.1, 0.8)
    ours = average_linkage(vectors @ vectors.T, least)
    theirs = fcluster(linkage(vectors, "average", "cosine"), 1 - least, "distance")
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()
