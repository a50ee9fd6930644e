"""`covisit` against its definition, on simulated logs."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import recolab
from recolab.models import covisit, registry
from recolab.models.abilities import Shape

N_ITEMS, START = 12, pd.Timestamp("2024-01-01")
SETTINGS = {
    "n_neighbors": 5,
    "window": 4,
    "decay": 0.8,
    "backward": 0.3,
    "recency": 0.45,
    "size_scaling": 0.7,
    "source_scaling": 0.4,
    "popularity_scaling": 0.25,
}
TYPES = {"view": 0.25, "purchase": 1}


def log_of(histories):
    """Each history is a list of steps, and each step a list of items, a day after the last."""
    rows = [
        (user, item, START + pd.Timedelta(days=day))
        for user, steps in enumerate(histories)
        for day, step in enumerate(steps)
        for item in step
    ]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def random_histories(largest_step):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, largest_step + 1, (40, 6))
    return [[rng.choice(N_ITEMS, size, replace=False).tolist() for size in own] for own in sizes]


def defined_similarities(histories, importance=lambda user, item: 1):
    """Return every pair's similarity, by plain loops."""
    counts = np.zeros((N_ITEMS, N_ITEMS))
    for user, steps in enumerate(histories):
        strongest = np.zeros_like(counts)
        for (s, left), (t, right) in product(enumerate(steps), repeat=2):
            gap = sum(map(len, steps[min(s, t) + 1 : max(s, t)]))
            if s == t:
                weight = max(len(left) - 1, 1) ** -0.7
            else:
                weight = (gap < 4) * 0.8**gap * (len(left) * len(right)) ** -0.7
                weight *= 1 if t > s else 0.3
            for i, j in product(left, right):
                strongest[i, j] = max(strongest[i, j], (i != j) * weight * importance(user, j))
        counts += strongest
    return counts / (counts.sum(axis=1, keepdims=True) + 1) ** 0.4


def similarities_of(model):
    ids = range(len(model.items))
    table, weights = model.similar(ids, k=len(ids)), np.zeros((len(ids), len(ids)))
    table = table[~table["fallback"]]
    weights[table["item"].astype(int), table["similar"].astype(int)] = table["score"]
    return weights


def scores_of(lists):
    return lists.set_index(lists["item"].astype(int))["score"].sort_index().to_numpy()


def discounted(similarities, rows):
    return similarities / (rows.groupby("item")["user"].nunique().to_numpy() + 1) ** 0.25


def with_own_weights(weights):
    return weights + np.diag(weights.max(axis=1))


@pytest.mark.parametrize("largest_step", [1, 4], ids=["sequences", "orders"])
def test_weights_and_scores_follow_the_formula(largest_step, monkeypatch):
    monkeypatch.setattr(covisit, "NEIGHBOURS_AT_ONCE", 25)
    histories = random_histories(largest_step)
    model = recolab.fit("covisit", log_of(histories), allow_seen=True, **SETTINGS)
    similarities = defined_similarities(histories)
    weights = discounted(similarities, log_of(histories))
    weights[weights < np.sort(weights)[:, -5, None]] = 0
    np.testing.assert_allclose(similarities_of(model), similarities * (weights > 0), rtol=1e-5)

    shares = np.zeros(N_ITEMS)
    for age, step in enumerate(reversed(histories[3])):
        shares[step] += 0.45**age / len(step) ** 0.7
    expected = shares @ with_own_weights(weights)
    np.testing.assert_allclose(scores_of(model.recommend([3], N_ITEMS)), expected, atol=1e-5)


def test_events_count_by_their_type():
    def importance(user, item):
        return TYPES["view" if (user + item) % 3 else "purchase"] / TYPES["view"]

    histories = random_histories(1)
    rows = log_of(histories)
    rows["event"] = np.where((rows["user"] + rows["item"]) % 3, "view", "purchase")
    data = recolab.read(rows[["user", "item", "time", "event"]], event_weights=TYPES)
    model = recolab.fit("covisit", data, allow_seen=True, **SETTINGS | {"n_neighbors": N_ITEMS})
    similarities = defined_similarities(histories, importance)
    np.testing.assert_allclose(similarities_of(model), similarities, rtol=1e-5)
    weights = with_own_weights(discounted(similarities, rows))
    latest_first = enumerate(reversed(histories[3]))
    expected = sum(0.45**age * importance(3, item) * weights[item] for age, (item,) in latest_first)
    np.testing.assert_allclose(scores_of(model.recommend([3], N_ITEMS)), expected, atol=1e-5)


@pytest.mark.parametrize("column", [None, "order_id"])
@pytest.mark.parametrize("has_times", [False, True])
def test_rows_with_no_order_among_them_pair_alike(column, has_times):
    """Two orders at one instant, or with no time, are apart only if a column says so."""
    histories = [steps[:2] for steps in random_histories(4)]
    rows = log_of(histories).drop_duplicates(["user", "item"])
    rows["order_id"] = rows.groupby(["user", "time"]).ngroup()
    baskets = rows.groupby(column or "user")["item"].agg(list)
    kept = ["user", "item"] + (["time"] if has_times else []) + ([column] if column else [])
    data = recolab.read(rows.assign(time=START)[kept], basket_col=column)
    plain = {"source_scaling": 0, "popularity_scaling": 0, "size_scaling": 1}
    model = recolab.fit("covisit", data, window=0 if has_times else 10, **plain)
    expected = np.zeros((N_ITEMS, N_ITEMS))
    for basket in baskets:
        expected[np.ix_(basket, basket)] += (1 - np.eye(len(basket))) / max(len(basket) - 1, 1)
    np.testing.assert_allclose(similarities_of(model), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("largest_step", "has_times", "shares"),
    [(1, True, [0.45, 1]), (4, True, [2**-0.7] * 2), (4, False, [2**-0.7] * 2)],
    ids=["sequences", "orders", "no order"],
)
def test_an_undated_history_is_a_cart_unless_events_come_singly(
    largest_step, has_times, shares, tmp_path
):
    rows = log_of(random_histories(largest_step))
    rows = rows if has_times else rows.drop(columns="time")
    recolab.fit("covisit", rows, allow_seen=True, **SETTINGS).save(tmp_path / "model")
    model = recolab.load(tmp_path / "model")
    lists = model.recommend(history=pd.DataFrame({"item": [7, 2]}), k=N_ITEMS)
    expected = shares @ with_own_weights(discounted(similarities_of(model), rows))[[7, 2]]
    np.testing.assert_allclose(scores_of(lists), expected, atol=1e-5)


@pytest.mark.parametrize("has_times", [False, True])
def test_a_known_users_cart_counts_more_than_their_past(has_times):
    rows = log_of([[[0, 1]]] * 5 + [[[2, 3]]] * 5 + [[[0]]])
    rows["time"] += pd.to_timedelta(-rows["user"], "D")
    model = recolab.fit("covisit", rows if has_times else rows.drop(columns="time"))
    lists = model.recommend(history=pd.DataFrame({"user": [10], "item": [2]}))
    assert lists["item"].astype(int).tolist() == [3, 1]


@pytest.mark.parametrize(("largest_step", "recency", "scaling"), [(1, 0.6, 0.2), (4, 0.3, 0.4)])
def test_the_defaults_follow_the_kind_of_log(largest_step, recency, scaling):
    rows = log_of(random_histories(largest_step))
    stated = recolab.fit("covisit", rows, recency=recency, popularity_scaling=scaling)
    pairs = rows[["user", "item"]]
    np.testing.assert_array_equal(
        recolab.fit("covisit", rows).predict(pairs), stated.predict(pairs)
    )


def test_one_user_cannot_lift_a_pair_by_repeating_it():
    model = recolab.fit("covisit", log_of([[[0], [1]] * 200, [[0], [2]], [[0], [2]]]))
    assert model.similar(0)["similar"].astype(int).tolist() == [2, 1]


def test_a_huge_basket_is_sampled_evenly_and_does_not_dominate():
    n_items = 3 * covisit.WIDEST_STEP
    rows = log_of([[range(n_items)], [[0, 1]]])
    weights = similarities_of(recolab.fit("covisit", rows, n_neighbors=n_items))
    assert weights[0, 1] > 10 * weights[0, 2:].max()
    for axis in (0, 1):
        assert np.abs(np.count_nonzero(weights, axis) - covisit.WIDEST_STEP).max() <= 1


def test_its_cost_is_linear_in_the_log():
    costs = [
        covisit.Covisit.cost(covisit.CovisitConfig(), "ranking", Shape(n, n, 1000 * n))
        for n in (10**4, 10**5, 10**6)
    ]
    first, second = np.diff([(cost.seconds, cost.bytes) for cost in costs], axis=0)
    assert (first > 0).all()
    assert second == pytest.approx(10 * first)


@pytest.mark.parametrize("scenario", ["for-you", "next-item", "cart", "related"])
def test_it_is_a_baseline_wherever_a_request_names_items(scenario):
    situation = registry.Situation(False, True, True, False, False, scenario)
    assert ("covisit" in registry.baselines("ranking", situation)) == (scenario != "for-you")
