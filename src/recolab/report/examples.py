"""Lay out a few of a model's test lists, each beside what its request knew."""

from dataclasses import dataclass
from string import ascii_uppercase

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.report.diagnostics import Titles
from recolab.report.section import TaskSection

LENGTH = 5


@dataclass(frozen=True)
class Item:
    title: str
    genres: str
    rating: float | None
    hit: bool


@dataclass(frozen=True)
class Example:
    heading: str  # a person is a letter: the report is passed around, and an id may be a name
    columns: dict[str, list[Item]]  # by heading, with the recommended items last


def examples(
    section: TaskSection,
    dataset: Dataset,
    known: pd.DataFrame,
    lists: pd.DataFrame,
    histories: pd.DataFrame,
) -> list[Example]:
    """`lists` and `histories` are indexed by request. A history is what it knew beyond `known`."""
    titles, found = Titles(dataset), []
    known = known[known["user"].isin(lists["user"].unique())]
    known = known[known["label"] == 1] if "label" in known else known
    for letter, (request, listed) in zip(
        ascii_uppercase, lists.groupby(level=0, sort=False), strict=False
    ):
        asker, history = listed["user"].iloc[0], histories[histories.index == request]
        if section.scenario == "related":
            heading, columns = f"Beside {titles.title(asker)}", {}
        else:
            heading = f"{section.audience.person.capitalize()} {letter}"
            columns = _past(section, dataset, known[known["user"] == asker], history)
        columns["Recommended"] = listed
        shown = {name: _items(rows, titles) for name, rows in columns.items() if len(rows)}
        found.append(Example(heading, shown))
    return found


def _past(
    section: TaskSection, dataset: Dataset, trained: pd.DataFrame, history: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    in_cart = history["in_cart"].astype(bool)
    if section.scenario in ("cart", "next-item"):
        earlier = pd.concat([trained[["item"]], history.loc[~in_cart, ["item"]]])
        return {"In the cart": history[in_cart], "Earlier, latest first": earlier.iloc[::-1]}
    past = trained.iloc[::-1]
    amounts = past.get("weight", pd.Series(1, past.index))
    past = past.assign(amount=amounts.groupby(past["item"]).transform("sum"))
    past = past.drop_duplicates("item")
    liking = "rating" if dataset.has_ratings else "amount"
    columns = {"Favourites": past.sort_values(liking, ascending=False, kind="stable")}
    return columns | {"Latest first": past} if dataset.has_order else columns


def _items(rows: pd.DataFrame, titles: Titles) -> list[Item]:
    return [
        Item(
            titles.title(row["item"]),
            titles.genres(row["item"]),
            None if pd.isna(rating := row.get("rating")) else rating,
            bool(row.get("hit")),
        )
        for row in rows.drop_duplicates("item").head(LENGTH).to_dict("records")
    ]
