"""The formulas of the models that take features, in plain NumPy or against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import Ridge

import recolab
from planted import planted_tables
from recolab.evaluation.protocol import Protocol
from recolab.models import registry
from recolab.ranking.request import Request
from recolab.training.trainer import Training

USER, HOUR = 3, {"hour": 15}


@pytest.fixture(scope="module")
def data(log):
    tables = planted_tables(range(122), range(100, 163))
    tables["items"]["tags"] = [["a|b", "b", "a|b|c", None][n % 4] for n in range(63)]
    return recolab.read(log, **tables, context_cols="hour")


def dense(encoded, n_codes):
    matrix = np.zeros((len(encoded), n_codes))
    np.add.at(matrix, (np.arange(len(encoded))[:, None], encoded.codes), encoded.values)
    return matrix


def inputs(recommender):
    """A query, and the dense features of its user, of every item and of its context."""
    features = recommender.model.data.features
    query = Request([recommender.users.ids[USER]], context=HOUR).queries(recommender)[0]
    rows = {"user": query.attributes, "item": features.tables["item"], "context": query.context}
    return query, {role: dense(rows[role], features.encoders[role].n_codes) for role in rows}


def test_fm_sums_over_every_pair_of_features(data):
    recommender = recolab.fit("fm", data, "click", epochs=3)
    (query, x), w = inputs(recommender), recommender.model.arrays()
    groups = ["user", "item", "user_feature", "item_feature", "context_feature"]
    factors, weights = (
        np.concatenate([w[f"{g}_{p}"] for g in groups]) for p in ("factors", "bias")
    )
    parts = (np.eye(120)[USER], np.eye(63, 60), x["user"], x["item"], x["context"])
    rows = np.hstack([np.broadcast_to(part, (63, part.shape[-1])) for part in parts])
    crosses = np.einsum("nj,jl,nl->n", rows, np.triu(factors @ factors.T, 1), rows)
    expected = expit(logit(recommender.model.data.click_rate) + rows @ weights + crosses)
    np.testing.assert_allclose(recommender.model.score(query)[0], expected, atol=1e-5)


def test_deepfm_shares_each_fields_vector_between_its_halves(data):
    config = registry.configure("deepfm", "ranking", {"n_factors": 5})
    training = Training("deepfm", config, data, Protocol("ranking"), seed=0)
    recommender = training.untrained(data.rows_for("ranking", seed=0))
    model, rng = recommender.model, np.random.default_rng(0)
    w = {name: rng.normal(0, 0.3, array.shape) for name, array in model.arrays().items()}
    model.restore(w)
    query, x = inputs(recommender)
    vectors, linear, hidden = [], 0, w["mlp_from_user.bias"]
    for role, ids in (("user", np.eye(120)[[USER]]), ("item", np.eye(63, 60))):
        vectors.append(ids @ w[f"{role}.embeddings"])
        linear = linear + ids @ w[f"{role}_weight.embeddings"]
        hidden = hidden + vectors[-1] @ w[f"mlp_from_{role}.kernel"]
    for role, rows in x.items():
        ends = np.cumsum([field.n_codes for field in model.data.features.encoders[role].fields])[
            :-1
        ]
        tables = np.split(w[f"{role}_features.embeddings"][:, :-1], ends)
        fields = [a @ b for a, b in zip(np.split(rows, ends, axis=1), tables, strict=True)]
        vectors += fields
        linear = linear + rows @ w[f"{role}_features.embeddings"][:, -1:]
        hidden = hidden + np.hstack(fields) @ w[f"mlp_from_{role}_features.kernel"]
    crosses = sum((a * b).sum(axis=1) for n, a in enumerate(vectors) for b in vectors[:n])
    hidden = np.maximum(np.maximum(hidden, 0) @ w["mlp_2.kernel"] + w["mlp_2.bias"], 0)
    deep = hidden @ w["mlp_output.kernel"] + w["mlp_output.bias"]
    np.testing.assert_allclose(model.score(query)[0], (linear + deep)[:, 0] + crosses, atol=1e-4)


def test_a_network_learns_the_same_from_a_whole_table_as_from_its_rows(data, monkeypatch):
    def weights(whole):
        monkeypatch.setattr(
            "recolab.models.neural.pairwise.PairModel._is_taken_whole",
            lambda self, role: whole and role != "context",
        )
        # With some seeds, rounding tips a ReLU the other way, and Adam magnifies that.
        return recolab.fit("neumf", data, seed=1, epochs=1, batch_size=600).model.arrays()

    by_table, by_rows = weights(True), weights(False)
    for name in by_table:
        np.testing.assert_allclose(by_table[name], by_rows[name], atol=1e-4)


def test_content_is_ridge_regression(data):
    recommender = recolab.fit("content", data, method="ridge", regularization=2)
    model, features = recommender.model, recommender.model.data.features
    users, items = (
        dense(features.tables[role], features.encoders[role].n_codes) for role in ("user", "item")
    )
    seen = model.data.dense(np.ones(len(model.data)), 0)
    known, new = model.score(recommender.scorer.queries(np.array([USER, 121])))
    np.testing.assert_allclose(
        known, Ridge(2).fit(items[:60], seen[USER]).predict(items), atol=1e-4
    )
    row = Ridge(2).fit(users[:120], seen).predict(users[[121]])[0]
    expected = [*row, *Ridge(2).fit(items[:60], row).predict(items[60:])]
    np.testing.assert_allclose(new, expected, atol=1e-4)


@pytest.mark.parametrize("prior", [5, 50])
def test_popular_smooths_click_rates_by_the_prior_that_made_them(prior):
    rng = np.random.default_rng(0)
    rates, items = rng.beta(0.2 * prior, 0.8 * prior, 3000), np.arange(3000).repeat(30)
    log = pd.DataFrame({"user": 0, "item": items, "label": rng.random(len(items)) < rates[items]})
    chances = recolab.fit("popular", log, "click").predict(log[::30])
    expected = (log.groupby("item")["label"].sum() + 0.2 * prior) / (30 + prior)
    np.testing.assert_allclose(chances, expected, atol=0.02)
