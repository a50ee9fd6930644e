"""Train a model: early stopping chooses the epoch, and a refit on all rows stops there."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import rich.progress
from rich.console import Console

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
from recolab.training.setup import untrained

# Called with an epoch's number and its validation score. It returns whether to continue.
Watch = Callable[[int, float], bool]
PROBED_USERS = 100
# Called with the phase, the epoch that has ended, and the phase's maximum number of epochs.
Progress = Callable[[str, int, int], None]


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
        keys = ["user", *(protocol.context if protocol.task == "ranking" else ())]
        requests = rows.groupby(keys, sort=False, dropna=False).ngroup()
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
            # Pruning after the last epoch would save no work.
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


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    console = Console(stderr=True)
    with rich.progress.Progress(
        rich.progress.TextColumn("  {task.description}"),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        row = bar.add_task(f"{label}: starting", total=None)
        yield lambda phase, epoch, total: bar.update(
            row, description=f"{label}: {phase}", completed=epoch, total=total
        )


@contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Yield a timer in seconds. It omits numba's compiling, which only the first model pays."""
    from numba.core.event import TimingListener, install_listener

    with install_listener("numba:compiler_lock", compiling := TimingListener()):
        started = time.perf_counter()
        yield lambda: time.perf_counter() - started - (compiling.duration if compiling.done else 0)
