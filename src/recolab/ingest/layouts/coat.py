"""Coat (Schnabel et al. 2016): dense matrices of users by coats, in which 0 is missing.

Users chose the coats of the training matrix, and were given those of the test matrix at random.
"""

from pathlib import Path

import numpy as np
import pandas as pd


def read(folder: Path) -> dict[str, pd.DataFrame]:
    rows = _ratings(folder / "train.ascii")
    rows["propensity"] = np.loadtxt(folder / "propensities.ascii")[rows["user"], rows["item"]]
    items = _attributes(folder, "item")
    items["title"] = items["color"] + " " + items["jackettype"] + " coat, " + items["gender"]
    return {
        "interactions": rows,
        "rating_test": _ratings(folder / "test.ascii"),
        "users": _attributes(folder, "user"),
        "items": items,
    }


def _ratings(path: Path) -> pd.DataFrame:
    matrix = np.loadtxt(path)
    users, items = np.nonzero(matrix)
    return pd.DataFrame({"user": users, "item": items, "rating": matrix[users, items]})


def _attributes(folder: Path, role: str) -> pd.DataFrame:
    """Turn one-hot columns with names such as color:red into one column for each attribute."""
    names = (folder / f"{role}_features_map.txt").read_text().splitlines()
    flags = pd.DataFrame(np.loadtxt(folder / f"{role}_features.ascii", dtype=int), columns=names)
    return pd.from_dummies(flags, sep=":").rename_axis(role).reset_index()
