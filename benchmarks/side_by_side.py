"""Compare recolab with other libraries on MovieLens 1M, by accuracy, time and peak memory.

uv run python benchmarks/side_by_side.py [WORK ...] [--alone]

Each library runs in a process of its own, one at a time, and uv gives the peers their own
environments. Run it on a quiet machine.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from accuracy import TASKS, split

from recolab.types import Task

LIBRARIES = Path(__file__).resolve().parent / "libraries"
METRICS = {"rating": "RMSE", "ranking": "NDCG@10"}
WORKS: dict[str, tuple[Task, list[str]]] = {
    "mf": ("rating", ["Surprise"]),
    "item-knn": ("rating", ["Surprise"]),
    "bpmf": ("rating", ["myFM"]),
    "bpr": ("ranking", ["implicit"]),
    "ials": ("ranking", ["implicit", "irspack"]),
    "ease": ("ranking", ["irspack"]),
    "top-10": ("ranking", ["implicit"]),
    "neumf-epoch": ("ranking", ["RecBole"]),
    "neumf-rank": ("ranking", ["RecBole"]),
    "caser-epoch": ("ranking", ["RecBole"]),
}


def arrays(task: Task) -> dict[str, Any]:
    train, test = split("ml-1m", task)
    data: dict[str, Any] = {"ratings": train["rating"], "test_ratings": test["rating"]}
    for role in ("user", "item"):
        codes, ids = pd.factorize(pd.concat([train[role], test[role]]), sort=True)
        data[f"{role}s"], data[f"test_{role}s"] = np.split(codes, [len(train)])
        data[f"n_{role}s"] = len(ids)
    return data


def accuracy(answer: Any, data: dict[str, Any]) -> float:
    """Return the RMSE of ratings, the NDCG@10 of lists, or the score that RecBole reported."""
    if answer.ndim == 1:
        return float(np.sqrt(np.mean((answer - data["test_ratings"]) ** 2)))
    if answer.ndim == 2:
        hits = answer == data["test_items"][:, None]
        return float((hits / np.log2(np.arange(10) + 2)).sum(axis=1).mean())
    return float(answer)


def measure(work: str, library: str, task: Task, folder: str) -> dict[str, Any]:
    if library == "recolab":
        command = [sys.executable, str(LIBRARIES / "ours.py"), work]
    else:
        script = LIBRARIES / ("recbole_peer.py" if library == "RecBole" else "classic_peers.py")
        command = ["uv", "run", "--quiet", "--script", str(script), f"{work} {library}"]
    done = subprocess.run(
        [*command, f"{task}.npz", "out.npz"], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{library} failed at {work}:\n{done.stderr[-3000:]}")
    with np.load(Path(folder, "out.npz")) as result:
        return dict(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=", ".join(WORKS))
    parser.add_argument("--alone", action="store_true", help="without the peers")
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - set(WORKS):
        parser.error(f"there is no work {unknown.pop()!r}")
    data = {task: arrays(task) for task in TASKS}
    print(f"{'work':13}{'library':10}{'accuracy':>16}{'seconds':>9}{'peak MB':>9}{'ratio':>7}")
    with TemporaryDirectory() as folder:
        for task in TASKS:
            np.savez(Path(folder, task), **data[task])
        for work in arguments.works or WORKS:
            task, peers = WORKS[work]
            ours = measure(work, "recolab", task, folder)
            for library in ["recolab", *([] if arguments.alone else peers)]:
                result = ours if library == "recolab" else measure(work, library, task, folder)
                score = f"{METRICS[task]} {accuracy(result['answer'], data[task]):.5f}"
                ratio = "" if result is ours else f"{result['seconds'] / ours['seconds']:.1f}x"
                cost = f"{result['seconds']:9.3f}{result['peak'] / 1e6:9.0f}"
                print(f"{work:13}{library:10}{score:>16}{cost}{ratio:>7}", flush=True)


if __name__ == "__main__":
    main()
