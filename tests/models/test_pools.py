"""The sparse products behind the ranker's pools, against dense ones."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from recolab.kernels.pools import best_of_product, pool_products

RNG = np.random.default_rng(0)
# Small whole numbers add up exactly, and often tie.
LEFT = RNG.integers(1, 3, (30, 20)) * (RNG.random((30, 20)) < 0.15)
RIGHT = RNG.integers(1, 3, (20, 200)) * (RNG.random((20, 200)) < np.linspace(0, 0.6, 20)[:, None])
BARRED = RNG.random((30, 200)) < 0.1


def sparse(matrix):
    rows = csr_array(matrix)
    return rows.indptr, rows.indices, rows.data


@pytest.mark.parametrize("k", [1, 8, 300])
@pytest.mark.parametrize("by_column", [True, False])
def test_the_best_columns_are_those_of_the_dense_product(k, by_column):
    best, sums = best_of_product(sparse(LEFT), sparse(RIGHT), 200, sparse(BARRED)[:2], k, by_column)
    for row, scores in enumerate(LEFT @ RIGHT * ~BARRED):
        met = list(dict.fromkeys(RIGHT[LEFT[row] > 0].nonzero()[1]))
        ranked = sorted(sorted(met) if by_column else met, key=lambda column: -scores[column])
        expected = [column for column in ranked if scores[column]][:k]
        assert list(best[row]) == expected + [-1] * (k - len(expected))
        assert list(sums[row]) == [*scores[expected]] + [0] * (k - len(expected))


@pytest.mark.parametrize("is_sorted", [True, False])  # the longer sorted rows are bisected
def test_a_pool_has_its_columns_of_the_product_and_nothing_of_cold_items(is_sorted):
    pools = np.array([[*RNG.choice(200, 3, replace=False), 205, -1] for _ in LEFT])
    offsets, middles, values = sparse(np.column_stack([LEFT, np.ones(30)]))
    left = offsets, middles, np.column_stack([values, 2 * values])
    expected = np.pad(np.take_along_axis(LEFT @ RIGHT, pools[:, :3], axis=1), ((0, 0), (0, 2)))
    found = pool_products(left, sparse(RIGHT), 200, pools, is_sorted)
    np.testing.assert_array_equal(found, np.stack([expected, 2 * expected], axis=-1))
