"""A model of an earlier release is refitted by the formula that it was compared with."""

import pytest

from planted import REPOSITORY
from recolab.production.registration import Candidate


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ials", {"unobserved_weight": 0.7, "popularity_scaling": 0}),
        ("item-knn", {"n_neighbors": 20, "user_scaling": 0, "popularity_scaling": 0.5}),
        ("autorec", {"loss": "squared", "regularization": 15, "own_items": False}),
    ],
)
def test_new_hyperparameters_take_the_values_that_it_was_trained_with(kind, settings):
    config = Candidate.of(REPOSITORY / f"tests/saved_models/format-2-demo/{kind}-ranking").config
    assert config.model_dump(include=set(settings)) == settings
