"""Choose the epoch on validation rows, then train again on all the rows up to that epoch."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from recolab.data import splits
from recolab.data.dataset import Dataset
from recolab.data.options import DataOptions
from recolab.data.reading import Source, read
from recolab.errors import InputError
from recolab.evaluation.metric_names import DEFAULT_K, deciding_metric, merit
from recolab.evaluation.progress import Progress, progress_bar
from recolab.evaluation.protocols import protocol
from recolab.models import registry
from recolab.models.base import LARGEST_SEED, MOST_VALIDATION_USERS, Config, EpochConfig
from recolab.recommender import Provenance, Recommender
from recolab.vocabulary import Task


@dataclass(frozen=True)
class Selection:
    """What training without the validation rows showed."""

    epochs: int | None = None
    validation: dict[str, float] = field(default_factory=dict)  # at that epoch
    curve: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Training:
    """One model's way from rows to a recommender. `fit` and the pipeline both take it."""

    name: str
    task: Task
    config: Config
    dataset: Dataset
    seed: int
    allow_seen: bool = False
    progress: Progress = lambda phase, epoch, total: None

    def select(
        self, train: pd.DataFrame, validation: pd.DataFrame, metric: str, k: int
    ) -> Selection:
        recommender = self._untrained(train)
        targets = splits.targets(validation, train, self.allow_seen)
        judge = protocol(recommender, self._sample(targets), k)

        def validate() -> dict[str, float]:
            return {name: estimate.value for name, estimate in judge.estimates().items()}

        config = self.config
        if not isinstance(config, EpochConfig):
            recommender.model.fit()
            return Selection(validation=validate())
        scores: list[dict[str, float]] = []
        curve = []

        def chosen() -> int:
            merits = [merit(metric, score[metric]) for score in scores]
            return config.epochs or 1 + int(np.argmax(merits))

        def on_epoch(epoch: int, loss: float) -> bool:
            scores.append(validate())
            curve.append({"epoch": epoch, "loss": loss, f"validation_{metric}": scores[-1][metric]})
            self.progress("validating", epoch, config.planned_epochs)
            # Factors start near zero, so the first epochs can be a plateau that is not the end.
            return epoch - max(chosen(), config.patience) < config.patience

        recommender.model.fit(on_epoch)
        return Selection(chosen(), scores[chosen() - 1], curve)

    def fit(self, rows: pd.DataFrame, epochs: int | None) -> Recommender:
        """Train on `rows` along the same schedule as `select`, and stop after `epochs`."""
        recommender = self._untrained(rows)

        def on_epoch(epoch: int, loss: float) -> bool:
            self.progress("fitting", epoch, epochs or epoch)
            return epoch != epochs

        recommender.model.fit(on_epoch)
        provenance = Provenance(epochs, self.dataset.simulated)
        return replace(recommender, titles=self.dataset.item_text("title"), provenance=provenance)

    def _untrained(self, rows: pd.DataFrame) -> Recommender:
        skipped = self.dataset.skipped_up_to(rows) if self.task == "ranking" else None
        return Recommender.untrained(
            self.name,
            self.task,
            self.config,
            rows,
            self.seed,
            skipped,
            self.dataset.weighting,
            self.allow_seen,
        )

    def _sample(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The same users for every model, and few enough to score after every epoch."""
        users = rows["user"].drop_duplicates()
        if len(users) <= MOST_VALIDATION_USERS:
            return rows
        return rows[rows["user"].isin(users.sample(MOST_VALIDATION_USERS, random_state=self.seed))]


def fit(
    name: str,
    data: Source,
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
    allow_seen = bool(allow_seen or model.needs_seen)
    task = task or next((t for t in dataset.tasks if t in model.configs), next(iter(model.configs)))
    if reason := registry.obstacle(name, task, dataset.has_ratings, dataset.has_order, allow_seen):
        raise InputError(f"{name} cannot do {task} here: {reason}.")
    config = registry.configure(name, task, settings)
    rows = dataset.rows_for(task, seed)
    with progress_bar(name) as progress:
        training = Training(name, task, config, dataset, seed, allow_seen, progress)
        epochs = config.planned_epochs if isinstance(config, EpochConfig) else None
        if isinstance(config, EpochConfig) and config.epochs is None:
            split = splits.default_split(task, dataset, rows)
            train, validation = splits.hold_out(rows, split, task, np.random.default_rng(seed))
            if not splits.targets(validation, train, allow_seen).empty:
                metric = deciding_metric(task)
                epochs = training.select(train, validation, metric, DEFAULT_K).epochs
        return training.fit(rows, epochs)
