from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from recolab.evaluation.protocol import Protocol
from recolab.models import registry
from recolab.training.trainer import Training


@pytest.fixture(scope="module")
def ratings():
    """Every user's rating of every item, and whether it was given: a high one is far more often."""
    rng = np.random.default_rng(0)
    truth = (
        3
        + rng.normal(size=(600, 2)) @ rng.normal(0, 0.6, (2, 400))
        + rng.normal(0, 0.6, (600, 400))
    )
    table = pd.DataFrame(np.clip(truth.round(), 1, 5)).stack().rename_axis(["user", "item"])
    table = table.rename("rating").reset_index()
    table["propensity"] = 0.05 * 1.8 ** (table["rating"] - 1)
    return table, rng.random(len(table)) < table["propensity"]


def test_weights_take_out_the_bias_of_who_rates_what(ratings):
    table, given = ratings
    plain, weighted = (
        recolab.fit("mf", table[given], n_factors=2, propensity_weights=on).predict(table)
        - table["rating"]
        for on in (False, True)
    )
    assert plain.mean() > 0.25
    assert abs(weighted.mean()) < 0.08
    assert (weighted**2).mean() < 0.9 * (plain**2).mean()


def test_a_weighted_model_is_saved_whole_and_folds_a_user_in_by_the_same_loss(ratings):
    table, given = ratings
    model = recolab.fit("mf", table[given], propensity_weights=True, epochs=200, n_factors=2)
    model.save("model")
    assert np.array_equal(recolab.load("model").predict(table), model.predict(table))
    own = model.model
    assert own.fold_in(own.data.distinct).bias == pytest.approx(own.users.bias, abs=0.05)


def test_the_column_is_found_by_name_or_named_and_only_matters_if_asked_for(ratings):
    rows = ratings[0][ratings[1]]

    def predictions(data, **settings):
        return recolab.fit("mf", data, epochs=3, **settings).predict(rows)

    rows.rename(columns={"propensity": "p"}).to_csv("log.csv", index=False, sep=";", decimal=",")
    named = recolab.read(Path("log.csv"), propensity_col="p")
    expected = predictions(rows, propensity_weights=True)
    assert predictions(named, propensity_weights=True) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(recolab.InputError, match="--propensity-col"):
        predictions("log.csv", propensity_weights=True)
    for bad in (0, 1.5, None, "high"):
        assert np.array_equal(predictions(rows.assign(propensity=bad)), predictions(rows))
        with pytest.raises(recolab.InputError, match="above 0 and at most 1"):
            predictions(rows.assign(propensity=bad), propensity_weights=True)


def test_a_row_that_would_take_all_the_weight_is_named(ratings):
    rows = ratings[0][ratings[1]].reset_index(drop=True)
    rows.loc[0, "propensity"] = 1e-7
    with pytest.raises(recolab.InputError, match="The smallest is 1e-07 for item"):
        recolab.fit("mf", rows, propensity_weights=True)


def test_a_held_out_row_needs_its_propensity_too(ratings):
    rows = ratings[0][ratings[1]].reset_index(drop=True)
    rows.loc[0, "propensity"] = np.nan
    config = registry.configure("mf", "rating", {"propensity_weights": True})
    with pytest.raises(recolab.InputError, match="nan for item"):
        Training("mf", config, recolab.read(rows), Protocol("rating"), seed=0).fit(rows[1:], 1)
