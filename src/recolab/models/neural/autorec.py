"""AutoRec (Sedhain et al. 2015): an autoencoder over one item's column or one user's row.

    output    f(y) = Wᵀ σ(V y + μ) + b,  which has 2MK + M + K weights for a vector of length M
    rating    squared error on the observed entries only, plus λ/2 (‖W‖² + ‖V‖²)
    ranking   the same penalty; y is a user's 0/1 row with some entries dropped, and every entry
              is in the loss.  That is squared error, or on a sparse log or one with repeats, the
              cross-entropy of a softmax over the items (Liang et al. 2018)

Vectors of very many ratings are scaled down. An epoch costs users x items x hidden units. In
ranking, a new user's history is just another row.
"""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Around, Span
from recolab.models.neural.base import (
    Batch,
    Network,
    NeuralConfig,
    NeuralModel,
    Tensor,
    compiled,
    training_seconds,
)
from recolab.models.neural.habits import has_habits
from recolab.models.queries import BLOCK_CELLS, Queries
from recolab.models.scaling import output
from recolab.types import Array, Floats, Ints, Task

# Standardised ratings are shifted by this, so that an average rating differs from a missing one.
INPUT_SHIFT = 3.0
# Adam moves all the weights of a hidden unit at once, so more ratings than this in an average
# vector would saturate the sigmoid within a few steps. Such vectors are scaled down.
MOST_RATINGS = 300
HEAVIEST_PENALTY, PENALTY_PER_RATING = 100, 1.6  # for each rating of an average input
# In ranking, squared error hardly moves the scores from 0 where the density is lower than this.
LEAST_DENSITY = 0.03
RANKING_DEFAULTS = {
    "squared": {"regularization": 15, "dropout": 0.3, "learning_rate": 0.003},
    "softmax": {"regularization": 1, "dropout": 0.5, "learning_rate": 0.01},
}


class AutoRecConfig(NeuralConfig):
    n_factors: int = Field(300, ge=1)  # hidden units
    orientation: Literal["item", "user"] = "item"
    regularization: float | None = Field(None, ge=0)  # None follows the number of ratings
    dropout: float = Field(0.25, ge=0, lt=1)  # of the input
    learning_rate: float = Field(0.003, gt=0)
    max_epochs: int = Field(150, ge=1)
    patience: int = Field(12, ge=1)

    steps_per_epoch = 12
    largest_batch = 256
    search = {
        "n_factors": Span(50, 600),
        "regularization": Around(8),
        "dropout": Span(0, 0.6),
        "learning_rate": Span(0.001, 0.02),
    }


class AutoRecRankingConfig(AutoRecConfig):
    orientation: Literal["user"] = "user"
    loss: Literal["squared", "softmax"] | None = None  # None follows the density and the repeats
    n_factors: int = Field(200, ge=1)
    # These, like the penalty, follow the loss.
    dropout: float | None = Field(None, ge=0, lt=1)  # type: ignore[assignment]
    learning_rate: float | None = Field(None, gt=0)  # type: ignore[assignment]


class AutoRec(NeuralModel[AutoRecConfig]):
    """An autoencoder over an item's ratings or a user's history."""

    configs = {"rating": AutoRecConfig, "ranking": AutoRecRankingConfig}
    traits = Traits(serves_histories=("ranking",))
    derived = (*NeuralModel.derived, "_item_codes")

    @cached_property
    def vectors(self) -> Histories:
        """Return the sparse vectors to reconstruct: the items' columns or the users' rows."""
        return self.data.by_item if self.config.orientation == "item" else self.data.distinct

    def defaults(self) -> dict[str, Any]:
        if self.task == "ranking":
            return dict(RANKING_DEFAULTS["softmax" if self._has_softmax else "squared"])
        ratings = len(self.vectors) / self.vectors.n_items
        return {"regularization": min(PENALTY_PER_RATING * ratings, HEAVIEST_PENALTY)}

    @property
    def penalty(self) -> float:
        return cast("float", self.settings.regularization)

    @property
    def _has_softmax(self) -> bool:
        if not isinstance(config := self.config, AutoRecRankingConfig):
            return False
        is_sparse = len(self.vectors) < LEAST_DENSITY * self.data.n_users * self.data.n_items
        return config.loss == "softmax" if config.loss else is_sparse or has_habits(self.data)

    @property
    def learns_habits(self) -> bool:
        return self._has_softmax and super().learns_habits  # they are terms of a logit

    @cached_property
    def input_share(self) -> float:
        """Return f, by which a standardised rating y enters as √f (y + 3f)."""
        return min(1, MOST_RATINGS * self.n_examples / len(self.vectors))

    def arrays(self) -> dict[str, Array]:
        is_scaled = self.task == "rating" and self.input_share < 1
        return super().arrays() | ({"input_share": np.array(self.input_share)} if is_scaled else {})

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        self.input_share = float(arrays.get("input_share", 1))

    def build(self) -> Network:
        import keras

        config, length = self.config, self.vectors.n_items
        # The loss is a mean over the observed cells, so the penalty is shared among them too.
        penalty = keras.regularizers.L2(self.penalty / 2 / len(self.vectors))
        vector = keras.Input((length,))
        encoder = self.dense("encoder", config.n_factors, "sigmoid", kernel_regularizer=penalty)
        decoder = self.dense("decoder", length, kernel_regularizer=penalty)
        code = encoder(vector)
        return keras.Model(vector, {"code": code, "output": decoder(code)})

    @property
    def n_examples(self) -> int:
        return self.vectors.n_users

    def examples(self, numbers: Ints, rng: np.random.Generator) -> dict[str, Array]:
        vectors = self.vectors.take(numbers)
        # Dropout is applied here, where it needs a random number only for each observed cell.
        kept = rng.random(len(vectors)) >= self.settings.dropout
        # NaN marks a rating that was not observed, because 0 and negative numbers can be ratings.
        unobserved = np.nan if self.task == "rating" else 0
        return {
            "inputs": self._inputs(vectors, kept / (1 - self.settings.dropout)),
            "targets": vectors.dense(self._values(vectors), unobserved),
        }

    def _values(self, vectors: Histories) -> Floats:
        if self.task == "rating":
            return self.data.scale.standardise(vectors.ratings)
        return np.ones(len(vectors), np.float32)

    def _inputs(self, vectors: Histories, weights: Floats | float = 1) -> Floats:
        values, share = self._values(vectors), self.input_share
        if self.task == "rating":
            values = math.sqrt(share) * (values + share * INPUT_SHIFT)
        return vectors.dense(weights * values, 0)

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        outputs, targets = self.network(batch["inputs"])["output"], batch["targets"]
        if self._has_softmax:
            losses = -targets * ops.log_softmax(outputs)
        else:
            losses = ops.square(ops.where(ops.isnan(targets), 0, outputs - targets))
        cells_per_vector = len(self.vectors) / self.n_examples
        return ops.mean(ops.sum(losses, axis=1)) / cells_per_vector

    def outputs(self, queries: Queries) -> Floats:
        weights, biases = self.network.get_layer("decoder").get_weights()
        if self.config.orientation == "user":
            codes = self._encode(self._inputs(queries.histories.distinct))
            scores: Floats = codes @ weights + biases
        else:
            scores = (self._item_codes @ weights[:, queries.users] + biases[queries.users]).T
        return output(self, scores)

    def item_vectors(self) -> Floats:
        if self.config.orientation == "item":
            return np.array(self._item_codes - self._item_codes.mean(axis=0))
        return self.arrays()["decoder.kernel"].T

    @cached_property
    def _item_codes(self) -> Floats:
        items = np.arange(self.n_examples)
        parts = np.array_split(items, 1 + len(items) * self.vectors.n_items // BLOCK_CELLS)
        return np.vstack(
            [self._encode(self._inputs(self.vectors.take(p))) for p in parts if len(p)]
        )

    @cached_property
    def _encode(self) -> Callable[[Floats], Floats]:
        return compiled(lambda vectors: self.network(vectors)["code"])

    @classmethod
    def cost(cls, config: AutoRecConfig, task: Task, shape: Shape) -> Cost:
        count, length = shape.n_users, shape.n_items
        if config.orientation == "item":
            count, length = length, count
        weights = 2 * length * config.n_factors
        return Cost(training_seconds(config, count, weights, weights))
