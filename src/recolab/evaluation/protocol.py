"""The evaluation protocol that all the models of a task share, and an evaluation's result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from recolab.data.splits import HELD_OUT_FRACTION
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import DEFAULT_K, Metric, deciding_metric
from recolab.types import SplitName, Task


@dataclass(frozen=True)
class Protocol:
    """How rows are held out and scored, for the test and for every validation hold-out."""

    task: Task
    allow_seen: bool = False
    k: int = DEFAULT_K
    wanted_metric: Metric | None = None
    split: SplitName | None = None  # None is the default for the data
    fraction: float = HELD_OUT_FRACTION
    context: Sequence[str] = ()  # the columns that distinguish one user's requests
    seed: int = 0  # for sampling the validation users, if there are too many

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
