"""The contract that every model keeps. Models see integers; `Recommender` handles ids."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np

from recolab.data.catalogue import Features
from recolab.data.histories import Histories
from recolab.errors import TrainingError
from recolab.kernels.negatives import unseen_items
from recolab.models.config import Config, EpochConfig
from recolab.models.queries import Queries
from recolab.types import Array, Floats, Ints, Role, Task, Weighting

# Losses are means over standardised targets, so a sound one is of the order of 1.
DIVERGED_LOSS = 1e3
LARGEST_SEED = 2**32 - 1
MOST_VALIDATION_USERS = 5000

# Called with an epoch's number and loss; returns whether to go on.
OnEpoch = Callable[[int, float], bool]


@dataclass(frozen=True)
class Shape:
    """How large the data is."""

    n_users: int
    n_items: int
    n_rows: int
    n_described_items: int = 0  # in the items' table, with or without a row
    has_features: bool = False


@dataclass(frozen=True)
class Forecast:
    """A predictive distribution for each of some ratings."""

    quantile: Callable[[float], Floats]
    log_likelihood: Callable[[Floats], Floats]

    def interval(self, level: float) -> tuple[Floats, Floats]:
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)


C = TypeVar("C", bound=Config)
E = TypeVar("E", bound=EpochConfig)


class Model(ABC, Generic[C]):
    """Write `fit` and one of `score_items` and `score_pairs`; the other is derived."""

    configs: ClassVar[Mapping[Task, type[Config]]]  # the model's tasks, and its settings in each
    learned: ClassVar[tuple[str, ...]] = ()  # the array attributes that `fit` sets
    needs_ratings: ClassVar[bool] = False  # so in ranking it orders by predicted rating
    needs_order: ClassVar[bool] = False
    needs_seen: ClassVar[bool] = False  # its lists are of items that the user already has
    uses_weights: ClassVar[bool] = False  # in ranking, through `strengths`
    uses_days: ClassVar[bool] = False
    draws_lots: ClassVar[bool] = False  # so another seed gives another model
    serves_histories: ClassVar[tuple[Task, ...]] = ()  # the tasks in which a new user gets a list
    forecasts: ClassVar[bool] = False  # it has a `forecast` of ratings
    has_posterior: ClassVar[bool] = False  # so it can `draw_scores`
    needs_attributes: ClassVar[bool] = False
    learns_from: ClassVar[tuple[Role, ...]] = ()  # so it serves new users or items that have any
    queries_at_once: ClassVar[int] = 1  # with fewer in a block, scoring is slow
    derived: ClassVar[tuple[str, ...]] = ()  # cached properties that follow weights and features

    def __init__(self, config: C, task: Task, data: Histories, seed: int) -> None:
        self.config = config
        self.task = task
        self.data = data
        self.seed = seed
        self.skipped = Histories.empty(data.n_users, data.n_items)  # shown and not chosen
        self.weighting: Weighting = "log"
        self.features = Features.none(data.n_users, data.n_items)
        self.has_context = False  # the data has, whether or not this model takes it
        self.has_order = False  # without it, a history is in no true order
        self.days: Ints = np.broadcast_to(0, len(data))  # of each row, while it trains

    @classmethod
    def feature_roles(cls, config: C) -> tuple[Role, ...]:
        """Whose features it takes, with these settings."""
        return cls.learns_from

    @classmethod
    def weighs_by_propensity(cls, config: C) -> bool:
        """If so, the weights of its data are inverse propensities."""
        return False

    @property
    def n_items(self) -> int:
        """How many it scores. With their features, that includes items that nobody has touched."""
        described = self.features.encoders["item"]
        return len(self.features.tables["item"]) if described else self.data.n_items

    @classmethod
    def members(cls, config: C) -> tuple[str, ...]:
        """The other models that it trains, by name."""
        return ()

    @property
    def serves_history(self) -> bool:
        return self.task in self.serves_histories

    @property
    def penalty(self) -> float:
        """The regularization in use, of a model whose default follows the data."""
        raise NotImplementedError

    def uses_ids(self, role: Role) -> bool:
        """Whether a user's or an item's own rows count, or only what describes them."""
        return True

    def with_features(self, features: Features) -> Self:
        """The same trained model, over a catalogue that has grown or changed."""
        model = copy.copy(self)
        model.features = features
        model.forget_derived()
        return model

    def forget_derived(self) -> None:
        for name in self.derived:
            vars(self).pop(name, None)

    @property
    def uses_ratings(self) -> bool:
        return self.task == "rating" or self.needs_ratings

    @abstractmethod
    def fit(self, on_epoch: OnEpoch = lambda epoch, loss: True) -> None: ...

    def score_items(self, queries: Queries) -> Floats:
        """Queries x items."""
        rows, items = np.divmod(np.arange(len(queries) * self.n_items), self.n_items)
        return self.score_pairs(queries, rows, items).reshape(len(queries), -1)

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        """The score of `items[n]` for query number `rows[n]`."""
        scores = np.empty(len(rows), np.float32)
        for block_rows, block in queries.blocks():
            inside = (rows >= block_rows[0]) & (rows <= block_rows[-1])
            scores[inside] = self.score_items(block)[rows[inside] - block_rows[0], items[inside]]
        return scores

    def forecast(self, users: Ints, items: Ints) -> Forecast:
        """Of these known users' ratings of these known items."""
        raise NotImplementedError

    def draw_scores(self, queries: Queries, items: Ints, rng: np.random.Generator) -> Floats:
        """Queries x these known items, each row from a draw of what the truth might be."""
        raise NotImplementedError

    def item_vectors(self) -> Floats | None:
        """A row for each item, in which like items point the same way, if the model has one."""
        return None

    def similarities(self, items: Ints) -> Floats | None:
        """These items x all items, if the model has a notion of it. -inf is never listed."""
        if (vectors := self.item_vectors()) is None:
            return None
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        # The direction of a vector that is next to nothing is only rounding.
        directions = vectors / np.where(lengths > 1e-3 * lengths.mean(), lengths, np.inf)
        cosines: Floats = directions[items] @ directions.T
        return cosines

    def arrays(self) -> dict[str, Array]:
        """All that was learned. With the data and the settings, it is the whole model."""
        return {name: getattr(self, name) for name in self.learned}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        for name in self.learned:
            setattr(self, name, arrays[name])

    @classmethod
    def load_libraries(cls) -> None:
        """Import whatever is slow to import, so that it is not counted as training time."""

    @classmethod
    def obstacle(cls, config: C, shape: Shape) -> str | None:
        """Why data of this size is beyond the model, if it is."""
        return None

    @classmethod
    def estimate_seconds(cls, config: C, task: Task, shape: Shape) -> float:
        """Roughly how long training takes on two cores, if that is worth a thought."""
        return 0

    @classmethod
    def estimate_bytes(cls, config: C, shape: Shape) -> float:
        """Roughly how large the trained model is, if that can be out of proportion to the data."""
        return 0

    def diverged(self, how: str) -> TrainingError:
        has_rate = "learning_rate" in type(self.config).model_fields
        cure = "Lower learning_rate" if has_rate else "Set regularization nearer to its default"
        return TrainingError(f"Training diverged {how}. {cure}.")

    @cached_property
    def scale(self) -> "RatingScale":
        ratings = self.data.distinct.ratings
        return RatingScale(float(ratings.mean(dtype=np.float64)), float(ratings.std()) or 1)

    @cached_property
    def click_rate(self) -> float:
        """Never quite 0 or 1. In the click task, a row's rating is its label."""
        return (float(self.data.ratings.sum(dtype=np.float64)) + 0.5) / (len(self.data) + 1)

    @property
    def intercept(self) -> float:
        """The score of a pair of which nothing is known."""
        return math.log(self.click_rate / (1 - self.click_rate)) if self.task == "click" else 0

    def output(self, scores: Floats) -> Floats:
        """A model learns standardised ratings, or the log odds of a click beyond the usual.

        A ranking score stays as it is: the sigmoid would round the best items into ties.
        """
        if self.task == "click":
            chances: Floats = np.exp(-np.logaddexp(0, -scores - self.intercept))
            return chances
        return self.scale.rating(scores) if self.uses_ratings else scores

    def strengths(self, cells: Histories) -> Floats:
        """How much each distinct cell counts. The mean in training is 1, as with no weights.

        Half is for being chosen at all, as in Hu et al. 2008: a list is judged by which items it
        holds, and without that half a model learns only what is chosen heavily.
        """
        if cells.weights is None or self.weighting == "binary":
            return np.ones(len(cells), np.float32)
        return (1 + self._damped(cells.weights) / self._mean_strength) / 2

    @cached_property
    def _mean_strength(self) -> np.float32:
        weights = cast("Floats", self.data.distinct.weights)
        return np.float32(self._damped(weights).mean(dtype=np.float64))

    def _damped(self, weights: Floats) -> Floats:
        return np.log1p(weights) if self.weighting == "log" else weights

    def noise_level(self) -> float:
        """The largest singular value of pure noise, of variance 1, on the observed cells."""
        cells = self.data.distinct
        return math.sqrt(len(cells) / cells.n_users) + math.sqrt(len(cells) / cells.n_items)

    def noise_penalty(self) -> float:
        """The penalty at which factors stop fitting that noise, if it is paid once for each row."""
        cells = self.data.distinct
        return math.sqrt(cells.n_users / len(cells)) + math.sqrt(cells.n_items / len(cells))

    def penalty_per_row(self, regularization: float | None, noise_multiple: float) -> float:
        return noise_multiple * self.noise_penalty() if regularization is None else regularization

    def negatives(self, users: Ints, count: int, rng: np.random.Generator) -> Ints:
        """Fresh items that each user has not met; -1 for a user who has met them all."""
        seen = self.data.distinct
        draws = rng.random((len(users), count))
        return unseen_items(seen.offsets, seen.items, seen.n_items, users, draws)


class IterativeModel(Model[E]):
    """A model that learns in epochs, and can score after each of them."""

    draws_lots = True

    @abstractmethod
    def train(self) -> Iterator[float]:
        """Run the planned epochs, yielding the loss of each."""

    def finish(self) -> None:
        """Whatever is needed only of the last epoch, wherever training stopped."""

    def fit(self, on_epoch: OnEpoch = lambda epoch, loss: True) -> None:
        for epoch, loss in enumerate(self.train(), start=1):
            if not loss < DIVERGED_LOSS:
                raise self.diverged(f"in epoch {epoch} (loss {loss:.3g})")
            self.forget_derived()
            if not on_epoch(epoch, loss):
                break
        self.finish()
        if not all(np.isfinite(array).all() for array in self.arrays().values()):
            raise self.diverged("in its last steps")


@dataclass(frozen=True)
class RatingScale:
    """Models learn standardised ratings, so that their defaults suit any scale."""

    mean: float
    spread: float

    def standardise(self, ratings: Floats) -> Floats:
        centred = ratings - self.mean
        centred /= self.spread
        return centred

    def rating(self, standardised: Floats) -> Floats:
        ratings = standardised * self.spread
        ratings += self.mean
        return ratings


AnyModel = Model[Any]
