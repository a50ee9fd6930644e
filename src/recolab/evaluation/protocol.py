"""The evaluation protocol that all the models of a task share, and an evaluation's result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from recolab.data.backtest import Backtest
from recolab.data.dataset import Dataset
from recolab.data.durations import DAY
from recolab.data.splits import HELD_OUT_FRACTION
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import DEFAULT_K, Metric, deciding_metric
from recolab.types import Scenario, SplitName, Task

_SAVED = (
    "allow_seen",
    "fraction",
    "context",
    "seed",
    "scenario",
    "has_sessions",
    "fallback_half_life",
)


@dataclass(frozen=True)
class Protocol:
    """How rows are held out and scored, for the test and for every validation hold-out."""

    task: Task
    allow_seen: bool = False
    k: int = DEFAULT_K
    wanted_metric: Metric | None = None
    split: SplitName | None = None  # None is the literature's for such data
    fraction: float = HELD_OUT_FRACTION
    context: Sequence[str] = ()  # the columns that distinguish one user's requests
    seed: int = 0  # for sampling the validation users, if there are too many
    scenario: Scenario = "for-you"
    backtest: Backtest | None = None  # the windows of the `time` split, if the log has dates
    has_sessions: bool = False  # the events of a basket follow one another
    fallback_half_life: float | None = None  # in days, where the fallback is `trending`

    @classmethod
    def on(cls, dataset: Dataset, task: Task, split: SplitName | None, seed: int) -> Self:
        context, has_sessions = dataset.context_columns, dataset.has_sessions
        return cls(task, split=split, context=context, seed=seed, has_sessions=has_sessions)

    @classmethod
    def of(cls, facts: dict[str, Any], task: Task, k: int, metric: Metric | None) -> Self:
        """Read a split.json."""
        backtest = facts["backtest"] and Backtest.of(facts["backtest"])
        rules = {name: facts[name] for name in _SAVED}
        return cls(task, k=k, wanted_metric=metric, split=facts["name"], backtest=backtest, **rules)

    @property
    def facts(self) -> dict[str, Any]:
        """Return the entries of a split.json that `of` reads."""
        backtest = self.backtest and self.backtest.facts
        return {"name": self.split, "backtest": backtest} | {n: getattr(self, n) for n in _SAVED}

    @property
    def discovery(self) -> "Protocol | None":
        """Where repeats are scored, the protocol of a second list, which has new items alone."""
        if self.task != "ranking" or not self.allow_seen or self.scenario == "related":
            return None
        return replace(self, allow_seen=False, wanted_metric=None)

    def for_lists(self, k: int) -> Self:
        """Return the protocol that scores lists of `k` items on the same rows, in any task."""
        return replace(self, task="ranking", k=k, wanted_metric=None)

    def horizon_in_days(self, times: pd.Series) -> float:
        """Return the length of a window or, with no backtest, a tenth of these times' span."""
        horizon = self.backtest.horizon if self.backtest else (times.max() - times.min()) / 10
        return float(horizon / DAY or 1)

    @property
    def metric(self) -> Metric:
        """The metric for early stopping and for choosing a model."""
        return self.wanted_metric or deciding_metric(self.task, k=self.k)

    @property
    def new_items(self) -> bool:
        """Whether the held-out items are cold, and are ranked among themselves."""
        return self.split == "new-items"


@dataclass(frozen=True)
class EvaluationResult:
    estimates: dict[str, Estimate]
    figures: dict[str, float]  # the metrics that have no confidence interval
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # diagnostics, by name
