"""Small simulated data whose right answers are known."""

from pathlib import Path

import numpy as np
import pandas as pd

import recolab
from recolab.evaluation.protocol import Protocol
from recolab.training.answers import evaluation_of, result_of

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


def planted_tables(users=range(120), items=range(100, 160), n_clubs=4, club_size=15):
    """Attributes that tell the clubs of `planted_log`, beside one that tells nothing."""
    names = np.array(["chess", "opera", "rugby", "sushi"])
    users, items = np.array(users), np.array(items)
    return {
        "users": pd.DataFrame({"user": [f"u{u}" for u in users], "hobby": names[users % n_clubs]}),
        "items": pd.DataFrame(
            {"item": items, "shelf": names[(items - 100) // club_size % n_clubs], "size": items % 7}
        ),
    }


def planted_showings(n_rows=4000, seed=0):
    """Tea is clicked in the morning and wine at night, whoever is asking."""
    rng = np.random.default_rng(seed)
    drink, hour = rng.choice(["tea", "wine"], n_rows), rng.choice([8, 22], n_rows)
    chance = np.where((drink == "tea") == (hour == 8), 0.7, 0.1)
    return pd.DataFrame(
        {
            "user": rng.integers(200, size=n_rows),
            "item": [
                f"{name}{n}" for name, n in zip(drink, rng.integers(20, size=n_rows), strict=True)
            ],
            "time": 86400 * (19000 + rng.integers(300, size=n_rows)) + 3600 * hour,
            "clicked": (rng.random(n_rows) < chance).astype(int),
        }
    )


def planted_orders(n_customers=60, n_items=40, seed=0):
    """Each month a customer orders two of three staples, one other item, and pays postage."""
    rng = np.random.default_rng(seed)
    rows = []
    for customer in range(n_customers):
        staples, others = np.split(rng.permutation(n_items), [3])
        for month in range(1, 6):
            chosen = [*rng.choice(staples, 2, replace=False), others[month]]
            order = (100 * month + customer, customer, pd.Timestamp(2024, month, 1 + customer % 28))
            rows += [(*order, f"S{item}", rng.integers(1, 12)) for item in chosen]
            rows.append((*order, "POST", 1))
    return pd.DataFrame(rows, columns=["Invoice", "Customer ID", "InvoiceDate", "SKU", "Quantity"])


def evaluated(model, train, test, **protocol):
    return result_of(model, evaluation_of(test, Protocol(model.task, **protocol)), train)


def read_text(text, encoding="utf-8", **options):
    Path("log.csv").write_bytes(text.encode(encoding))
    return recolab.read("log.csv", **options)


def frame(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"][: len(rows[0])])
