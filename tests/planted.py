"""Small simulated data whose right answers are known."""

from pathlib import Path

import numpy as np
import pandas as pd

import recolab
from recolab.evaluation.protocol import Protocol
from recolab.testing import planted_log, planted_tables  # noqa: F401
from recolab.training.answers import evaluation_of, result_of

REPOSITORY = Path(__file__).parents[1]


def undated(log):
    """Keep only the order of `planted_log`'s events, so that each user's last is held out."""
    return log.assign(time=log["time"] - 1_600_000_000)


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
    return result_of(model, evaluation_of(test, train, Protocol(model.task, **protocol)), train)


def read_text(text, encoding="utf-8", **options):
    Path("log.csv").write_bytes(text.encode(encoding))
    return recolab.read("log.csv", **options)


def frame(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"][: len(rows[0])])


def planted_shop(n_customers=150, n_days=100, seed=0):
    """Orders have staples, a product with its case, and the bestseller of their fortnight."""
    rng = np.random.default_rng(seed)
    rows = []
    for customer in range(n_customers):
        staples = rng.choice(30, 3, replace=False)
        for day in np.flatnonzero(rng.random(n_days) < 0.08):
            product, hour = rng.integers(20), rng.integers(8, 20)
            items = [f"staple{n}" for n in staples[rng.random(3) < 0.6]]
            items += [f"product{product}", f"case{product}", f"hit{(day + rng.integers(4)) // 13}"]
            time = pd.Timestamp("2024-01-01") + pd.Timedelta(days=day, hours=hour)
            order = (1000 * customer + day + 1, customer, time)
            rows += [(*order, item, rng.integers(1, 4), 1 + len(item) / 4) for item in items]
    return pd.DataFrame(rows, columns=["order_id", "user", "time", "item", "quantity", "price"])


def planted_visits(n_visits=600, seed=0):
    """Anonymous visitors each view a few pages in a row, and page n leads to page n + 1."""
    rng = np.random.default_rng(seed)
    rows = []
    for visit in range(n_visits):
        start, page = pd.Timestamp("2024-01-01") + pd.Timedelta(hours=visit), rng.integers(40)
        steps = range(rng.integers(1, 6))
        rows += [(f"v{visit}", (page + n) % 40, start + pd.Timedelta(minutes=n)) for n in steps]
    return pd.DataFrame(rows, columns=["session_id", "item", "time"])


def planted_funnel(n_users=200, seed=0):
    """Each week a user views three items, and buys one of those that they viewed a week before."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(n_users):
        for week, viewed in enumerate(views := rng.permutation(120)[:30].reshape(10, 3)):
            time = pd.Timestamp("2024-01-01") + pd.Timedelta(weeks=week, hours=rng.integers(100))
            rows += [(user, item, "view", time) for item in viewed]
            rows += [(user, views[week - 1, 0], "purchase", time)] if week else []
    return pd.DataFrame(rows, columns=["user", "item", "event", "time"])


def planted_catalogue(log):
    """The log's items, of which every third is sold out. A brand has a fifth of them."""
    ids = np.sort(log["item"].unique())
    place = np.arange(len(ids))
    return pd.DataFrame(
        {
            "item": ids,
            "title": [f"Thing {item}" for item in ids],
            "brand": np.array(["Acme", "Bolt", "Cove", "Dune", "Echo"])[place % 5],
            "price": 2.5 + place,
            "in_stock": (place % 3 > 0).astype(int),
        }
    )
