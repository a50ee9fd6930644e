"""Keep a few of a network's epochs, so that its refit repeats only the last ones on all the rows.

Going on from the chosen epoch itself would train past the point at which validation began to fall.
"""

import math
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

from recolab.models.iterative import Resumes
from recolab.ranking.trained import TrainedModel

# A refit repeats at least this share of the epochs: the second if many of its rows are new.
USUAL_SHARE, LONGER_SHARE, MANY_NEW_ROWS, FEWEST_EPOCHS = 0.25, 0.5, 0.03, 2


class Start(NamedTuple):
    """The model from whose weights a refit goes on, and for how many epochs."""

    trained: TrainedModel
    epochs: int
    earlier_epochs: int = 0  # those that the weights have behind them

    def resumed_by(self, other: TrainedModel) -> bool:
        """Give the weights to an untrained model, and return whether they fit it."""
        old = self.trained
        users = old.users.ids.get_indexer(other.users.ids)
        items = old.items.ids.get_indexer(other.items.ids)
        return cast("Resumes", other.model).resume(cast("Any", old.model), users, items)


@dataclass
class Checkpoints:
    new_rows: float  # the share of the refit's rows that this training lacks
    last_epoch: int  # that it may reach
    kept: dict[int, TrainedModel] = field(default_factory=dict)

    def add(self, trained: TrainedModel, epoch: int, best: int) -> None:
        """Keep epochs 1, 2, 3, 4, 6, 8, 12 and so on, for as long as a refit could need them."""
        if epoch // (epoch & -epoch) <= 3 or epoch == best == self.last_epoch:
            model: Any = copy(trained.model)
            model.forget_derived()
            self.kept[epoch] = replace(trained, model=model)
        later = range(self._first_for(epoch + 1), self._first_for(self.last_epoch - 1) + 1)
        needed = {self._first_for(best), *later}
        self.kept = {n: one for n, one in self.kept.items() if n in needed}

    def start(self, best: int) -> Start | None:
        if not (first := self._first_for(best)):
            return None
        return Start(self.kept[first], max(best - first, self._repeated(best)), first)

    def _repeated(self, best: int) -> int:
        share = LONGER_SHARE if self.new_rows > MANY_NEW_ROWS else USUAL_SHARE
        return min(max(math.ceil(best * share), FEWEST_EPOCHS), best)

    def _first_for(self, best: int) -> int:
        """Return the epoch to go on from. A training that was still improving loses none."""
        latest = best if best == self.last_epoch else best - self._repeated(best)
        return max((epoch for epoch in self.kept if epoch <= latest), default=0)
