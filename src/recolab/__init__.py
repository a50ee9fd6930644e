"""Which recommender should I ship for this data, and can I prove it?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recolab import environment
from recolab.errors import FallbackWarning, InputError, RecolabError, TrainingError

if TYPE_CHECKING:
    from recolab.api import compare, estimate, load, policy, simulate
    from recolab.fitting import fit
    from recolab.ingest.reading import read

__all__ = [
    "FallbackWarning",
    "InputError",
    "RecolabError",
    "TrainingError",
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

environment.set_defaults()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recolab' has no attribute {name!r}")
    return getattr(import_module(f"recolab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
