"""Time the networks: a step with few and with many users, and whole fits on MovieLens 1M.

    uv run python benchmarks/network_speed.py [steps] [fits] [--models caser,neumf] [--beside]

Each figure is in CPU seconds, from a fresh process on one thread. Beside an earlier commit, the
fits take over an hour.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import versions
from domain_logs import Case

import recolab
from recolab.models.neural.base import NeuralModel

MODELS = {"steps": ("caser", "neumf", "deepfm"), "fits": ("caser", "sasrec", "neumf", "deepfm")}
FEW_USERS, MANY_USERS, ITEMS, ROWS, BATCH = 4000, 400_000, 2000, 400_000, 1024
THREADS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")


def step_seconds(name: str, n_users: int) -> float:
    """Return a second epoch's time for each of its steps, with what is done once in an epoch."""
    # No user repeats an item, so that both logs have as many examples.
    turns, users = np.divmod(np.arange(ROWS), n_users)
    items = (np.random.default_rng(0).integers(ITEMS, size=n_users)[users] + turns) % ITEMS
    rows = pd.DataFrame({"user": users, "item": items, "time": 1_700_000_000 + turns})
    train, steps_done = NeuralModel.train, []

    def timed(model: Any) -> Iterator[float]:
        for epoch, loss in enumerate(train(model)):
            steps_done.append((time.process_time(), epoch * np.ceil(model.n_examples / BATCH)))
            yield loss

    with patch.object(NeuralModel, "train", timed):
        recolab.fit(name, rows, "ranking", epochs=2, batch_size=BATCH)
    seconds, n_steps = np.diff(steps_done, axis=0)[0]
    return float(seconds / n_steps)


def steps(name: str) -> str:
    few, many = (step_seconds(name, n_users) for n_users in (FEW_USERS, MANY_USERS))
    return f"{1000 * few:.1f} ms, and {1000 * many:.1f} ms with many users: {many / few:.2f} times"


def fits(name: str) -> str:
    """Fit on all but each user's last film, as `accuracy.py` does."""
    rows = recolab.read("ml-1m").interactions.sort_values("time", kind="stable")
    is_last = ~rows["user"].duplicated(keep="last")
    case = Case(rows.loc[~is_last, ["user", "item", "time"]], rows[is_last], "ndcg", 10)
    data, started = recolab.read(case.train, order="file"), time.process_time()
    model = recolab.fit(name, data, "ranking")
    seconds = time.process_time() - started
    score = case.scores(model.recommend(case.test["user"], k=case.k)).mean()
    return f"{seconds:.0f} s, NDCG@10 {score:.4f} at epoch {model.provenance.epochs}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="steps|fits", default=list(MODELS))
    parser.add_argument("--models", type=lambda text: text.split(","))
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    versions.add_option(parser)
    arguments = parser.parse_args()
    if arguments.here:
        print({"steps": steps, "fits": fits}[arguments.works[0]](arguments.models[0]))
        return
    with versions.versions(arguments.beside) as environments:
        for work in arguments.works:
            for name in arguments.models or MODELS[work]:
                for version, environment in environments.items():
                    command = [__file__, work, "--here", "--models", name]
                    usage = versions.measured(command, environment | dict.fromkeys(THREADS, "1"))
                    result = usage.output.splitlines()[-1]
                    print(f"{work:6}{name:8}{version:15}{result}", flush=True)


if __name__ == "__main__":
    main()
