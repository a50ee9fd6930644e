"""What the metrics are called, and which way is better."""

import re

from recolab.errors import InputError
from recolab.metrics.click import QUALITY
from recolab.metrics.ranking import ACCURACY
from recolab.metrics.rating import ERRORS
from recolab.schema import suggest
from recolab.types import Task

CHOICES: dict[Task, tuple[str, ...]] = {"rating": ERRORS, "ranking": ACCURACY, "click": QUALITY}
DEFAULT_K, LARGEST_K = 10, 1000


def at(name: str, k: int) -> str:
    """MLflow refuses the usual "@"."""
    return f"{name}_at_{k}"


def deciding_metric(task: Task, wanted: str | None = None, k: int = DEFAULT_K) -> str:
    """The metric that stops training and chooses the model: `wanted` if it suits the task."""
    name = CHOICES[task][0]
    if wanted:
        base, *cutoff = re.split("_at_|@", wanted.lower(), maxsplit=1)
        if base not in (known := [*ERRORS, *ACCURACY, *QUALITY]):
            raise InputError(f"There is no metric {wanted!r} to choose by. {suggest(base, known)}")
        if cutoff not in ([], [str(k)]):
            raise InputError(f"The metric {wanted} does not match k = {k}. Pass --k {cutoff[0]}.")
        name = base if base in CHOICES[task] else name
    return at(name, k) if task == "ranking" else name


def signed_score(metric: str, value: float) -> float:
    """Return the value with the sign that makes higher better."""
    return -value if metric in (*ERRORS, "log_loss") else value
