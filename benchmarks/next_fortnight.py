"""Is the default champion as good, on the next 14 days, as what a team would write in pandas?

    python benchmarks/next_fortnight.py LOG [--models ease,ials]

The last 14 days are kept from recolab. It compares models on the rest, with no other option, and
promotes its winner. That champion's lists are scored here, by code that is not recolab's.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import recolab

K, DAY = 10, pd.Timedelta(days=1)
HALF_LIVES, RECENT_DAYS = (14, 30, 60, 120, np.inf), (7, 28)


def ndcg(lists: dict[Any, Any], future: pd.DataFrame) -> pd.Series:
    gains = 1 / np.log2(np.arange(K) + 2)
    scores = {
        user: gains[: len(own)] @ np.isin(own, items) / gains[: len(items)].sum()
        for user, items in future.groupby("user")["item"].unique().items()
        for own in [lists[user][:K]]
    }
    return pd.Series(scores)


def rivals(past: pd.DataFrame, users: pd.Series) -> dict[str, dict[Any, Any]]:
    past = past.drop_duplicates(["user", "item", "time"])
    age, found = (past["time"].max() - past["time"]) / DAY, {}
    for days in RECENT_DAYS:
        best = list(past["item"][age < days].value_counts().index[:K])
        found[f"bestsellers of the last {days} days"] = dict.fromkeys(users, best)
    ties = 1e-9 * past["item"].map(past["item"].value_counts())  # which go to the bestseller
    for half_life in HALF_LIVES:  # a short list is filled with the last of those bestsellers
        scores = (0.5 ** (age / half_life) + ties).groupby([past["user"], past["item"]]).sum()
        ranked = scores.sort_values(ascending=False).reset_index().groupby("user")["item"].agg(list)
        lists = {user: list(dict.fromkeys([*ranked[user][:K], *best])) for user in users}
        found[f"repeats, half-life {half_life} days"] = lists
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--models", default="ease,ials")
    arguments = parser.parse_args()
    data = recolab.read(arguments.log)
    cutoff = data.interactions["time"].max().normalize() - 13 * DAY
    past, rows = data.before(cutoff).interactions, data.interactions
    past = past[past["weight"] > 0] if "weight" in past else past
    future = rows[(rows["time"] >= cutoff) & rows["user"].isin(past["user"])]
    users = future["user"].drop_duplicates()

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        past.to_parquet("log.parquet")
        for command in (["run", "log.parquet", "--models", arguments.models], ["promote"]):
            subprocess.run([sys.executable, "-m", "recolab", *command], check=True)
        champion = recolab.load("models:/log-ranking@champion")
    lists = champion.recommend(users, K).groupby("user")["item"].agg(list).to_dict()
    ours = ndcg(lists, future)
    print(f"\nNDCG@{K} of {len(users):,} returning users from {cutoff:%Y-%m-%d}")
    print(f"{ours.mean():.4f}  the champion: {champion.name} {champion.settings}")
    for name, own in rivals(past, users).items():
        lead = ours - (theirs := ndcg(own, future))
        margin = f"{lead.mean():+.4f} ± {1.96 * lead.std() / len(lead) ** 0.5:.4f}"
        print(f"{theirs.mean():.4f}  {name}; the champion leads by {margin}")


if __name__ == "__main__":
    main()
