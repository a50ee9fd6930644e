"""The base class of every policy, and the inputs from which it chooses and learns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from recolab.errors import InputError
from recolab.exploration.policies.distributions import Sampler, SlateDistribution, best
from recolab.models.abilities import HasPosterior
from recolab.models.queries import Queries
from recolab.ranking.lists import every_score
from recolab.ranking.scorer import LAST_PLACE, Scorer
from recolab.schema import Schema
from recolab.types import Bools, Floats, Ints

LONGEST_SLATE = 50  # softmax's propensities take time quadratic in the slate's length


def check_length(k: object) -> None:
    if not isinstance(k, int | np.integer) or not 1 <= int(k) <= LONGEST_SLATE:
        raise InputError(f"k is {k!r}, but a slate must hold from 1 to {LONGEST_SLATE} items.")


@dataclass(frozen=True)
class Turn:
    """A batch of users who each need one slate, with the model's scores for them."""

    users: Ints
    scores: Floats  # users x items; -inf marks an excluded item, `LAST_PLACE` an unscored one
    posterior: Sampler | None = None  # None unless the model has a posterior

    @classmethod
    def of(cls, scorer: Scorer, users: Ints, queries: Queries) -> tuple["Turn", Bools]:
        """Score the queries. Return the turn, and a mask of the users scored by the fallback."""
        scores, fallback = every_score(scorer, queries)

        def posterior(requests: Ints, items: Ints, rng: Generator) -> Floats:
            return scorer.drawn_scores(queries.take(requests), items, rng)

        sampler = posterior if isinstance(scorer.model, HasPosterior) else None
        return cls(users, scores, sampler), fallback

    @cached_property
    def allowed(self) -> Bools:
        return self.scores > -np.inf

    def among_best(self, pool: int | None) -> "Turn":
        if pool is None or pool >= self.scores.shape[1]:
            return self
        n_users, n_items = self.scores.shape
        kept = np.zeros((n_users, n_items + 1), bool)  # the last column is for -1
        np.put_along_axis(kept, best(self.scores, pool), True, axis=1)
        return replace(self, scores=self.only(self.scores, kept[:, :-1]))

    def only(self, values: Floats, allowed: Bools | None = None) -> Floats:
        return np.where(self.allowed if allowed is None else allowed, values, -np.inf)

    @cached_property
    def standard_scores(self) -> Floats:
        """Return each user's z-scores, so that settings suit any model. Unscored items get 0."""
        known = self.scores > LAST_PLACE
        counts = np.maximum(known.sum(axis=1, keepdims=True), 1)
        scores = np.where(known, self.scores, 0).astype(np.float64)
        centred = known * (scores - scores.sum(axis=1, keepdims=True) / counts)
        spreads = np.sqrt(np.square(centred).sum(axis=1, keepdims=True) / counts)
        return np.asarray(centred / np.where(spreads > 0, spreads, 1))


@dataclass(frozen=True)
class Feedback:
    """The slates that one turn showed, and the clicks that they received."""

    users: Ints
    slates: Ints  # users x positions
    clicks: Bools
    examination: Floats  # the probability that a user looks at each position

    @property
    def rows(self) -> tuple[Ints, Ints, Floats, Floats]:
        """Return the user, item, click and examination probability of every item shown."""
        requests, positions = np.nonzero(shown := self.slates >= 0)
        items, clicks = self.slates[shown], self.clicks[shown].astype(float)
        return self.users[requests], items, clicks, self.examination[positions]


class Settings(Schema):
    pool: int | None = Field(None, ge=1)  # choose among only this many top-scoring items


S = TypeVar("S", bound=Settings)


class Policy(ABC, Generic[S]):
    """A subclass implements `distribution`, and also `learn` if it learns from clicks."""

    schema: ClassVar[type[Settings]] = Settings
    needs_scores: ClassVar[bool] = True
    needs_posterior: ClassVar[bool] = False
    needs_vectors: ClassVar[bool] = False
    learns: ClassVar[bool] = False

    def __init__(self, settings: S, vectors: Floats) -> None:
        """`vectors` has one embedding per item, with a norm of at most 1."""
        self.settings, self.vectors = settings, vectors

    @abstractmethod
    def distribution(self, turn: Turn) -> SlateDistribution: ...

    def draw(self, turn: Turn, k: int, rng: Generator) -> Ints:
        """Sample slates as `choose` does, without the cost of computing their propensities."""
        turn = turn.among_best(self.settings.pool)
        slates = self.distribution(turn).draw(k, rng)
        self.shown(turn, slates)
        return slates

    def choose(self, turn: Turn, k: int, rng: Generator) -> tuple[Ints, Floats]:
        turn = turn.among_best(self.settings.pool)
        slates, probs = self.distribution(turn).choose(k, rng)
        self.shown(turn, slates)
        return slates, np.minimum(probs, 1)

    def probabilities(self, turn: Turn, k: int, rng: Generator) -> Floats:
        return self.distribution(turn.among_best(self.settings.pool)).probabilities(k, rng)

    def shown(self, turn: Turn, slates: Ints) -> None:
        """Record slates that have been shown, before their clicks are known."""

    def learn(self, batches: Sequence[Feedback]) -> None:
        """Learn from all turns since the last call, in order. One user's turns form one visit."""


AnyPolicy = Policy[Any]
