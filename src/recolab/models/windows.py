"""A posterior mean of factors, in bounded memory.

Keeping every draw of a Gibbs sampler would multiply the memory by the sweeps. The factors turn
slowly, so they are averaged within a few windows of sweeps, and the windows are laid side by side
as one wider factorisation.
"""

from collections.abc import Sequence

import numpy as np

from recolab.kernels.simd import padded
from recolab.models.config import EpochConfig
from recolab.models.factors import Factors
from recolab.types import Floats

LONGEST_BURN_IN = 20
WINDOWS, SHORTEST_WINDOW = 4, 12  # when all are full, they merge in twos

Draw = dict[str, Floats]


def burn_in(config: EpochConfig) -> int:
    """Short enough that early stopping cannot end within it."""
    return min(LONGEST_BURN_IN, config.planned_epochs // 10, config.patience)


class Windows:
    def __init__(self) -> None:
        self.sums: list[Draw] = []
        self.length = SHORTEST_WINDOW

    def add(self, draw: Draw) -> None:
        sums, draw = self.sums, draw | {"sweeps": np.array(1.0)}
        if len(sums) == WINDOWS and sums[-1]["sweeps"] == self.length:
            sums[:] = map(_plus, sums[::2], sums[1::2])
            self.length *= 2
        has_room = sums and sums[-1]["sweeps"] < self.length
        sums.append(_plus(sums.pop(), draw) if has_room else draw)

    @property
    def shares(self) -> Floats:
        """Each window's part of the sweeps."""
        counts = np.array([window["sweeps"] for window in self.sums])
        return np.array(counts / counts.sum())

    def means(self, name: str) -> Floats:
        """One for each window."""
        return np.array([window[name] / float(window["sweeps"]) for window in self.sums])


def side_by_side(windows: Sequence[Factors], shares: Floats, width: int, weighted: bool) -> Factors:
    """With one side's factors `weighted`, a score is the mean of the windows' scores."""
    parts = list(zip(shares.tolist(), windows, strict=True))
    factors = [(share if weighted else 1) * side.factors[:, :width] for share, side in parts]
    bias = sum(share * side.bias for share, side in parts)
    return Factors(padded(np.hstack(factors)), np.asarray(bias, np.float32))


def _plus(one: Draw, other: Draw) -> Draw:
    return {name: one[name] + other[name] for name in one}
