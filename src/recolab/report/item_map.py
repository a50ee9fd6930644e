"""Where the dots and the titles of the item map go. The template draws them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recolab.report.labels import place_labels
from recolab.report.titles import Titles

WIDTH, HEIGHT, MARGIN = 1000, 620, 40


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    label: str
    hint: str
    label_x: float  # the end of the label that is nearer to the dot
    label_y: float


@dataclass(frozen=True)
class ItemMap:
    entry: str  # the task and the model
    dots: list[Dot]
    size: tuple[int, int] = (WIDTH, HEIGHT)


def item_map(entry: str, points: pd.DataFrame, titles: Titles) -> ItemMap:
    xs, ys = (
        np.interp(
            np.array(points[axis], float),
            (points[axis].min(), points[axis].max()),
            (MARGIN, size - MARGIN),
        )
        for axis, size in (("x", WIDTH), ("y", HEIGHT))
    )
    items, at = list(points["item"]), list(zip(xs, ys, strict=True))
    labels = list(map(titles.short, items))
    hints = (" · ".join(filter(None, (titles.title(item), titles.genres(item)))) for item in items)
    placed = zip(at, labels, hints, place_labels(at, labels, (WIDTH, HEIGHT)), strict=True)
    return ItemMap(entry, [Dot(*dot, label, hint, *end) for dot, label, hint, end in placed])
