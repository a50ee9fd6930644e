"""A simulated shop with a long tail, in which most customers buy once or twice."""

import numpy as np
import pandas as pd

ITEMS_IN_A_DEPARTMENT = 200
OWN_DEPARTMENT = 0.7  # the share of a customer's purchases
WORDS, COMMON_WORDS, OWN_WORDS, DIMENSIONS = 50_000, 4, 2, 32
FIRST_DAY, DAYS = "2024-01-01", 365


def shop(n_rows: int = 1_000_000, n_users: int = 400_000, n_items: int = 200_000) -> pd.DataFrame:
    """Return orders in which every user and item occurs, and popularity follows Zipf's law.

    Each customer favours one department, which is what a personalised model can find.
    """
    rng, n_departments = np.random.default_rng(0), max(n_items // ITEMS_IN_A_DEPARTMENT, 1)

    def zipf(count: int, size: int) -> np.ndarray:
        weights = 1 / np.arange(1, count + 1)
        return rng.choice(count, size, p=weights / weights.sum())

    activity = rng.lognormal(0, 1.2, n_users)
    again = rng.choice(n_users, n_rows - n_users, p=activity / activity.sum())
    users = rng.permutation(np.append(np.arange(n_users), again))
    departments = zipf(n_departments, n_users)[users]
    own = zipf(n_items // n_departments, n_rows) * n_departments + departments
    items = np.where(rng.random(n_rows) < OWN_DEPARTMENT, own, zipf(n_items, n_rows))
    items[:n_items] = rng.permutation(n_items)
    times = pd.Timestamp(FIRST_DAY) + pd.to_timedelta(rng.integers(DAYS * 86400, size=n_rows), "s")
    rows = pd.DataFrame({"user": users, "item": items, "time": times})
    return rows.sort_values("time", kind="stable", ignore_index=True)


def described(n_items: int, column: str) -> pd.DataFrame:
    """Return the shop's items with a `title` or an `embedding`, which hints at their department."""
    rng, items = np.random.default_rng(1), np.arange(n_items)
    departments = items % max(n_items // ITEMS_IN_A_DEPARTMENT, 1)
    if column == "embedding":
        centres = rng.standard_normal((departments.max() + 1, DIMENSIONS), np.float32)
        vectors = centres[departments] + rng.standard_normal((n_items, DIMENSIONS), np.float32)
        return pd.DataFrame({"item": items, column: list(vectors)})
    shares = 1 / np.arange(1, WORDS + 1)
    common = rng.choice(WORDS, (n_items, COMMON_WORDS), p=shares / shares.sum())
    own = WORDS + 10 * departments[:, None] + rng.integers(10, size=(n_items, OWN_WORDS))
    words = np.array([f"w{number}" for number in range(own.max() + 1)], object)
    return pd.DataFrame({"item": items, column: map(" ".join, words[np.hstack([common, own])])})
