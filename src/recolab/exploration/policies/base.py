"""The contract that every policy keeps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from recolab.errors import InputError
from recolab.exploration.policies.lotteries import Lottery, Sampler, best
from recolab.models.abilities import HasPosterior
from recolab.models.queries import Queries
from recolab.ranking.lists import every_score
from recolab.ranking.scorer import LAST_PLACE, Scorer
from recolab.schema import Schema
from recolab.types import Bools, Floats, Ints

LONGEST_SLATE = 50  # softmax's chances cost the square of it


def check_length(k: object) -> None:
    if not isinstance(k, int | np.integer) or not 1 <= int(k) <= LONGEST_SLATE:
        raise InputError(f"k is {k!r}, and a slate holds from 1 to {LONGEST_SLATE} items.")


@dataclass(frozen=True)
class Turn:
    """Some users who each want a slate."""

    users: Ints
    scores: Floats  # users x items; -inf for an item that is barred, `LAST_PLACE` for an unknown
    posterior: Sampler | None = None  # if the model that gave the scores has one

    @classmethod
    def of(cls, scorer: Scorer, users: Ints, queries: Queries) -> tuple["Turn", Bools]:
        """Return the turn, and which users' scores are the fallback's."""
        scores, fallback = every_score(scorer, queries)

        def posterior(askers: Ints, items: Ints, rng: Generator) -> Floats:
            return scorer.drawn_scores(queries.take(askers), items, rng)

        return cls(
            users, scores, posterior if isinstance(scorer.model, HasPosterior) else None
        ), fallback

    @cached_property
    def allowed(self) -> Bools:
        return self.scores > -np.inf

    def among_best(self, pool: int | None) -> "Turn":
        if pool is None or pool >= self.scores.shape[1]:
            return self
        kept = np.zeros((len(self.users), self.scores.shape[1] + 1), bool)  # the last is for -1
        np.put_along_axis(kept, best(self.scores, pool), True, axis=1)
        return replace(self, scores=self.only(self.scores, kept[:, :-1]))

    def only(self, values: Floats, allowed: Bools | None = None) -> Floats:
        return np.where(self.allowed if allowed is None else allowed, values, -np.inf)

    @cached_property
    def standard_scores(self) -> Floats:
        """In units of each user's spread, so that settings suit any model. An unknown has 0."""
        known = self.scores > LAST_PLACE
        counts = np.maximum(known.sum(axis=1, keepdims=True), 1)
        scores = np.where(known, self.scores, 0).astype(np.float64)
        centred = known * (scores - scores.sum(axis=1, keepdims=True) / counts)
        spreads = np.sqrt(np.square(centred).sum(axis=1, keepdims=True) / counts)
        return np.asarray(centred / np.where(spreads > 0, spreads, 1))


@dataclass(frozen=True)
class Feedback:
    """What came of one turn."""

    users: Ints
    slates: Ints  # users x places
    clicks: Bools
    attention: Floats  # how often each place is looked at

    @property
    def rows(self) -> tuple[Ints, Ints, Floats, Floats]:
        """The user, the item, the click and the attention of each item shown."""
        askers, places = np.nonzero(self.slates >= 0)
        clicks = self.clicks[askers, places].astype(float)
        return self.users[askers], self.slates[askers, places], clicks, self.attention[places]


class Settings(Schema):
    pool: int | None = Field(None, ge=1)  # choose among only this many of the model's best


S = TypeVar("S", bound=Settings)


class Policy(ABC, Generic[S]):
    """Write `lottery` and, if the policy has something of its own to learn, `learn`."""

    schema: ClassVar[type[Settings]] = Settings
    needs_scores: ClassVar[bool] = True
    needs_posterior: ClassVar[bool] = False
    needs_vectors: ClassVar[bool] = False
    learns: ClassVar[bool] = False

    def __init__(self, settings: S, vectors: Floats) -> None:
        """`vectors` has a row for each item, of length 1 or less, in which like items agree."""
        self.settings, self.vectors = settings, vectors

    @abstractmethod
    def lottery(self, turn: Turn) -> Lottery: ...

    def draw(self, turn: Turn, k: int, rng: Generator) -> Ints:
        """`choose`, without the cost of the chances."""
        slates = self.lottery(turn := turn.among_best(self.settings.pool)).draw(k, rng)
        self.shown(turn, slates)
        return slates

    def choose(self, turn: Turn, k: int, rng: Generator) -> tuple[Ints, Floats]:
        slates, chances = self.lottery(turn := turn.among_best(self.settings.pool)).choose(k, rng)
        self.shown(turn, slates)
        return slates, np.minimum(chances, 1)

    def chances(self, turn: Turn, k: int, rng: Generator) -> Floats:
        return self.lottery(turn.among_best(self.settings.pool)).chances(k, rng)

    def shown(self, turn: Turn, slates: Ints) -> None:
        """These slates have gone out, and their outcome is to come."""

    def learn(self, outcomes: Sequence[Feedback]) -> None:
        """From every turn since the last call, in order. A user's turns among them are a visit."""


AnyPolicy = Policy[Any]
