"""The interface of every model. Models see users and items as numbers, never as ids."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from recolab.data.training_data import TrainingData
from recolab.models.config import Config
from recolab.models.queries import Queries
from recolab.types import Array, Floats, Role, Task

C = TypeVar("C", bound=Config)


@dataclass(frozen=True)
class Traits:
    """What a model needs from the data, and whom it can serve."""

    needs_ratings: bool = False  # in ranking, it then orders items by predicted rating
    needs_order: bool = False
    needs_dates: bool = False
    needs_seen: bool = False  # it lists items that the user already has
    needs_attributes: bool = False
    uses_weights: bool = False  # without this, `data.weights` is None
    uses_propensities: bool = False  # `data.weights` then holds inverse propensities
    uses_times: bool = False  # it reads the times or baskets of the queries' histories
    uses_days: bool = False  # a prediction depends on the day that it is for
    learns_from: tuple[Role, ...] = ()  # whose features it uses, and so can score when cold
    compares_items: bool = False  # it reads `features.descriptions`, which are costly to keep
    serves_histories: tuple[Task, ...] = ()  # the tasks in which it serves an unknown user
    stochastic: bool = True  # another seed gives another model
    learns_from_hold_outs: bool = False  # so `fit` cuts them as a comparison would
    members: tuple[str, ...] = ()  # the models that an ensemble trains


class Model(ABC, Generic[C]):
    """A recommender algorithm. `abilities.py` lists the optional methods that it may add."""

    configs: ClassVar[Mapping[Task, type[Config]]] = {
        "ranking": Config
    }  # one for each task it does
    traits: ClassVar[Traits] = Traits()
    learned: ClassVar[tuple[str, ...]] = ()  # the array attributes that `fit` sets
    # Cached properties that are saved too, only because they would take a pass over all the rows.
    remembered: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: C, task: Task, data: TrainingData, seed: int) -> None:
        self.config = config
        self.task = task
        self.data = data
        self.seed = seed

    @abstractmethod
    def fit(self) -> None:
        """Learn from `self.data`."""

    @abstractmethod
    def score(self, queries: Queries) -> Floats:
        """Return a score for each query (rows) and each item (columns). Higher is better."""

    def arrays(self) -> dict[str, Array]:
        """Return all that was learned. With the data and the config, these rebuild the model."""
        arrays = {name: getattr(self, name) for name in self.learned}
        return arrays | {name: np.asarray(getattr(self, name)) for name in self.remembered}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """Set the model up from the result of `arrays`, instead of calling `fit`."""
        for name in self.learned:
            setattr(self, name, arrays[name])
        for name in set(self.remembered) & set(arrays):
            setattr(self, name, arrays[name] if arrays[name].ndim else arrays[name].item())


AnyModel = Model[Any]
