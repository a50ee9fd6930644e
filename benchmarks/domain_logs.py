"""Public logs of shops, sessions and places, each cut as the papers that use it do.

Each function reads CSV files from its own folder under `root`; docs/benchmarks.md describes them.
With `validation`, it drops the test rows and cuts the rest in the same way, for choosing defaults.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

FORTNIGHT = pd.Timedelta(days=14)
SESSION_CASES = 10_000


@dataclass(frozen=True)
class Case:
    train: pd.DataFrame  # user, item, and any time and basket
    test: pd.DataFrame  # user and item
    metric: str  # ndcg or recall, which for one target is the hit rate
    k: int
    allow_seen: bool = False
    history: pd.DataFrame | None = None  # the events that a request knows beyond `train`
    items: pd.DataFrame | None = None
    candidates: pd.Series | None = None

    def scores(self, lists: pd.DataFrame) -> pd.Series:
        """Score each test user's list. `lists` has user, item and rank, which counts from 1."""
        wanted = self.test[["user", "item"]].drop_duplicates()
        counts, hits = wanted.groupby("user").size(), lists[lists["rank"] <= self.k].merge(wanted)
        if self.metric == "recall":
            return (hits.groupby("user").size() / counts).fillna(0)
        gains = 1 / np.log2(np.arange(self.k) + 2)
        found = pd.Series(gains[hits["rank"] - 1]).groupby(hits["user"].to_numpy()).sum()
        return found.reindex(counts.index).fillna(0) / gains.cumsum()[counts.clip(upper=self.k) - 1]


def beauty(root: Path, validation: bool) -> Case:
    rows = pd.read_csv(root / "beauty/interactions.csv.xz").rename(columns={"position": "time"})
    rows = rows[["user", "item", "time"]]
    from_end = rows.groupby("user")["time"].transform("max") - rows["time"] - validation
    train, history, test = rows[from_end > 1], rows[from_end == 1], rows[from_end == 0]
    items = pd.read_csv(root / "beauty/items.csv.xz")
    return Case(train, test, "ndcg", 10, history=history, items=items)


def diginetica(root: Path, validation: bool) -> Case:
    """Each case is the start of a session, under a user id that training has never seen."""
    rows = pd.read_csv(root / "diginetica/train.csv.xz")
    rows = rows.rename(columns={"session": "user", "position": "time"})
    if validation:
        is_late = rows["user"] > rows["user"].quantile(0.92)
        rows, late = rows[~is_late], rows[is_late]
        sessions = late[late["item"].isin(rows["item"])].groupby("user")["item"].agg(list)
        cases = pd.Series([own[: n + 1] for own in sessions for n in range(1, len(own))])
    else:
        given = pd.read_csv(root / "diginetica/test_cases.csv.xz", dtype=str)
        cases = (given["history"] + " " + given["target"]).str.split()
    events = cases.sample(SESSION_CASES, random_state=0).explode().astype(int)
    later = pd.DataFrame({"user": events.index + rows["user"].max() + 1, "item": events.array})
    is_last = ~later["user"].duplicated(keep="last")
    later["time"] = later.groupby("user").cumcount() + 1
    return Case(rows, later[is_last], "recall", 20, allow_seen=True, history=later[~is_last])


def gowalla(root: Path, validation: bool) -> Case:
    train, test = (pd.read_csv(root / f"gowalla/{part}.csv.xz") for part in ("train", "test"))
    return Case(*(_some_of_each_user(train) if validation else (train, test)), "recall", 20)


def citeulike(root: Path, validation: bool) -> Case:
    train, test = _some_of_each_user(pd.read_csv(root / "citeulike-t/interactions.csv.xz"))
    parts = _some_of_each_user(train) if validation else (train, test)
    return Case(*parts, "recall", 20, items=pd.read_csv(root / "citeulike-t/items.csv.xz"))


def tafeng_baskets(root: Path, validation: bool) -> Case:
    train, test = (
        pd.read_csv(root / f"tafeng/baskets_{part}.csv.xz").rename(columns={"position": "time"})
        for part in ("train", "test")
    )
    if validation:
        last = train.groupby("user")["time"].transform("max")
        is_held = (train["time"] == last) & (last > 1)
        train, test = train[~is_held], train[is_held]
    return Case(train, test, "recall", 10, allow_seen=True)


def online_retail(root: Path, validation: bool, allow_seen: bool = True) -> Case:
    rows = pd.read_csv(root / "online-retail/orders.csv.xz", dtype={"InvoiceNo": str})
    rows = rows.dropna(subset="CustomerID")
    rows = rows[(rows["Quantity"] > 0) & rows["StockCode"].str[0].str.isdigit()]
    log = {
        "user": rows["CustomerID"].astype(int),
        "item": rows["StockCode"],
        "time": pd.to_datetime(rows["InvoiceDate"]),
        "basket": rows["InvoiceNo"],
    }
    orders = pd.DataFrame(log).drop_duplicates(["basket", "item"])
    return _last_fortnight(orders, validation, allow_seen)


def tafeng(root: Path, validation: bool) -> Case:
    rows = pd.read_csv(root / "tafeng/transactions.csv.xz")
    times = pd.to_datetime(rows["TRANSACTION_DT"], format="%m/%d/%Y")
    log = pd.DataFrame({"user": rows["CUSTOMER_ID"], "item": rows["PRODUCT_ID"], "time": times})
    return _last_fortnight(log.drop_duplicates(), validation, allow_seen=True)


def new_items(root: Path, validation: bool, folder: str) -> Case:
    """A random fifth of the items is never seen in training, and is ranked among itself."""
    rows = pd.read_csv(root / folder / "interactions.csv.xz")[["user", "item"]]
    items = pd.read_csv(root / folder / "items.csv.xz")
    fifths = np.random.default_rng(0).permutation(len(items)) % 5
    train = rows[rows["item"].isin(items["item"][fifths > validation])]
    cold = items["item"][fifths == validation]
    test = rows[rows["item"].isin(cold) & rows["user"].isin(train["user"])]
    return Case(train, test, "ndcg", 10, items=items, candidates=cold)


def _some_of_each_user(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Hold out a random fifth of each user's rows, rounded down."""
    users = rows.sample(frac=1, random_state=0).groupby("user")["item"]
    is_held = (users.cumcount() < users.transform("size") // 5).loc[rows.index]
    return rows[~is_held], rows[is_held]


def _last_fortnight(rows: pd.DataFrame, validation: bool, allow_seen: bool) -> Case:
    end = rows["time"].max().normalize() + pd.Timedelta(days=1) - int(validation) * FORTNIGHT
    train = rows[rows["time"] < end - FORTNIGHT]
    test = rows[rows["time"].between(end - FORTNIGHT, end, "left")]
    test = test[test["user"].isin(train["user"])]
    if not allow_seen:
        pairs = [pd.MultiIndex.from_frame(part[["user", "item"]]) for part in (test, train)]
        test = test[~pairs[0].isin(pairs[1])]
    return Case(train, test, "ndcg", 10, allow_seen)


CASES: dict[str, Callable[[Path, bool], Case]] = {
    "beauty": beauty,
    "diginetica": diginetica,
    "gowalla": gowalla,
    "citeulike": citeulike,
    "tafeng-baskets": tafeng_baskets,
    "retail": online_retail,
    "retail-new": partial(online_retail, allow_seen=False),
    "tafeng": tafeng,
    "beauty-cold": partial(new_items, folder="beauty"),
    "citeulike-cold": partial(new_items, folder="citeulike-t"),
}
