"""Run AutoRec's protocol (Sedhain et al. 2015): RMSE on a random tenth of MovieLens 1M.

uv run python benchmarks/papers/autorec.py
"""

import numpy as np
from reproduction import SEED, Stage, reproduce

import recolab
from recolab.data.splits import hold_out
from recolab.evaluation.protocol import Protocol
from recolab.training.answers import estimates, evaluation_of


def stage_of(validating: bool) -> Stage:
    rows = recolab.read("ml-1m").rows_for("rating", SEED)
    train, held = hold_out(rows, "random", "rating", np.random.default_rng([SEED, 1]))
    if validating:
        train, held = hold_out(train, "random", "rating", np.random.default_rng(SEED))
    evaluation = evaluation_of(held, train, Protocol("rating"))
    return Stage("rating", train, lambda model: {"rmse": estimates(model, evaluation)["rmse"]})


if __name__ == "__main__":
    reproduce("autorec", stage_of)
