"""What makes the networks fast, each against the plain way of doing the same."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recolab
from planted import planted_log, planted_tables
from recolab.data.encoding import Encoder
from recolab.evaluation.protocol import Protocol
from recolab.models import registry
from recolab.models.abilities import Shape
from recolab.models.neural import base, learning
from recolab.models.neural.sampling import ItemSampler
from recolab.models.neural.tables import Lookup, former_codes
from recolab.models.neural.trainer import AdamW, Penalty
from recolab.ranking.lists import every_score, top_lists
from recolab.recommender import Recommender
from recolab.training.checkpoints import Checkpoints, Start
from recolab.training.trainer import Training

NEW_USERS = ["u0", "u1", "u2", "u3"]


def training_of(name, data, task="ranking", **settings):
    return Training(name, registry.configure(name, task, settings), data, Protocol(task), seed=0)


def test_updating_only_the_rows_of_a_batch_equals_adamw_on_every_row():
    rng, rate, decay, use_price = np.random.default_rng(0), 0.01, 0.1, 0.02
    dense = rng.normal(size=(40, 3))
    weights, start = {"table": dense.astype(np.float32)}, dense.copy()
    optimizer = AdamW(weights, {"table": Penalty(use_price)}, rate, decay, n_steps=25)
    first, second = np.zeros((2, *dense.shape))
    for step in range(1, 76):
        rows, values = rng.integers(-1, 39, size=6), rng.uniform(0.5, 1, size=6)  # 39 is never used
        lookup, gradients = Lookup.of("table", rows, values), rng.normal(size=(6, 3)).astype("f")
        optimizer.read("table", lookup.rows)
        expected = dense[rows] * (values * (rows >= 0))[:, None]
        np.testing.assert_allclose(lookup.vectors(weights["table"]), expected, atol=5e-3)
        optimizer.step([lookup], [gradients])
        if step % 25 == 0:
            optimizer.end_epoch()

        total, parts = np.zeros(dense.shape), values[:, None] * gradients
        np.add.at(total, rows[rows >= 0], (parts + 2 * use_price * dense[rows])[rows >= 0])
        first, second = 0.9 * first + 0.1 * total, 0.999 * second + 0.001 * total**2
        size = rate * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        dense = dense * (1 - rate * decay) - size * first / (np.sqrt(second) + 1e-7)
    assert np.abs(dense - start).mean() > 0.05
    np.testing.assert_allclose(weights["table"], dense, atol=5e-3)


def test_a_row_pays_its_penalty_for_the_steps_that_it_missed():
    # Each row is pulled up by 1 in ten steps, at once or by tenths. The first column is pulled down
    # by 2 x 0.1 x its weight in every step, and so settles at 0.5.
    weights = {"table": np.zeros((2, 2), np.float32)}
    optimizer = AdamW(weights, {"table": Penalty(0, 0.1, np.array([1, 0]))}, 0.005, 0, n_steps=1000)
    for step in range(1, 1001):
        lookup = Lookup.of("table", np.array([0, -1 if step % 10 else 1]), np.array([0.1, 1]))
        optimizer.read("table", lookup.rows)
        optimizer.step([lookup], [np.full((2, 2), -1, np.float32)])
    assert weights["table"][:, 0] == pytest.approx(0.5, abs=0.02)
    assert (weights["table"][:, 1] > 1).all()


def test_a_sample_of_items_favours_the_popular_and_gives_unbiased_sums():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"user": np.arange(5000), "item": rng.zipf(1.5, 5000) % 200})
    data = recolab.fit("popular", rows).model.data
    sampler, values = ItemSampler(data, 30), rng.uniform(size=data.n_items)
    samples = [sampler.draw(rng) for _ in range(2000)]
    assert {len(set(items)) for items, _ in samples} == {30}
    assert all(data.by_item.lengths.argmax() in items for items, _ in samples)
    sums = [values[items] @ np.exp(corrections) for items, corrections in samples]
    assert np.mean(sums) == pytest.approx(values.sum(), rel=0.01)
    every = ItemSampler(data, 1000).draw(rng)
    assert list(every.items) == list(range(data.n_items))
    assert every.corrections == pytest.approx(0, abs=1e-6)


def test_xla_trains_the_same_and_compiles_once_for_other_seeds_settings_and_rows(log, monkeypatch):
    settings = {"halves": "gmf", "n_factors": 5, "epochs": 2, "batch_size": 100}
    rows = log[["user", "item"]]
    plain = recolab.fit("neumf", rows, **settings)
    monkeypatch.setattr(learning, "FEWEST_FOR_XLA", 0)
    compiled = recolab.fit("neumf", rows, **settings)
    np.testing.assert_allclose(compiled.predict(rows), plain.predict(rows), atol=1e-4)
    programs = list(compiled.model.network._programs)
    other = recolab.fit("neumf", rows[200:], seed=1, learning_rate=0.1, **settings)
    other.recommend(["u50", "u51", "u52"])
    assert other.model.network is compiled.model.network
    assert list(other.model.network._programs) == programs


@pytest.mark.parametrize("name", ["deepfm", "caser", "autorec"])
def test_a_refit_goes_on_from_the_chosen_weights_and_learns_new_users_and_items(name, log):
    data = recolab.read(log, **planted_tables(), positive="all")
    rows, epochs = data.rows_for("ranking", 0), []
    is_new = rows["user"].isin(NEW_USERS)
    training = training_of(
        name, data, max_epochs=(most := {"autorec": 40, "caser": 2}.get(name, 8))
    )
    held = training.hold_outs(rows[~is_new & (rows["item"] != 100)])[-1]
    selection = training.select(held)
    start, first = selection.start.trained, selection.epochs - selection.start.epochs
    replayed = training.fit(held.train, selection.epochs if selection.epochs == most else first)
    expected = Recommender.of(replayed).predict(held.train)
    np.testing.assert_array_equal(Recommender.of(start).predict(held.train), expected)

    # With more users and items, the others have new numbers and the same scores.
    wider = training.untrained(pd.concat([held.train, rows[is_new]]))
    assert selection.start.resumed_by(wider)
    np.testing.assert_allclose(Recommender.of(wider).predict(held.train), expected, atol=1e-4)

    watched = replace(training, progress=lambda phase, epoch, total: epochs.append(epoch))
    model = Recommender.of(watched.fit(rows, 99, Start(start, count := max(most // 2, 2))))
    assert len(epochs) == count
    lists = model.recommend(NEW_USERS, k=1 if name == "caser" else 3)  # one item comes next
    assert ((lists["item"] - 100) // 15 == lists["user"].str[1:].astype(int)).mean() > 0.7
    scores = model.predict(pd.DataFrame({"user": [f"u{n}" for n in range(120)], "item": 100}))
    assert scores.reshape(30, 4).mean(axis=0).argmax() == 0  # the new item's club


@pytest.mark.parametrize(
    ("best", "new_rows", "first", "epochs"),
    [(14, 0.1, 6, 8), (14, 0.01, 8, 6), (3, 0.1, 1, 2), (2, 0.1, 0, 0), (20, 0.1, 20, 10)],
)
def test_a_refit_repeats_the_last_epochs_of_few_checkpoints(log, best, new_rows, first, epochs):
    data, checkpoints = recolab.read(log), Checkpoints(new_rows, last_epoch=20)
    trained = training_of("autorec", data).untrained(data.rows_for("ranking", 0))
    for epoch in range(1, min(best + 3, 20) + 1):
        trained.model.seed = epoch  # which marks its copy
        checkpoints.add(trained, epoch, min(epoch, best))
        assert len(checkpoints.kept) <= 5
    start = checkpoints.start(best)
    assert ((start.trained.model.seed, start.epochs) if start else (0, 0)) == (first, epochs)


def test_a_refit_starts_again_if_the_weights_do_not_fit(log):
    data = recolab.read(log)
    rows = data.rows_for("ranking", 0)
    start = Start(training_of("autorec", data, n_factors=7).fit(rows, 1), 2)
    fits = (training_of("autorec", data, n_factors=8).fit(rows, 9, s) for s in (start, None))
    np.testing.assert_array_equal(*(fit.model.weights["decoder"] for fit in fits))


def test_features_are_matched_by_their_meaning():
    kinds = {"colour": "category", "size": "number"}
    old = pd.DataFrame({"colour": ["red", "red", "blue"], "size": [1.0, 2, 4]})
    new = pd.DataFrame({"colour": ["blue", "blue", "green", "red"], "size": [0.0, 1, 2, 4]})
    codes = former_codes(Encoder.fit(new, kinds), Encoder.fit(old, kinds))
    assert list(codes) == [1, -1, 0, 2, 2, 3, 4]


@pytest.mark.parametrize("has_repeats", [False, True])
@pytest.mark.parametrize("name", ["deepfm", "neumf", "caser"])
def test_a_shortlist_gives_the_lists_of_the_whole_catalogue(name, has_repeats, monkeypatch):
    rows = planted_log(n_users=200, n_clubs=20)[["user", "item", "time"]]
    if has_repeats:
        rows = pd.concat([rows, rows[10::15].assign(time=rows["time"].max() + 1)])
    monkeypatch.setattr(registry.model_class(name), "large_catalogue", 100)
    monkeypatch.setattr(base, "SAMPLED_ITEMS", 100)
    model = recolab.fit(name, rows, allow_seen=has_repeats, epochs=3, shortlist=20)
    assert model.model.adds_habits == has_repeats
    queries = model.scorer.queries(np.arange(200))
    queries = replace(queries, allowed=np.arange(model.scorer.n_items) % 5 > 0)
    queries = queries.excluding(
        np.arange(200), queries.histories.items[queries.histories.offsets[1:] - 1]
    )
    assert (model.scorer.shortcut(queries, 5).items >= 0).all()
    lists, scores = top_lists(model.scorer, queries, 5), every_score(model.scorer, queries)[0]
    np.testing.assert_allclose(lists.scores, np.take_along_axis(scores, lists.items, 1), atol=1e-4)
    assert (lists.scores >= np.sort(scores)[:, [-5]] - 1e-4).mean() > 0.99

    model.save("model")
    loaded = recolab.load("model")
    assert_frame_equal(loaded.recommend(["u1", "u2"]), model.recommend(["u1", "u2"]))
    # A model that was saved without a sample scores every item, as it always did.
    loaded.model.restore({n: a for n, a in model.model.arrays().items() if "sample_" not in n})
    assert loaded.scorer.shortcut(queries, 5) is None
    ratios = np.exp(loaded.model.score(queries) - model.model.score(queries))
    assert ratios.mean() == pytest.approx(1, abs=0.1)  # the sample's Σ exp over the true one


def test_early_stopping_keeps_to_a_budget_of_rows(log):
    config, shop = registry.configure("caser", "ranking", {}), Shape(400_000, 200_000, 800_000)
    assert config.epochs_for(shop) == 5
    assert config.epochs_for(replace(shop, n_rows=7_000_000)) == 2
    assert config.epochs_for(replace(shop, n_rows=10**8)) == config.max_epochs
    assert config.epochs_for(replace(shop, n_items=4000)) == config.max_epochs
    assert config.having({"epochs": 9}).epochs_for(shop) == 9
    data = recolab.read(log, positive="all")
    training = training_of("autorec", data, max_rows=3 * len(log))
    assert len(training.select(training.hold_outs(data.rows_for("ranking", 0))[-1]).curve) == 3


def test_promotion_trains_for_as_long_as_the_tested_model_whatever_the_budget(log):
    data, done = recolab.read(log), []
    rows = data.rows_for("ranking", 0)
    training = training_of("autorec", data, max_rows=1)
    held = training.hold_outs(rows)[-1]
    first = training.select(held)
    assert len(first.curve) == 2
    tested = training.fit(rows, 2, Start(training.untrained(held.train), 2, earlier_epochs=2))
    watched = replace(training, progress=lambda phase, epoch, total: done.append(epoch))
    watched.fit(rows, tested.provenance.epochs)
    assert done == [1, 2, 3, 4]


def test_a_seed_repeats_while_other_threads_keep_the_cores_busy(log):
    data = recolab.read(log, **planted_tables(), positive="all")

    def scores(_):
        return recolab.fit("deepfm", data, "ranking", epochs=3).predict(log).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(scores, range(12)))) == 1
