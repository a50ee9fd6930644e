"""Which of a config's names are the user's own, and what the leaderboard calls them."""

import inspect
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recolab.custom.functions import LENGTHS, Function, is_function, is_passed
from recolab.errors import InputError
from recolab.metrics.registry import BUILT_IN, Metric
from recolab.models import registry
from recolab.models.plugins import RESERVED_NAMES
from recolab.types import Task

# A leaderboard has columns of these names, so a metric cannot take one.
TAKEN_COLUMNS = re.compile(
    r"task|model|lead|p_value|p_holm|standing|chosen|incumbent|epochs?|loss|fit_seconds|run_id"
    r"|by|band|users|(validation|new|repeat|discovery|interval|feature|without)_.*|.*_(low|high|share)"
    r"|.*_at_\d+|log_likelihood|.*_removed"
)


def is_own(text: str) -> bool:
    """Say whether this names a function or a file. A registered name has no dot and no slash."""
    return bool(re.search(r"[./\\:]", text))


def check_model(text: str) -> None:
    if not is_function(text):
        raise InputError(
            f"{text} is not a model. Name a function as in mine.py:candidate. A table of lists "
            "has no validation score, so it can only be the incumbent (--incumbent)."
        )


def check_inside_project(references: Iterable[str]) -> None:
    """Whoever can reach a Prefect server can start its deployments, but not with any code."""
    project = Path.cwd().resolve()
    for reference in references:
        file = Path(reference.rpartition(":")[0]).expanduser().resolve()
        parts = file.relative_to(project).parts if file.is_relative_to(project) else ("..",)
        if any(part.startswith(".") or part == "site-packages" for part in parts):
            raise InputError(
                f"A deployment runs only the project's own code, and {reference} is not in "
                f"{project}, or is in a hidden folder or an installed library there."
            )


def entry_names(references: Iterable[str]) -> dict[str, str]:
    """Name each after its function or its file's stem. A name that is taken gains a prefix."""
    parts = {reference: _stem_and_name(reference) for reference in references}
    plain = [name.lower() for _, name in parts.values()]
    names: dict[str, str] = {}
    for reference, (stem, name) in parts.items():
        if name.lower() in (*registry.names(), *RESERVED_NAMES) or plain.count(name.lower()) > 1:
            name = f"{stem}-{name}"
        alike = sum(re.sub(r"-\d+$", "", other).lower() == name.lower() for other in names.values())
        names[reference] = f"{name}-{alike + 1}" if alike else name
    return names


def _stem_and_name(reference: str) -> tuple[str, str]:
    def safe(path: str) -> str:
        return re.sub(r"[^\w-]+", "-", Path(path).name.partition(".")[0]).strip("-")[:60] or "lists"

    if not is_function(reference):
        return "table", safe(reference)
    place, _, name = reference.rpartition(":")
    return "own" if is_passed(reference) else safe(place), name


def tasks_of(function: Function) -> tuple[Task, ...]:
    """A function of `pairs` predicts ratings or clicks. Any other makes lists."""
    required, has_length = function.required, bool(set(LENGTHS) & set(function.parameters))
    if required[1:2] == ["pairs"] or (
        len(required) == 2 and required[1] != "users" and not has_length
    ):
        return ("rating", "click")
    return ("ranking",)


def lists_call(function: Function, length: int, **offered: Any) -> tuple[Function, tuple[int, ...]]:
    """Return the function ready to call, and what follows `train` and `users` in the call.

    A parameter with a default, such as a half-life, is never mistaken for the length.
    """
    kinds = [each.kind for each in function.parameters.values()]
    if len(function.required) > 2 or inspect.Parameter.VAR_POSITIONAL in kinds:
        return function.offering(**offered), (length,)
    name = next((name for name in LENGTHS if name in function.parameters), "k")
    return function.offering(**offered, **{name: length}), ()


def own_metric(reference: str) -> Metric:
    name = (function := Function.of(reference)).name
    if name.lower() in BUILT_IN or TAKEN_COLUMNS.fullmatch(name):
        name = f"own_{name}_score"
    usual = getattr(getattr(function.target, "func", None), "higher_is_better", True)  # a partial's
    return Metric(name, bool(getattr(function.target, "higher_is_better", usual)), function)
