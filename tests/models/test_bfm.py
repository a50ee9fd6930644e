"""The Bayesian factorisation machine: its draws, and what it makes of days and histories."""

import numpy as np
import pandas as pd
import pytest

import recolab
from recolab.data.histories import Histories
from recolab.kernels.regression import redraw_coefficients
from recolab.kernels.simd import padded

DAY = 86400


def test_the_regression_sweep_draws_from_the_exact_posterior():
    rng, noise, prior = np.random.default_rng(0), 4, 2
    inputs, outputs = rng.normal(size=(12, 3)) + 0.5, rng.normal(size=(12, 1))
    rows, features = np.indices(inputs.shape).reshape(2, -1)
    columns = Histories.group(features, rows, inputs.ravel(), 3, 12)
    precisions = noise * np.square(inputs).sum(axis=0)[:, None] + prior
    coefficients, residuals, draws = padded(np.zeros((3, 1))), padded(outputs), []
    for _ in range(8000):
        shifts = padded(rng.normal(size=(3, 1)) / np.sqrt(precisions))
        redraw_coefficients(
            columns.sparse, padded(noise / precisions), shifts, coefficients, residuals
        )
        draws.append(coefficients[:, 0].copy())
    covariance = np.linalg.inv(noise * inputs.T @ inputs + prior * np.eye(3))
    mean = noise * covariance @ inputs.T @ outputs[:, 0]
    np.testing.assert_allclose(np.mean(draws, axis=0), mean, atol=0.01)
    np.testing.assert_allclose(np.cov(np.transpose(draws)), covariance, atol=0.003)


@pytest.fixture(scope="module")
def moody():
    """Everyone rates 2 on the first day and 4 on the second."""
    rng = np.random.default_rng(0)
    cells = [(user, item) for user in range(40) for item in rng.permutation(30)[:16]]
    days = np.arange(len(cells)) % 2
    rows = pd.DataFrame(cells, columns=["user", "item"]).assign(time=DAY * (19000 + days))
    return recolab.fit("bfm", rows.assign(rating=2 + 2 * days), epochs=60, n_factors=4)


@pytest.mark.parametrize(
    ("time", "expected"),
    [("2022-01-08 15:00", 2), (DAY * 19000, 2), ("2022-01-09", 4), (None, 4), ("2030-01-01", 3)],
)
def test_it_takes_the_day_or_else_the_users_last(moody, time, expected):
    pairs = pd.DataFrame({"user": range(40), "item": 3} | ({"time": time} if time else {}))
    assert moody.predict(pairs).mean() == pytest.approx(expected, abs=0.1 if expected != 3 else 0.9)


@pytest.mark.parametrize("time", ["soon", "02/01/2024"])
def test_a_time_that_cannot_be_read_for_certain_is_refused(moody, time):
    with pytest.raises(recolab.InputError, match=f"{time}.* as 2024-05-31"):
        moody.predict(pd.DataFrame({"user": [1], "item": [3], "time": [time]}))


def test_which_items_a_user_rated_tells_their_taste():
    """Each of two crowds has its own items, which all get a 3. They differ on one item alone."""
    rng = np.random.default_rng(0)
    rows = [(u, 10 * (u % 2) + i, 3) for u in range(200) for i in rng.permutation(10)[:6]]
    rows += [(user, 99, 1 + 4 * (user % 2)) for user in range(160)]
    rows = pd.DataFrame(rows, columns=["user", "item", "rating"])
    pairs = pd.DataFrame({"user": range(160, 200), "item": 99})
    errors = {
        name: np.abs(recolab.fit(name, rows, epochs=150).predict(pairs) - [1, 5] * 20).mean()
        for name in ("bfm", "bpmf")
    }
    assert errors["bfm"] < 0.5 < 1 < errors["bpmf"]
