"""Splits of a log into training and held-out rows. Rows are oldest first, and stay so."""

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.histories import Histories
from recolab.data.ids import IdMap, id_keys
from recolab.data.positives import with_labels
from recolab.data.selection import near_pairs, parted, selected
from recolab.errors import InputError
from recolab.types import Bools, Ints, Role, Scenario, SplitName, Task

HELD_OUT_FRACTION = 0.1
COLD_SPLITS: dict[str, Role] = {"new-users": "user", "new-items": "item"}
MOSTLY = 0.5
# `last-basket` is the default only if this share of users has three baskets, one for each part.
FEWEST_WITH_THREE_BASKETS = 0.02


def untimed_split(task: Task, dataset: Dataset, rows: pd.DataFrame) -> SplitName:
    """Return the split that the literature uses on such a log, which needs no dates."""
    if task == "ranking" and dataset.is_anonymous:
        return "new-users"
    if task != "ranking" or not dataset.has_order:
        return "random"
    if has_baskets(dataset):
        counts = pd.Series(baskets(rows)).groupby(rows["user"].to_numpy()).nunique()
        if (counts >= 3).mean() >= FEWEST_WITH_THREE_BASKETS:
            return "last-basket"
    return "last"


def has_baskets(dataset: Dataset) -> bool:
    """Say whether the log has an order column, or mostly tied times with no stated order."""
    return "basket" in dataset.columns or (not dataset.file_order and dataset.tie_share > MOSTLY)


def check_split(split: SplitName, dataset: Dataset, scenario: Scenario = "for-you") -> None:
    if split not in ("random", "kfold", *COLD_SPLITS) and not dataset.has_order:
        raise InputError(
            f"The {split!r} split needs times, and this data has none. Name the column with "
            "--time-col, pass --order file if the rows are in order, or use --split random."
        )
    if split == "last-basket" and not {"basket", "time"} & set(dataset.columns):
        raise InputError("The 'last-basket' split needs --basket-col or --time-col.")
    if problem := scenario_problem(scenario, split, dataset):
        raise InputError(f"The {scenario} scenario {problem}.")


def scenario_problem(scenario: Scenario, split: SplitName | None, dataset: Dataset) -> str | None:
    """Say why a scenario's requests cannot be made from this split's rows, if they cannot."""
    columns, is_shuffled = set(dataset.columns), split in ("random", "kfold")
    if scenario == "for-you":
        return None
    if scenario == "next-item":
        if not dataset.has_order:
            return "needs the order of events. Name it with --time-col, or pass --order file"
        is_fair = not is_shuffled
    elif not {"basket", "time"} & columns:
        return "needs baskets. Name their column with --basket-col"
    else:
        is_fair = split != "last" and ("basket" in columns or not is_shuffled)
    if is_fair and split != "new-items":
        return None
    return f"cannot use the {split!r} split, which leaves part of its answers in training"


def hold_out(
    rows: pd.DataFrame,
    split: SplitName,
    task: Task,
    rng: np.random.Generator,
    fraction: float = HELD_OUT_FRACTION,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the remaining rows and the held-out rows. A second call gives validation rows.

    Only `last` (leave-one-out) and `new-items` can split a basket. No split separates two copies of
    one event. Here `time` goes by the rows' order. With real dates, `Backtest` makes the cut.
    """
    if split == "kfold":  # within a fold, validation is cut at random
        split = "random"
    if split in COLD_SPLITS:
        ids, numbers = IdMap.of(rows[COLD_SPLITS[split]])
        held = (rng.permutation(len(ids)) < max(round(fraction * len(ids)), 1))[numbers]
        return parted(rows, held)
    by_basket = split == "last-basket" or (split != "last" and "basket" in rows)
    units = baskets(rows) if by_basket else _events(rows, task)
    whole = by_basket or units.max(initial=-1) < len(rows) - 1
    if split == "time":
        held = _after_one_cut(rows, units, fraction)
    else:
        # The last row of each unit stands for it.
        ends = ~pd.Series(units).duplicated(keep="last").to_numpy() if whole else slice(None)
        users = rows["user"].iloc[ends]
        if split != "random":
            chosen = _last_of_each_user(users)
        elif task == "ranking":
            chosen = _random_of_each_user(users, fraction, rng)
        else:
            chosen = rng.permutation(len(users)) < round(fraction * len(users))
        held = np.isin(units, units[ends][chosen]) if whole else chosen
    return parted(rows, held)


def fold(
    rows: pd.DataFrame, task: Task, rng: np.random.Generator, n_folds: int, number: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows outside and inside fold `number`, counted from 1. A basket stays whole.

    In ranking, each user's rows are spread evenly over the folds. A user's only row is in no fold.
    """
    units = baskets(rows) if "basket" in rows else _events(rows, task)
    users = pd.factorize(rows["user"])[0][np.unique(units, return_index=True)[1]]
    order = rng.permutation(len(users))
    if task == "ranking":
        order = order[np.argsort(users[order], kind="stable")]
    held = np.argsort(order) % n_folds == number - 1
    if task == "ranking":
        held &= np.bincount(users)[users] > 1
    return rows[~held[units]], rows[held[units]]


def labelled(
    parts: list[pd.DataFrame], dataset: Dataset, task: Task, split: SplitName | None, seed: int
) -> list[pd.DataFrame]:
    """Label train, validation and any test rows, and sample negatives if the click task has none.

    A part's negatives avoid its own and the earlier parts' positives. Later parts are not used.
    """
    parts = with_labels(parts, dataset, task)
    if task != "click" or not dataset.draws_negatives:
        return parts
    filled = []
    for number, rows in enumerate(parts):
        chosen, rng = pd.concat(parts[: number + 1]), np.random.default_rng([seed, 2, number])
        items = (rows if split == "new-items" else chosen)["item"]
        if len(rows) and rows["label"].all():  # a given test file may have its own negatives
            rows = with_negatives(rows, chosen, items, dataset.negatives, rng)
        filled.append(rows)
    return filled


def with_negatives(
    rows: pd.DataFrame, chosen: pd.DataFrame, items: pd.Series, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Follow each row with `count` sampled negatives: `items` that its user lacks in `chosen`."""
    users, pool = IdMap.of(rows["user"])[0], IdMap.of(items)[0]
    seen = Histories.of_pairs(chosen, users, pool)
    drawn = seen.sample_unseen(users.find(rows["user"]), count, rng)
    sources, _ = np.nonzero(drawn >= 0)
    negatives = rows.iloc[sources].assign(item=pool.ids[drawn[drawn >= 0]], label=np.int8(0))
    return pd.concat([rows, negatives]).sort_index(kind="stable")


def baskets(rows: pd.DataFrame) -> Ints:
    """Number each row's basket. With no basket id, a basket is a user's rows at one time."""
    instants = pd.factorize(rows["time"])[0] if "time" in rows else np.arange(len(rows))
    named = pd.factorize(rows["basket"])[0] if "basket" in rows else np.full(len(rows), -1)
    own = np.where(named >= 0, named, len(rows) + instants)
    numbers: Ints = pd.factorize(pd.factorize(rows["user"])[0] * 2 * len(rows) + own)[0]
    return numbers


def basket_ends(rows: pd.DataFrame) -> pd.Series:
    """Return the time of the last row of each row's basket."""
    times = rows["time"]
    return times.groupby(baskets(rows)).transform("max") if "basket" in rows else times


def _events(rows: pd.DataFrame, task: Task) -> Ints:
    """Number the rows from 0, giving one number to those with the same user, item and time.

    One event may be logged twice under two ids, and either row would leak the other.
    """
    firsts = np.arange(len(rows))
    if task != "rating" and "time" in rows and len(rows):  # a pair has only one rating
        times = rows["time"].to_numpy()
        same = times[1:] == times[:-1]
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        keys = ["user", "item", "time"]
        events = rows[keys].iloc[tied].assign(place=tied).groupby(keys, sort=False)
        firsts[tied] = events["place"].transform("first")
    numbers: Ints = (np.cumsum(firsts == np.arange(len(rows))) - 1)[firsts]
    return numbers


def _last_of_each_user(users: pd.Series) -> Bools:
    """Mark each user's last row (leave-one-out), unless it is their only one."""
    return (~users.duplicated(keep="last") & users.duplicated(keep="first")).to_numpy()


def _after_one_cut(rows: pd.DataFrame, units: Ints, fraction: float) -> Bools:
    """Mark the latest baskets, as near to `fraction` of the rows as parts no instant."""
    times = rows["time"] if "time" in rows else pd.Series(np.arange(len(rows)))
    ends = times.groupby(units).transform("max").to_numpy()
    instants, before = np.unique(np.sort(ends), return_index=True)
    if len(instants) < 2:
        return np.zeros(len(rows), bool)
    held: Bools = ends >= instants[1 + np.abs(before[1:] - (1 - fraction) * len(rows)).argmin()]
    return held


def _random_of_each_user(users: pd.Series, fraction: float, rng: np.random.Generator) -> Bools:
    """Mark a random fraction of each user's rows: at least one, but never all of them."""
    draws = pd.Series(rng.random(len(users))).groupby(users.to_numpy())
    sizes = draws.transform("size").to_numpy()
    quota = np.minimum(np.maximum(np.round(fraction * sizes), 1), sizes - 1)
    held: Bools = draws.rank(method="first").to_numpy() <= quota
    return held


def also_in(rows: pd.DataFrame, others: pd.DataFrame) -> Bools:
    """Mark the rows whose pair of user and item is also in `others`."""
    others = near_pairs(others, rows)
    (users, user_ids), (items, item_ids) = pd.factorize(rows["user"]), pd.factorize(rows["item"])
    width = len(item_ids) + 1  # so that an id that `rows` lacks, numbered -1, matches no pair
    theirs = user_ids.get_indexer(pd.Index(others["user"])) * width
    theirs += item_ids.get_indexer(pd.Index(others["item"]))
    # `rows` is the smaller table, so only its pairs go into a hash table.
    own = pd.Index(users * width + items)
    found: Bools = own.isin(theirs[pd.Index(theirs).isin(own)])
    return found


def copies_of(test: pd.DataFrame, rows: pd.DataFrame) -> Bools:
    """Mark the rows that a given test file holds too.

    A time or a basket distinguishes the same event from a repeat of its user and item. Without
    either, each test row matches the latest row of its pair that is not yet matched.
    """
    marked = np.zeros(len(rows), bool)
    suspects = np.flatnonzero(also_in(rows, test))
    shared = [name for name in ("time", "basket") if name in rows and name in test][:1]

    def events(table: pd.DataFrame) -> pd.MultiIndex:
        keys = table[["user", "item", *shared]]
        if shared == ["basket"]:  # its ids may be numbers in one file and text in the other
            keys = keys.assign(basket=id_keys(keys["basket"]))
        elif not shared:
            keys = keys.assign(later=keys.groupby(["user", "item"]).cumcount(ascending=False))
        return pd.MultiIndex.from_frame(keys)

    marked[suspects] = events(rows.iloc[suspects]).isin(events(test))
    return marked


def are_targets(rows: pd.DataFrame) -> Bools:
    """Mark the rows that a list should find: not a low rating, nor an event such as a view."""
    return np.asarray((rows.filter(["label", "target"]) == 1).all(axis=1))


def seen(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that make their item seen. Where events have types, only targets do."""
    return selected(rows, rows["target"]) if "target" in rows else rows
