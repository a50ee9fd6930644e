"""Each network's formula, in plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import recolab
from recolab.data.splits import hold_out
from recolab.evaluation.protocol import Protocol
from recolab.models import registry
from recolab.models.abilities import Shape
from recolab.training.trainer import Training

SAMPLED = {"full_softmax_items": 0, "n_sampled": 20}


def relu(x):
    return np.maximum(x, 0)


def dense(weights, name, x):
    return x @ weights[f"{name}.kernel"] + weights.get(f"{name}.bias", 0)


def with_random_weights(name, task, log, **settings):
    config = registry.configure(name, task, settings)
    data = recolab.read(log)
    recommender = Training(name, config, data, Protocol(task), seed=0).untrained(
        data.rows_for(task, 0)
    )
    model, rng = recommender.model, np.random.default_rng(0)
    weights = {key: rng.normal(0, 0.3, value.shape) for key, value in model.arrays().items()}
    weights |= {key: value for key, value in model.arrays().items() if "." not in key}
    model.restore(weights)
    return model, weights, recommender.scorer.queries(np.array([3], np.int32))


def perceptron(weights, user, item):
    first = np.vstack([weights["mlp_from_user.kernel"], weights["mlp_from_item.kernel"]])
    joined = np.hstack([np.broadcast_to(user, item.shape), item])
    hidden = relu(joined @ first + weights["mlp_from_user.bias"])
    return dense(weights, "mlp_output", relu(dense(weights, "mlp_2", hidden)))[:, 0]


def softplus(x):
    return np.logaddexp(0, x)


def test_deepfm(log):
    model, w, query = with_random_weights("deepfm", "ranking", log)
    user, items = w["user.embeddings"][3], w["item.embeddings"]
    machine = w["user_weight.embeddings"][3] + w["item_weight.embeddings"][:, 0] + items @ user
    expected = machine + perceptron(w, user, items)
    np.testing.assert_allclose(model.score(query)[0], expected, atol=1e-4)


@pytest.mark.parametrize("halves", ["both", "gmf", "mlp"])
def test_neumf_and_its_loss(log, halves):
    model, w, query = with_random_weights("neumf", "ranking", log, halves=halves)
    logits = 0
    if halves != "mlp":
        products = w["gmf_user.embeddings"][3] * w["gmf_item.embeddings"]
        logits += dense(w, "gmf_output", products)[:, 0]
    if halves != "gmf":
        logits += perceptron(w, w["mlp_user.embeddings"][3], w["mlp_item.embeddings"])
    np.testing.assert_allclose(model.score(query)[0], logits, atol=1e-4)
    loss = model.loss({"users": np.array([[3]]), "items": np.array([[7, 8, -1]])})
    assert loss == pytest.approx(softplus(-logits[7]) + softplus(logits[8]), rel=1e-4)


def test_neumf_draws_fresh_unseen_negatives(log):
    model, _, query = with_random_weights("neumf", "ranking", log)
    own, rng = np.flatnonzero(model.data.distinct.users == 3), np.random.default_rng(0)
    first, second = (model.examples(own, rng)["items"][:, 1:] for _ in range(2))
    assert not np.isin(first, query.histories.items).any()
    assert (first != second).any()


def test_pretrained_neumf_starts_as_the_mean_of_its_halves(log):
    model, _, query = with_random_weights("neumf", "ranking", log, pretrain_epochs=1)
    model.pretrain()
    gmf, mlp = (
        recolab.fit("neumf", recolab.read(log, positive="all"), halves=half, epochs=1).model.score(
            query
        )
        for half in ("gmf", "mlp")
    )
    np.testing.assert_allclose(model.score(query), (gmf + mlp) / 2, atol=1e-4)


@pytest.mark.parametrize("orientation", ["item", "user"])
def test_autorec_counts_a_zero_rating_and_ignores_missing_ones(log, orientation):
    log = log.assign(rating=log["rating"] - 2)  # -1, 0, 2 and 3
    settings = {"orientation": orientation, "n_factors": 7, "dropout": 0, "regularization": 10}
    model, w, query = with_random_weights("autorec", "rating", log, **settings)
    ratings = np.full((120, 60), np.nan)
    ratings[model.data.users, model.data.items] = model.data.ratings
    mean, spread = np.nanmean(ratings), np.nanstd(ratings)
    y = ((ratings.T if orientation == "item" else ratings) - mean) / spread
    output = dense(w, "decoder", 1 / (1 + np.exp(-dense(w, "encoder", np.nan_to_num(y + 3)))))

    assert sum(array.size for array in w.values()) == 2 * y.shape[1] * 7 + y.shape[1] + 7
    row = output[:, 3] if orientation == "item" else output[3]
    np.testing.assert_allclose(model.score(query)[0], row * spread + mean, atol=1e-4)
    loss = model.loss(model.examples(np.arange(len(y)), np.random.default_rng(0)))
    assert loss * len(log) == pytest.approx(np.nansum((output - y) ** 2), rel=1e-4)
    squares = (w["encoder.kernel"] ** 2).sum() + (w["decoder.kernel"] ** 2).sum()
    penalty = sum(
        (model.weights[table] ** 2 * per_row * per_column).sum()
        for table, (_, per_row, per_column) in model.penalties().items()
    )
    assert penalty * len(log) == pytest.approx(10 / 2 * squares, rel=1e-4)


def caser_logits(w, window, user):
    image = w["item.embeddings"][window + 1]
    horizontal = [
        np.max(
            [
                relu(dense(w, f"horizontal_{height}", image[top : top + height].ravel()))
                for top in range(len(window) - height + 1)
            ],
            axis=0,
        )
        for height in range(1, len(window) + 1)
    ]
    features = np.concatenate([*horizontal, dense(w, "vertical", image.T).ravel()])
    state = np.concatenate([relu(dense(w, "sequence", features)), w["user.embeddings"][user + 1]])
    return dense(w, "output", state)


@pytest.mark.parametrize("settings", [{}, SAMPLED, {"loss": "binary", "n_negatives": 1}], ids=str)
def test_caser_and_its_losses(log, settings):
    settings = settings | {"n_factors": 6, "n_targets": 2, "dropout": 0, "user_dropout": 0}
    model, w, query = with_random_weights("caser", "ranking", log, **settings)
    history = query.histories.items
    np.testing.assert_allclose(model.score(query)[0], caser_logits(w, history[-5:], 3), atol=1e-4)

    batch = model.examples(model.data.offsets[3:4] + 2, np.random.default_rng(0))
    assert batch["window"].tolist() == [[-1, -1, -1, *history[:2]]]
    assert batch["targets"].tolist() == [list(history[2:4])]
    logits = caser_logits(w, batch["window"][0], 3)
    wanted = logits[history[2:4]]
    if model.config.loss == "binary":
        expected = softplus(-wanted) + softplus(logits[batch["negatives"][0]])
    elif not model.config.full_softmax_items:
        others = (logits[batch["negatives"]] + batch["corrections"])[
            ~np.isin(batch["negatives"], history[2:4])
        ]
        expected = np.logaddexp.reduce([*wanted, *others]) - wanted
    else:
        expected = np.log(np.exp(logits).sum()) - wanted
    assert model.loss(batch) == pytest.approx(expected.mean(), rel=1e-4)


@pytest.mark.parametrize("settings", [SAMPLED, {"loss": "binary"}], ids=str)
def test_casers_other_losses_learn_the_next_item(log, settings):
    model = recolab.fit("caser", log, epochs=15, **settings)
    assert 104 in set(model.recommend(history=pd.DataFrame({"item": [102, 103]}), k=2)["item"])


def test_dropout_drops_its_share_afresh_each_step_and_only_in_training():
    from recolab.models.neural.layers import dropout

    ones = np.ones((300, 200), np.float32)
    first, *others = (
        dropout(ones, 0.25, {"seed": np.array([seed], np.uint32)}, place).numpy()
        for seed, place in ((1, 0), (2, 0), (1, 1))
    )
    assert np.unique(first) == pytest.approx([0, 1 / 0.75])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.01)
    for second in (*others, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.25**2, abs=0.005)
    assert (dropout(ones, 0.25, {}, 0) == 1).all()


def test_caser_learns_nothing_from_a_file_that_is_sorted_by_id():
    rng = np.random.default_rng(0)
    chosen = [(user, item) for user in range(400) for item in np.sort(rng.permutation(60)[:10])]
    rows = pd.DataFrame(chosen, columns=["user", "item"]).assign(time=1_700_000_000)

    def hit_rate(data):
        train, test = hold_out(data.rows_for("ranking", seed=0), "last", "ranking", rng)
        model = recolab.fit("caser", recolab.read(train, order="file"), epochs=10)
        return len(model.recommend(range(400), k=10).merge(test)) / 400

    assert recolab.read(rows).tie_share == 1
    assert hit_rate(recolab.read(rows)) == pytest.approx(10 / 51, abs=0.06)
    assert hit_rate(recolab.read(rows, order="file")) > 0.4


def sasrec_logits(w, items, n_heads):
    """After each of these items, with no padding before them."""

    def norm(name, x):
        centred = x - x.mean(axis=1, keepdims=True)
        scaled = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5)
        return scaled * w[f"{name}.gamma"] + w[f"{name}.beta"]

    vectors = w["item.embeddings"]
    hidden = vectors[items] * vectors.shape[1] ** 0.5
    distances = np.subtract.outer(*[np.arange(len(items))] * 2)
    for block in (1, 2):
        parts = np.hsplit(dense(w, f"attention_{block}_input", norm(f"norm_{block}a", hidden)), 3)
        heads = []
        for head, bonus in enumerate(w[f"attention_{block}.bonus"]):
            query, key, value = (np.hsplit(part, n_heads)[head] for part in parts)
            weights = np.tril(np.exp(query @ key.T / key.shape[1] ** 0.5 + bonus[distances]))
            heads.append(weights / weights.sum(axis=1, keepdims=True) @ value)
        hidden = hidden + dense(w, f"attention_{block}_output", np.hstack(heads))
        inner = relu(dense(w, f"inner_{block}", norm(f"norm_{block}b", hidden)))
        hidden = hidden + dense(w, f"outer_{block}", inner)
    return norm("norm", hidden) @ vectors.T


def test_sasrec_and_its_loss(log):
    settings = {"n_factors": 8, "n_heads": 2, "window": 20, "dropout": 0}
    model, w, query = with_random_weights("sasrec", "ranking", log, **settings)
    history = query.histories.items
    logits = sasrec_logits(w, history, n_heads=2)
    np.testing.assert_allclose(model.score(query)[0], logits[-1], atol=1e-4)
    losses = [
        np.logaddexp.reduce(np.delete(logits[at], history[: at + 1])) - logits[at, history[at + 1]]
        for at in range(len(history) - 1)
    ]
    batch = model.examples(np.array([3]), np.random.default_rng(0))
    loss = model.loss(batch)
    assert loss == pytest.approx(np.mean(losses), abs=1e-4)


def test_sasrecs_windows_hold_every_step_of_every_history_once(log):
    model, _, _ = with_random_weights("sasrec", "ranking", log, window=4)
    items = model.examples(np.arange(model.n_examples), np.random.default_rng(0))["items"]
    steps = np.column_stack([items[:, :-1].ravel(), items[:, 1:].ravel()])
    histories = model.data.items.reshape(120, 15)
    expected = np.column_stack([histories[:, :-1].ravel(), histories[:, 1:].ravel()])
    np.testing.assert_array_equal(steps[steps[:, 0] >= 0], expected)


def test_sasrec_learns_the_next_item_from_a_sampled_softmax(log):
    model = recolab.fit("sasrec", log, epochs=15, **SAMPLED)
    assert model.recommend(history=pd.DataFrame({"item": range(101, 106)}))["item"][0] == 106


def test_sasrecs_sampled_loss_spares_own_items_and_fades_later_targets(log):
    settings = {"n_factors": 8, "window": 20, "dropout": 0, "n_targets": 2} | SAMPLED
    model, w, query = with_random_weights("sasrec", "ranking", log, **settings)
    history, batch = query.histories.items, model.examples(np.array([3]), np.random.default_rng(0))
    logits = sasrec_logits(w, history, n_heads=1)
    negatives = batch["negatives"]
    assert 0 < np.isin(negatives, history).sum() < 20
    others = [
        (row[negatives] + batch["corrections"])[~np.isin(negatives, history[: at + 3])]
        for at, row in enumerate(logits)
    ]
    steps = [(at, ahead) for ahead in (1, 2) for at in range(len(history) - ahead)]
    losses = [
        softplus(np.logaddexp.reduce(others[at]) - logits[at, history[at + ahead]])
        for at, ahead in steps
    ]
    expected = np.average(losses, weights=[0.5**ahead for _, ahead in steps])
    loss = model.loss(batch)
    assert loss == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (Shape(943, 1682, 100_000), (0.004, 0.1, 4)),
        (Shape(120, 60, 1800), (0.004, 0.1, 4)),  # few rows for each item, but a full matrix
        (Shape(160_000, 60_000, 25_000_000), (0.004, 0.1, 4)),
        (Shape(20_000, 12_000, 150_000), (0.0015, 0.3, 16)),
        (Shape(256_000, 40_000, 1_000_000), (0.0015, 0.03, 16)),
        (Shape(256_000, 80_000, 1_000_000), (0.0015, 0.03, 4)),
    ],
)
def test_defaults_follow_the_shape_and_leave_a_given_setting(shape, expected):
    configs = (registry.configure(name, "ranking", {"dropout": 0}) for name in ("sasrec", "neumf"))
    sasrec, neumf = (config.filled(config.defaults(shape)) for config in configs)
    assert (sasrec.learning_rate, sasrec.weight_decay, neumf.n_negatives) == pytest.approx(expected)
    assert sasrec.dropout == 0


def test_autorec_takes_a_softmax_on_a_sparse_log(log):
    sparse = pd.DataFrame([(u, (u + n) % 200) for u in range(200) for n in range(3)])
    sparse = sparse.set_axis(["user", "item"], axis=1)
    for rows, has_softmax in ((sparse, True), (log, False)):
        model, w, _ = with_random_weights("autorec", "ranking", rows, n_factors=7, dropout=0)
        y = model.data.dense(np.ones(len(model.data)), 0)
        output = dense(w, "decoder", 1 / (1 + np.exp(-dense(w, "encoder", y))))
        cross_entropy = y * (np.logaddexp.reduce(output, axis=1, keepdims=True) - output)
        expected = (cross_entropy if has_softmax else (output - y) ** 2).sum() / y.sum()
        loss = model.loss(model.examples(np.arange(len(y)), np.random.default_rng(0)))
        assert loss == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("task", ["rating", "ranking"])
def test_autorec_has_the_same_loss_with_outputs_for_only_some_entries(log, task, monkeypatch):
    settings = {"orientation": "user", "n_factors": 7, "dropout": 0}
    settings |= {"loss": "softmax"} if task == "ranking" else {}
    model, rng = with_random_weights("autorec", task, log, **settings)[0], np.random.default_rng(0)
    whole = model.loss(model.examples(np.arange(2), rng))
    monkeypatch.setattr("recolab.models.neural.autorec.LONGEST_FULL_OUTPUT", 0)
    monkeypatch.setattr("recolab.models.neural.autorec.SAMPLED_OUTPUTS", 20)
    batches = [model.examples(np.arange(2), rng) for _ in range(50)]
    assert max(len(batch["outputs"]) for batch in batches) <= 50
    assert np.mean([model.loss(batch) for batch in batches]) == pytest.approx(whole, rel=0.005)


def test_autorec_scales_long_vectors_down_unless_it_was_saved_without_that():
    ratings = np.random.default_rng(0).normal(size=(1200, 4))
    users, items = np.indices(ratings.shape).reshape(2, -1)
    rows = pd.DataFrame({"user": users, "item": items, "rating": ratings.ravel()})
    model, w, query = with_random_weights("autorec", "rating", rows, n_factors=7)
    assert "input_share" in w
    del w["input_share"]
    y = model.data.by_item.dense(model.data.scale.standardise(model.data.by_item.ratings), 0)
    fresh = type(model)(model.config, "rating", model.data, seed=0)
    for saved, inputs in ((fresh.arrays(), 0.5 * (y + 0.75)), ({}, y + 3)):
        model.restore(saved | w)
        output = dense(w, "decoder", expit(dense(w, "encoder", inputs)))[:, 3]
        np.testing.assert_allclose(
            model.score(query)[0], model.data.scale.rating(output), atol=1e-4
        )
