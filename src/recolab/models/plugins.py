"""Models that other packages register under the entry-point group `recolab.models`.

Reading the entry points imports none of those packages. Each is imported only when its model is
needed, so a slow or broken plug-in does not affect the others.
"""

import inspect
import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from recolab.errors import InputError
from recolab.models.base import AnyModel, Model, Traits
from recolab.models.config import Config
from recolab.types import TASKS

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "recolab.models"
# A name becomes a folder, an item of --models, and the part of a --set key before the first dot.
SAFE_NAME = re.compile(r"[a-z][a-z0-9_-]{0,63}")
RESERVED_NAMES = ("all", "split")  # as in `--models all`, and a run's folder TASK/split


@cache
def installed() -> dict[str, list["EntryPoint"]]:
    """Return the entry points by name. Several packages may have registered the same name."""
    from importlib.metadata import entry_points

    found: dict[str, list[EntryPoint]] = {}
    for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
        found.setdefault(point.name, []).append(point)
    return found


def package_of(name: str) -> str:
    """Return the name and the version of the package that registers this plug-in."""
    packages = (point.dist for point in installed()[name])
    return " and ".join(f"{package.name} {package.version}" for package in packages if package)


def refusal(name: str, cause: str) -> InputError:
    return InputError(f"The plug-in model {name!r}, from {package_of(name)}, is unusable: {cause}.")


def name_problem(name: str) -> str | None:
    """Return why a plug-in cannot be used under its name, or None if it can."""
    if not SAFE_NAME.fullmatch(name):
        return "a name starts with a letter, and has at most 64 of a-z, 0-9, _ and -"
    if name in RESERVED_NAMES:
        return "that name is reserved. Register it under another"
    if len(installed()[name]) > 1:
        return "that name is registered more than once. Keep only one of these packages"
    return None


@cache
def model_class(name: str) -> type[AnyModel]:
    """Import and check a plug-in's class."""
    if problem := name_problem(name):
        raise refusal(name, problem)
    (point,) = installed()[name]
    try:
        model: type[AnyModel] = point.load()
    except (Exception, SystemExit) as error:
        cause = f"importing {point.value} raised {type(error).__name__}: {error}"
        raise refusal(name, cause.rstrip(".")) from error
    if problem := _class_problem(model):
        raise refusal(name, f"{point.value} {problem}")
    return model


def _class_problem(model: Any) -> str | None:
    if not _is_subclass(model, Model):
        return "is not a subclass of recolab.Model"
    if inspect.isabstract(model):
        return f"does not define {' or '.join(sorted(model.__abstractmethods__))}"
    if not isinstance(model.traits, Traits):
        return "has `traits` that are not a recolab.Traits"
    if not isinstance(model.learned, tuple | list):
        return 'must have a tuple of names as `learned`, such as ("weights",)'
    configs = model.configs if isinstance(model.configs, Mapping) else {}
    if not configs or not all(t in TASKS and _is_subclass(c, Config) for t, c in configs.items()):
        return f"must have `configs` that map {' or '.join(TASKS)} to a subclass of recolab.Config"
    for config in configs.values():
        if required := [key for key, field in config.model_fields.items() if field.is_required()]:
            return f"has no default for the hyperparameter {required[0]}"
        if unknown := [key for key in config.search if key not in config.model_fields]:
            return f"has a search range for {unknown[0]}, which is not one of its hyperparameters"
    return None


def _is_subclass(value: object, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base)
