"""A table's ratings, weights, labels and times, and the rows that they make unusable."""

from dataclasses import dataclass, field

import pandas as pd

from recolab.data.options import DataOptions
from recolab.data.parsing import values
from recolab.data.parsing.conditions import Condition
from recolab.data.parsing.times import parse_times
from recolab.errors import InputError
from recolab.ingest.log_ids import LogIds
from recolab.ingest.rules import READABLE

RETURN = "a return"
WEIGHTINGS = {"log": "by its logarithm", "binary": "as 1", "raw": "in proportion"}


@dataclass
class Measures:
    """Parsed from `cells`, with what is to be said of them."""

    cells: dict[str, pd.Series]
    options: DataOptions
    source: str
    columns: dict[str, pd.Series] = field(default_factory=dict)
    missing: dict[str, pd.Series] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    time_form: str = ""
    unrated: pd.Index = field(default_factory=lambda: pd.Index([], dtype="int64"))

    def __post_init__(self) -> None:
        options = self.options
        for role in [role for role in READABLE if role in self.cells]:
            cells = self.cells[role]
            if role == "time":
                parsed, self.time_form = parse_times(cells, options.time_format, self.source)
            elif role == "label":
                parsed = values.parse_labels(cells, self.source)
            else:
                parsed = values.parse_numbers(cells, options.decimal, self.source)
            self.columns[role], self.missing[role] = parsed, values.is_missing(cells, parsed)
        if "rating" in self.columns:
            self._mark_unrated()
        if "weight" in self.columns:
            self._fill_weights()

    def _mark_unrated(self) -> None:
        ratings, mark = self.columns["rating"], self.options.unrated
        unrated = self.missing["rating"] | (ratings == mark)
        self.columns["rating"], self.unrated = ratings.mask(unrated), ratings.index[unrated]
        rated = ratings[~unrated]
        is_stated = self.options.rating_col or self.options.rating_range
        if rated.empty:
            del self.columns["rating"]
        elif len(rated) > 1 and (rated == rated.iloc[0]).all() and not is_stated:
            del self.columns["rating"]
            name = self.cells["rating"].name
            self.notes.append(f"{name!r} is always {rated.iloc[0]:g}, so it is no rating.")
        elif unrated.any():
            which = "no rating" if mark is None else f"a rating of {mark:g} or none"
            self.notes.append(
                f"Rows with {which}, which count for ranking alone: {unrated.sum():,}."
            )

    def _fill_weights(self) -> None:
        self.columns["weight"] = self.columns["weight"].mask(self.missing["weight"], 1)
        how = WEIGHTINGS[self.options.weighting]
        self.notes.append(f"A weight is not a rating, and counts {how} (--weighting).")
        if count := self.missing["weight"].sum():
            self.notes.append(f"Rows with no weight, which were given 1: {count:,}.")

    def label_by(self, positive: Condition, holds: pd.Series) -> None:
        if not holds.any():
            raise InputError(f"{self.source}: {positive.option} holds for no row ({positive}).")
        self.columns["label"] = holds.astype("Int8")
        self.missing.pop("label", None)
        self.notes.append(f"Rows with {positive}, which are the positives: {holds.sum():,}.")

    def faults(self, ids: dict[str, LogIds]) -> dict[str, pd.Series]:
        """Return the rows that have each reason to be set aside."""
        users, items = self.cells["user"], self.cells["item"]
        faults = {}
        # Exports that were pasted together keep their headers.
        if users.dtype == "str" and items.dtype == "str":
            faults["a repeated header"] = (users == users.name) & (items == items.name)
            faults["a ruled line"] = users.str.startswith("--") & items.str.startswith("--")
        faults |= {f"no {r}": pd.Series(ids[r].codes < 0, users.index) for r in ("user", "item")}
        faults |= {f"no {r}": self.missing[r] for r in ("time", "label") if r in self.missing}
        if (weights := self.columns.get("weight")) is not None:
            chosen = self.columns["label"].fillna(1) == 1 if "label" in self.columns else True
            faults |= {RETURN: weights < 0, "a weight of 0": (weights == 0) & chosen}
        return faults
