"""The rules that all the models of a task meet, and the result of evaluating one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from recolab.data.splits import HELD_OUT_FRACTION
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import DEFAULT_K, Metric, deciding_metric
from recolab.types import SplitName, Task


@dataclass(frozen=True)
class Protocol:
    """How rows are held out and scored: the test rows, and every hold-out before them."""

    task: Task
    allow_seen: bool = False
    k: int = DEFAULT_K
    wanted_metric: Metric | None = None
    split: SplitName | None = None  # None is the default for the data
    fraction: float = HELD_OUT_FRACTION
    context: Sequence[str] = ()  # the columns that tell one request of a user's from another
    seed: int = 0  # draws the users that validation scores, where there are too many

    @property
    def metric(self) -> Metric:
        """The metric that stops training and chooses a model."""
        return self.wanted_metric or deciding_metric(self.task, k=self.k)

    @property
    def new_items(self) -> bool:
        """Whether the held-out items are cold, and are ranked among themselves."""
        return self.split == "new-items"


@dataclass(frozen=True)
class EvaluationResult:
    estimates: dict[str, Estimate]
    figures: dict[str, float]  # those that come without a confidence interval
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # diagnostics, by name
