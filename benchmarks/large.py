"""Time a comparison, batch scoring and HTTP serving on 25 million simulated ratings.

uv run python benchmarks/large.py [FOLDER]    # about 8 GB of disk; a FOLDER is kept
"""

import os
import subprocess
import sys
import time
from contextlib import chdir, nullcontext, suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from latency import measure

N_ROWS, N_USERS, N_ITEMS = 25_000_000, 160_000, 60_000
N_TASTES, N_FACTORS = 40, 8


def write_ratings(path: Path) -> None:
    """Write ratings in which each user has two tastes, and no user rates an item twice."""
    rng = np.random.default_rng(0)
    n_draws = int(1.2 * N_ROWS)
    activity = rng.lognormal(0, 1, N_USERS)
    users = np.repeat(np.arange(N_USERS), rng.multinomial(n_draws, activity / activity.sum()))
    tastes = rng.integers(N_TASTES, size=(N_USERS, 2))[users, rng.integers(2, size=n_draws)]
    items = (N_ITEMS * rng.random(n_draws) ** 3).astype(int)
    items = np.where(rng.random(n_draws) < 0.5, items - items % N_TASTES + tastes, items)
    pairs = rng.permutation(pd.unique(users * N_ITEMS + items))[:N_ROWS]
    users, items = np.divmod(pairs, N_ITEMS)
    ratings = 3.5 + rng.normal(0, 0.4, N_USERS)[users] + rng.normal(0, 0.4, N_ITEMS)[items]
    for _ in range(N_FACTORS):
        ratings += rng.normal(0, 0.45, N_USERS)[users] * rng.normal(0, 0.45, N_ITEMS)[items]
    ratings = np.clip(np.round(2 * (ratings + rng.normal(0, 0.7, N_ROWS))) / 2, 0.5, 5)
    times = rng.integers(1_500_000_000, 1_700_000_000, size=N_ROWS)
    rows = pd.DataFrame({"user": users, "item": items, "rating": ratings, "time": times})
    rows.to_csv(path, index=False)


def timed(*arguments: str) -> None:
    """Print a command's time and peak memory, including that of the servers that it starts."""
    started, servers = time.perf_counter(), 0
    command = psutil.Popen([sys.executable, "-m", "recolab", *arguments], stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(command.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            servers = max(servers, sum(child.memory_info().rss for child in command.children()))
        time.sleep(0.5)
    if ended[1]:
        sys.exit(f"recolab {arguments[0]} failed.")
    seconds, peak = time.perf_counter() - started, ended[2].ru_maxrss * 1024 + servers
    print(f"recolab {' '.join(arguments)}: {seconds:.0f} s, {peak / 1e9:.1f} GB", flush=True)


def main(folder: str | None = None) -> None:
    with nullcontext(folder) if folder else TemporaryDirectory() as place, chdir(place):
        if not (path := Path("simulated.csv")).exists():
            # Write it in a separate process, since a child's peak memory starts at its parent's.
            with get_context("spawn").Pool(1) as pool:
                pool.apply(write_ratings, (path,))
        timed("run", str(path), "--models", "mf,ials,bpr")
        board = pd.read_csv("runs/simulated/leaderboard.csv")
        print(board[["task", "model", "rmse", "ndcg_at_10", "epochs", "fit_seconds"]].to_string())
        timed("score", "runs/simulated/ranking/ials/model", "--out", "lists.parquet")
        for model in ("mf", "bpr", "ials"):
            measure(f"runs/simulated/ranking/{model}/model")


if __name__ == "__main__":
    main(*sys.argv[1:])
