"""The two-stage ranker: its formulas in plain NumPy, its labels, its fallback and its scenarios."""

import json
import multiprocessing
import re
from copy import copy
from dataclasses import replace
from itertools import pairwise

import lightgbm
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import rankdata

import recolab
from planted import (
    evaluated,
    planted_funnel,
    planted_log,
    planted_shop,
    planted_tables,
    planted_visits,
    undated,
)
from recolab.data import backtest
from recolab.ensembles.ranker import learning
from recolab.ensembles.ranker.model import Ranker
from recolab.ensembles.ranker.trees import Examples, Trees
from recolab.evaluation.protocol import Protocol
from recolab.models import registry
from recolab.models.abilities import Shape
from recolab.ranking.lists import every_score, top_lists
from recolab.recommender import Recommender
from recolab.training import hold_outs
from recolab.training.answers import estimates, evaluation_of
from recolab.training.trainer import Training

SHOP = planted_shop(n_customers=200)
CUTOFF = SHOP["time"].max().normalize() - pd.Timedelta(days=6)
PAST, FUTURE = SHOP[SHOP["time"] < CUTOFF], SHOP[SHOP["time"] >= CUTOFF]
QUICK = {"n_trees": 40, "learning_rate": 0.2, "n_candidates": 20}
USERS = np.arange(6)


@pytest.fixture(scope="module")
def ranker():
    return recolab.fit("ranker", PAST, allow_seen=True, **QUICK)


@pytest.fixture(scope="module")
def pooled(ranker):
    queries = ranker.scorer.queries(USERS)
    return queries, *ranker.model.candidates(queries)


def whole_rows(source, n_items):
    return source.at(np.tile(np.arange(n_items), (len(source.best), 1)))


def own_rows(ranker, user):
    return PAST[PAST["user"] == ranker.users.ids[user]]


def step_ages(rows):
    return rows["time"].rank(method="dense", ascending=False) - 1


def test_it_beats_each_of_its_members_on_later_orders(ranker):
    def ndcg(model):
        return evaluated(model, PAST, FUTURE, allow_seen=True).estimates["ndcg_at_10"].value

    members = [recolab.fit(name, PAST, allow_seen=True) for name in ranker.model.members]
    assert {member.name for member in members} == {*registry.BASELINE_NAMES, "ease"} - {"bias"}
    assert ranker.model.findings["uses_trees"]
    assert ndcg(ranker) > 1.1 * max(map(ndcg, members))


def test_the_pool_is_the_reciprocal_rank_fusion_of_the_sources(ranker, pooled):
    (queries, pools, features), model = pooled, ranker.model
    sources = model.sources(queries, model.past(queries))
    for user in USERS:
        own, votes = queries.histories.take(np.array([user])).items, np.zeros(len(ranker.items))
        for name, source in sources.items():
            weight, scores = model.setup.weights[name], whole_rows(source, len(votes))[user]
            best = [i for i in np.argsort(-scores, kind="stable") if i not in own]
            for rank, item in enumerate(best[: int(np.ceil(20 * weight**0.5))], start=1):
                votes[item] += weight / (rank + 4) * (abs(scores[item]) >= 1e-6)
        np.testing.assert_allclose(features["votes"][user, :20], np.sort(votes)[::-1][:20], 1e-5)
        np.testing.assert_allclose(votes[pools[user, :20]], features["votes"][user, :20], 1e-5)
        assert set(pools[user, 20:]) - {-1} <= set(own)
        assert np.count_nonzero(pools[user, 20:] >= 0) == min(len(set(own)), 20)


def test_the_habits_of_a_pair_are_those_of_its_rows(ranker, pooled):
    (_, pools, features), horizon = pooled, pd.Timedelta(days=ranker.model.setup.horizon)
    for user in USERS:
        rows = own_rows(ranker, user)
        rows = rows.assign(step=step_ages(rows), age=(PAST["time"].max() - rows["time"]) / horizon)
        own = rows[rows["item"] == ranker.items.ids[pools[user, 20]]]
        gap = np.diff(np.sort(own["age"])).mean()
        expected = {
            "pair: events": len(own),
            "pair: share of steps": len(own) / rows["time"].nunique(),
            "pair: steps since the last": own["step"].min(),
            "pair: time since the first": own["age"].max(),
            "pair: time since the last, over the usual gap": own["age"].min() / gap,
            "pair: events, half-life 4": (0.5 ** (own["age"] / 4)).sum(),
            "pair: quantity": own["quantity"].mean(),
        }
        assert {name: features[name][user, 20] for name in expected} == pytest.approx(expected)
        assert np.isnan(features["pair: events"][user, :20]).all()
        assert features["user: steps"][user] == rows["time"].nunique()
        assert features["user: time since the last event"][user] == pytest.approx(rows["age"].min())


def test_an_item_s_popularity_is_its_share_of_the_fading_users(ranker):
    model, latest = ranker.model, PAST.groupby(["item", "user"])["time"].max()
    ages = (PAST["time"].max() - latest) / pd.Timedelta(days=model.setup.horizon)
    counts = (0.5 ** (ages / 2)).groupby("item").sum()[list(ranker.items.ids)]
    found = model.item_features["item: popularity, half-life 2"]
    np.testing.assert_allclose(found, counts / counts.sum(), 1e-5)


def test_the_paths_follow_their_formulas(ranker, pooled):
    (_, pools, features), model, n_items = pooled, ranker.model, len(ranker.items)
    graph, cells = model.members["covisit"].model.graph, model.data.distinct
    covisits, held = graph.dense(graph.ratings, 0), cells.dense(np.ones(len(cells)), 0)
    for user in USERS:
        rows, new = own_rows(ranker, user), pools[user, :20]
        items, ages = ranker.items.find(rows["item"]), step_ages(rows).to_numpy()
        sizes = rows.groupby("time")["item"].transform("size").to_numpy()
        recent = np.bincount(items, 0.6**ages / np.sqrt(sizes), n_items) @ covisits
        np.testing.assert_allclose(features["covisit: recent steps"][user, :20], recent[new], 1e-4)

        rarity = np.log1p(len(held) / held.sum(axis=0))
        query = np.bincount(items, 0.7**ages * (ages < 12), n_items) * rarity
        likeness = held @ query / np.sqrt(held.sum(axis=1)) * (np.arange(len(held)) != user)
        shares = likeness**2 @ held / (likeness**2).sum()  # there are under 200 other users
        np.testing.assert_allclose(features["similar users"][user, :20], shares[new], 1e-4)


def test_in_a_sequence_the_best_neighbours_lead_on_to_theirs():
    model = recolab.fit("ranker", undated(planted_log()), **QUICK).model
    model.describe_items()  # which it has skipped if validation dropped the trees
    queries, graph = model.best_first[0].scorer.queries(USERS), model.members["covisit"].model.graph
    pools, features = model.candidates(queries)
    first, covisits = (
        model.sources(queries, model.past(queries))["covisit"],
        graph.dense(graph.ratings, 0),
    )
    for user in USERS:
        best, pool = (items[items >= 0] for items in (first.best[user], pools[user]))
        for name, weights in (("second hop", covisits), ("covisit, then reversed", covisits.T)):
            expected = (whole_rows(first, len(covisits))[user, best] @ weights[best])[pool]
            np.testing.assert_allclose(features[name][user, : len(pool)], expected, 1e-4)
            beside = features[f"{name}, relative to the best"][user, : len(pool)]
            np.testing.assert_allclose(beside, expected / expected.max(), 1e-4)


def test_the_saved_trees_score_the_pool_and_the_best_member_the_rest(ranker, pooled):
    (queries, pools, features), model = pooled, ranker.model
    ranker.save("model")
    with np.load("model/weights.npz") as saved:
        trees = lightgbm.Booster(model_str=saved["trees/text"].item().decode())
        names = saved["trees/features"]
    best, plain = model.best_first[0].scores(queries), copy(model)
    plain.set_up(replace(model.setup, hedge=0))
    assert (model.setup.members[0], model.setup.hedge) == ("repeat", 0.3)
    for user in USERS:
        real = pools[user] >= 0
        table = np.transpose([np.broadcast_to(features[n], pools.shape)[user, real] for n in names])
        expected, pool = best[user] / np.abs(best[user]).max(), pools[user, real]
        outputs = trees.predict(table.astype(np.float32)).astype(np.float32)
        ranks = [rankdata(-own, "ordinal") for own in (outputs, expected[pool])]
        expected[pool] = 1 + outputs
        np.testing.assert_allclose(plain.score(queries)[user], expected, atol=1e-6)
        expected[pool] = 1 + 0.7 / (ranks[0] + 4) + 0.3 / (ranks[1] + 4)
        np.testing.assert_allclose(model.score(queries)[user], expected, atol=1e-6)


def test_a_loaded_ranker_gives_the_same_lists_for_users_and_for_histories(ranker):
    ranker.save("model")
    loaded, history = recolab.load("model"), FUTURE[["user", "item", "time", "order_id"]]
    assert_frame_equal(loaded.recommend(range(50)), ranker.recommend(range(50)))
    assert_frame_equal(loaded.recommend(history=history), ranker.recommend(history=history))
    assert loaded.model.findings == ranker.model.findings
    bare = loaded.recommend(history=pd.DataFrame({"item": ["staple3"] * 4}))
    assert "staple3" in list(bare["item"])
    assert not bare["fallback"].any()


def test_a_batch_equals_its_single_calls_and_a_filter_reorders_nothing(ranker):
    whole = ranker.recommend([3, 4], k=1000)
    singles = pd.concat([ranker.recommend([user], k=1000) for user in (3, 4)], ignore_index=True)
    assert_frame_equal(whole, singles)
    own = list(whole["item"][whole["user"] == 3])
    assert list(ranker.recommend([3], k=1000, exclude=own[:2])["item"]) == own[2:]
    assert list(ranker.recommend([3], k=1000, candidates=own[::7])["item"]) == own[::7]


def test_many_requests_are_pooled_a_few_at_a_time(ranker, monkeypatch):
    expected, sizes, pool = ranker.recommend(range(50)), [], Ranker.candidates
    monkeypatch.setattr("recolab.ensembles.ranker.model.POOLS_AT_ONCE", 16)
    monkeypatch.setattr(Ranker, "candidates", lambda s, q: sizes.append(len(q)) or pool(s, q))
    assert_frame_equal(ranker.recommend(range(50)), expected)
    assert sizes == [16, 16, 16, 2]


@pytest.mark.parametrize("has_trees", [True, False])
def test_a_large_catalogue_gets_the_same_lists_without_whole_rows(ranker, has_trees, monkeypatch):
    ranker.save("model")
    loaded, queries = recolab.load("model"), ranker.scorer.queries(np.arange(40))
    model = loaded.model
    model.order_by(model.trees if has_trees else None, {})
    queries = queries.excluding(np.arange(40), np.arange(40))
    rows = every_score(loaded.scorer, queries)[0]

    monkeypatch.setattr("recolab.models.search.SMALL_CATALOGUE", 0)
    monkeypatch.setattr(Ranker, "score", None)
    loaded = recolab.load("model")
    loaded.model.order_by(model.trees, {})
    sparse = {name for name, member in loaded.model.members.items() if member.is_sparse}
    assert sparse >= {"popular", "trending", "repeat", "covisit"}
    lists = top_lists(loaded.scorer, queries, 10)
    np.testing.assert_array_equal(lists.items, np.argsort(-rows, kind="stable")[:, :10])
    np.testing.assert_array_equal(lists.scores, -np.sort(-rows)[:, :10])


def test_threads_give_the_lists_of_one(ranker, monkeypatch):
    expected = ranker.recommend(range(50))
    monkeypatch.setattr("recolab.ensembles.ranker.model.POOLS_AT_ONCE", 8)
    monkeypatch.setattr("recolab.ensembles.ranker.model.openmp_threads", lambda: 3)
    assert_frame_equal(ranker.recommend(range(50)), expected)


@pytest.mark.parametrize("least_in_a_leaf", [5, 10_000])  # the second leaves a tree of one leaf
def test_the_trees_give_lightgbm_s_probabilities_at_thresholds_and_gaps(least_in_a_leaf):
    rng, names = np.random.default_rng(0), ("a", "b", "c")
    table = rng.normal(size=(1500, 3)).astype(np.float32)
    chosen = np.sin(3 * table).sum(axis=1) > 0
    table[rng.random(1500) < 0.1 + 0.2 * chosen, 0] = np.nan  # the others have no gap in training
    settings = {"num_iterations": 20, "min_data_in_leaf": least_in_a_leaf}
    trees = Trees.grow([Examples(table, names, chosen, np.ones(1500), 1)], settings)
    limits = " ".join(re.findall("^threshold=(.*)", trees.text, re.MULTILINE)).split()
    table[:500] = rng.choice(np.array([0, *limits], float).clip(-9, 9), (500, 3))
    table[rng.random(table.shape) < 0.1] = np.nan
    features = dict(zip(names, table.T.reshape(3, 50, 30), strict=True))
    expected = lightgbm.Booster(model_str=trees.text).predict(table)
    np.testing.assert_allclose(
        trees.probabilities(features, np.ones((50, 30), bool)), expected, 1e-6
    )


def test_its_validation_scores_each_window_with_earlier_trees_and_serves_its_refit(monkeypatch):
    data = recolab.read(PAST)
    rows = data.rows_for("ranking", 0)
    protocol = Protocol.on(data, "ranking", "time", 0)
    protocol = replace(protocol, allow_seen=True, backtest=backtest.after(rows, windows=2))
    training = Training("ranker", registry.configure("ranker", "ranking", QUICK), data, protocol, 0)
    windows = hold_outs.windows(*hold_outs.cut(rows, data, protocol, 0), protocol, discovers=True)
    fitted = training.fit(rows, None)
    alone, n_labels, grow = fitted.model, [], Trees.grow

    def counted(parts, parameters):
        n_labels.append(sum(part.n_labels for part in parts))
        return grow(parts, parameters)

    monkeypatch.setattr(Trees, "grow", counted)
    (older, latest), lessons = training.untrained(rows).model.validate(training, rows, windows)
    refitted = training.untrained(rows).model
    refitted.refit(training, json.loads(json.dumps(lessons)))
    for_latest, for_all, for_older = n_labels
    assert for_older < for_latest < for_all
    assert latest["ndcg_at_10"].value == alone.findings["trees"] != older["ndcg_at_10"].value
    assert len(older["ndcg_at_10"].influences) == len(windows[0].evaluation.user_ids)
    assert older.keys() == latest.keys() > estimates(fitted, windows[0].evaluation).keys()
    np.testing.assert_equal(refitted.arrays(), alone.arrays())


def test_a_seed_repeats(ranker):
    again = recolab.fit("ranker", PAST, allow_seen=True, **QUICK)
    assert again.model.trees == ranker.model.trees


def test_a_forked_process_gets_the_same_lists(ranker):
    context, expected = multiprocessing.get_context("fork"), ranker.recommend(range(20))
    ranker.save("model")
    child = context.Process(
        target=lambda: assert_frame_equal(recolab.load("model").recommend(range(20)), expected)
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_no_feature_has_seen_its_label():
    """On a log of pure chance, a leak is the only way for the trees to find the held-out items."""
    rng = np.random.default_rng(0)
    rows = [(u, i, t) for u in range(600) for t, i in enumerate(rng.choice(110, 10, replace=False))]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    findings = recolab.fit("ranker", log, **QUICK).model.findings
    by_chance = (1 / np.log2(np.arange(10) + 2)).sum() / 101
    assert findings["reach"] == pytest.approx(20 / 101, abs=0.05)
    assert findings["trees"] == pytest.approx(by_chance, abs=0.02)


def test_it_is_its_best_member_where_the_trees_lose_on_validation():
    """Customers stop repeating in the last window, so the earlier ones teach the wrong lesson."""
    rng = np.random.default_rng(0)
    start, rows = pd.Timestamp("2024-01-01"), []
    for user in range(150):
        staples = rng.choice(np.arange(20, 80), 10, replace=False)
        for week in range(10):
            items = rng.choice(staples if week < 9 else 10, 3, replace=False)
            items = [*items, rng.integers(10)] if rng.random() < 0.3 else items
            rows += [
                (user, item, start + pd.Timedelta(weeks=week, days=user % 7)) for item in items
            ]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    ranker = recolab.fit("ranker", log, allow_seen=True, **QUICK)
    findings = ranker.model.findings
    name, score = next(iter(findings["members"].items()))
    assert (findings["uses_trees"], findings["trees"] < score) == (False, True)
    assert score == max(findings["members"].values())
    settings = ranker.model.members[name].model.config.model_dump()
    alone = recolab.fit(name, log, allow_seen=True, **settings)
    ranker.save("model")
    assert_frame_equal(recolab.load("model").recommend(range(9)), alone.recommend(range(9)))


def test_labels_are_cut_in_time_one_window_after_another(monkeypatch):
    cuts, labelled = [], learning._labelled

    def noted(training, trial, held, *rest):
        times = held.validation["time"]
        cuts.append((trial.model.data.times.max(), times.min(), times.max()))
        return labelled(training, trial, held, *rest)

    monkeypatch.setattr(learning, "_labelled", noted)
    recolab.fit("ranker", PAST, **QUICK)
    assert len(cuts) > 2
    assert cuts[0][2] == PAST["time"].max()
    for (trained, first, _), (_, _, last_before) in pairwise(cuts):
        assert last_before == trained < first


@pytest.mark.parametrize(
    ("scenario", "log", "allow_seen"),
    [
        ("next-item", planted_visits(1500), False),
        ("cart", SHOP, True),
        ("related", SHOP, False),
        ("for-you", planted_funnel(), False),
    ],
)
def test_it_grows_trees_in_each_scenario_and_keeps_up_with_its_members(scenario, log, allow_seen):
    data = recolab.read(log)
    rows = data.rows_for("ranking", 0)
    windows = backtest.planned(rows)
    known, test = windows.cut(data, "ranking", 0)
    protocol = Protocol.on(data, "ranking", "time", 0)
    protocol = replace(protocol, scenario=scenario, allow_seen=allow_seen, backtest=windows)

    def trained(name, **settings):
        config = registry.configure(name, "ranking", settings)
        return Recommender.of(Training(name, config, data, protocol, 0).fit(known, None))

    def ndcg(model):
        return estimates(model, evaluation_of(test, known, protocol))["ndcg_at_10"].value

    ranker = trained("ranker", **QUICK)
    findings = ranker.model.findings
    best = ranker.model.best_first[0].model.config.model_dump()
    assert findings["trees"] > 0.9 * max(findings["members"].values())
    assert ndcg(ranker) > 0.97 * ndcg(trained(ranker.model.setup.members[0], **best))
    assert len(ranker.recommend(known["user"][:1], k=3)) == len(
        ranker.similar(known["item"][:1], 3)
    )


def test_cold_items_follow_in_the_order_of_content():
    kinds = PAST["item"].drop_duplicates()
    items = pd.DataFrame({"item": kinds, "shelf": kinds.str.strip("0123456789")})
    ranker = recolab.fit("ranker", recolab.read(PAST, items=items), allow_seen=True, **QUICK)
    cold = pd.DataFrame({"item": ["a", "b"], "shelf": ["product", "staple"]})
    history = pd.DataFrame({"item": ["staple1", "staple2"]})
    lists = ranker.extend(items=cold).recommend(history=history, candidates=["a", "b"])
    assert list(lists["item"]) == ["b", "a"]
    assert not lists["fallback"].any()


def test_named_members_join_the_baselines():
    settings = {"members": "ials", "member_settings": {"ials": {"n_factors": 8}}}
    model = recolab.fit("ranker", PAST, **settings, **QUICK).model
    assert list(model.members) == ["popular", "trending", "covisit", "ials"]
    assert "ials" in model.findings["sources"]
    with pytest.raises(recolab.InputError, match="blend cannot be a member"):
        recolab.fit("ranker", PAST, members="blend")
    with pytest.raises(recolab.InputError, match="bias cannot be a member of this ranker"):
        recolab.fit("ranker", PAST, members="bias")
    with pytest.raises(recolab.InputError, match=r"repeat cannot be a member.*--allow-seen"):
        recolab.fit("ranker", PAST, members="repeat")


def test_graph_takes_the_place_of_ease_in_a_large_catalogue():
    config = registry.configure("ranker", "ranking", {})
    small, large = (config.names_for(Shape(30_000, n, 800_000)) for n in (4000, 40_000))
    assert (set(small) - set(large), set(large) - set(small)) == ({"ease"}, {"graph"})
    assert set(large) - set(config.names_for(Shape(10**6, 10**5, 10**8))) == {"graph"}


def test_windows_with_and_without_baskets_have_the_same_features():
    """Orders have one line at first, and the later ones have more."""
    early = PAST["time"] < PAST["time"].quantile(0.8)
    log = PAST[~(early & PAST.duplicated("order_id"))]
    ranker = recolab.fit("ranker", log, allow_seen=True, **QUICK)
    assert ranker.model.members["covisit"].model.config.baskets
    assert "trees" in ranker.model.findings
    assert len(ranker.recommend([1])) == 10


def test_an_item_table_may_describe_only_the_recent_items():
    """Each story is read for a few days, and the earliest windows have none that is described."""
    rng, start = np.random.default_rng(0), pd.Timestamp("2024-01-01")
    days, users = rng.integers(100, size=3000), rng.integers(150, size=3000)
    stories = 3 * np.maximum(days - rng.integers(12, size=3000), 0) + users % 3
    log = pd.DataFrame({"user": users, "item": stories, "time": start + pd.to_timedelta(days, "D")})
    ids, topics = np.arange(180, 300), np.array(["chess board", "opera song", "rugby ball"])
    items = pd.DataFrame({"item": ids, "title": [f"{topics[n % 3]} story w{n % 40}" for n in ids]})
    settings = {"member_settings": {"content": {"method": "tf-idf"}}, **QUICK}
    ranker = recolab.fit("ranker", recolab.read(log, items=items), **settings)
    assert ranker.model.findings["sources"]["content"] > 0
    assert "trees" in ranker.model.findings


def test_without_trees_a_cold_user_is_served_by_the_member_that_can():
    log, users = planted_log(n_users=24), planted_tables(range(28))["users"]
    data = recolab.read(undated(log).groupby("user").tail(2), users=users)
    ranker = recolab.fit("ranker", data)
    ranker.model.set_up(replace(ranker.model.setup, members=["ease", "covisit", "content"]))
    assert ranker.model.trees is None
    expected = recolab.fit("content", data).recommend(["u25"], k=3)
    assert_frame_equal(ranker.recommend(["u25"], k=3), expected)


def test_labels_from_carts_do_not_bar_a_history_s_items():
    carts = PAST[["order_id", "item"]]
    ranker = recolab.fit("ranker", carts, allow_seen=True, **QUICK)
    assert (ranker.model.setup.scenario, ranker.scenario) == ("cart", "for-you")
    assert "staple1" in list(
        ranker.recommend(history=pd.DataFrame({"item": ["staple1"]}), k=99)["item"]
    )
