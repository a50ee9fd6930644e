"""The types of event that a model learned from, such as view, cart and purchase."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recolab.types import Bools, Floats, Ints


@dataclass(frozen=True)
class EventTypes:
    """Each type's number is its place in `weights`. A log without types has none."""

    weights: dict[str, float] = field(default_factory=dict)
    targets: list[str] = field(default_factory=list)  # only these are scored, and make an item seen

    def __bool__(self) -> bool:
        return bool(self.weights)

    def numbers(self, names: Iterable[str | None]) -> Ints:
        """Number these events. One with no name is the strongest target, and an unknown one -1."""
        codes, distinct = pd.factorize(pd.Series(names))
        strongest = max(self.targets, key=self.weights.__getitem__)  # last, for the code -1
        given = pd.Index([*(name.strip().lower() for name in distinct), strongest])
        return pd.Index(list(self.weights)).get_indexer(given).astype(np.int16)[codes]

    def weigh(self, numbers: Ints) -> Floats:
        return np.array(list(self.weights.values()), np.float32)[numbers]

    def are_targets(self, numbers: Ints) -> Bools:
        return np.isin(list(self.weights), self.targets)[numbers]
