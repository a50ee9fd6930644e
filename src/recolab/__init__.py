"""Which recommender should I ship for this data, and can I prove it?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recolab import environment
from recolab.errors import FallbackWarning, InputError, RecolabError, TrainingError

if TYPE_CHECKING:
    from recolab.api import compare, estimate, load, policy, simulate
    from recolab.data.training_data import TrainingData
    from recolab.fitting import fit
    from recolab.ingest.reading import read
    from recolab.models.base import Model, Traits
    from recolab.models.config import Choice, Config, Span
    from recolab.models.queries import Queries

__all__ = [
    "Choice",
    "Config",
    "FallbackWarning",
    "InputError",
    "Model",
    "Queries",
    "RecolabError",
    "Span",
    "TrainingData",
    "TrainingError",
    "Traits",
    "compare",
    "estimate",
    "fit",
    "load",
    "policy",
    "read",
    "simulate",
]

# Loaded on first use, so that `import recolab` and `recolab --help` are instant.
_HOMES = {"read": "ingest.reading", "fit": "fitting"}
_HOMES |= dict.fromkeys(("load", "compare", "policy", "simulate", "estimate"), "api")
_HOMES |= {"TrainingData": "data.training_data", "Queries": "models.queries"}
_HOMES |= dict.fromkeys(("Model", "Traits"), "models.base")
_HOMES |= dict.fromkeys(("Config", "Span", "Choice"), "models.config")

environment.set_defaults()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recolab' has no attribute {name!r}")
    return getattr(import_module(f"recolab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
