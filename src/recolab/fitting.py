"""`recolab.fit`, which trains one model with no server and no comparison."""

from typing import Any

import numpy as np

from recolab.data import splits
from recolab.data.options import DataOptions
from recolab.errors import InputError
from recolab.evaluation.protocol import Protocol
from recolab.ingest.reading import DataSource, read
from recolab.models import registry
from recolab.models.config import LARGEST_SEED, EpochConfig
from recolab.recommender import Recommender
from recolab.training.trainer import Training, progress_bar
from recolab.types import Task


def fit(
    name: str,
    data: DataSource,
    task: Task | None = None,
    seed: int = 0,
    *,
    allow_seen: bool = False,
    **settings: Any,
) -> Recommender:
    """Train one model on all of `data`, which may be anything that `read` takes.

    With no `task`, it is rating where the model and the data allow, and otherwise ranking.
    With `allow_seen`, and always for `repeat`, lists may hold items that the user already has.
    """
    model = registry.model_class(name)
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= LARGEST_SEED:
        raise InputError(f"The seed is {seed}, and must be from 0 to {LARGEST_SEED}.")
    if options := sorted(set(settings) & set(DataOptions.model_fields)):
        raise InputError(
            f"{options[0]} is a data option: pass read(data, {options[0]}=...) to fit."
        )
    seed, dataset = int(seed), read(data)
    allow_seen = bool(allow_seen or model.traits.needs_seen)
    task = task or next((t for t in dataset.tasks if t in model.configs), next(iter(model.configs)))
    has = dataset.has_ratings, dataset.has_order, dataset.has_attributes
    if reason := registry.skip_reason(name, task, *has, allow_seen):
        raise InputError(f"{name} cannot do {task} here: {reason}.")
    config, rows = registry.configure(name, task, settings), dataset.rows_for(task, seed)
    protocol = Protocol(task, allow_seen, context=dataset.context_columns, seed=seed)
    with progress_bar(name) as progress:
        training, epochs = Training(name, config, dataset, protocol, seed, progress), None
        if isinstance(config, EpochConfig):
            held = None if config.epochs else training.hold_out(rows)
            epochs = training.select(held).epochs if held else config.planned_epochs
        (rows,) = splits.labelled([rows], dataset, task, "random", seed)
        return Recommender.of(training.fit(rows, epochs))
