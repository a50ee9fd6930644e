"""Event types, such as views and purchases: their column, their weights, and which are targets."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recolab.data.ids import id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing import headers
from recolab.data.parsing.columns import plain, some_of
from recolab.data.parsing.table import Table
from recolab.errors import InputError

VIEW, INTENT, PURCHASE = 1.0, 3.0, 10.0
_THING = "(item|product|page)?"
_LIST = "(cart|basket|bag|wishlist|fav(ou?rite)?s?)"
REFUND = "refund(ed)?|return(ed)?|order(refunded|returned)"
REMOVAL = f"{_THING}(remove|delete)d?(from)?{_LIST}?|{_LIST}removed?|un(like|fav(ou?rite)?)"
# The default weight of each usual word, which is matched without its case and punctuation.
USUAL_WORDS = {
    VIEW: f"{_THING}(view|click)(s|ed)?{_THING}|i?pv|{_THING}details?(page)?(view)?|selectitem",
    INTENT: f"{_THING}(add(ed)?(to)?)?{_LIST}(add)?|productadded|liked?|collect"
    "|(begin|start|initiate)?checkout(started)?|add(payment|shipping)info",
    PURCHASE: f"{_THING}purchase[sd]?|transaction|buy|bought|sale|order(s|ed|completed|placed)?",
    0.0: f"{REFUND}|{REMOVAL}|impression|viewitemlist|viewcart",
}
SAMPLED_ROWS = 1_000
MOST_UNKNOWN_TYPES = 20  # a column with more values, and no usual word, holds ids or names


def usual_weight(name: str) -> float | None:
    """Return the default weight of an event type, or None if it is not a usual word."""
    return next((w for w, words in USUAL_WORDS.items() if re.fullmatch(words, plain(name))), None)


def event_names(cells: pd.Series) -> pd.Series:
    """Return each row's type in lower case, as a category, or a null if it has none."""
    codes, written = pd.factorize(cells)
    names = id_keys(pd.Series(written).infer_objects()).str.strip().str.lower()
    places, distinct = pd.factorize(names.mask(names == ""))
    types = pd.Categorical.from_codes(np.append(places, -1)[codes], distinct)
    return pd.Series(types, cells.index, name=cells.name)


def event_column(table: Table, free: list[str], options: DataOptions) -> str | None:
    """Return the free column that holds event types, as its header or its values show."""
    named = {*options.weights_by_event, *options.target_events}
    found = {}
    for column in free:
        cells = table.cells[column]
        sample = cells.iloc[:: max(1, len(cells) // SAMPLED_ROWS)].dropna().astype(object)
        is_named = headers.name_rank(column, "event") is not None
        if sample.map(pd.api.types.is_list_like).any():
            continue
        if not is_named:
            counts = event_names(sample).value_counts().head(MOST_UNKNOWN_TYPES)
            known = [name in named or usual_weight(name) is not None for name in counts.index]
            has_named_word = any(name in named and not name.isdecimal() for name in counts.index)
            if 2 * counts[known].sum() <= len(sample) and not has_named_word:
                continue
        types = list(event_names(cells).value_counts().index[:SAMPLED_ROWS])
        usual = {weight for name in types if (weight := usual_weight(name)) is not None}
        if is_named:
            are_ids = len(types) > MOST_UNKNOWN_TYPES or len(types) == len(cells) > 2
            fits = bool(usual) or not are_ids
        elif headers.hint_rank(column, "event") is not None:
            fits = len(usual) > 1
        else:
            fits = PURCHASE in usual and bool(usual & {VIEW, INTENT})
        if (n_named := len(named.intersection(types))) or fits:
            found[column] = n_named, len(usual), len(types) > 1, is_named
    return max(found, key=found.__getitem__, default=None)


@dataclass(frozen=True)
class EventRules:
    """The weight of each event type, which is 0 if it is left out, and the types to predict."""

    weights: dict[str, float] = field(default_factory=dict)
    targets: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, types: list[str], options: DataOptions, subject: str) -> "EventRules":
        """Settle the weights and targets of a log that has these types."""
        weights, targets = options.weights_by_event, options.target_events
        if not weights:
            usual = {name: usual_weight(name) for name in types}
            weights = {name: weight for name, weight in usual.items() if weight is not None}
            if targets:
                weights = dict.fromkeys(types, VIEW) | weights
                weights |= {name: usual_weight(name) or PURCHASE for name in targets}
        if unnamed := [name for name in types if name not in weights]:
            guesses = {n: VIEW if (w := usual_weight(n)) is None else w for n in types} | weights
            example = ",".join(f"{n}={guesses[n]:g}" for n in types[:MOST_UNKNOWN_TYPES])
            raise InputError(
                f"{subject} has event types with no weight: {_listed(unnamed)}. Give every type "
                f"one, as in --event-weights '{example}', where 0 leaves a type out. Or name the "
                "types to predict with --target-events, or pass --event-col none to read all rows "
                "alike."
            )
        if not (strongest := max(weights[name] for name in types)):
            raise InputError(f"{subject} has only types with a weight of 0 (see --event-weights).")
        if left_out := [name for name in targets if weights.get(name) == 0]:
            raise InputError(
                f"--target-events names {_listed(left_out)}, which --event-weights leaves out. "
                "Give a target a weight above 0."
            )
        return cls(weights, targets or [name for name in types if weights[name] == strongest])

    def of_test_file(self, types: list[str]) -> "EventRules":
        """Leave out the types that only a test file has, since no model has learned from them."""
        return EventRules(dict.fromkeys(types, 0.0) | self.weights, self.targets)

    def notes(self, types: list[str], subject: str) -> list[str]:
        """Say how these types count, or raise an error if none of them is a target."""
        if not set(types) & set(self.targets):
            raise InputError(
                f"{subject} has no event of the type {_listed(self.targets)} (--target-events). "
                f"Its types are {_listed(types)}."
            )
        weighed = some_of(f"{name}={self.weights[name]:g}" for name in types)
        return [
            f"Events count as {weighed} (--event-weights), and only {_listed(self.targets)} "
            "events are scored (--target-events)."
        ]

    def quantities(self, names: pd.Series, given: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Return each row's quantity, which is negative for a return, and which are returns.

        A cart's quantity may also be negative, and a view's is often 0.
        """
        left_out = [name for name, weight in self.weights.items() if not weight]
        refunds = [name for name in left_out if re.fullmatch(REFUND, plain(name))]
        others = [name for name in left_out if not re.fullmatch(REMOVAL, plain(name))]
        purchases = [name for name in self.targets if usual_weight(name) not in (VIEW, INTENT)]
        counted = given.mask((given == 0) & ~names.isin(purchases), 1)
        counted = counted.mask(names.isin(refunds), -counted.abs())
        return counted, (counted < 0) & names.isin([*self.targets, *others])


def _listed(names: list[str]) -> str:
    return some_of(map(repr, names))
