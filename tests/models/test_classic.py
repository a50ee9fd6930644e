"""Each classic model's formula, in plain NumPy."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import recolab
from planted import REPOSITORY, evaluated, frame
from recolab import storage
from recolab.evaluation.protocol import Protocol
from recolab.models.bpmf import draw_prior
from recolab.models.ials import usual_factors
from recolab.models.knn import DENSE_ITEMS, SPARSE_ITEMS
from recolab.ranking.scorer import Scorer, SeenRule
from recolab.training.answers import answers, evaluation_of


def matrix_of(model):
    """The training ratings in the model's own order, with NaN where there is none."""
    cells = model.data.distinct
    return cells.dense(cells.ratings, np.nan).astype(float)


def all_scores(recommender):
    everyone = recommender.scorer.queries(np.arange(len(recommender.users), dtype=np.int32))
    return recommender.model.score(everyone)


def noisy_low_rank(draw, n_users=400, n_items=150, seed=0):
    """Train and test rows whose ratings are `draw(rng, score)` of a planted rank-2 score."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(n_users, 2)) @ rng.normal(size=(2, n_items)) / 2
    users, items = np.nonzero(rng.random(scores.shape) < 0.4)
    rows = pd.DataFrame({"user": users, "item": items, "rating": draw(rng, scores[users, items])})
    held = rng.random(len(rows)) < 0.2
    return rows[~held], rows[held]


def test_popular_counts():
    lists = recolab.fit("popular", frame((1, "a"), (2, "a"), (2, "b"), (3, "c"))).recommend(3)
    assert lists[["item", "score"]].to_numpy().tolist() == [["a", 2], ["b", 1]]


def test_bias_solves_its_ridge_regression(log):
    design = pd.get_dummies(log[["user", "item"]].astype(str)).to_numpy(float)
    mean = log["rating"].mean()
    gram = design.T @ design + 3 * np.eye(design.shape[1])
    expected = mean + design @ np.linalg.solve(gram, design.T @ (log["rating"] - mean))
    predictions = recolab.fit("bias", log, regularization=3).predict(log)
    np.testing.assert_allclose(predictions, expected, atol=1e-3)


def test_the_worked_example_that_opens_the_models_page():
    code = re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/models.md").read_text(), re.S)[1]
    exec(code, example := {})
    mf, svd, observed, missing = (example[name] for name in ("mf", "svd", "observed", "missing"))
    assert (len(observed), len(missing), observed["rating"].min()) == (28, 2, 0)
    assert_allclose(mf.predict(observed), observed["rating"], atol=0.1)
    assert (mf.predict(missing) > 0.5).all()
    assert not mf.model.users.bias.any()
    assert_allclose(svd.predict(missing), 0, atol=1e-5)
    assert recolab.fit("mf", observed, n_factors=6, epochs=1).settings["n_factors"] == 6
    with pytest.raises(recolab.InputError, match="n_factors of at most 5"):
        recolab.fit("svd", observed, n_factors=6)


@pytest.mark.parametrize("name", ["item-knn", "svd", "mf", "als", "pmf", "fm"])
def test_a_model_follows_the_rating_scale(name, log):
    settings = {"fill": "mean"} if name == "svd" else {} if name == "item-knn" else {"epochs": 20}
    shift = 0 if name == "svd" else -15
    stars = recolab.fit(name, log, **settings).predict(log)
    jester_like = recolab.fit(name, log.assign(rating=5 * log["rating"] + shift), **settings)
    assert_allclose(jester_like.predict(log), 5 * stars + shift, atol=2e-2)


@pytest.mark.parametrize("name", ["user-knn", "item-knn"])
def test_knn_averages_the_residuals_of_the_nearest_who_have_rated(name):
    rows = noisy_low_rank(lambda rng, score: rng.normal(score), 30, 20)[0]
    model = recolab.fit(name, rows, n_neighbors=3, shrinkage=5, damping=0.2)
    baseline = all_scores(recolab.fit("bias", rows))
    turn = np.transpose if name == "item-knn" else np.asarray
    residuals = turn(matrix_of(model.model) - baseline)
    has, filled = np.isfinite(residuals), np.nan_to_num(residuals)
    units, overlap = (
        filled / np.linalg.norm(filled, axis=1)[:, None],
        np.maximum(1.0 * has @ has.T - 1, 0),
    )
    similarity = units @ units.T * overlap / (overlap + 5) * (1 - np.eye(len(has)))
    expected = np.zeros_like(filled)
    for a, b in np.ndindex(filled.shape):
        weights = np.maximum(similarity[a], 0) * has[:, b]
        best = np.argsort(-weights)[:3]
        expected[a, b] = weights[best] @ filled[best, b] / (weights[best].sum() + 0.2)
    assert_allclose(all_scores(model), baseline + turn(expected), atol=1e-4)


def test_user_knn_ranks_by_the_sum_of_similarities(log):
    model = recolab.fit("user-knn", log, "ranking", n_neighbors=1000, shrinkage=2, half_life="inf")
    has = 1.0 * np.isfinite(matrix_of(model.model))
    overlap, lengths = has @ has.T * (1 - np.eye(len(has))), np.sqrt(has.sum(axis=1))
    similarity = overlap / np.outer(lengths, lengths) * overlap / (overlap + 2)
    assert_allclose(all_scores(model), similarity @ has, atol=1e-4)


@pytest.mark.parametrize(("a", "b"), [(0, 0.5), (0.7, 0.2)])
def test_item_knn_ranks_by_the_sum_of_similarities(a, b, log):
    settings = {"n_neighbors": 1000, "shrinkage": 2, "user_scaling": a, "popularity_scaling": b}
    model = recolab.fit("item-knn", log.drop(columns="time"), "ranking", **settings)
    has = 1.0 * np.isfinite(matrix_of(model.model))
    overlap, counts = has.T @ has, has.sum(axis=0)
    shared = has.T / has.sum(axis=1) ** a @ has
    similarity = shared / np.outer(counts**0.5, counts**b) * overlap / (overlap + 2)
    assert_allclose(all_scores(model), has @ similarity, atol=1e-4)


def random_log(n_users, n_items, share):
    users, items = np.nonzero(np.random.default_rng(0).random((n_users, n_items)) < share)
    return pd.DataFrame({"user": users, "item": items})


@pytest.mark.parametrize(("share", "usual"), [(0.4, DENSE_ITEMS), (0.05, SPARSE_ITEMS)])
def test_item_knns_defaults_follow_the_density(share, usual):
    rows = random_log(200, 150, share)
    unset, stated = (recolab.fit("item-knn", rows, **settings) for settings in ({}, usual))
    assert_allclose(all_scores(unset), all_scores(stated))


@pytest.mark.parametrize("similarity", ["cosine", "pearson"])
@pytest.mark.parametrize("second", [1, 5])
def test_one_common_item_makes_no_neighbour_and_leaves_the_baseline(similarity, second):
    rows = frame(("a", "x", 1), ("a", "y", 4), ("b", "x", second), ("b", "z", 5))
    pair = frame(("a", "z"))
    model = recolab.fit("user-knn", rows, similarity=similarity, shrinkage=0)
    assert model.predict(pair) == pytest.approx(recolab.fit("bias", rows).predict(pair))


@pytest.mark.parametrize("fill", ["zero", "mean", "user-mean", "item-mean"])
@pytest.mark.parametrize("rank", [4, 40])  # by Lanczos, and dense
def test_svd_truncates_the_filled_matrix(fill, rank, log):
    model = recolab.fit("svd", log, n_factors=rank, fill=fill)
    y = matrix_of(model.model)
    axes = {"mean": None, "user-mean": 1, "item-mean": 0}
    filler = 0 if fill == "zero" else np.nanmean(y, axes[fill], keepdims=True)
    left, values, right = np.linalg.svd(np.where(np.isnan(y), filler, y))
    assert_allclose(all_scores(model), left[:, :rank] * values[:rank] @ right[:rank], atol=5e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("als", {}),
        ("als", {"frequency_scaling": 1}),
        *(("pmf", {"likelihood": kind}) for kind in ("gaussian", "poisson", "binomial")),
    ],
    ids=str,
)
def test_als_and_pmf_end_where_their_objective_is_flat(name, settings, log):
    model = recolab.fit(name, log, n_factors=3, regularization=0.1, epochs=300, **settings).model
    y = matrix_of(model)
    mean, spread, (p, b), (q, c) = np.nanmean(y), np.nanstd(y), model.users, model.items
    score, share = p @ q.T + b[:, None] + c, (mean - 1) / 4
    expected = {
        "gaussian": mean + spread * score,
        "poisson": mean * np.exp(score * spread / mean),
        "binomial": 1
        + 4 * expit(np.log(share / (1 - share)) + score * spread / (4 * share * (1 - share))),
    }[settings.get("likelihood", "gaussian")]
    slopes = np.nan_to_num(y - expected) / spread  # of the log-likelihood, under each link
    for own, others, pulls in ((model.users, q, slopes), (model.items, p, slopes.T)):
        counts = (pulls != 0).sum(axis=1) ** model.config.frequency_scaling
        ridges = 0.1 * len(log) * counts / counts.sum()
        assert_allclose(pulls @ others, ridges[:, None] * own.factors, atol=0.02)
        assert_allclose(pulls.sum(axis=1), ridges * own.bias, atol=0.02)


@pytest.mark.parametrize("name", ["pmf", "bpmf"])
def test_gaussian_intervals_cover_and_are_near_the_true_noise(name):
    train, test = noisy_low_rank(lambda rng, score: rng.normal(score, 0.5))
    model = recolab.fit(name, train, n_factors=4)
    for level in (0.5, 0.9):
        bounds = model.predict_interval(test, level)
        assert test["rating"].between(bounds["low"], bounds["high"]).mean() == pytest.approx(
            level, abs=0.03
        )
    assert (bounds["high"] - bounds["low"]).mean() == pytest.approx(2 * 1.645 * 0.5, rel=0.15)
    assert_allclose(bounds["prediction"], model.predict(test))


@pytest.mark.parametrize(
    ("likelihood", "draw", "law"),
    [
        ("poisson", lambda rng, f: rng.poisson(3 * np.exp(f / 2)), stats.poisson),
        (
            "binomial",
            lambda rng, f: 1 + rng.binomial(4, expit(f)),
            lambda m: stats.binom(4, (m - 1) / 4, loc=1),
        ),
    ],
)
def test_a_count_likelihood_is_its_law_and_beats_the_others_on_its_own_data(likelihood, draw, law):
    train, test = noisy_low_rank(draw)

    other = "binomial" if likelihood == "poisson" else "poisson"
    models = [
        recolab.fit("pmf", train, n_factors=4, likelihood=kind) for kind in (likelihood, other)
    ]
    own, rival = (evaluated(model, train, test) for model in models)
    table = answers(models[0], evaluation_of(test, train, Protocol("rating")))
    truth = law(table["prediction"].astype(float))
    assert_allclose(table["log_likelihood"], truth.logpmf(test["rating"]), atol=1e-3)
    assert own.figures["interval_coverage"] >= 0.9
    assert own.figures["log_likelihood"] > rival.figures["log_likelihood"]


def test_bpmfs_intervals_cover_with_far_more_factors_than_the_data_has():
    train, test = noisy_low_rank(lambda rng, score: rng.normal(score, 0.5), 300, 100)
    bounds = recolab.fit("bpmf", train).predict_interval(test)
    assert test["rating"].between(bounds["low"], bounds["high"]).mean() == pytest.approx(
        0.9, abs=0.03
    )


def test_bpmf_does_not_depend_on_sweeps_that_it_never_runs():
    train, test = noisy_low_rank(lambda rng, score: rng.normal(score, 0.5), 100, 50)
    usual, longer = (
        recolab.fit("bpmf", train, n_factors=4, max_epochs=n, patience=20) for n in (200, 5000)
    )
    assert_allclose(longer.predict(test), usual.predict(test))


def test_counts_need_ratings_that_differ_as_whole_numbers(log):
    with pytest.raises(recolab.InputError, match="rounds to the same one"):
        recolab.fit("pmf", log.assign(rating=log["rating"] / 20), likelihood="poisson")


@pytest.mark.parametrize("name", ["user-knn", "item-knn", "svd", "ials", "ease"])
def test_a_history_that_nothing_connects_to_gets_the_marked_fallback(name, log):
    rows = pd.concat([log, frame(("solo", 999, 3, 0))])
    lists = recolab.fit(name, rows, task="ranking").recommend(["solo", "u1"], k=3)
    assert list(lists["fallback"]) == [True] * 3 + [False] * 3
    assert list(lists["item"][:3]) == list(
        recolab.fit("trending", rows).recommend("solo", 3)["item"]
    )


def test_knn_fills_a_list_with_popular_items_when_neighbours_run_out():
    rows = frame(("a", "x"), ("a", "y"), *((n, item) for item in range(1, 6) for n in range(item)))
    lists = recolab.fit("item-knn", rows).recommend(history=pd.DataFrame({"item": ["x"]}), k=4)
    assert list(lists["item"]) == ["y", "5", "4", "3"]


def test_a_rating_model_uses_a_historys_low_and_missing_ratings(log):
    model = recolab.fit("als", log)
    history = pd.DataFrame({"item": [101, 116, 117], "rating": [None, 1, 1], "label": [1, 0, 0]})
    lists = model.recommend(history=history, k=60)
    assert len(lists) == 57
    assert lists.equals(model.recommend(history=history[["item"]].assign(rating=[5, 1, 1]), k=60))


def test_poisson_survives_heavy_tailed_counts():
    train, test = noisy_low_rank(lambda rng, f: rng.poisson(np.minimum(np.exp(2 + 3 * f), 350_000)))
    counts = recolab.read(train, rating_range=(0, 400_000))
    model = recolab.fit("pmf", counts, n_factors=4, likelihood="poisson", epochs=20)
    assert stats.spearmanr(model.predict(test), test["rating"]).statistic > 0.5


def test_an_unknown_pair_gets_the_fallbacks_interval(log):
    bounds = recolab.fit("bpmf", log, epochs=20).predict_interval(frame(("u1", 100), ("new", 100)))
    assert list(bounds["fallback"]) == [False, True]
    assert (bounds["high"] - bounds["low"]).is_monotonic_increasing
    with pytest.raises(recolab.InputError, match="pmf or bpmf"):
        recolab.fit("bias", log).predict_interval(log)


def test_bpmf_draws_its_prior_from_the_normal_wishart_posterior():
    rng = np.random.default_rng(0)
    rows = rng.normal([1, -2], [0.5, 2], size=(10, 2))
    means, precisions = map(
        np.array, zip(*(draw_prior(rows, rng) for _ in range(4000)), strict=True)
    )
    centre = rows.mean(axis=0)
    scatter = np.eye(2) + 10 * np.cov(rows.T, bias=True) + 20 / 12 * np.outer(centre, centre)
    assert_allclose(precisions.mean(axis=0), 12 * np.linalg.inv(scatter), rtol=0.03, atol=0.01)
    assert_allclose(means.mean(axis=0), 10 / 12 * centre, atol=0.03)
    assert_allclose(means.var(axis=0), np.diag(scatter) / 9 / 12, rtol=0.1)


def test_bpmfs_windows_give_the_mean_of_its_draws():
    train, _ = noisy_low_rank(lambda rng, score: rng.normal(score, 0.5))
    model = recolab.fit("bpmf", train, n_factors=4, epochs=100)
    draws = [draw for (draw, _), _ in zip(model.model._chain(), range(100), strict=False)][10:]
    scores = [
        d["user_factors"] @ d["item_factors"].T + d["user_bias"][:, None] + d["item_bias"]
        for d in draws
    ]
    gap = all_scores(model) - model.model.data.scale.rating(np.mean(scores, axis=0))
    assert np.abs(gap).mean() < 0.01


@pytest.mark.parametrize(("scaling", "b"), [(0, 0), (1, 0), (0, 0.8)])
def test_ials_solves_least_squares_over_all_cells(scaling, b, log):
    settings = {"regularization": 0.05, "unobserved_weight": 0.3, "frequency_scaling": scaling}
    settings |= {"popularity_scaling": b, "half_life": "inf"}
    model = recolab.fit("ials", log, n_factors=4, epochs=60, **settings).model
    has, q = 1.0 * np.isfinite(matrix_of(model)), model.items.factors[:, :4]
    ridges = 0.05 * (has.sum(axis=1) + 0.3 * len(q)) ** scaling
    weights = has / has.sum(axis=0) ** b
    weights *= has.sum() / weights.sum()
    exact = [
        np.linalg.solve(q.T * (row + 0.3) @ q + ridge * np.eye(4), row @ q)
        for row, ridge in zip(weights, ridges, strict=True)
    ]
    known = Scorer(model, SeenRule()).queries(np.arange(len(has)))
    assert_allclose(model.asking(known).factors[:, :4], exact, atol=1e-3)
    assert_allclose(model.fold_in(model.cells_of(model.data)).factors[:, :4], exact, atol=1e-3)


def test_ials_keeps_the_vectors_of_long_histories_and_solves_for_the_rest():
    model = recolab.fit("ials", random_log(60, 200, 0.08), n_factors=4, epochs=60)
    ials, lengths = model.model, model.model.data.distinct.lengths
    assert 0 < len(ials.arrays()["user_factors"]) == (lengths > 16).sum() < len(lengths)
    asked = ials.asking(model.scorer.queries(np.arange(len(lengths))))
    assert_allclose(asked.factors, ials.fold_in(ials.cells_of(ials.data)).factors, atol=1e-3)


@pytest.mark.parametrize(
    ("n_items", "n_cells", "expected"),
    [(60, 1800, 60), (25_000, 10**5, 256), (200_000, 10**6, 96), (10**6, 10**6, 64)],
)
def test_ials_has_fewer_factors_for_a_large_catalogue_of_rare_items(n_items, n_cells, expected):
    assert usual_factors(n_items, n_cells) == expected


def test_ials_weighs_unobserved_cells_less_where_nearly_all_are():
    sparse, dense = (
        recolab.fit("ials", random_log(500, 400, share), n_factors=4, epochs=1).model
        for share in (0.005, 0.1)
    )
    density = np.isfinite(sparse.data.dense(1, np.nan)).mean()
    assert sparse.unobserved_weight == pytest.approx(40 * density)
    assert dense.unobserved_weight == 0.7


@pytest.mark.parametrize("name", ["ials", "blend"])
def test_an_ials_saved_before_its_rules_for_sparse_data_folds_in_by_its_own_loss(name):
    rows = random_log(500, 400, 0.005)
    noise = sum((len(rows) / rows[role].nunique()) ** 0.5 for role in ("user", "item"))
    loss = {"unobserved_weight": 0.7, "popularity_scaling": 0, "regularization": 0.45 * noise}
    own = loss | {"n_factors": 8, "epochs": 3}
    blended = {"members": ["ials"], "member_settings": {"ials": own}}
    model = recolab.fit(name, rows, "ranking", **(own if name == "ials" else blended))
    model.save("model")
    saved = storage.read(Path("model"))
    members = json.loads(str(saved.weights["members"])) if name == "blend" else {}
    settings = members.get("ials", saved.description["settings"])
    del settings["popularity_scaling"], settings["half_life"]
    settings["regularization"] = None
    for key in model.model.members["ials"].model.remembered if members else model.model.remembered:
        del saved.weights[f"ials/{key}" if members else key]
    if members:
        saved.weights["members"] = np.array(json.dumps(members))
    storage.write(Path("older"), saved)
    history = rows[["item"]][:4]
    expected = model.recommend(history=history)
    assert not expected["fallback"].any()
    pd.testing.assert_frame_equal(recolab.load("older").recommend(history=history), expected)


def test_ease_regresses_each_item_on_the_others(log):
    model = recolab.fit("ease", log, regularization=7, half_life="inf")
    has = 1.0 * np.isfinite(matrix_of(model.model))
    for item in (0, 33, 59):
        others = np.delete(has, item, axis=1)
        weights = np.linalg.solve(others.T @ others + 7 * np.eye(59), others.T @ has[:, item])
        assert_allclose(all_scores(model)[:, item], others @ weights, atol=1e-4)


def test_ease_refuses_beforehand_what_will_not_fit():
    rows = pd.DataFrame({"user": np.arange(10**6) // 5, "item": np.arange(10**6)})
    with pytest.raises(recolab.InputError, match=r"needs 4,000\.0 GB for 1,000,000 items"):
        recolab.fit("ease", rows)


@pytest.mark.parametrize(
    ("name", "loss"), [("bpr", "log"), ("bpr", "hinge"), ("fm", "pairwise"), ("fm", "logistic")]
)
def test_each_ranking_loss_puts_a_users_items_above_the_rest(name, loss, log):
    model = recolab.fit(name, log, task="ranking", loss=loss, epochs=60)
    has, scores = np.isfinite(matrix_of(model.model)), all_scores(model)
    leads = scores[:, :, None] - scores[:, None, :]
    assert (leads[has[:, :, None] & ~has[:, None, :]] > 0).mean() > 0.9


def test_bpr_learns_from_what_was_shown_and_not_chosen(log):
    """Each club's first three items are shown to its users who lack them."""
    clubs = log["user"].str[1:].astype(int) % 4
    shown = log.assign(item=100 + 15 * clubs + np.arange(len(log)) % 3, label=0)
    rows = pd.concat([log.assign(label=1), shown]).drop_duplicates(["user", "item"])
    rows = rows.drop(columns="rating")  # a rated item is seen, and in no list at all

    def skipped_in_lists(share):
        lists = recolab.fit("bpr", rows, epochs=60, skipped_share=share).recommend(
            log["user"].unique(), 3
        )
        return len(lists.merge(rows[rows["label"] == 0], on=["user", "item"]))

    assert skipped_in_lists(0.5) < skipped_in_lists(0) / 5


def test_what_was_shown_after_a_users_training_rows_is_not_used():
    rows = frame(("a", 1, 1, 10), ("a", 2, 1, 20), ("a", 3, 1, 30), ("a", 4, 1, 40), ("b", 2, 1, 5))
    others = frame(("c", 1, 1, 1), ("c", 3, 1, 2)).assign(label=1)
    data = recolab.read(pd.concat([rows.assign(label=[0, 1, 0, 1, 0]), others]))
    assert list(data.skipped_up_to(data.rows_for("ranking", 0)[:3])["item"]) == [1]


def test_fm_stays_stable_when_one_feature_is_in_half_the_rows():
    rows = pd.DataFrame({"user": np.arange(20_000) // 2, "item": np.arange(20_000) % 2})
    model = recolab.fit("fm", rows.assign(rating=1 + 3 * rows["item"]), epochs=5)
    assert_allclose(model.predict(rows[:2]), [1, 4], atol=0.7)
