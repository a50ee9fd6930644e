"""A log's value columns (such as ratings, weights and times): parsing them, and their rules."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recolab.data.options import DataOptions
from recolab.data.parsing import values
from recolab.data.parsing.columns import some_of
from recolab.data.parsing.conditions import Condition
from recolab.data.parsing.features import parse_amounts
from recolab.data.parsing.times import parse_times
from recolab.errors import InputError
from recolab.ingest.event_types import EventRules, event_names
from recolab.ingest.log_ids import LogIds

YEARS = (1900, 2100)
FEWEST_TO_SHOW_A_SCALE = 20
# For each value column, what its values must be, and the advice if some are not. A value that is
# present but cannot be parsed suggests that the file was misunderstood.
VALUE_COLUMNS = {
    "rating": ("a number", "For words, see --positive, or pass --rating-col none."),
    "weight": ("a number", "To read plain events, pass --weight-col none."),
    "label": ("0 or 1", "For ratings, pass --rating-col {column}. For others, see --positive."),
    "time": ("a date or a timestamp", "Say how dates are written with --time-format."),
    "value": ("a number", "Correct it or empty it, or name another column with --value-col."),
}
RETURN = "a return"
WEIGHTINGS = {"log": "by its logarithm", "binary": "as 1", "raw": "in proportion"}


class ValueColumns:
    """The parsed value columns, which of their cells are empty, and the notes for the user."""

    def __init__(self, by_role: dict[str, pd.Series], options: DataOptions, source: str) -> None:
        self.cells, self.options, self.source = by_role, options, source
        self.columns: dict[str, pd.Series] = {}
        self.missing: dict[str, pd.Series] = {}
        self.notes: list[str] = []
        self.time_form = ""
        self.unrated: pd.Index = pd.Index([], dtype="int64")
        self.event_types = EventRules()
        self.left_out = np.zeros(len(by_role["item"]), bool)  # the rows of types with no weight
        self._is_return: pd.Series | None = None
        for role in [role for role in VALUE_COLUMNS if role in by_role]:
            cells = by_role[role]
            if role == "time":
                parsed, self.time_form = parse_times(cells, options.time_format, source)
            elif role == "label":
                parsed = values.parse_labels(cells, source)
            elif role == "value":
                parsed = parse_amounts(cells, options, source)
            else:
                parsed = values.parse_numbers(cells, options.decimal, source)
            self.columns[role], self.missing[role] = parsed, values.is_missing(cells, parsed)
        if "rating" in self.columns:
            self._mark_unrated()
        if "weight" in self.columns:
            self._fill_weights()
        if "value" in self.columns:
            self.columns["value"] = self.columns["value"].mask(self.missing["value"], 0)

    def _mark_unrated(self) -> None:
        ratings, mark = self.columns["rating"], self.options.unrated
        unrated = self.missing["rating"] | (ratings == mark)
        self.unrated, rated = ratings.index[unrated], ratings
        if unrated.any():
            self.columns["rating"], rated = ratings.mask(unrated), ratings[~unrated]
        is_stated = self.options.rating_col or self.options.rating_range
        if rated.empty:
            del self.columns["rating"]
        elif len(rated) > 1 and (rated == rated.iloc[0]).all() and not is_stated:
            del self.columns["rating"]
            name = self.cells["rating"].name
            self.notes.append(f"{name!r} is always {rated.iloc[0]:g}, so it is not a rating.")
        elif unrated.any():
            which = "no rating" if mark is None else f"a rating of {mark:g} or none"
            self.notes.append(f"Rows with {which}, used only for ranking: {unrated.sum():,}.")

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

    def read_events(self, ids: dict[str, LogIds], of_log: EventRules | None) -> None:
        """Add the event types, unless they tell no rows apart. A test file gets those `of_log`."""
        options, header = self.options, self.cells["event"].name
        is_stated = options.names_events or bool(of_log)
        is_rated = "rating" in self.columns and self.unrated.empty
        is_judged = is_rated or "label" in self.columns
        names = event_names(self.cells["event"])
        counts = names[~np.any(list(self._id_faults(ids).values()), axis=0)].value_counts()
        types = sorted(counts.index[counts > 0])
        if len(types) < (1 if is_stated else 2):
            return
        if is_judged and not (is_stated or options.event_col):
            self.notes.append(
                f"{header!r} is not read as event types, since every row has a rating or a label. "
                "To use it, pass --event-col."
            )
            return
        subject = f"{self.source}: {header!r}"
        settled = of_log.of_test_file(types) if of_log else EventRules.of(types, options, subject)
        self.notes += settled.notes(types, subject)
        named = dict.fromkeys([*options.weights_by_event, *options.target_events])
        if not of_log and (absent := [repr(name) for name in named if name not in types]):
            self.notes.append(f"These event types were named but are in no row: {some_of(absent)}.")
        self.event_types = settled
        self.columns["event"], self.missing["event"] = names, names.isna()
        left_out = names.isin([name for name, weight in settled.weights.items() if not weight])
        if "weight" in self.columns:
            self.columns["weight"], self._is_return = settled.quantities(
                names, self.columns["weight"]
            )
            left_out &= ~self._is_return
        self.left_out = left_out.to_numpy()
        if count := left_out.sum():
            self.notes.append(f"Rows left out because their event type weighs 0: {count:,}.")

    def faults(self, ids: dict[str, LogIds]) -> dict[str, pd.Series]:
        """Return, for each reason to set a row aside, which rows it applies to."""
        faults = self._id_faults(ids)
        needed = [role for role in ("time", "label", "event") if role in self.missing]
        faults |= {f"no {role}": self.missing[role] for role in needed}
        if (weights := self.columns.get("weight")) is not None:
            if self._is_return is not None:
                faults["a negative weight that is no return"] = (weights < 0) & ~self._is_return
            chosen = self.columns["label"].fillna(1) == 1 if "label" in self.columns else True
            faults |= {RETURN: weights < 0, "a weight of 0": (weights == 0) & chosen}
        return faults

    def _id_faults(self, ids: dict[str, LogIds]) -> dict[str, pd.Series]:
        users, items = self.cells["user"], self.cells["item"]
        faults = {}
        # Exports that were pasted together keep their headers.
        if values.is_text(users) and values.is_text(items):
            faults["a repeated header"] = users.isin([users.name]) & items.isin([items.name])
            user_rules, item_rules = (c.str.startswith("--", na=False) for c in (users, items))
            faults["a ruled line"] = (user_rules & item_rules).astype(bool)
        faults |= {f"no {r}": pd.Series(ids[r].codes < 0, users.index) for r in ("user", "item")}
        return faults


@dataclass(frozen=True, eq=False)
class Rule:
    """A rule that no value lies outside `bounds` or, if there are none, that no value is null."""

    role: str
    values: pd.Series
    expected: str  # what each value must be, such as "a number"
    advice: str
    bounds: tuple[float, float] | None = None

    @property
    def meaning(self) -> str:
        return f"every {self.role} is {self.expected}"

    @property
    def fault(self) -> str:
        """The end of a message that starts with "3 of 900 rows"."""
        return f"have a {self.role} that is not {self.expected}. {self.advice}".strip()

    @property
    def broken_by(self) -> pd.Index:
        if self.bounds is None:
            return self.values.index[self.values.isna()]
        numbers = self.values.to_numpy()
        return self.values.index[(numbers < self.bounds[0]) | (numbers > self.bounds[1])]


def rules_for(
    rows: pd.DataFrame, roles: dict[str, str], unrated: pd.Index, scale: tuple[float, float] | None
) -> Iterator[Rule]:
    """Yield the rules, which `read` checks directly and `run` checks in Great Expectations.

    In `rows`, a null is a value that could not be parsed, or the rating of an `unrated` row.
    """
    for role, (expected, advice) in VALUE_COLUMNS.items():
        if role not in rows:
            continue
        values = rows[role].dt.year.astype("float64") if role == "time" else rows[role]
        column = roles.get(role, role)
        advice = advice.format(column=column if column.isidentifier() else repr(column))
        is_partial = role == "rating" and len(unrated) > 0
        given = values.mask(rows.index.isin(unrated), 0) if is_partial else values
        yield Rule(role, given, expected, advice)
        if role == "time":
            yield Rule(role, values, "between the years {} and {}".format(*YEARS), "", YEARS)
        elif role == "rating":
            bounds, advice = (scale, "") if scale else _inferred_scale(values.dropna())
            if bounds:
                yield Rule(role, values, "between {:g} and {:g}".format(*bounds), advice, bounds)


def _inferred_scale(ratings: pd.Series) -> tuple[tuple[float, float] | None, str]:
    """Return the range that the ratings must lie in, if they show one, and the advice for it."""
    if len(ratings) < FEWEST_TO_SHOW_A_SCALE:
        return None, ""
    lowest, *others = np.sort(ratings.unique())
    # A lone negative number, further below a positive scale than any of its steps, is often a code.
    is_code = len(others) > 2 and lowest < 0 <= others[0] and lowest % 1 == 0
    if is_code and others[0] - lowest > np.diff(others).max():
        return (others[0], others[-1]), (
            f"If {lowest:g} means no rating, pass --unrated {lowest:g}. "
            f"If it is a rating, pass --rating-range {lowest:g} {others[-1]:g}."
        )
    # These bounds for outliers are wide, but still catch a 99 among ratings out of 5.
    low, high = ratings.quantile([0.05, 0.95], interpolation="nearest")
    advice = "To set the scale, pass --rating-range. If these are counts, pass --weight-col."
    return (low - 10 * (high - low), high + 10 * (high - low)) if low < high else None, advice
