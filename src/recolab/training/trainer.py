"""Train a model: validation chooses its epoch and half-life, and a refit on all rows uses them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.errors import InputError, TrainingError
from recolab.evaluation.protocol import Protocol
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import Metric
from recolab.models import registry
from recolab.models.abilities import Ensemble, HasVariants, ValidatesItself
from recolab.models.config import Config, DecayConfig, EpochConfig
from recolab.models.iterative import IterativeModel, OnEpoch, Resumes, fit_with
from recolab.ranking.lists import top_lists
from recolab.ranking.trained import Provenance, TrainedModel
from recolab.training import hold_outs
from recolab.training.answers import answering, estimates
from recolab.training.checkpoints import Checkpoints, Start
from recolab.training.decay import best_half_life
from recolab.training.hold_outs import HoldOut
from recolab.training.progress import Progress
from recolab.training.setup import untrained, with_item_columns

# Called with an epoch's number and its validation score. It returns whether to continue.
Watch = Callable[[int, float], bool]
PROBED_USERS = 100


@dataclass(frozen=True)
class Selection:
    """What validation chose, and the scores behind that choice."""

    epochs: int | None = None
    validation: dict[str, float] = field(default_factory=dict)  # the means over the windows
    curve: list[dict[str, float]] = field(default_factory=list)  # in the last window
    windows: list[float] = field(default_factory=list)  # the deciding metric in each, oldest first
    chosen: dict[str, Any] = field(default_factory=dict)  # settings, as a config's JSON has them
    # Each user's influence on the deciding metric in the last window, for paired comparisons.
    influences: list[float] = field(default_factory=list)
    # A checkpoint of the last window, if a refit can go on from its weights.
    start: Start | None = field(default=None, compare=False, repr=False)
    lessons: dict[str, Any] = field(default_factory=dict, repr=False)  # see `ValidatesItself`

    @classmethod
    def of_windows(cls, scores: list[dict[str, float]], metric: Metric) -> "Selection":
        table = pd.DataFrame(scores)
        means = {str(name): float(mean) for name, mean in table.mean().items()}
        return cls(validation=means, windows=table[metric.name].tolist())

    def error_against(self, other: "Selection") -> float:
        """Return the standard error of the gap between two scores on the same hold-out."""
        gaps = np.subtract(self.influences, other.influences)
        return float(np.sqrt(gaps.var(ddof=1) / len(gaps))) if len(gaps) > 1 else np.inf

    @property
    def summary(self) -> dict[str, Any]:
        """Return what a run's folder keeps, as JSON values."""
        left_out = "influences", "start", "lessons"
        return {name: value for name, value in vars(self).items() if name not in left_out}


@dataclass(frozen=True)
class Training:
    """Trains one model with one config. `fit`, the pipeline and ensembles all use it."""

    name: str
    config: Config
    dataset: Dataset
    protocol: Protocol
    seed: int
    progress: Progress = lambda phase, epoch, total: None

    def hold_outs(self, rows: pd.DataFrame) -> list[HoldOut]:
        """Cut validation rows as the test rows are cut. The list is empty if none is scored."""
        parts = hold_outs.labelled_cut(rows, self.dataset, self.protocol, self.seed)
        return hold_outs.windows(*parts, self.protocol)

    def having(self, settings: Mapping[str, Any]) -> "Training":
        return replace(self, config=self.config.having(settings))

    def settings_for(self, windows: Sequence[HoldOut]) -> dict[str, Any]:
        """Choose the model's variant, and then its half-life."""
        variant = self._tried(windows[-1]).chosen
        return variant | self.having(variant).half_life_for(windows)

    def variants(self, rows: pd.DataFrame) -> Sequence[dict[str, Any]]:
        """Return the variants on these rows, or none if there is nothing to choose."""
        if not issubclass(registry.model_class(self.name), HasVariants):
            return []
        variants = cast("HasVariants", self.untrained(rows).model).variants()
        return variants if len(variants) > 1 else []

    def best_variant(self, variants: Sequence[dict[str, Any]], held: HoldOut) -> Selection:
        """Validate each variant, and return the best one's selection, with it as `chosen`."""
        metric = self.protocol.metric
        tried = (replace(self.having(each).select(held), chosen=each) for each in variants)
        return max(tried, key=lambda one: metric.sign * one.validation[metric.name])

    def _tried(self, held: HoldOut, discovers: bool = False) -> Selection:
        """Return the best variant's selection, which is empty if there is nothing to choose."""
        if not (variants := self.variants(held.train)):
            return Selection()
        return self.best_variant(variants, held if discovers else replace(held, discovery=None))

    def half_life_for(self, windows: Sequence[HoldOut]) -> dict[str, Any]:
        """Choose the half-life, if the model has one and the user has not set it."""
        config = self.config
        if not (isinstance(config, DecayConfig) and self.dataset.has_dates) or config.half_life:
            return {}
        days = best_half_life(self.name, config, self.dataset, windows)
        return config.having({"half_life": days}).model_dump(mode="json", include={"half_life"})

    def choose(
        self, windows: Sequence[HoldOut], watch: Watch = lambda epoch, score: True
    ) -> Selection:
        """Stop early in the last window, and train up to that epoch before each earlier one."""
        if issubclass(registry.model_class(self.name), ValidatesItself):
            return self._validated_by_itself(windows)
        # Discovery lists for every variant cost less than training an iterative winner again.
        is_reusable = isinstance(self.config, EpochConfig) or windows[-1].discovery is None
        last = self._tried(windows[-1], discovers=is_reusable)
        chosen = last.chosen | (decay := self.having(last.chosen).half_life_for(windows))
        training, scores = self.having(chosen), []
        if decay or not (is_reusable and last.validation):
            last = training.select(windows[-1], watch)
        for held in windows[:-1]:
            trained = training.untrained(held.train, held)
            training._train(trained, held.train, training.until(last.epochs))
            scores.append(
                values_of(estimates(trained, held.evaluation)) | _discovered(trained, held)
            )
        means = Selection.of_windows([*scores, last.validation], self.protocol.metric)
        return replace(last, validation=means.validation, windows=means.windows, chosen=chosen)

    def _validated_by_itself(self, windows: Sequence[HoldOut]) -> Selection:
        rows = pd.concat([windows[-1].train, windows[-1].validation]).sort_index(kind="stable")
        model, metric = cast("ValidatesItself", self.untrained(rows).model), self.protocol.metric
        found, lessons = model.validate(self, rows, windows)
        means = Selection.of_windows(list(map(values_of, found)), metric)
        influences = found[-1][metric.name].influences.tolist()
        return replace(means, influences=influences, lessons=lessons)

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
        is_member, trained = trained is not None, trained or self.untrained(held.train, held)
        answer, metric = answering(trained, held.evaluation), self.protocol.metric
        deciding: list[Estimate] = []

        def validate() -> dict[str, float]:
            found = held.evaluation.estimates(answer())
            if np.isnan(found[metric.name].value):
                raise InputError("The validation rows have one label, and so no AUC. Use log_loss.")
            deciding.append(found[metric.name])
            return values_of(found)

        config = trained.model.config
        if not (isinstance(trained.model, IterativeModel) and isinstance(config, EpochConfig)):
            self._train(trained, held.train, lambda epoch, loss: True)
            values = validate() | _discovered(trained, held)
            return Selection(validation=values, influences=deciding[0].influences.tolist())
        scores: list[dict[str, float]] = []
        curve, planned = [], trained.model.planned_epochs
        resumes = isinstance(trained.model, Resumes) and not (is_member or config.epochs)
        new_rows = len(held.validation) / (len(held.train) + len(held.validation))
        checkpoints = Checkpoints(new_rows, planned)

        def chosen() -> int:
            values = [metric.sign * score[metric.name] for score in scores]
            return len(values) if config.epochs else 1 + int(np.argmax(values))

        def on_epoch(epoch: int, loss: float) -> bool:
            scores.append(validate())
            if chosen() == len(scores) and epoch >= (config.epochs or 0):
                scores[-1] |= _discovered(trained, held)
            if resumes:
                checkpoints.add(trained, epoch, chosen())
            curve.append(
                {"epoch": epoch, "loss": loss, f"validation_{metric}": scores[-1][metric.name]}
            )
            self.progress("validating", epoch, planned)
            # Pruning after the last epoch would save no work.
            more = config.goes_on(epoch, chosen()) and epoch < planned
            return more and watch(epoch, scores[-1][metric.name])

        self._train(trained, held.train, on_epoch)
        best, start = chosen() - 1, checkpoints.start(chosen())
        influences = deciding[best].influences.tolist()
        return Selection(best + 1, scores[best], curve, influences=influences, start=start)

    def fit(
        self,
        rows: pd.DataFrame,
        epochs: int | None,
        start: Start | None = None,
        lessons: Mapping[str, Any] | None = None,
    ) -> TrainedModel:
        """Train on `rows` along the same schedule as `select`, and stop after `epochs`.

        Given the `start` that `select` kept, go on from its weights for fewer epochs, if they fit.
        Given the `lessons` that `choose` drew from these rows, do not learn them again.
        """
        trained = self.untrained(rows)
        if lessons:
            cast("ValidatesItself", trained.model).refit(self, lessons)
        elif start and start.resumed_by(trained):
            self._train(trained, rows, self.until(start.epochs))
            # Promotion trains from the start, and must train for as long as this model did.
            most = cast("EpochConfig", self.config).planned_epochs
            epochs = min(start.earlier_epochs + start.epochs, most)
        else:
            self._train(trained, rows, self.until(epochs))
        provenance = Provenance(
            epochs,
            self.dataset.simulated,
            anonymous=self.dataset.is_anonymous,
            fallback_half_life=self.protocol.fallback_half_life,
        )
        trained = with_item_columns(trained, self.dataset)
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


def values_of(found: Mapping[str, Estimate]) -> dict[str, float]:
    return {name: estimate.value for name, estimate in found.items()}


def _discovered(trained: TrainedModel, held: HoldOut) -> dict[str, float]:
    if (discovery := held.discovery) is None:
        return {}
    return values_of(discovery.discovery_estimates(answering(trained, discovery)()))
