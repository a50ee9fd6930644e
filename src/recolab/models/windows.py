"""A posterior mean of factors, in bounded memory.

Keeping every draw of a Gibbs sampler would multiply the memory by the sweeps. The factors rotate
only slowly, so they can be averaged within each of a few windows of sweeps. The windows' means are
then concatenated into one wider factorisation.
"""

from collections.abc import Sequence

import numpy as np

from recolab.kernels.simd import padded
from recolab.models.config import EpochConfig
from recolab.models.factors import Factors
from recolab.types import Floats

LONGEST_BURN_IN = 20
WINDOWS, SHORTEST_WINDOW = 4, 12  # when all are full, neighbours merge in pairs

Draw = dict[str, Floats]


def burn_in(config: EpochConfig) -> int:
    """Return the number of burn-in sweeps, which is too few for early stopping to end in them."""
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
        """Return each window's share of the sweeps."""
        counts = np.array([window["sweeps"] for window in self.sums])
        return np.array(counts / counts.sum())

    def means(self, name: str) -> Floats:
        """Return the mean of this parameter in each window."""
        return np.array([window[name] / float(window["sweeps"]) for window in self.sums])


def side_by_side(windows: Sequence[Factors], shares: Floats, width: int, weighted: bool) -> Factors:
    """Concatenate the windows. Weighting one side makes a score the mean of the windows' scores."""
    parts = list(zip(shares.tolist(), windows, strict=True))
    factors = [(share if weighted else 1) * side.factors[:, :width] for share, side in parts]
    bias = sum(share * side.bias for share, side in parts)
    return Factors(padded(np.hstack(factors)), np.asarray(bias, np.float32))


def _plus(one: Draw, other: Draw) -> Draw:
    return {name: one[name] + other[name] for name in one}
