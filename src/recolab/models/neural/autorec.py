"""AutoRec (Sedhain et al. 2015): an autoencoder over one item's column or one user's row.

    output    f(y) = Wᵀ σ(V y + μ) + b,  which has 2MK + M + K weights for a vector of length M
    rating    squared error on the observed entries only, plus λ/2 (‖W‖² + ‖V‖²)
    ranking   the same penalty; y is a user's 0/1 row with some entries dropped, and every entry
              is in the loss

An epoch costs users x items x hidden units. In ranking, a new user's history is just another row.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Span
from recolab.models.neural.base import (
    Batch,
    Network,
    NeuralConfig,
    NeuralModel,
    Tensor,
    compiled,
    training_seconds,
)
from recolab.models.queries import BLOCK_CELLS, Queries
from recolab.models.scaling import output
from recolab.types import Array, Floats, Ints, Task

# Standardised ratings are shifted by this, so that an average rating differs from a missing one.
INPUT_SHIFT = 3.0


class AutoRecConfig(NeuralConfig):
    n_factors: int = Field(300, ge=1)  # hidden units
    orientation: Literal["item", "user"] = "item"
    regularization: float = Field(100, ge=0)
    dropout: float = Field(0.25, ge=0, lt=1)  # of the input
    learning_rate: float = Field(0.003, gt=0)
    max_epochs: int = Field(150, ge=1)
    patience: int = Field(12, ge=1)

    steps_per_epoch = 12
    largest_batch = 256
    search = {
        "n_factors": Span(50, 600),
        "regularization": Span(3.0, 500),
        "dropout": Span(0, 0.6),
        "learning_rate": Span(0.001, 0.02),
    }


class AutoRecRankingConfig(AutoRecConfig):
    orientation: Literal["user"] = "user"
    regularization: float = Field(15, ge=0)
    n_factors: int = Field(200, ge=1)
    dropout: float = Field(0.3, ge=0, lt=1)


class AutoRec(NeuralModel[AutoRecConfig]):
    """An autoencoder over an item's ratings or a user's history."""

    configs = {"rating": AutoRecConfig, "ranking": AutoRecRankingConfig}
    traits = Traits(serves_histories=("ranking",))
    derived = ("_item_codes",)

    @cached_property
    def vectors(self) -> Histories:
        """Return the sparse vectors to reconstruct: the items' columns or the users' rows."""
        return self.data.by_item if self.config.orientation == "item" else self.data.distinct

    def build(self) -> Network:
        import keras

        config, length = self.config, self.vectors.n_items
        # The loss is a mean over the observed cells, so the penalty is shared among them too.
        penalty = keras.regularizers.L2(config.regularization / 2 / len(self.vectors))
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
        kept = rng.random(len(vectors)) >= self.config.dropout
        # NaN marks a rating that was not observed, because 0 and negative numbers can be ratings.
        unobserved = np.nan if self.task == "rating" else 0
        return {
            "inputs": self._inputs(vectors, kept / (1 - self.config.dropout)),
            "targets": vectors.dense(self._values(vectors), unobserved),
        }

    def _values(self, vectors: Histories) -> Floats:
        if self.task == "rating":
            return self.data.scale.standardise(vectors.ratings)
        return np.ones(len(vectors), np.float32)

    def _inputs(self, vectors: Histories, weights: Floats | float = 1) -> Floats:
        shift = INPUT_SHIFT if self.task == "rating" else 0
        return vectors.dense(weights * (self._values(vectors) + shift), 0)

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        errors = self.network(batch["inputs"])["output"] - batch["targets"]
        observed_errors = ops.where(ops.isnan(batch["targets"]), 0, errors)
        cells_per_vector = len(self.vectors) / self.n_examples
        return ops.mean(ops.sum(ops.square(observed_errors), axis=1)) / cells_per_vector

    def score(self, queries: Queries) -> Floats:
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
