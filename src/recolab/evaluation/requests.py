"""Turn held-out rows into a scenario's requests, each with what it knows and what it should find.

for-you     knows the user's training rows; should find their held-out items
next-item   also knows their held-out rows before an event or an order; should find that one
cart        also knows the first half of a basket; should find the rest of it
related     knows one item; should find the other items of its baskets
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recolab.data import splits
from recolab.data.dataset import spend
from recolab.evaluation.protocol import Protocol
from recolab.types import Bools, Ints

# Each request has its own copy of a history, so these bound the memory. Past them, a seeded sample
# is scored.
MOST_OF_ONE_USER, MOST_WITH_A_HISTORY = 30, 50_000
LARGEST_BASKET, MOST_PAIRS = 1000, 5_000_000  # in `related`, a basket's pairs are its size squared
NOTABLE_REPEATS = 0.1


@dataclass(frozen=True)
class Requests:
    """The column `request` of `targets` and `history` is a position in `table`."""

    table: pd.DataFrame  # user and any context. In `related`, the user is the item that is shown
    targets: pd.DataFrame  # the held-out rows to find; `repeat` marks an item that the user had
    history: pd.DataFrame | None = None  # the held-out rows that are known, with `in_cart`


def requests_of(
    held: pd.DataFrame, known: pd.DataFrame, protocol: Protocol, most: int | None = None
) -> Requests:
    """`held` and `known` are oldest first. Past `most` requests, a seeded sample is taken."""
    if protocol.scenario == "related":
        return _of_items(held[splits.are_targets(held)], protocol.seed, most)
    if protocol.scenario == "for-you":
        return _of_users(held[splits.are_targets(held)], known, protocol, most)
    held = held[held["label"] == 1] if "label" in held else held  # the test has no low ratings
    return _of_moments(held.reset_index(drop=True), known, protocol, most or MOST_WITH_A_HISTORY)


def sampled(groups: Ints, most: int | None, seed: int) -> Bools:
    """Mark the rows of at most `most` of the groups."""
    distinct = pd.Series(groups).drop_duplicates()
    if most is None or len(distinct) <= most:
        return np.ones(len(groups), bool)
    return np.isin(groups, distinct.sample(most, random_state=seed))


def _of_users(
    rows: pd.DataFrame, known: pd.DataFrame, protocol: Protocol, most: int | None
) -> Requests:
    """A user has one request for each context of their targets."""
    keys = ["user", *protocol.context]
    rows = rows.assign(repeat=splits.also_in(rows, splits.seen(known)))
    rows = rows if protocol.allow_seen else rows[~rows["repeat"]]
    groups = np.array(rows.groupby(keys, sort=False, dropna=False).ngroup(), np.int64)
    kept = sampled(groups, most, protocol.seed)
    targets = rows[kept].assign(request=pd.factorize(groups[kept])[0])
    return Requests(targets.drop_duplicates("request")[keys].reset_index(drop=True), targets)


def _of_moments(held: pd.DataFrame, known: pd.DataFrame, protocol: Protocol, most: int) -> Requests:
    """A request is made at the start of each basket, or of each event of a session."""
    is_cart, width = protocol.scenario == "cart", len(held) + 1
    by_basket = is_cart or not protocol.has_sessions
    users = pd.factorize(held["user"])[0].astype(np.int64)
    clock = pd.factorize(held["time"], sort=True)[0] if "time" in held else np.arange(len(held))
    units = splits.baskets(held if by_basket else held.drop(columns="basket", errors="ignore"))
    # A place orders the rows by user and then by time, so a request's past is a run of them.
    facts = held[["user", "item"]].assign(unit=units, place=users * width + clock)
    order = np.argsort(facts["place"].to_numpy(), kind="stable")
    places = facts["place"].to_numpy()[order]

    rows = facts[splits.are_targets(held)]
    rows = rows.assign(start=rows.groupby("unit")["place"].transform("min"))
    firsts = facts.loc[splits.seen(held).index].groupby(["user", "item"])["place"].transform("min")
    rows["repeat"] = splits.also_in(rows, splits.seen(known)) | (firsts[rows.index] < rows["start"])
    carts = rows[:0]
    if is_cart:
        lines = rows.drop_duplicates(["unit", "item"])
        in_order = lines.groupby("unit")["item"]
        carts = lines[in_order.cumcount() < in_order.transform("size") // 2]
        taken = splits.also_in(rows.assign(user=rows["unit"]), carts.assign(user=carts["unit"]))
        rows = rows[rows["unit"].isin(carts["unit"]) & ~taken]
    else:  # a visitor's first event follows nothing, so it is not a next item
        is_first = rows["start"] == places[np.searchsorted(places, rows["start"] // width * width)]
        rows = rows[~is_first | rows["user"].isin(known["user"].unique())]
    rows = rows if protocol.allow_seen else rows[~rows["repeat"]]

    asked = rows.drop_duplicates("unit")
    shuffled = asked.sample(frac=1, random_state=protocol.seed)
    asked = shuffled.groupby("user").head(MOST_OF_ONE_USER).head(most).sort_index()
    numbers = pd.Series(np.arange(len(asked)), asked["unit"])
    rows, carts = (part[part["unit"].isin(asked["unit"])] for part in (rows, carts))
    starts = asked["start"].to_numpy(np.int64)
    low = np.searchsorted(places, starts // width * width)
    lengths = np.searchsorted(places, starts) - low
    earlier = np.arange(lengths.sum()) + np.repeat(low - np.cumsum(lengths) + lengths, lengths)
    history = [
        held.iloc[order[earlier]].assign(request=np.repeat(numbers.array, lengths), in_cart=False),
        held.iloc[carts.index].assign(request=numbers[carts["unit"]].array, in_cart=True),
    ]
    table = held.iloc[asked.index].filter(["user", "time", "basket", *protocol.context])
    return Requests(
        table.reset_index(drop=True).assign(request=numbers.array),
        held.iloc[rows.index].assign(request=numbers[rows["unit"]].array, repeat=rows["repeat"]),
        pd.concat(history).sort_values("request", kind="stable"),
    )


def _of_items(rows: pd.DataFrame, seed: int, most: int | None) -> Requests:
    from scipy.sparse import csr_array

    baskets, (items, ids) = splits.baskets(rows), pd.factorize(rows["item"])
    shape = baskets.max(initial=-1) + 1, len(ids)
    lines = csr_array((np.ones(len(rows)), (baskets, items)), shape).sign()
    sizes = lines.sum(axis=1)
    usable = (sizes > 1) & (sizes <= LARGEST_BASKET)
    lines, n_pairs = lines[usable], (sizes * usable) @ lines
    shown = np.random.default_rng(seed).permutation(np.flatnonzero(n_pairs))[:most]
    shown = np.sort(shown[np.cumsum(n_pairs[shown]) - n_pairs[shown] < MOST_PAIRS])
    holders = lines[:, shown].T
    requests, others = (holders @ lines).nonzero()
    targets = pd.DataFrame({"user": ids[shown[requests]], "item": ids[others], "request": requests})
    if "value" in rows and len(targets):
        spent = csr_array((spend(rows).to_numpy(), (baskets, items)), shape)[usable]
        targets["value"] = (holders @ spent).tocsr()[requests, others]
    targets = targets[shown[requests] != others].assign(repeat=False)
    return Requests(pd.DataFrame({"user": ids[shown]}), targets)


def repeat_share(validation: pd.DataFrame, train: pd.DataFrame) -> float:
    """Return the share of the validation events that repeat an earlier item of their user."""
    rows = validation[splits.are_targets(validation)]
    rows = rows.drop_duplicates(["user", "item", "time"]) if "time" in rows else rows
    repeats = splits.also_in(rows, splits.seen(train)) | rows.duplicated(["user", "item"])
    return float(repeats.mean()) if len(rows) else 0


def has_returning_users(validation: pd.DataFrame, train: pd.DataFrame) -> bool:
    """Whether most of the validation events come from users who have a past."""
    users = validation["user"][splits.are_targets(validation)]
    return bool(users.isin(train["user"].unique()).mean() > splits.MOSTLY)
