"""The one way to train: choose the epoch on held-out rows, then train on all rows up to it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from recolab.data import splits
from recolab.data.dataset import Dataset
from recolab.errors import InputError, TrainingError
from recolab.evaluation.protocol import Protocol
from recolab.models.abilities import Ensemble
from recolab.models.config import MOST_VALIDATION_USERS, Config, EpochConfig
from recolab.models.iterative import IterativeModel, OnEpoch, fit_with
from recolab.ranking.lists import top_lists
from recolab.ranking.trained import Provenance, TrainedModel
from recolab.training.answers import Evaluation, answering, evaluation_of
from recolab.training.progress import Progress
from recolab.training.setup import untrained

# Told an epoch's number and its validation score; returns whether the training is worth going on.
Watch = Callable[[int, float], bool]
PROBED_USERS = 100


@dataclass(frozen=True)
class Selection:
    """The epoch that early stopping chose, and the validation scores behind that choice."""

    epochs: int | None = None
    validation: dict[str, float] = field(default_factory=dict)  # at that epoch
    curve: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class HoldOut:
    """The rows to train on, and the evaluation of the validation rows that follow them."""

    train: pd.DataFrame
    evaluation: Evaluation


@dataclass(frozen=True)
class Training:
    """Trains one model with one config. `fit`, the pipeline and ensembles all use it."""

    name: str
    config: Config
    dataset: Dataset
    protocol: Protocol
    seed: int
    progress: Progress = lambda phase, epoch, total: None

    def hold_out(self, rows: pd.DataFrame) -> HoldOut | None:
        """Cut validation rows as the test rows are cut. Return None if none of them is scored."""
        task, dataset = self.protocol.task, self.dataset
        split = self.protocol.split or splits.default_split(task, dataset, rows)
        rng = np.random.default_rng(self.seed)
        parts = splits.hold_out(rows, split, task, rng, self.protocol.fraction)
        train, validation = splits.labelled([*parts], dataset, task, split, self.seed)
        if train.empty or splits.targets(validation, train, task, self.protocol.allow_seen).empty:
            return None
        return self.held(train, validation)

    def held(self, train: pd.DataFrame, validation: pd.DataFrame) -> HoldOut:
        """Score the same users for every model, and few enough to score after every epoch."""
        protocol = self.protocol
        rows = splits.targets(validation, train, protocol.task, protocol.allow_seen)
        # In ranking, a user counts once for each context, as each needs a list.
        asker = ["user", *(protocol.context if protocol.task == "ranking" else ())]
        requests = rows.groupby(asker, sort=False, dropna=False).ngroup()
        if len(distinct := requests.drop_duplicates()) > MOST_VALIDATION_USERS:
            sample = distinct.sample(MOST_VALIDATION_USERS, random_state=protocol.seed)
            rows = rows[requests.isin(sample)]
        return HoldOut(train, evaluation_of(rows, protocol))

    def untrained(self, rows: pd.DataFrame, held: HoldOut | None = None) -> TrainedModel:
        """Set the model up on `rows`, with any cold items that `held` will have it rank."""
        cold = getattr(held and held.evaluation, "candidates", None)
        return untrained(self.name, self.config, self.dataset, self.protocol, self.seed, rows, cold)

    def select(
        self,
        held: HoldOut,
        watch: Watch = lambda epoch, score: True,
        trained: TrainedModel | None = None,
    ) -> Selection:
        """Train with early stopping. An ensemble passes its own untrained member as `trained`."""
        trained = trained or self.untrained(held.train, held)
        answer, metric = answering(trained, held.evaluation), self.protocol.metric

        def validate() -> dict[str, float]:
            values = {name: e.value for name, e in held.evaluation.estimates(answer()).items()}
            if np.isnan(values[metric.name]):
                raise InputError("The validation rows have one label, and so no AUC. Use log_loss.")
            return values

        config = trained.model.config
        if not (isinstance(trained.model, IterativeModel) and isinstance(config, EpochConfig)):
            self._train(trained, held.train, lambda epoch, loss: True)
            return Selection(validation=validate())
        scores: list[dict[str, float]] = []
        curve = []

        def chosen() -> int:
            values = [metric.sign * score[metric.name] for score in scores]
            return len(values) if config.epochs else 1 + int(np.argmax(values))

        def on_epoch(epoch: int, loss: float) -> bool:
            scores.append(validate())
            curve.append(
                {"epoch": epoch, "loss": loss, f"validation_{metric}": scores[-1][metric.name]}
            )
            self.progress("validating", epoch, config.planned_epochs)
            # The last epoch has nothing left to save.
            more = config.goes_on(epoch, chosen()) and epoch < config.planned_epochs
            return more and watch(epoch, scores[-1][metric.name])

        self._train(trained, held.train, on_epoch)
        return Selection(chosen(), scores[chosen() - 1], curve)

    def fit(self, rows: pd.DataFrame, epochs: int | None) -> TrainedModel:
        """Train on `rows` along the same schedule as `select`, and stop after `epochs`."""
        trained = self.untrained(rows)
        self._train(trained, rows, self.until(epochs))
        provenance = Provenance(epochs, self.dataset.simulated)
        return replace(trained, titles=self.dataset.item_text("title"), provenance=provenance)

    def until(self, epochs: int | None) -> OnEpoch:
        def on_epoch(epoch: int, loss: float) -> bool:
            self.progress("fitting", epoch, epochs or epoch)
            return epoch != epochs

        return on_epoch

    def _train(self, trained: TrainedModel, rows: pd.DataFrame, on_epoch: OnEpoch) -> None:
        model, scorer = trained.model, trained.scorer
        if isinstance(model, Ensemble):
            model.fit_members(self, rows)
        else:
            fit_with(model, on_epoch)
        # An extreme penalty leaves scores of 0, as surely as a large learning rate leaves NaN.
        changed = model.config.model_dump(exclude_defaults=True)
        if model.task != "ranking" or "regularization" not in changed:
            return
        users = np.arange(min(PROBED_USERS, model.data.n_users))  # numbered by hash, so a sample
        queries = scorer.queries(users)
        if (top_lists(scorer, queries, 1).fallback & scorer.is_personal(queries)).mean() > 0.5:
            raise TrainingError(
                f"{trained.name} gives most users a score of 0 for every new item, so its lists "
                "would be the fallback's. Set regularization nearer to its default."
            )
