"""Finds a built-in or plug-in model by its name, and checks its hyperparameters."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, cast

from recolab.errors import InputError
from recolab.models import plugins
from recolab.models.abilities import LoadsLibraries, traits_of
from recolab.models.base import AnyModel, Traits
from recolab.models.config import Config
from recolab.schema import suggest
from recolab.types import TASKS, Scenario, Task

# The built-in models, as import paths, so that a run's cache depends only on those that it trains.
MODELS = {
    "popular": "recolab.models.popular:Popular",
    "trending": "recolab.models.popular:Trending",
    "repeat": "recolab.models.popular:Repeat",
    "covisit": "recolab.models.covisit:Covisit",
    "bias": "recolab.models.bias:Bias",
    "user-knn": "recolab.models.knn:UserKNN",
    "item-knn": "recolab.models.knn:ItemKNN",
    "svd": "recolab.models.svd:SVD",
    "mf": "recolab.models.mf:MatrixFactorisation",
    "als": "recolab.models.als:ALS",
    "pmf": "recolab.models.pmf:PMF",
    "bpmf": "recolab.models.bpmf:BPMF",
    "bpr": "recolab.models.bpr:BPR",
    "ials": "recolab.models.ials:IALS",
    "ease": "recolab.models.ease:EASE",
    "graph": "recolab.models.graph:Graph",
    "fm": "recolab.models.fm:FactorisationMachine",
    "bfm": "recolab.models.bfm:BayesianFM",
    "content": "recolab.models.content:Content",
    "autorec": "recolab.models.neural.autorec:AutoRec",
    "deepfm": "recolab.models.neural.deepfm:DeepFM",
    "neumf": "recolab.models.neural.neumf:NeuMF",
    "caser": "recolab.models.neural.caser:Caser",
    "sasrec": "recolab.models.neural.sasrec:SASRec",
    "blend": "recolab.ensembles.blend:Blend",
    "ranker": "recolab.ensembles.ranker.model:Ranker",
}
BASELINES: dict[Task, str] = {"rating": "bias", "ranking": "popular", "click": "popular"}
BASELINE_NAMES = ("bias", "popular", "trending", "repeat", "covisit")
DEFAULTS: dict[Task, tuple[str, ...]] = {
    "rating": ("bias", "item-knn", "mf", "bpmf", "autorec", "deepfm"),
    "ranking": (
        *("popular", "covisit", "ials", "ease", "graph", "content", "ranker"),
        *("autorec", "deepfm", "neumf", "caser"),
    ),
    "click": ("popular", "fm", "deepfm", "neumf"),
}

# One ablation tells what the attributes bought, so these defaults are spared a second training.
WITHOUT_ABLATION: dict[Task, tuple[str, ...]] = {
    "rating": ("deepfm",),
    "ranking": ("neumf",),
    "click": ("deepfm", "neumf"),
}


@dataclass(frozen=True)
class Situation:
    """What the data has, and how its lists are used. These decide which models can run."""

    has_ratings: bool
    has_order: bool
    has_dates: bool
    has_attributes: bool
    lists_own_items: bool  # seen items are allowed, or an event such as a view leaves one unseen
    scenario: Scenario = "for-you"


def baselines(task: Task, situation: Situation) -> list[str]:
    """Return the baselines, which join every comparison of this task."""
    if task != "ranking":
        return [BASELINES[task]]
    names = ["popular", "trending", "repeat"]
    if situation.scenario != "for-you":
        names.append("covisit")
    return [name for name in names if not skip_reason(name, task, situation)]


def model_class(name: str) -> type[AnyModel]:
    if not isinstance(name, str):
        raise InputError('The model\'s name comes first, as in fit("mf", data).')
    if name in MODELS:
        module, _, attribute = MODELS[name].partition(":")
        return cast("type[AnyModel]", getattr(import_module(module), attribute))
    if name not in plugins.installed():
        raise InputError(f"There is no model {name!r}. {suggest(name, names())}")
    return plugins.model_class(name)


def names() -> list[str]:
    """Return the built-in names and then the plug-ins' names, without importing any model."""
    valid = (name for name in plugins.installed() if not plugins.name_problem(name))
    return list(dict.fromkeys([*MODELS, *valid]))


@cache
def usable() -> tuple[str, ...]:
    """Return the names of all the models that work, and log why any plug-in does not."""
    found = list(MODELS)
    for name in plugins.installed():
        try:
            if name in MODELS:
                raise plugins.refusal(name, "a built-in model has that name, and is used instead")
            plugins.model_class(name)
            found.append(name)
        except InputError as error:
            logging.getLogger(__name__).warning(error)
    return tuple(found)


def is_network(name: str) -> bool:
    return MODELS.get(name, "").startswith("recolab.models.neural.")


def traits(name: str) -> Traits:
    return model_class(name).traits


def modules(name: str, config: Config) -> tuple[str, ...]:
    """Return the modules that define this model and, if it is an ensemble, its members."""
    return tuple(model_class(each).__module__ for each in _with_members(name, config))


def packages(name: str, config: Config) -> dict[str, str]:
    """Return the package and version of each plug-in among this model and its members."""
    own = (each for each in _with_members(name, config) if each not in MODELS)
    return {each: plugins.package_of(each) for each in own}


def _with_members(name: str, config: Config) -> tuple[str, ...]:
    return name, *traits_of(model_class(name), config).members


def load_libraries(name: str) -> None:
    if issubclass(model := model_class(name), LoadsLibraries):
        model.load_libraries()


def configure(name: str, task: Task, settings: Mapping[str, Any]) -> Config:
    return model_class(name).configs[task].check(settings, name)


def skip_reason(name: str, task: Task, situation: Situation) -> str | None:
    """Return why a model cannot run on this task and data, or None if it can."""
    model = model_class(name)
    if task not in TASKS:
        raise InputError(f"There is no task {task!r}. {suggest(task, list(TASKS))}")
    if task not in model.configs:
        return f"it does {' and '.join(model.configs)} only"
    if (model.traits.needs_ratings or task == "rating") and not situation.has_ratings:
        return "it needs ratings, and this data has none (see --rating-col)"
    if model.traits.needs_order and not situation.has_order:
        return "it needs the order of events, and this data has no times (see --order file)"
    if model.traits.needs_attributes and not situation.has_attributes:
        return "it needs attributes, and this data has none (see --items and --users)"
    if model.traits.needs_dates and not situation.has_dates:
        return "it needs dates, and this data has none (see --time-col)"
    if model.traits.needs_seen and situation.scenario == "related":
        return "it lists a user's own items, and a request for related items has no user"
    if model.traits.needs_seen and not situation.lists_own_items:
        return "it lists items that a user already has (see --allow-seen)"
    return None
