"""Small simulated data whose right answers are known."""

from pathlib import Path

import numpy as np
import pandas as pd

import recolab
from recolab.evaluation.protocol import Protocol
from recolab.testing import planted_log, planted_tables  # noqa: F401
from recolab.training.answers import evaluation_of, result_of

REPOSITORY = Path(__file__).parents[1]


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
