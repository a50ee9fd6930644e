"""Distributions over slates, one for each asker.

A chance is always that of one item in one place, whatever fills the others: it is what a click
there must be divided by. Item -1 pads a slate that runs out, and a score of -inf is never shown.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from recolab.kernels.places import place_chances
from recolab.kernels.top_k import top_k
from recolab.types import Bools, Floats, Ints

# Draws anew the scores of these items, for each of these askers, who may repeat.
Sampler = Callable[[Ints, Ints, Generator], Floats]
SAMPLED_CELLS = 2**22  # at a time


def best(scores: Floats, k: int) -> Ints:
    """Ties fall as they do in `recommend`."""
    none_seen = np.zeros(len(scores) + 1, np.int64), np.empty(0, np.int32)
    return top_k(np.require(scores, np.float32, ["C", "W"]), *none_seen, k)


class Lottery(ABC):
    @abstractmethod
    def draw(self, k: int, rng: Generator) -> Ints:
        """Askers x places."""

    @abstractmethod
    def choose(self, k: int, rng: Generator) -> tuple[Ints, Floats]:
        """A draw, and the chance that each of its choices had."""

    @abstractmethod
    def chances(self, k: int, rng: Generator) -> Floats:
        """Askers x places x items."""


@dataclass
class Ranked(Lottery):
    """The best items in order or, with a chance of `epsilon`, a whole slate at random."""

    scores: Floats
    epsilon: float = 0

    def draw(self, k: int, rng: Generator) -> Ints:
        slates, lucky = best(self.scores, k), rng.random(len(self.scores)) < self.epsilon
        allowed = self.scores[lucky] > -np.inf
        slates[lucky] = best(np.where(allowed, rng.random(allowed.shape), -np.inf), k)
        return slates

    def choose(self, k: int, rng: Generator) -> tuple[Ints, Floats]:
        slates = self.draw(k, rng)
        by_merit = (1 - self.epsilon) * (slates == best(self.scores, k))
        return slates, by_merit + self._by_luck[:, None]

    def chances(self, k: int, rng: Generator) -> Floats:
        slates = best(self.scores, k)
        filled, allowed = slates[:, :, None] >= 0, self.scores[:, None] > -np.inf
        chances = (filled & allowed) * self._by_luck[:, None, None]
        askers, places = np.nonzero(slates >= 0)
        chances[askers, places, slates[askers, places]] += 1 - self.epsilon
        return chances

    @property
    def _by_luck(self) -> Floats:
        return np.asarray(self.epsilon / np.maximum((self.scores > -np.inf).sum(axis=1), 1))


@dataclass
class PlackettLuce(Lottery):
    """Each place is filled by a softmax over the items that are left."""

    logits: Floats

    def draw(self, k: int, rng: Generator) -> Ints:
        return best(self.logits + rng.gumbel(size=self.logits.shape), k)

    def choose(self, k: int, rng: Generator) -> tuple[Ints, Floats]:
        slates, logits = self.draw(k, rng), self.logits.astype(np.float64)
        # The chosen move to the front, since each item whose chance is wanted costs k².
        askers, places = np.nonzero(slates >= 0)
        front = np.full(slates.shape, -np.inf)
        front[askers, places] = logits[askers, slates[askers, places]]
        logits[askers, slates[askers, places]] = -np.inf
        chances = place_chances(np.hstack([front, logits]), k, k)
        return slates, np.diagonal(chances, axis1=1, axis2=2)

    def chances(self, k: int, rng: Generator) -> Floats:
        return place_chances(self.logits.astype(np.float64), k, self.logits.shape[1])


@dataclass
class Sampled(Lottery):
    """The best items by one draw of their scores.

    A chance is a share of `draws` such slates. The one that is shown is among them, so its shares
    are never 0, and are exact given that it was to be one of these.
    """

    sample: Sampler
    allowed: Bools
    draws: int

    def draw(self, k: int, rng: Generator) -> Ints:
        askers, items = map(np.arange, self.allowed.shape)
        return best(np.where(self.allowed, self.sample(askers, items, rng), -np.inf), k)

    def choose(self, k: int, rng: Generator) -> tuple[Ints, Floats]:
        slates = np.empty((len(self.allowed), k), np.int32)
        chances = np.empty(slates.shape)
        for asker in range(len(slates)):
            many = self._many(asker, k, rng)
            slates[asker] = many[rng.integers(len(many))]
            chances[asker] = (many == slates[asker]).mean(axis=0)
        return slates, chances

    def chances(self, k: int, rng: Generator) -> Floats:
        n_askers, n_items = self.allowed.shape
        counts = np.zeros((n_askers, k, n_items + 1))  # the last is for -1
        for asker in range(n_askers):
            np.add.at(counts[asker], (np.arange(k), self._many(asker, k, rng)), 1)
        return counts[:, :, :-1] / self.draws

    def _many(self, asker: int, k: int, rng: Generator) -> Ints:
        items = np.flatnonzero(self.allowed[asker])
        parts = np.array_split(
            np.full(self.draws, asker), 1 + self.draws * len(items) // SAMPLED_CELLS
        )
        columns = np.vstack([best(self.sample(part, items, rng), k) for part in parts])
        return np.append(items, -1)[columns]
