"""Compare `mf` on Coat with and without propensity weights.

It is trained on ratings that users chose to give, and tested on randomly assigned coats.

uv run python benchmarks/coat.py
"""

import warnings
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import recolab

FOLDS, SEEDS = 8, 5
GRID = [
    {"n_factors": factors, "regularization": penalty}
    for factors, penalty in product((5, 20, 100), (0.05, 0.1, 0.15, 0.2))
]


def errors(train: pd.DataFrame, test: pd.DataFrame, seed: int, **settings: Any) -> pd.Series:
    model = recolab.fit("mf", train, "rating", seed, **settings)
    return pd.Series((test["rating"] - model.predict(test)).abs())


def cross_validated(rows: pd.DataFrame, weighted: bool, settings: dict[str, Any]) -> float:
    """Return the cross-validated MAE on the training rows, with the model's own weighting."""
    folds = np.random.default_rng(0).integers(FOLDS, size=len(rows))
    parts = [
        errors(rows[folds != fold], rows[folds == fold], 0, propensity_weights=weighted, **settings)
        for fold in range(FOLDS)
    ]
    weights = 1 / rows["propensity"] if weighted else None
    return float(np.average(pd.concat(parts).sort_index(), weights=weights))


def main() -> None:
    warnings.simplefilter("ignore", recolab.FallbackWarning)
    data = recolab.read("coat")
    rows, test = data.interactions, pd.DataFrame(data.rating_test)
    for weighted in (False, True):
        chosen = min(GRID, key=lambda settings: cross_validated(rows, weighted, settings))
        for settings in ({}, chosen):
            scores = [
                errors(rows, test, seed, propensity_weights=weighted, **settings).mean()
                for seed in range(SEEDS)
            ]
            print(
                f"{'weighted' if weighted else 'unweighted':11}MAE {np.mean(scores):.4f} "
                f"({min(scores):.4f} to {max(scores):.4f})  {settings or 'defaults'}"
            )


if __name__ == "__main__":
    main()
