"""A few users' favourite items beside what the chosen model recommends to them."""

from dataclasses import dataclass

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.report.titles import Titles

LENGTH = 5


@dataclass(frozen=True)
class Item:
    title: str
    genres: str
    rating: float | None
    held_out: bool


@dataclass(frozen=True)
class Example:
    user: str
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

    if "label" in known:  # the click task also has rows that were not chosen
        known, test = (rows[rows["label"] == 1] for rows in (known, test))
    people = []
    for user, recommended in lists.groupby("user", sort=False):
        past = known[known["user"] == user].iloc[::-1]
        amounts = past.get("weight", pd.Series(1, past.index))
        past = past.assign(amount=amounts.groupby(past["item"]).transform("sum"))
        past = past.drop_duplicates("item")
        liking = "rating" if dataset.has_ratings else "amount"
        people.append(
            Example(
                str(user),
                describe(past.sort_values(liking, ascending=False, kind="stable"), set()),
                describe(past, set()) if dataset.has_order else [],
                describe(recommended, set(test.loc[test["user"] == user, "item"])),
            )
        )
    return people
