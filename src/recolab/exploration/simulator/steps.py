"""The simulation's work, as functions from paths to paths."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.exploration.policies.base import Settings
from recolab.exploration.policies.registry import policy_class
from recolab.exploration.simulator import loop, worlds
from recolab.exploration.simulator.learner import Learner
from recolab.files import write_json
from recolab.models.config import Config

RATINGS, ROUNDS, LOG, FACTS = "ratings.parquet", "rounds.parquet", "log.parquet", "facts.json"
COST = "cost.json"
LOGGER = "epsilon-greedy"  # whose log can support any other policy


def play(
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
    """One policy's rounds, for each seed in a range. A seed has the same world for any policy."""
    start = time.perf_counter()
    table, rows, log = None if ratings is None else pd.read_parquet(ratings / RATINGS), [], []
    for seed in range(*seeds):
        rng = np.random.default_rng(seed)
        world = worlds.store(n_users, rng) if table is None else worlds.raters(table, n_users, rng)
        policy = policy_class(name)(settings, world.vectors)
        learner = (
            Learner(model, model_config, *world.appeal.shape) if model and model_config else None
        )
        logs = name == LOGGER and seed == seeds[0]
        for number, showings in enumerate(
            loop.rounds(world, policy, learner, n_rounds, k, seed, logs)
        ):
            stocked = world.stocked(number / n_rounds)
            figures = loop.figures(showings, stocked, has_model=bool(learner and number))
            rows.append({"policy": name, "seed": seed, "round": number + 1, **figures})
            if logs and stocked.all():  # only a visit's first slate could have held any item
                log += list(_log_rows(world, showings[0], number))
        if seed == seeds[0]:
            attention = world.attention(min(k, len(world.item_ids))).mean()
            facts = dict(zip(("users", "items"), world.appeal.shape, strict=True))
            write_json(out / FACTS, facts | {"uniform_click_rate": world.appeal.mean() * attention})
    write_json(out / COST, {"seconds": time.perf_counter() - start})
    pd.DataFrame(rows).to_parquet(out / ROUNDS)
    if log:
        pd.DataFrame(log).to_parquet(out / LOG)


def _log_rows(
    world: worlds.World, showing: loop.Showing, number: int
) -> Iterator[dict[str, object]]:
    outcome = showing.outcome
    for asker, place in zip(*np.nonzero(outcome.slates >= 0), strict=True):
        yield {
            "slate": number * len(outcome.users) + asker + 1,
            "user": world.user_ids[outcome.users[asker]],
            "position": place + 1,
            "item": world.item_ids[outcome.slates[asker, place]],
            "click": int(outcome.clicks[asker, place]),
            "propensity": np.asarray(showing.propensities)[asker, place],
        }
