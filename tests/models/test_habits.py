"""The terms for repeats and trends that the networks share."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import log_softmax

import recolab
from recolab.models.neural import habits

START = pd.Timestamp("2024-01-01")
NEW_SEASON = range(38, 40)


def shop(has_season=True):
    """Simulate weekly orders. Each has a user's staple, which is its number mod 30, and others."""
    rng, rows = np.random.default_rng(0), []
    for user, week in np.ndindex(150, 12):
        others = rng.choice(38 if has_season else 40, 2, replace=False)
        seasonal = [rng.choice(NEW_SEASON)] if has_season and week >= 10 and user % 2 else []
        time = START + pd.Timedelta(days=7 * week + user % 7)
        rows += [(user, item, time) for item in {user % 30, *others, *seasonal}]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def data_of(rows):
    return recolab.fit("popular", rows).model.data


@pytest.fixture(scope="module", params=["autorec", "neumf"])
def trained(request):
    return recolab.fit(request.param, shop(), allow_seen=True, epochs=2)


def test_the_terms_are_added_to_the_logits(trained):
    model, queries = trained.model, trained.scorer.queries(np.array([3]))
    arrays, history, data = model.arrays(), queries.histories.items, model.data
    expected = log_softmax(model.outputs(queries)[0] + arrays["trends"])
    for item in set(history):
        ages, users = np.flatnonzero(history[::-1] == item), data.users[data.items == item]
        terms = [expected[item], 1, 1, np.log(len(set(history)))]
        terms += [np.log(len(history) / len(set(history)))]
        terms += [np.log((len(users) + 5) / (len(set(users)) + 5))]
        terms += [np.log1p(np.sum(0.5 ** (ages / h))) for h in (1, 4, 16, 64, 256, np.inf)]
        expected[item] += arrays["own_weights"] @ terms
    np.testing.assert_allclose(model.score(queries)[0], expected, atol=1e-4)
    pairs = model.score(queries)[0, trained.items.find(pd.Series([3, 36]))]
    asked = pd.DataFrame({"user": trained.users.ids[3], "item": [3, 36]})
    np.testing.assert_allclose(trained.predict(asked), pairs, atol=1e-4)


def test_a_network_lists_the_staple_and_then_what_is_in_season(trained):
    lists = trained.recommend(range(0, 150, 2), k=2)  # these users have no seasonal item yet
    first, second = (lists[lists["rank"] == rank] for rank in (1, 2))
    assert (first["item"] == first["user"] % 30).mean() > 0.95
    assert second["item"].isin(NEW_SEASON).mean() > 0.5
    assert set(shop().groupby("item")["user"].nunique().nsmallest(2).index) == set(NEW_SEASON)


def test_the_terms_are_saved_and_a_model_saved_without_them_gets_none(trained, tmp_path):
    trained.save(tmp_path / "model")
    loaded = recolab.load(tmp_path / "model")
    assert_frame_equal(loaded.recommend([1, 2]), trained.recommend([1, 2]))
    model, queries = loaded.model, loaded.scorer.queries(np.array([3]))
    model.restore({name: array for name, array in model.arrays().items() if "." in name})
    np.testing.assert_array_equal(model.score(queries), model.outputs(queries))


@pytest.mark.parametrize("columns", [["user", "item", "time"], ["user", "item"]])
def test_the_fitted_term_gives_own_items_their_true_share(columns):
    rows = shop(has_season=False)
    data = data_of(rows[columns])
    own = habits.OwnItems(data, seed=0)
    weights = own.fit(lambda queries: np.full(len(queries.histories.distinct), -np.log(40)))
    logits = np.full((150, 40), -np.log(40))
    cells = data.distinct.users, data.distinct.items
    logits[cells] = own.lifted(weights, logits[cells], data)
    staple_share = (rows["item"] == rows["user"] % 30).mean()
    assert np.exp(log_softmax(logits, axis=1)).max(axis=1).mean() == pytest.approx(
        staple_share, abs=0.08
    )


def test_a_trend_compares_recent_users_with_all(monkeypatch):
    rows = shop()
    model = recolab.fit("popular", rows)
    monkeypatch.setattr(habits, "HALVINGS", 1)  # the only half-life left is the span of the rows
    first, cut = rows["time"].quantile([0.1, 0.9])
    latest = rows.groupby(["item", "user"])["time"].max()
    recent = (0.5 ** ((rows["time"].max() - latest) / (cut - first))).groupby("item").sum()
    ever = latest.groupby("item").size()
    expected = np.log((recent + 1) / (ever * recent.sum() / ever.sum() + 1))
    np.testing.assert_allclose(
        habits.trends(model.model.data), expected[model.items.ids], atol=1e-5
    )


def test_there_is_no_trend_without_dates_and_no_habit_without_repeats():
    rows = shop()
    assert habits.trends(data_of(rows.assign(time=(rows["time"] - START).dt.days))) is None
    assert habits.has_habits(data_of(rows))
    assert not habits.has_habits(data_of(rows.drop_duplicates(["user", "item"])))
