"""The graph filter, in plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import Chebyshev
from numpy.testing import assert_allclose

import recolab
from planted import frame

SCALINGS = {"user_scaling": 0.3, "source_scaling": 0.2, "popularity_boost": 0.6}


@pytest.fixture
def rows(log):
    quantities = np.random.default_rng(0).integers(1, 9, len(log))
    return log[["user", "item"]].assign(quantity=quantities).sample(frac=0.7, random_state=0)


def filter_of(model, response):
    """Return X, and the items x items matrix that applies `response` to the eigenvalues."""
    cells = model.data.distinct
    x = cells.dense(model.data.strengths(cells), 0).astype(float)
    users, items = (x > 0).sum(axis=1), (x > 0).sum(axis=0)
    graph = x / np.outer(users**0.3, items**0.5)
    values, vectors = np.linalg.eigh(graph.T @ graph)
    matrix = vectors * (values[-1] * response(values / values[-1])) @ vectors.T
    return x, matrix * np.outer(items**-0.2, items**0.6)


@pytest.mark.parametrize("n_steps", [1, 3, 12])
def test_graph_applies_the_polynomial_that_meets_the_inverse_at_the_nodes(n_steps, rows):
    fitted = recolab.fit("graph", rows, regularization=0.02, n_steps=n_steps, **SCALINGS)
    inverse = Chebyshev.interpolate(lambda e: 1 / (e + 0.02), n_steps - 1, [0, 1])
    x, matrix = filter_of(fitted.model, lambda e: 1.02 * e * inverse(e))
    assert len(np.unique(x)) > 2
    scores = fitted.model.score(fitted.scorer.queries(np.arange(len(x))))
    assert_allclose(scores, x @ matrix, atol=1e-3 * scores.max())
    assert_allclose(fitted.model.similarities(np.arange(20)), matrix[:20], atol=1e-3 * matrix.max())


def test_with_enough_steps_graph_is_ridge_regression(rows):
    model = recolab.fit("graph", rows, regularization=0.5, n_steps=10, **SCALINGS).model
    _, matrix = filter_of(model, lambda e: 1.5 * e / (e + 0.5))
    assert_allclose(model.similarities(np.arange(60)), matrix, atol=1e-3)


def test_sparser_data_gets_a_larger_penalty_and_fewer_steps(rows):
    dense, sparse = (recolab.fit("graph", rows[::step]).model for step in (1, 6))
    assert dense.penalty < sparse.penalty
    assert len(dense.nodes) > len(sparse.nodes)


@pytest.mark.parametrize("regularization", [None, 1e9])
def test_only_a_history_that_nothing_connects_to_gets_the_fallback(regularization, log):
    rows = pd.concat([log[["user", "item"]], frame(("solo", 999))])
    lists = recolab.fit("graph", rows, regularization=regularization).recommend(["solo", "u1"], 3)
    assert list(lists["fallback"]) == [True] * 3 + [False] * 3
