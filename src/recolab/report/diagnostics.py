"""Lay out a model's item map and rating matrix, which the templates then draw."""

from dataclasses import dataclass
from unicodedata import east_asian_width

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.colors import Normalize, to_hex

from recolab.data.dataset import Dataset
from recolab.data.ids import id_key
from recolab.report.labels import Point, place_labels
from recolab.report.wording import clipped

LONGEST_LABEL = 30
# The least sizes in pixels at which report.css shows the map with names, and with numbers.
NAMED_SIZE, NUMBERED_SIZE = (1000, 620), (320, 480)
MARGIN = 0.05
LETTER, CAPITAL, IDEOGRAPH = 6.8, 8.4, 12  # generous widths for 12 px text
KEY_STEPS = 5


class Titles:
    def __init__(self, dataset: Dataset) -> None:
        self._titles, self._genres = dataset.item_text("title"), dataset.item_text("genres")

    def title(self, item: object) -> str:
        """Return the item's title, or its id if it has none."""
        return self._titles.get(key := id_key(item), key)

    def short(self, item: object) -> str:
        return clipped(self.title(item), LONGEST_LABEL)

    def genres(self, item: object) -> str:
        return self._genres.get(id_key(item), "").replace("|", ", ")


@dataclass(frozen=True)
class Place:
    """A dot and the nearer end of its label, in percent of the map's width and height."""

    x: float
    y: float
    label_x: float
    label_y: float


@dataclass(frozen=True)
class ItemMap:
    entry: str  # the task and the model
    labels: list[str]
    hints: list[str]
    named: list[Place]
    numbered: list[Place]  # for a narrow page, which lists the names below the map


def item_map(entry: str, points: pd.DataFrame, titles: Titles) -> ItemMap:
    shares = np.column_stack(
        [
            np.interp(values, (values.min(), values.max()), (MARGIN, 1 - MARGIN))
            for values in points[["x", "y"]].to_numpy(float).T
        ]
    )

    def places(texts: list[str], size: Point) -> list[Place]:
        dots = [(x, y) for x, y in shares * size]
        anchors = np.divide(place_labels(dots, list(map(_width, texts)), size), size)
        return [Place(*row) for row in 100 * np.hstack([shares, anchors])]

    items = list(points["item"])
    labels, numbers = list(map(titles.short, items)), [str(at + 1) for at in range(len(items))]
    hints = [" · ".join(filter(None, (titles.title(item), titles.genres(item)))) for item in items]
    return ItemMap(entry, labels, hints, places(labels, NAMED_SIZE), places(numbers, NUMBERED_SIZE))


def _width(text: str) -> float:
    return sum(
        IDEOGRAPH
        if east_asian_width(c) in "WF"
        else CAPITAL
        if c.isupper() or c.isdigit()
        else LETTER
        for c in text
    )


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
    share, colours = Normalize(lowest, highest, clip=True), mpl.colormaps["viridis"]

    def cell(rating: float) -> Cell | None:
        return None if np.isnan(rating) else Cell(rating, to_hex(colours(share(rating))))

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
