"""The trainer of every network. Keras gives each step's gradients, and kernels apply AdamW."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from recolab.kernels import adam
from recolab.models.neural.network import Network
from recolab.models.neural.tables import Inputs, Lookup, looked_up
from recolab.types import Floats, Ints

Weights = dict[str, Floats]  # by table


class Penalty(NamedTuple):
    """What a table adds to a step's loss, as multiples of its weights' squares."""

    per_use: float = 0  # each time that a batch looks a row up
    per_row: Floats | float = 0  # whether or not it does
    per_column: Floats | float = 1  # which scales `per_row`


class AdamW:
    """AdamW in epochs of `n_steps`. Within one, a row is current only once it has been `read`."""

    def __init__(
        self,
        weights: Weights,
        penalties: Mapping[str, Penalty],
        learning_rate: float,
        weight_decay: float,
        n_steps: int,
    ) -> None:
        self.weights, self.learning_rate, self.n_steps = weights, learning_rate, n_steps
        self._tables, self._slopes = {}, {}
        for name, table in weights.items():
            (n_rows, width), penalty = table.shape, penalties.get(name, Penalty())
            state, clocks = (
                np.zeros((n_rows, 3, width), np.float32),
                np.zeros((n_rows, 2), np.int32),
            )
            self._tables[name] = table, state, clocks
            self._slopes[name] = (
                np.float32(2 * penalty.per_use),
                np.full(n_rows, 2 * penalty.per_row, np.float32),
                np.full(width, penalty.per_column, np.float32),
            )
        first, second = float(adam.FIRST_DECAY), float(adam.SECOND_DECAY)
        kept = max(1 - learning_rate * weight_decay, 0)
        self._decays = np.array([kept, first, second, first / math.sqrt(second)])
        fades = self._decays ** np.arange(n_steps + 1)[:, None]
        self._fades = np.where(fades < adam.FLOOR, 0, fades).astype(np.float32)
        self._begin(0)

    def _begin(self, epoch: int) -> None:
        self._epoch, self._now = epoch, 0
        _, first, second, both = self._decays
        steps = epoch * self.n_steps + np.arange(1, self.n_steps + 1)
        rates = self.learning_rate * np.sqrt(1 - second**steps) / (1 - first**steps)
        tails = list(accumulate(rates[::-1], lambda later, rate: both * (rate + later), initial=0))
        self._rates, self._tails = rates.astype(np.float32), np.array(tails[::-1], np.float32)

    def read(self, table: str, rows: Ints) -> None:
        adam.catch_up(*self._tables[table], rows, self._now, self._fades, self._tails)

    def step(self, lookups: list[Lookup], gradients: list[Floats]) -> None:
        """Take one step, given the gradient of each lookup's vectors."""
        rate, kept = self._rates[self._now], self._fades[1, 0]
        self._now += 1
        for (name, _, offsets, rows, values), gradient in zip(lookups, gradients, strict=True):
            table, state, _ = self._tables[name]
            flat = gradient.reshape(-1, table.shape[1])
            flat.flags.writeable = False  # as some of TensorFlow's are, so that one kernel serves
            adam.add_gradients(table, state, offsets, rows, values, flat, self._slopes[name][0])
        for name, _, _, rows, _ in lookups:
            slopes = self._slopes[name][1:]
            adam.take_step(*self._tables[name], rows, self._now, rate, kept, *slopes)

    def end_epoch(self) -> None:
        """Make every row current."""
        for name, (table, _, clocks) in self._tables.items():
            self.read(name, np.arange(len(table), dtype=np.int32))
            clocks -= self.n_steps
        self._begin(self._epoch + 1)


@dataclass(frozen=True)
class Trainer:
    network: Network
    optimizer: AdamW
    inputs: Callable[[Ints], Inputs]  # of the examples with these numbers
    n_examples: int
    batch_size: int
    xla: bool

    def epochs(
        self, rng: np.random.Generator, average: Weights, averaging: float, n_averaged: int
    ) -> Iterator[tuple[float, Weights]]:
        """Yield each epoch's loss, and new arrays of the weights to score with, without end.

        Those are a running average of the weights at each epoch's end, in which the first
        `average` stands for `n_averaged` epochs. It removes the noise of the last steps as a
        decaying learning rate would, but at every epoch, so training can stop after any of them.
        """
        while True:
            loss, past = self._epoch(rng), min(averaging, n_averaged / (n_averaged + 2))
            average = {
                n: _mixed(average[n], live, past) for n, live in self.optimizer.weights.items()
            }
            n_averaged += 1
            yield loss, average

    def _epoch(self, rng: np.random.Generator) -> float:
        # All batches have one size, so the last is filled up from the start of the order.
        shape = self.optimizer.n_steps, self.batch_size
        losses = [self.step(batch) for batch in np.resize(rng.permutation(self.n_examples), shape)]
        self.optimizer.end_epoch()
        return sum(losses) / len(losses)

    def step(self, numbers: Ints) -> float:
        inputs = self.inputs(numbers)
        lookups = {name: given for name, given in inputs.items() if isinstance(given, Lookup)}
        for lookup in lookups.values():
            self.optimizer.read(lookup.table, lookup.rows)
        batch = looked_up(inputs, self.optimizer.weights)
        loss, *gradients = self.network.run("loss", batch, tuple(lookups), self.xla)
        self.optimizer.step(list(lookups.values()), gradients)
        return float(loss)


def _mixed(old: Floats, new: Floats, share_of_old: float) -> Floats:
    with np.errstate(all="ignore"):  # the model reports a divergence
        mixed = old - new
        mixed *= share_of_old
        mixed += new
    return mixed
