"""The metrics' names, and whether higher or lower is better."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recolab.errors import InputError
from recolab.metrics.click import QUALITY
from recolab.metrics.ranking import ACCURACY, REVENUE
from recolab.metrics.rating import ERRORS
from recolab.schema import suggest
from recolab.types import Task

OF_LISTS = (*ACCURACY, REVENUE)
CHOICES: dict[Task, tuple[str, ...]] = {"rating": ERRORS, "ranking": OF_LISTS, "click": QUALITY}
BUILT_IN = [*ERRORS, *OF_LISTS, *QUALITY]
DEFAULT_K, LARGEST_K = 10, 1000


@dataclass(frozen=True)
class Metric:
    """The metric for early stopping and for choosing the model."""

    name: str
    higher_is_better: bool = True
    function: Callable[..., Any] | None = None  # if it is the user's own

    def __str__(self) -> str:
        return self.name

    @property
    def sign(self) -> int:
        """1 or -1, so that a value times the sign is higher when it is better."""
        return 1 if self.higher_is_better else -1


def at(name: str, k: int) -> str:
    """Name a metric at a cut-off. MLflow refuses the usual "@"."""
    return f"{name}_at_{k}"


def deciding_metric(task: Task, wanted: str | None = None, k: int = DEFAULT_K) -> Metric:
    """Return the built-in metric `wanted` if it suits the task, or else the task's default."""
    name = CHOICES[task][0]
    if wanted:
        base, *cutoff = re.split("_at_|@", wanted.lower(), maxsplit=1)
        if base not in BUILT_IN:
            advice = f"{suggest(base, BUILT_IN)} Your own is named as in mine.py:margin."
            raise InputError(f"There is no metric {wanted!r} to choose by. {advice}")
        if cutoff not in ([], [str(k)]):
            raise InputError(f"The metric {wanted} does not match k = {k}. Pass --k {cutoff[0]}.")
        name = base if base in CHOICES[task] else name
    return Metric(at(name, k) if task == "ranking" else name, name not in (*ERRORS, "log_loss"))
