"""The cached step of a simulation, which runs one policy and writes its results to a folder."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.exploration.policies.base import Settings
from recolab.exploration.policies.registry import policy_class
from recolab.exploration.simulator import loop
from recolab.exploration.simulator.environments import Environment, raters, store
from recolab.exploration.simulator.learner import Learner
from recolab.files import write_json
from recolab.models.config import Config

RATINGS, ROUNDS, LOG, FACTS = "ratings.parquet", "rounds.parquet", "log.parquet", "facts.json"
COST = "cost.json"
LOGGER = "epsilon-greedy"  # its log supports the evaluation of any other policy


def simulate_policy(
    out: Path,
    ratings: Path | None,
    name: str,
    settings: Settings,
    model: str | None,
    model_config: Config | None,
    n_users: int,
    n_rounds: int,
    k: int,
    seeds: tuple[int, int],
) -> None:
    """Run one policy for each seed in a range. A seed gives every policy the same environment."""
    start = time.perf_counter()
    table, rows, log = None if ratings is None else pd.read_parquet(ratings / RATINGS), [], []
    for seed in range(*seeds):
        rng = np.random.default_rng(seed)
        env = store(n_users, rng) if table is None else raters(table, n_users, rng)
        policy = policy_class(name)(settings, env.vectors)
        shape = env.appeal.shape
        learner = Learner(model, model_config, *shape) if model and model_config else None
        logs = name == LOGGER and seed == seeds[0]
        rounds = loop.rounds(env, policy, learner, n_rounds, k, seed, logs)
        for number, results in enumerate(rounds):
            stocked = env.stocked(number / n_rounds)
            figures = loop.round_metrics(results, stocked, has_model=bool(learner and number))
            rows.append({"policy": name, "seed": seed, "round": number + 1, **figures})
            if logs and stocked.all():  # only a visit's first slate could have held any item
                log.append(_log_rows(env, results[0], number))
        if seed == seeds[0]:
            examination = env.examination(min(k, len(env.item_ids))).mean()
            facts = dict(zip(("users", "items"), shape, strict=True))
            write_json(out / FACTS, facts | {"uniform_click_rate": env.appeal.mean() * examination})
    write_json(out / COST, {"seconds": time.perf_counter() - start})
    pd.DataFrame(rows).to_parquet(out / ROUNDS)
    if log:
        pd.concat(log, ignore_index=True).to_parquet(out / LOG)


def _log_rows(env: Environment, result: loop.TurnResult, number: int) -> pd.DataFrame:
    feedback = result.feedback
    requests, positions = np.nonzero(feedback.slates >= 0)
    columns = {
        "slate": number * len(feedback.users) + requests + 1,
        "user": env.user_ids[feedback.users[requests]],
        "position": positions + 1,
        "item": env.item_ids[feedback.slates[requests, positions]],
        "click": feedback.clicks[requests, positions].astype(int),
        "propensity": np.asarray(result.propensities)[requests, positions],
    }
    return pd.DataFrame(columns)
