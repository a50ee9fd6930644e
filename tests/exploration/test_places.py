"""Softmax's propensities, where most of the catalogue enters only through sums of powers."""

import numpy as np
import pytest

from recolab.kernels.places import position_probabilities


@pytest.mark.parametrize(("k", "spread"), [(10, 0), (10, 3), (50, 1), (5, 1000)])
def test_a_few_items_have_the_probabilities_that_they_have_among_all(k, spread):
    logits = spread * np.random.default_rng(0).normal(size=(2, 600))
    logits[0] = np.sort(logits[0])[::-1]
    logits[:, [2, 300]] = -np.inf
    every = position_probabilities(logits, k, 600)
    assert every.sum(axis=2) == pytest.approx(1, abs=1e-5)
    assert position_probabilities(logits, k, k) == pytest.approx(every[:, :, :k], 1e-9, 1e-15)
