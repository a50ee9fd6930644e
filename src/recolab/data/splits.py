"""Holding rows out. Every function takes rows that are oldest first, and keeps them so."""

import numpy as np
import pandas as pd

from recolab.errors import InputError
from recolab.vocabulary import Bools, SplitName, Task

HELD_OUT_FRACTION = 0.1


def default_split(task: Task, has_order: bool) -> SplitName:
    return "last" if task == "ranking" and has_order else "random"


def check_split(split: SplitName, has_order: bool) -> None:
    if split != "random" and not has_order:
        raise InputError(
            f"The {split!r} split needs times, and this data has none. Name the column with "
            "--time-col, vouch for the file's order with --order file, or use --split random."
        )


def hold_out(
    rows: pd.DataFrame,
    split: SplitName,
    task: Task,
    rng: np.random.Generator,
    fraction: float = HELD_OUT_FRACTION,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that stay, and the rows held out. Cutting what stays again gives validation."""
    if split == "last":
        held = _last_of_each_user(rows)
    elif split == "time":
        held = _after_one_cut(rows, fraction)
    elif task == "ranking":
        held = _random_of_each_user(rows, fraction, rng)
    else:
        held = rng.permutation(len(rows)) < round(fraction * len(rows))
    return rows[~held], rows[held]


def _last_of_each_user(rows: pd.DataFrame) -> Bools:
    """A user's only row stays, since there would be nothing to learn them from."""
    users = rows["user"]
    return (~users.duplicated(keep="last") & users.duplicated(keep="first")).to_numpy()


def _after_one_cut(rows: pd.DataFrame, fraction: float) -> Bools:
    """The cut falls between two instants, as near to the fraction as they allow."""
    position = np.arange(len(rows))
    times = rows["time"].to_numpy() if "time" in rows else position
    cuts = np.flatnonzero(times[1:] != times[:-1]) + 1
    if len(cuts) == 0:
        return np.zeros(len(rows), bool)
    held: Bools = position >= cuts[np.abs(cuts - (1 - fraction) * len(rows)).argmin()]
    return held


def _random_of_each_user(rows: pd.DataFrame, fraction: float, rng: np.random.Generator) -> Bools:
    """At least one row of each user who has two, and never all of them."""
    draws = pd.Series(rng.random(len(rows))).groupby(rows["user"].to_numpy())
    sizes = draws.transform("size").to_numpy()
    quota = np.minimum(np.maximum(np.round(fraction * sizes), 1), sizes - 1)
    held: Bools = draws.rank(method="first").to_numpy() <= quota
    return held


def also_in(rows: pd.DataFrame, others: pd.DataFrame) -> Bools:
    """Which rows have a user and item that `others` has too."""
    pair = ["user", "item"]
    return pd.MultiIndex.from_frame(rows[pair]).isin(pd.MultiIndex.from_frame(others[pair]))


def targets(held: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """The held-out rows that are scored. A repeat of a known pair is never listed, so it is not."""
    return held[~also_in(held, known)]
