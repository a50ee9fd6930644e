"""The defaults on real data. `benchmarks/accuracy.py` measures every model."""

import numpy as np
import pytest

import recolab

TARGETS = {
    "bias": 0.960,
    "user-knn": 0.935,
    "item-knn": 0.935,
    "mf": 0.922,
    "als": 0.922,
    "pmf": 0.922,
    "bpmf": 0.908,
    "fm": 0.925,
    "autorec": 0.912,
    "deepfm": 0.925,
}


@pytest.mark.parametrize(("name", "target"), TARGETS.items())
def test_rmse_on_the_publishers_first_fold(movielens, name, target):
    rows = movielens.interactions
    test, train = rows[:20_000], rows[20_000:]  # u1.test and u1.base
    with pytest.warns(recolab.FallbackWarning):
        predictions = recolab.fit(name, train).predict(test)
    assert np.sqrt(np.mean((predictions - test["rating"]) ** 2)) <= target
