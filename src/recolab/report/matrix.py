"""The colours of the observed rating matrix and of the predicted one. The template draws them."""

from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.colors import Normalize, to_hex

from recolab.report.titles import Titles

KEY_STEPS = 5


@dataclass(frozen=True)
class Cell:
    rating: float
    colour: str


@dataclass(frozen=True)
class Matrix:
    model: str
    labels: list[str]
    grids: dict[str, list[list[Cell | None]]]  # a row for each item, a column for each user
    key: list[Cell]


def matrix(
    model: str, cells: pd.DataFrame, lowest: float, highest: float, titles: Titles
) -> Matrix:
    share = Normalize(lowest, highest, clip=True)

    def cell(rating: float) -> Cell | None:
        return (
            None
            if np.isnan(rating)
            else Cell(rating, to_hex(mpl.colormaps["viridis"](share(rating))))
        )

    # The best-liked items on top and the most generous users on the left, so that patterns show.
    items, users = (
        cells.groupby(role)["predicted"].mean().sort_values(ascending=False).index
        for role in ("item", "user")
    )
    grids = {}
    for kind in ("observed", "predicted"):
        table = cells.pivot(index="item", columns="user", values=kind).loc[items, users]
        grids[kind] = [[cell(rating) for rating in row] for row in table.to_numpy()]
    key = filter(None, map(cell, np.unique(np.linspace(lowest, highest, KEY_STEPS))))
    return Matrix(model, [titles.short(item) for item in items], grids, list(key))
