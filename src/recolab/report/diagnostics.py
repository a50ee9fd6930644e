"""Lay out a model's example lists, item map and rating matrix, which the templates then draw."""

from dataclasses import dataclass
from string import ascii_uppercase

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.colors import Normalize, to_hex

from recolab.data.dataset import Dataset
from recolab.data.ids import id_key
from recolab.report.pictures import place_labels

LONGEST_LABEL = 30
LENGTH = 5
WIDTH, HEIGHT, MARGIN = 1000, 620, 40
KEY_STEPS = 5


class Titles:
    def __init__(self, dataset: Dataset) -> None:
        self._titles, self._genres = dataset.item_text("title"), dataset.item_text("genres")

    def title(self, item: object) -> str:
        """Return the item's title, or its id if it has none."""
        return self._titles.get(key := id_key(item), key)

    def short(self, item: object) -> str:
        title = self.title(item)
        return title if len(title) <= LONGEST_LABEL else title[: LONGEST_LABEL - 1].rstrip() + "…"

    def genres(self, item: object) -> str:
        return self._genres.get(id_key(item), "").replace("|", ", ")


@dataclass(frozen=True)
class Item:
    title: str
    genres: str
    rating: float | None
    held_out: bool


@dataclass(frozen=True)
class Example:
    user: str  # a letter: the report is made to be passed around, and an id may name a person
    favourites: list[Item]
    latest: list[Item]
    recommended: list[Item]


def examples(
    dataset: Dataset, known: pd.DataFrame, test: pd.DataFrame, lists: pd.DataFrame
) -> list[Example]:
    titles = Titles(dataset)

    def describe(rows: pd.DataFrame, held_out: set[object]) -> list[Item]:
        return [
            Item(
                titles.title(row["item"]),
                titles.genres(row["item"]),
                None if pd.isna(rating := row.get("rating")) else rating,
                row["item"] in held_out,
            )
            for row in rows.head(LENGTH).to_dict("records")
        ]

    known, test = (rows[rows["label"] == 1] if "label" in rows else rows for rows in (known, test))
    people = []
    by_user = lists.groupby("user", sort=False)
    for letter, (user, recommended) in zip(ascii_uppercase, by_user, strict=False):
        past = known[known["user"] == user].iloc[::-1]
        amounts = past.get("weight", pd.Series(1, past.index))
        past = past.assign(amount=amounts.groupby(past["item"]).transform("sum"))
        past = past.drop_duplicates("item")
        liking = "rating" if dataset.has_ratings else "amount"
        people.append(
            Example(
                letter,
                describe(past.sort_values(liking, ascending=False, kind="stable"), set()),
                describe(past, set()) if dataset.has_order else [],
                describe(recommended, set(test.loc[test["user"] == user, "item"])),
            )
        )
    return people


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
        np.interp(values, (values.min(), values.max()), (MARGIN, size - MARGIN))
        for values, size in zip(points[["x", "y"]].to_numpy(float).T, (WIDTH, HEIGHT), strict=True)
    )
    items, at = list(points["item"]), list(zip(xs, ys, strict=True))
    labels = list(map(titles.short, items))
    hints = (" · ".join(filter(None, (titles.title(item), titles.genres(item)))) for item in items)
    placed = zip(at, labels, hints, place_labels(at, labels, (WIDTH, HEIGHT)), strict=True)
    return ItemMap(entry, [Dot(*dot, label, hint, *end) for dot, label, hint, end in placed])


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
