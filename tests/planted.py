"""Small simulated data whose right answers are known."""

from pathlib import Path

import numpy as np
import pandas as pd

REPOSITORY = Path(__file__).parents[1]


def planted_log(n_users=120, n_clubs=4, club_size=15, seed=0):
    """Users walk in order through their own club's items and love them, after a few strays."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(n_users):
        club = user % n_clubs
        own = club * club_size + (rng.integers(club_size) + np.arange(10)) % club_size
        others = [item for item in range(n_clubs * club_size) if item // club_size != club]
        visited = [*((item, 1) for item in rng.choice(others, 5, replace=False))]
        visited += [(item, 4) for item in own]
        for step, (item, rating) in enumerate(visited):
            time = 1_600_000_000 + 3600 * step + user
            rows.append((f"u{user}", 100 + int(item), rating + int(rng.integers(2)), time))
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"])


def frame(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"][: len(rows[0])])
