"""Run one trial of a hyperparameter search on the validation rows.

A trial depends only on the earlier trials and the seed. So a search that is resumed or extended
gives the same trials as one that ran without a break.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from recolab.errors import RecolabError
from recolab.metrics.registry import Metric
from recolab.models.abilities import HasPenalty
from recolab.models.base import AnyModel
from recolab.models.config import Around, Choice, Config, Search
from recolab.training.progress import stopwatch
from recolab.training.trainer import Selection, Watch

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial

    Ranges = Mapping[str, BaseDistribution]

RANDOM_TRIALS = 5  # before the sampler learns from the results
UNPRUNED_TRIALS = 3
DIGITS = 3


@dataclass(frozen=True)
class Trial:
    settings: dict[str, Any]  # the changed hyperparameters; the first trial changes none
    state: str  # complete, pruned or failed
    seconds: float = 0
    selection: Selection = field(default_factory=Selection)
    reason: str = ""  # for a failure

    @classmethod
    def of(cls, saved: Mapping[str, Any]) -> "Trial":
        return cls(**{**saved, "selection": Selection(**saved["selection"])})

    def score(self, metric: Metric) -> float:
        return metric.sign * self.selection.validation[metric.name]


def best_of(trials: Sequence[Trial], metric: Metric) -> int | None:
    """Return the index of the best complete trial. A tie goes to the earlier."""
    complete = [number for number, trial in enumerate(trials) if trial.state == "complete"]
    return max(complete, key=lambda number: trials[number].score(metric), default=None)


def next_trial(
    model: AnyModel,
    search: Search,
    earlier: Sequence[Trial],
    metric: Metric,
    select: Callable[[Config, Watch], Selection],
) -> Trial:
    """Run the next trial. `model` is untrained, and has the search's starting values."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    config, ranges = model.config, _ranges(model, search)
    seed = int(np.random.SeedSequence([model.seed, len(earlier)]).generate_state(1)[0])
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS),
        # As in early stopping, the first epochs can be a plateau.
        pruner=optuna.pruners.MedianPruner(UNPRUNED_TRIALS, getattr(config, "patience", 0)),
    )
    defaults = _defaults(model, search)
    study.add_trials([_as_optuna_trial(trial, defaults, ranges, metric) for trial in earlier])
    asked = study.ask(dict(ranges))
    settings = {name: _rounded(value) for name, value in asked.params.items()} if earlier else {}
    if same := next((trial for trial in earlier if trial.settings == settings), None):
        return Trial(settings, same.state, 0, same.selection, same.reason)
    state = "complete"

    def watch(epoch: int, score: float) -> bool:
        nonlocal state
        asked.report(metric.sign * score, epoch)
        state = "pruned" if asked.should_prune() else state
        return state == "complete"

    with stopwatch() as elapsed:
        try:
            selection = select(config.model_copy(update=settings), watch)
        except RecolabError as error:
            return Trial(settings, "failed", round(elapsed(), 2), reason=str(error))
        return Trial(settings, state, round(elapsed(), 2), selection)


def _ranges(model: AnyModel, search: Search) -> "Ranges":
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    ranges: dict[str, BaseDistribution] = {}
    for name, among in search.items():
        if isinstance(among, Choice):
            ranges[name] = CategoricalDistribution(among.values)
        elif isinstance(among, Around):
            low, high = _penalty(model) / among.factor, _penalty(model) * among.factor
            ranges[name] = FloatDistribution(_rounded(low), _rounded(high), log=True)
        elif isinstance(among.low, int) and isinstance(among.high, int):
            ranges[name] = IntDistribution(among.low, among.high, log=among.low > 0)
        else:
            ranges[name] = FloatDistribution(among.low, among.high, log=among.low > 0)
    return ranges


def _penalty(model: AnyModel) -> float:
    return cast("HasPenalty", model).penalty


def _defaults(model: AnyModel, search: Search) -> dict[str, Any]:
    """Return the known default values, so that the sampler learns from the first trial too."""
    values = {
        name: _penalty(model) if isinstance(among, Around) else getattr(model.config, name)
        for name, among in search.items()
    }
    return {name: value for name, value in values.items() if value is not None}


def _as_optuna_trial(
    trial: Trial, defaults: dict[str, Any], ranges: "Ranges", metric: Metric
) -> "FrozenTrial":
    from optuna.trial import TrialState, create_trial

    settings, failed = trial.settings or defaults, trial.state == "failed"
    scores = {int(p["epoch"]): p[f"validation_{metric}"] for p in trial.selection.curve}
    return create_trial(
        # A failure counts as the worst result, or the sampler would keep trying similar values.
        state=TrialState.COMPLETE if trial.state == "complete" else TrialState.PRUNED,
        value=None if failed else trial.score(metric),
        params=settings,
        distributions={name: ranges[name] for name in settings},
        intermediate_values={epoch: metric.sign * score for epoch, score in scores.items()},
    )


def _rounded(value: Any) -> Any:
    """Round a sampled value before it is tried, so that tuned.yaml is both short and exact."""
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value
