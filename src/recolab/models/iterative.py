"""Models that learn in epochs."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from recolab.errors import TrainingError
from recolab.models.base import AnyModel, Model
from recolab.models.config import Config, EpochConfig
from recolab.types import Ints

# Losses are means over standardised targets, so a sound one is of the order of 1.
DIVERGED_LOSS = 1e3

# This is called with an epoch's number and loss, and returns whether to continue.
OnEpoch = Callable[[int, float], bool]
E = TypeVar("E", bound=EpochConfig)


class IterativeModel(Model[E]):
    """A model that can score after each epoch, and so gets early stopping."""

    derived: ClassVar[tuple[str, ...]] = ()  # the cached properties to clear after each epoch

    @abstractmethod
    def train(self) -> Iterator[float]:
        """Run the planned epochs, yielding the loss of each."""

    @property
    def planned_epochs(self) -> int:
        """Return the most epochs that `train` runs."""
        return self.config.planned_epochs

    def finish(self) -> None:
        """Compute whatever is needed only after the last epoch, wherever training stopped."""

    def fit(self, on_epoch: OnEpoch = lambda epoch, loss: True) -> None:
        for epoch, loss in enumerate(self.train(), start=1):
            if not loss < DIVERGED_LOSS:
                raise divergence(self.config, f"in epoch {epoch} (loss {loss:.3g})")
            self.forget_derived()
            if not on_epoch(epoch, loss):
                break
        self.finish()
        if not all(np.isfinite(array).all() for array in self.arrays().values()):
            raise divergence(self.config, "in its last steps")

    def forget_derived(self) -> None:
        for name in self.derived:
            vars(self).pop(name, None)


@runtime_checkable
class Resumes(Protocol):
    """A model that can go on from another's weights. A shallow copy of it keeps one epoch's."""

    def resume(self, former: Self, users: Ints, items: Ints) -> bool:
        """Take the weights of a model of some of the rows, and return whether they fit.

        `users` and `items` hold the number that each has in `former`, or -1.
        """


def fit_with(model: AnyModel, on_epoch: OnEpoch) -> None:
    """Fit any model. Only an iterative one calls `on_epoch`."""
    if isinstance(model, IterativeModel):
        model.fit(on_epoch)
    else:
        model.fit()


def divergence_cure(config: Config) -> str:
    """Return which hyperparameter to change if training diverges, or "" if there is none."""
    if "learning_rate" in (fields := type(config).model_fields):
        return "Lower learning_rate."
    return "Set regularization nearer to its default." if "regularization" in fields else ""


def divergence(config: Config, when: str) -> TrainingError:
    return TrainingError(f"Training diverged {when}. {divergence_cure(config)}".strip())
