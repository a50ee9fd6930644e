"""Measure how time and memory grow when simulated data has ten times as many rows.

The work is a fit, followed by predictions for a tenth of the rows.

uv run python benchmarks/scaling.py [--models a,b] [--rows 1000000]

The numbers of users and items grow tenfold too. Only `ease` keeps the same catalogue, since its
cost depends on the number of items.
"""

import argparse
import time
import tracemalloc
from typing import Any

import numpy as np
import pandas as pd

import recolab
from recolab.data.dataset import Dataset

ROWS_FOR_A_USER, ROWS_FOR_AN_ITEM = 100, 250
MODELS: dict[str, dict[str, Any]] = {
    "user-knn": {},
    "item-knn": {},
    "svd": {"n_factors": 32},
    "mf": {"epochs": 20},
    "als": {"epochs": 5},
    "pmf": {"epochs": 5},
    "bpmf": {"epochs": 20},
    "bpr": {"epochs": 20},
    "ials": {"epochs": 5},
    "ease": {},
    "fm": {"epochs": 5},
}


def simulated(n_rows: int, n_items: int) -> Dataset:
    """Activity and popularity are log-normal, and ratings follow eight planted factors."""
    rng, columns, factors = np.random.default_rng(0), {}, []
    for role, count in (("user", n_rows // ROWS_FOR_A_USER), ("item", n_items)):
        weights = rng.lognormal(size=count)
        columns[role] = rng.choice(count, n_rows, p=weights / weights.sum())
        factors.append(rng.standard_normal((count, 8), np.float32)[columns[role]])
    ratings = np.round(3 + np.vecdot(*factors) / 4 + rng.normal(0, 0.7, n_rows)).clip(1, 5)
    return recolab.read(pd.DataFrame(columns).assign(rating=ratings), order="file", positive="all")


def cost(name: str, data: Dataset) -> tuple[float, float]:
    """Return the time in seconds, and the peak allocation in megabytes."""

    def work() -> None:
        model = recolab.fit(name, data, **MODELS[name])
        model.predict(data.interactions[::10])

    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=lambda text: text.split(","), default=list(MODELS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    rows, items = arguments.rows, arguments.rows // ROWS_FOR_AN_ITEM
    warm_up, small, large = (
        simulated(5000, 200),
        simulated(rows, items),
        simulated(10 * rows, 10 * items),
    )
    for name in arguments.models:
        cost(name, warm_up)
        (seconds, memory) = cost(name, small)
        (more_seconds, more_memory) = cost(
            name, simulated(10 * rows, items) if name == "ease" else large
        )
        print(
            f"{name:9}{seconds:6.2f} s to{more_seconds:6.1f} s {more_seconds / seconds:5.1f}x"
            f"{memory:7.0f} MB to{more_memory:6.0f} MB {more_memory / memory:5.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
