"""A few users' favourite items beside what the chosen model recommends to them."""

from dataclasses import dataclass
from string import ascii_uppercase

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
