"""Run RecBole's click task on MovieLens 1M, with default hyperparameters.

Ratings of 3 are dropped, and 4 and 5 are clicks. A random tenth is the test set. `fit` holds out
its own validation rows from the rest.

uv run python benchmarks/clicks.py [--models a,b]
"""

import argparse
import time
from dataclasses import replace

import numpy as np

import recolab
from recolab.data.splits import hold_out
from recolab.evaluation.protocol import Protocol
from recolab.training.answers import estimates, evaluation_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="popular,fm,deepfm,neumf")
    data = recolab.read(
        "ml-1m",
        where="rating!=3",
        positive=4,
        user_features="age,gender,occupation:number",
        item_features="genres,year",
    )
    rng = np.random.default_rng([0, 1])
    train, test = hold_out(data.rows_for("click", seed=0), "random", "click", rng)
    for name in parser.parse_args().models.split(","):
        started = time.perf_counter()
        model = recolab.fit(name, replace(data, interactions=train), "click")
        scores = estimates(model, evaluation_of(test, train, Protocol("click")))
        figures = (f"{metric} {estimate.value:.4f}" for metric, estimate in scores.items())
        print(f"{name:9}{time.perf_counter() - started:6.1f} s ", *figures, flush=True)


if __name__ == "__main__":
    main()
