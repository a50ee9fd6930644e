"""Accuracy and cost with defaults, on logs of shops, sessions and places.

    python benchmarks/beyond_movielens.py FOLDER [--cases beauty,retail] [--models ranker,ease]

The cases `citeulike` and `citeulike-cold` have no models of their own, so they need --models.

Each model is `recolab.fit(name, train)` with nothing set but the task and `allow_seen`, in a
process of its own. Its lists are scored by `domain_logs.py`, whose code is not recolab's. The
peers, RecTools and implicit, have their defaults too, and uv gives them their own environment.
"""

import argparse
import json
import resource
import subprocess
import time
import warnings
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from domain_logs import CASES, Case

import recolab

PEER_SCRIPT = Path(__file__).resolve().parent / "libraries" / "shop_peers.py"
PACKAGES = {"implicit": "implicit==0.7.3,pandas", "rectools": "rectools==0.19.0"}
PEERS = dict.fromkeys(
    [f"implicit/{name}" for name in ("als", "bpr", "bm25")]
    + [f"rectools/{name}" for name in ("popular", "ease", "svd", "knn", "als")]
)
# The models of each case, with the score that each should reach, if one is set.
TARGETS: dict[str, dict[str, float | None]] = {
    "retail": {"trending": None, "repeat": 0.335, "ease": None, "ranker": 0.376, **PEERS},
    "retail-new": {"trending": None, "ease": 0.090, "ranker": 0.108, **PEERS},
    "tafeng": {"popular": None, "repeat": None, "ranker": 0.156},
    "tafeng-baskets": {"repeat": None, "ranker": 0.153},
    "beauty": {"popular": None, "covisit": 0.054, "sasrec": 0.053, "ranker": 0.070, **PEERS},
    "diginetica": {"item-knn": None, "covisit": 0.525, "ranker": 0.56},
    "gowalla": {"popular": None, "item-knn": 0.155, "ials": 0.165, "graph": 0.188},
    "beauty-cold": {"popular": None, "content": 0.108},
}


def our_lists(name: str, case: Case, settings: dict[str, Any]) -> pd.DataFrame:
    warnings.simplefilter("ignore", recolab.FallbackWarning)
    data = recolab.read(case.train, items=case.items)
    model = recolab.fit(name, data, "ranking", allow_seen=case.allow_seen, **settings)
    users = case.test["user"].unique() if case.history is None else None
    return model.recommend(users, case.k, case.candidates, history=case.history)


def peer_lists(name: str, case: Case) -> pd.DataFrame:
    """A peer is trained on the requests' later history too, since it cannot be asked with one."""
    (library, model), rows = name.split("/"), pd.concat([case.train, case.history])
    numbers, items = pd.factorize(rows["item"])
    command = ["uv", "run", "--quiet", "--isolated", "--no-project", "--python", "3.11"]
    command += ["--with", PACKAGES[library], str(PEER_SCRIPT), library, model]
    with TemporaryDirectory() as folder:
        rows[["user", "time"]].assign(item=numbers).to_csv(Path(folder, "train.csv"), index=False)
        case.test["user"].drop_duplicates().to_csv(Path(folder, "users.csv"), index=False)
        subprocess.run([*command, folder, str(case.k), str(case.allow_seen)], check=True)
        lists = pd.read_csv(Path(folder, "lists.csv"))
    return lists.assign(item=items[lists["item"]])


def measure(name: str, case: Case, settings: dict[str, Any]) -> tuple[pd.DataFrame, str]:
    """Return a model's lists, and what it cost to fit it and to make them."""
    started = time.perf_counter()
    lists = peer_lists(name, case) if name in PEERS else our_lists(name, case, settings)
    seconds = time.perf_counter() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN if name in PEERS else resource.RUSAGE_SELF)
    cpu = usage.ru_utime + usage.ru_stime
    return lists, f"{seconds:9.0f}{cpu:9.0f}{usage.ru_maxrss / 2**20:9.1f}"


def parse_arguments(description: str | None, cases: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", default=",".join(cases), help="by default, %(default)s")
    parser.add_argument("--models", help="by default, each case's own")
    parser.add_argument("--settings", type=json.loads, default={}, help="hyperparameters, as JSON")
    parser.add_argument("--validation", action="store_true", help="leave the test rows unseen")
    return parser.parse_args()


def with_margin(case: Case, scores: pd.Series) -> str:
    """Return the mean score, with its 95% interval over users."""
    margin = 1.96 * scores.std() / len(scores) ** 0.5
    return f"{case.metric}@{case.k} {scores.mean():.4f} ± {margin:.4f}"


def main() -> None:
    arguments = parse_arguments(__doc__, TARGETS)
    print(f"{'case':16}{'model':20}{'score':>26}{'seconds':>9}{'CPU s':>9}{'peak GB':>9}  target")
    for work in arguments.cases.split(","):
        case, targets = CASES[work](arguments.folder, arguments.validation), TARGETS.get(work, {})
        for name in arguments.models.split(",") if arguments.models else targets:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                lists, cost = process.submit(measure, name, case, arguments.settings).result()
            scores, target = case.scores(lists), targets.get(name)
            score, verdict = with_margin(case, scores), ""
            if target and not arguments.validation:
                verdict = f"{target} {'met' if scores.mean() >= target else 'MISSED'}"
            print(f"{work:16}{name:20}{score:>26}{cost}  {verdict}", flush=True)


if __name__ == "__main__":
    main()
