"""Probability distributions over slates, one for each request in a batch.

A probability here is always the marginal one of an item in a position, which is the propensity
of a click there. Item -1 pads a short slate, and an item with a score of -inf is never shown.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from recolab.kernels.places import position_probabilities
from recolab.kernels.top_k import top_k
from recolab.types import Bools, Floats, Ints

# Given requests, which may repeat, and items, a sampler returns fresh samples of their scores.
Sampler = Callable[[Ints, Ints, Generator], Floats]
SAMPLED_CELLS = 2**22  # the most scores that are sampled at once


def best(scores: Floats, k: int) -> Ints:
    """Return each row's top k items, breaking ties as `recommend` does."""
    none_seen = np.zeros(len(scores) + 1, np.int64), np.empty(0, np.int32)
    return top_k(np.require(scores, np.float32, ["C", "W"]), *none_seen, k)


class SlateDistribution(ABC):
    @abstractmethod
    def draw(self, k: int, rng: Generator) -> Ints:
        """Sample one slate per request, as an array of requests x positions."""

    @abstractmethod
    def choose(self, k: int, rng: Generator) -> tuple[Ints, Floats]:
        """Sample one slate per request, and also return the propensity of each item in it."""

    @abstractmethod
    def probabilities(self, k: int, rng: Generator) -> Floats:
        """Return every probability, as an array of requests x positions x items."""


@dataclass
class Ranked(SlateDistribution):
    """Show the top items in order or, with probability `epsilon`, a uniformly random slate."""

    scores: Floats
    epsilon: float = 0

    def draw(self, k: int, rng: Generator) -> Ints:
        slates, explores = best(self.scores, k), rng.random(len(self.scores)) < self.epsilon
        allowed = self.scores[explores] > -np.inf
        slates[explores] = best(np.where(allowed, rng.random(allowed.shape), -np.inf), k)
        return slates

    def choose(self, k: int, rng: Generator) -> tuple[Ints, Floats]:
        slates = self.draw(k, rng)
        greedy_part = (1 - self.epsilon) * (slates == best(self.scores, k))
        return slates, greedy_part + self._random_part[:, None]

    def probabilities(self, k: int, rng: Generator) -> Floats:
        slates = best(self.scores, k)
        filled, allowed = slates[:, :, None] >= 0, self.scores[:, None] > -np.inf
        probs = (filled & allowed) * self._random_part[:, None, None]
        requests, positions = np.nonzero(slates >= 0)
        probs[requests, positions, slates[requests, positions]] += 1 - self.epsilon
        return probs

    @property
    def _random_part(self) -> Floats:
        return np.asarray(self.epsilon / np.maximum((self.scores > -np.inf).sum(axis=1), 1))


@dataclass
class PlackettLuce(SlateDistribution):
    """Fill each position by sampling from a softmax over the remaining items."""

    logits: Floats

    def draw(self, k: int, rng: Generator) -> Ints:
        return best(self.logits + rng.gumbel(size=self.logits.shape), k)

    def choose(self, k: int, rng: Generator) -> tuple[Ints, Floats]:
        slates, logits = self.draw(k, rng), self.logits.astype(np.float64)
        # Each item's probabilities cost k², so move the chosen items first and compute only theirs.
        requests, positions = np.nonzero(slates >= 0)
        front = np.full(slates.shape, -np.inf)
        front[requests, positions] = logits[requests, slates[requests, positions]]
        logits[requests, slates[requests, positions]] = -np.inf
        probs = position_probabilities(np.hstack([front, logits]), k, k)
        return slates, np.diagonal(probs, axis1=1, axis2=2)

    def probabilities(self, k: int, rng: Generator) -> Floats:
        return position_probabilities(self.logits.astype(np.float64), k, self.logits.shape[1])


@dataclass
class Sampled(SlateDistribution):
    """Show the top items under one sample of their scores, as Thompson sampling does.

    A probability is a frequency among `draws` sampled slates. The slate shown is one of them, so
    its propensities are never 0, and they are exact conditional on that set of samples.
    """

    sample: Sampler
    allowed: Bools
    draws: int

    def draw(self, k: int, rng: Generator) -> Ints:
        requests, items = map(np.arange, self.allowed.shape)
        return best(np.where(self.allowed, self.sample(requests, items, rng), -np.inf), k)

    def choose(self, k: int, rng: Generator) -> tuple[Ints, Floats]:
        slates = np.empty((len(self.allowed), k), np.int32)
        probs = np.empty(slates.shape)
        for request in range(len(slates)):
            many = self._sample_slates(request, k, rng)
            slates[request] = many[rng.integers(len(many))]
            probs[request] = (many == slates[request]).mean(axis=0)
        return slates, probs

    def probabilities(self, k: int, rng: Generator) -> Floats:
        n_requests, n_items = self.allowed.shape
        counts = np.zeros((n_requests, k, n_items + 1))  # the last column is for -1
        for request in range(n_requests):
            np.add.at(counts[request], (np.arange(k), self._sample_slates(request, k, rng)), 1)
        return counts[:, :, :-1] / self.draws

    def _sample_slates(self, request: int, k: int, rng: Generator) -> Ints:
        items = np.flatnonzero(self.allowed[request])
        parts = np.array_split(
            np.full(self.draws, request), 1 + self.draws * len(items) // SAMPLED_CELLS
        )
        columns = np.vstack([best(self.sample(part, items, rng), k) for part in parts])
        return np.append(items, -1)[columns]
