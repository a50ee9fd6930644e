"""Where the dots and the titles of the item map go. The template draws them."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from recolab.report.titles import Titles

WIDTH, HEIGHT, MARGIN = 1000, 620, 40
# Generous sizes for 12 px text, and its distance from a dot.
LETTER, CAPITAL, LINE, GAP = 6.4, 8.4, 14, 6

Box = tuple[float, float, float, float]  # left, top, right, bottom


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
    taken: list[Box] = [(x - 4, y - 4, x + 4, y + 4) for x, y in zip(xs, ys, strict=True)]
    dots = []
    for item, x, y in zip(points["item"], xs, ys, strict=True):
        label = titles.short(item)
        width = sum(CAPITAL if letter.isupper() else LETTER for letter in label)
        left, top, right, _ = box = _free_box(x, y, width, taken)
        taken.append(box)
        hint = " · ".join(filter(None, (titles.title(item), titles.genres(item))))
        dots.append(Dot(x, y, label, hint, left if left > x else right, top + LINE / 2))
    return ItemMap(entry, dots)


def _free_box(x: float, y: float, width: float, taken: list[Box]) -> Box:
    """The nearest place beside a dot that is on the page and covers nothing."""
    rises = sorted(range(-HEIGHT, HEIGHT, LINE // 2), key=abs)
    boxes = (
        (left, y + rise - LINE / 2, left + width, y + rise + LINE / 2)
        for rise, left in product(rises, (x + GAP, x - GAP - width))
    )
    on_page = [b for b in boxes if min(b) >= 0 and b[2] <= WIDTH and b[3] <= HEIGHT]
    return next((box for box in on_page if not any(_overlap(box, t) for t in taken)), on_page[0])


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
