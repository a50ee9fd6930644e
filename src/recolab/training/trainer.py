"""Choose the epoch on validation rows, then train again on all the rows up to that epoch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from recolab.data import positives, splits
from recolab.data.catalogue import Catalogue
from recolab.data.context import days_of
from recolab.data.dataset import Dataset
from recolab.data.histories import Histories
from recolab.data.ids import IdMap
from recolab.data.options import DataOptions
from recolab.data.propensities import check_weighable, inverse_propensities
from recolab.errors import InputError, TrainingError
from recolab.evaluation.protocols import Rules, protocol
from recolab.ingest.reading import DataSource, read
from recolab.metrics.registry import deciding_metric, merit
from recolab.models import registry
from recolab.models.base import LARGEST_SEED, MOST_VALIDATION_USERS, OnEpoch, Shape
from recolab.models.config import Config, EpochConfig
from recolab.ranking.scorer import SeenRule
from recolab.recommender import Provenance, Recommender
from recolab.training.progress import Progress, progress_bar
from recolab.types import Floats, Task

# Told an epoch's number and its validation score; returns whether the training is worth going on.
Watch = Callable[[int, float], bool]
PROBED_USERS = 100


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
        self,
        train: pd.DataFrame,
        validation: pd.DataFrame,
        metric: str,
        rules: Rules,
        watch: Watch = lambda epoch, score: True,
    ) -> Selection:
        targets = splits.targets(validation, train, self.task, self.allow_seen)
        judge = protocol(self.untrained(train), self._sample(targets, rules.seed), rules)
        recommender = judge.recommender  # which may have gained the candidates

        def validate() -> dict[str, float]:
            values = {name: estimate.value for name, estimate in judge.estimates().items()}
            if np.isnan(values[metric]):
                raise InputError("The validation rows have one label, and so no AUC. Use log_loss.")
            return values

        config = self.config
        if not isinstance(config, EpochConfig):
            self._train(recommender, lambda epoch, loss: True)
            return Selection(validation=validate())
        scores: list[dict[str, float]] = []
        curve = []

        def chosen() -> int:
            merits = [merit(metric, score[metric]) for score in scores]
            return len(merits) if config.epochs else 1 + int(np.argmax(merits))

        def on_epoch(epoch: int, loss: float) -> bool:
            scores.append(validate())
            curve.append({"epoch": epoch, "loss": loss, f"validation_{metric}": scores[-1][metric]})
            self.progress("validating", epoch, config.planned_epochs)
            # The last epoch has nothing left to save.
            more = config.goes_on(epoch, chosen()) and epoch < config.planned_epochs
            return more and watch(epoch, scores[-1][metric])

        self._train(recommender, on_epoch)
        return Selection(chosen(), scores[chosen() - 1], curve)

    def fit(self, rows: pd.DataFrame, epochs: int | None) -> Recommender:
        """Train on `rows` along the same schedule as `select`, and stop after `epochs`."""
        recommender = self.untrained(rows)

        def on_epoch(epoch: int, loss: float) -> bool:
            self.progress("fitting", epoch, epochs or epoch)
            return epoch != epochs

        self._train(recommender, on_epoch)
        provenance = Provenance(epochs, self.dataset.simulated)
        return replace(recommender, titles=self.dataset.item_text("title"), provenance=provenance)

    def _train(self, recommender: Recommender, on_epoch: OnEpoch) -> None:
        """An extreme penalty leaves scores of 0, as surely as a large learning rate leaves NaN."""
        model, scorer = recommender.model, recommender.scorer
        model.fit(on_epoch)
        changed = self.config.model_dump(exclude_defaults=True)
        if self.task != "ranking" or "regularization" not in changed:
            return
        users = np.arange(min(PROBED_USERS, model.data.n_users))  # numbered by hash, so a sample
        queries = scorer.queries(users)
        if (scorer.lists(queries, 1).fallback & scorer.is_personal(queries)).mean() > 0.5:
            raise TrainingError(
                f"{self.name} gives most users a score of 0 for every new item, so its lists would "
                "be the fallback's. Set regularization nearer to its default."
            )

    def untrained(self, rows: pd.DataFrame) -> Recommender:
        """Number the ids of `rows`, which are oldest first, and set the model up on them."""
        dataset, kind = self.dataset, registry.model_class(self.name)
        positive, skipped = positives.rule_for(dataset, self.task, rows), self._skipped(rows)
        # A model that ranks by predicted rating needs the low ratings too.
        if self.task == "ranking" and not kind.needs_ratings:
            rows = positives.liked(rows)
        (users, user_rows), (items, item_rows) = IdMap.of(rows["user"]), IdMap.of(rows["item"])
        size, roles = (len(users), len(items)), kind.feature_roles(self.config)
        if reason := kind.obstacle(self.config, Shape(*size, len(rows))):
            raise InputError(f"{self.name} cannot run on this data: {reason}.")
        weights = rows["weight"].to_numpy() if "weight" in rows and kind.uses_weights else None
        if kind.weighs_by_propensity(self.config):
            # Held-out rows too, which `promote` will train on.
            check_weighable(dataset.rows_for(self.task, self.seed), dataset.name)
            weights = inverse_propensities(rows)
        data = Histories.group(user_rows, item_rows, _targets(rows, self.task), *size, weights)
        catalogue = Catalogue.of(users, items).described(dataset, learns=bool(roles))
        if "context" in roles and dataset.context_columns:
            catalogue = catalogue.in_context(dataset, rows, np.argsort(user_rows, kind="stable"))
        disliked = None
        if skipped is not None and "rating" in skipped and not self.allow_seen:
            rated = skipped.dropna(subset="rating")
            # A user with no positive gets the fallback, but never an item that they rated.
            raters = pd.DataFrame(index=pd.Index(rated["user"].drop_duplicates()))
            catalogue = catalogue.extended("user", raters)
            disliked = Histories.of_pairs(rated, catalogue.ids["user"], catalogue.ids["item"])
        model = kind(self.config, self.task, data, self.seed)
        model.weighting, model.features = dataset.weighting, catalogue.features
        model.has_context, model.has_order = bool(dataset.context_columns), dataset.has_order
        if kind.uses_days and (days := days_of(rows.filter(["time"]))) is not None:
            model.days = days.astype(np.int64)[np.argsort(user_rows, kind="stable")]
        if skipped is not None:
            model.skipped = Histories.of_pairs(skipped, users, items)
        rule = SeenRule(self.allow_seen, disliked, positive)
        return Recommender(self.name, model, catalogue, rule=rule)

    def _skipped(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        """Return the events that are no positives: shown and not chosen, or rated low."""
        is_drawn = self.task == "click" and self.dataset.draws_negatives
        if self.task == "rating" or "label" not in rows or is_drawn:
            return None
        earlier = self.dataset.skipped_up_to(rows) if self.task == "ranking" else None
        return pd.concat([earlier, rows[rows["label"] == 0]])

    def _sample(self, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
        """The same users for every model, and few enough to score after every epoch.

        In ranking, a user counts once for each context, as each needs a list.
        """
        asker = ["user", *(self.dataset.context_columns if self.task == "ranking" else ())]
        requests = rows.groupby(asker, sort=False, dropna=False).ngroup()
        if len(distinct := requests.drop_duplicates()) <= MOST_VALIDATION_USERS:
            return rows
        return rows[requests.isin(distinct.sample(MOST_VALIDATION_USERS, random_state=seed))]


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
    allow_seen = bool(allow_seen or model.needs_seen)
    task = task or next((t for t in dataset.tasks if t in model.configs), next(iter(model.configs)))
    has = dataset.has_ratings, dataset.has_order, dataset.has_attributes
    if reason := registry.obstacle(name, task, *has, allow_seen):
        raise InputError(f"{name} cannot do {task} here: {reason}.")
    config = registry.configure(name, task, settings)
    rows = dataset.rows_for(task, seed)
    with progress_bar(name) as progress:
        training = Training(name, task, config, dataset, seed, allow_seen, progress)
        epochs = config.planned_epochs if isinstance(config, EpochConfig) else None
        if isinstance(config, EpochConfig) and config.epochs is None:
            split = splits.default_split(task, dataset, rows)
            parts = splits.hold_out(rows, split, task, np.random.default_rng(seed))
            train, validation = splits.labelled([*parts], dataset, task, split, seed)
            if not splits.targets(validation, train, task, allow_seen).empty:
                rules = Rules(context=dataset.context_columns, seed=seed)
                epochs = training.select(train, validation, deciding_metric(task), rules).epochs
        return training.fit(splits.labelled([rows], dataset, task, "random", seed)[0], epochs)


def _targets(rows: pd.DataFrame, task: Task) -> Floats:
    """To a model that ranks by predicted rating, a row with no rating has the mean."""
    if task == "click":
        return rows["label"].to_numpy(np.float32)
    ratings = rows.get("rating", pd.Series(np.nan, rows.index))
    return ratings.fillna(ratings.mean()).to_numpy()
