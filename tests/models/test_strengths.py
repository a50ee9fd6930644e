"""Half-lives in the models that learn from a matrix of strengths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import recolab
from planted import planted_shop
from recolab.models.ease import EASE

SHOP = planted_shop()[["user", "item", "time"]]
MODELS = {"ease": {}, "graph": {}, "item-knn": {}, "user-knn": {}, "ials": {"epochs": 4}}


def strengths(model, half_life):
    """Return the users x items matrices of training and of the queries, in the model's order."""
    latest = SHOP.groupby(["user", "item"])["time"].max()
    cells = tuple(
        ids.find(latest.index.get_level_values(role).to_series())
        for role, ids in (("user", model.users), ("item", model.items))
    )
    matrices = np.zeros((2, len(model.users), len(model.items)))
    ends = latest.max(), latest.groupby("user").transform("max")
    for matrix, end in zip(matrices, ends, strict=True):
        matrix[cells] = 0.15 + 0.85 * 0.5 ** ((end - latest) / pd.Timedelta(days=half_life))
    return matrices / np.sqrt(np.mean(matrices[0][cells] ** 2))


def drifting(shift):
    """Simulate 100 days in which each user stays near one place on a ring of items that turns."""
    rng = np.random.default_rng(0)
    users, days = rng.integers(300, size=3000), 100 * rng.random(3000)
    items = (users + rng.integers(10, size=3000) + (shift * days).astype(int)) % 100
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"user": users, "item": items, "time": times})


def test_training_fades_from_the_logs_end_and_a_query_from_its_own():
    model = recolab.fit("ease", SHOP, half_life=10, regularization=7)
    x, asked = strengths(model, 10)
    inverse = np.linalg.inv(x.T @ x + 7 * np.eye(x.shape[1]))
    expected = asked @ (np.eye(len(inverse)) - inverse / np.diag(inverse))
    assert_allclose(model.model.score(model.scorer.queries(np.arange(len(x)))), expected, atol=1e-3)


def test_a_known_user_of_ials_has_the_vector_of_their_query():
    settings = {"n_factors": 4, "regularization": 2, "unobserved_weight": 0.3, "epochs": 60}
    model = recolab.fit("ials", SHOP, half_life=10, popularity_scaling=0, **settings)
    q = model.model.items.factors[:, :4]
    exact = [
        np.linalg.solve(q.T * (row + 0.3) @ q + 2 * np.eye(4), row @ q)
        for row in strengths(model, 10)[1]
    ]
    known = model.scorer.queries(np.arange(len(exact)))
    assert_allclose(model.model.asking(known).factors[:, :4], exact, atol=2e-3)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_fades_a_history_and_serves_a_user_of_long_ago(name):
    gone = pd.DataFrame({"user": -5, "item": ["case1", "case2"], "time": pd.Timestamp("2001")})
    model = recolab.fit(name, pd.concat([gone, SHOP]), half_life=1, **MODELS[name])
    model.save("model")
    loaded = recolab.load("model")
    assert_frame_equal(loaded.recommend([-5, 3]), model.recommend([-5, 3]))
    assert not loaded.recommend([-5])["fallback"].any()

    def scores(**times):
        history = pd.DataFrame({"item": ["case1", "case2"], **times})
        return loaded.recommend(history=history)["score"]

    assert_allclose(scores(time=["2020-01-01"] * 2), scores())
    assert not np.allclose(scores(time=["2020-01-01", "2020-02-01"]), scores())


@pytest.mark.parametrize("name", MODELS)
def test_a_half_life_is_refused_without_dates(name):
    for rows in (SHOP.drop(columns="time"), SHOP.assign(time=range(len(SHOP)))):
        with pytest.raises(recolab.InputError, match="half_life needs dates"):
            recolab.fit(name, rows, half_life=1, **MODELS[name])


@pytest.mark.parametrize(("shift", "fades", "n_fits"), [(0.7, True, 4), (0, False, 3)])
def test_the_search_is_short_and_takes_a_half_life_only_where_tastes_drift(
    shift, fades, n_fits, monkeypatch
):
    fit, fitted = EASE.fit, []
    monkeypatch.setattr(EASE, "fit", lambda model: fitted.append(model) or fit(model))
    model = recolab.fit("ease", drifting(shift))
    assert (model.settings["half_life"] != "inf") == fades == model.scorer.traits.uses_times
    assert len(fitted) == n_fits


def test_a_blend_keeps_the_times_for_a_half_life_that_it_chose():
    model = recolab.fit("blend", drifting(0.7), members=["ease"], split="time")
    model.save("model")
    loaded = recolab.load("model")
    assert loaded.model.members["ease"].model.half_life < 100
    assert_frame_equal(loaded.recommend([3, 4]), model.recommend([3, 4]))
