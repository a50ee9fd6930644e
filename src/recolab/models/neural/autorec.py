"""AutoRec (Sedhain et al. 2015): an autoencoder over one item's column or one user's row.

    output    f(y) = Wᵀ σ(V y + μ) + b,  which has 2MK + M + K weights for a vector of length M
    rating    squared error on the observed entries only, plus λ/2 (‖W‖² + ‖V‖²)
    ranking   the same penalty; y is a user's 0/1 row with some entries dropped, and every entry
              is in the loss.  That is squared error, or on a sparse log or one with repeats, the
              cross-entropy of a softmax over the items (Liang et al. 2018)

Vectors of very many ratings are scaled down. The input is sparse. Long vectors get outputs only
for the entries of their batch and, in a softmax, for a sample of the others. An epoch costs vectors
x those outputs x hidden units. In ranking, a new user's history is just another row.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Around, Span
from recolab.models.neural.base import NeuralModel
from recolab.models.neural.habits import has_habits
from recolab.models.neural.learning import NeuralConfig, network_cost
from recolab.models.neural.network import Batch, Network, Tensor, built, with_one
from recolab.models.neural.sampling import ItemSampler, Sample
from recolab.models.neural.tables import Inputs, Lookup, Table, dense_parts
from recolab.models.neural.trainer import Penalty
from recolab.models.queries import Queries
from recolab.types import Array, Floats, Ints, Task

LONGEST_FULL_OUTPUT, SAMPLED_OUTPUTS = 5000, 256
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


@dataclass(frozen=True)
class AutoRecNetwork(Network):
    """A batch has each vector's V y, the decoder's rows for its outputs, and its observed cells."""

    n_factors: int
    error: Literal["observed", "squared", "softmax"]

    def build(self) -> list[Any]:
        from recolab.models.neural.layers import BiasedSigmoid

        return [built(BiasedSigmoid(name="encoder"), self.n_factors)]

    def codes(self, batch: Batch) -> Tensor:
        return with_one(self.layers["encoder"](batch["products"]))

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        outputs, targets = self.codes(batch) @ ops.transpose(batch["decoder"]), batch["targets"]
        if self.error == "softmax":
            outputs = ops.log_softmax(outputs + batch["corrections"])
        observed = ops.take(ops.ravel(outputs), batch["cells"], axis=0)
        total = ops.sum(-observed if self.error == "softmax" else ops.square(observed - targets))
        if self.error == "squared":  # every other entry has the target 0
            total += ops.sum(ops.square(outputs)) - ops.sum(ops.square(observed))
        return total / batch["usual_cells"][0]


class AutoRec(NeuralModel[AutoRecConfig]):
    """An autoencoder over an item's ratings or a user's history."""

    configs = {"rating": AutoRecConfig, "ranking": AutoRecRankingConfig}
    traits = Traits(serves_histories=("ranking",))
    compiles = False  # its batches differ in size, and its time goes into one product anyway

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

    @cached_property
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

    def architecture(self) -> AutoRecNetwork:
        if self.task == "rating":
            return AutoRecNetwork(self.config.n_factors, "observed")
        return AutoRecNetwork(self.config.n_factors, "softmax" if self._has_softmax else "squared")

    @property
    def tables(self) -> dict[str, Table]:
        role, length = "user" if self.config.orientation == "item" else "item", self.vectors.n_items
        kernel, bias = dense_parts("decoder", self.config.n_factors, length)
        encoder = kernel._replace(name="encoder.kernel", layout="rows")
        return {
            "encoder": Table(role, length, [encoder]),
            "decoder": Table(role, length, [kernel, bias]),
        }

    def penalties(self) -> dict[str, Penalty]:
        # The loss is a mean over the observed cells, so the penalty is shared among them too.
        share, kernel = self.penalty / 2 / len(self.vectors), np.ones(self.config.n_factors)
        return {"encoder": Penalty(0, share), "decoder": Penalty(0, share, np.append(kernel, 0))}

    @property
    def n_examples(self) -> int:
        return self.vectors.n_users

    def examples(self, numbers: Ints, rng: np.random.Generator) -> dict[str, Array]:
        vectors = self.vectors.take(numbers)
        # Dropout is applied here, where it needs a random number only for each observed cell.
        kept = rng.random(len(vectors)) >= self.settings.dropout
        outputs, corrections = self._outputs_for(vectors, rng)
        is_whole = len(outputs) == vectors.n_items
        columns = vectors.items if is_whole else np.searchsorted(outputs, vectors.items)
        return {
            "offsets": vectors.offsets,
            "entries": np.where(kept, vectors.items, -1),
            "values": self._input_values(vectors) / (1 - self.settings.dropout),
            "outputs": outputs,
            "corrections": corrections,
            "cells": vectors.users * np.int64(len(outputs)) + columns,
            "targets": self._values(vectors),
        }

    def _outputs_for(self, vectors: Histories, rng: np.random.Generator) -> Sample:
        length, needs_zeros = vectors.n_items, self.task == "ranking" and not self._has_softmax
        if length <= LONGEST_FULL_OUTPUT or needs_zeros:
            return Sample.of_all(length, length)
        items, corrections = vectors.items, np.zeros(len(vectors), np.float32)
        if self._has_softmax:
            drawn = self._sampler.draw(rng)
            items = np.append(items, drawn.items)
            corrections = np.append(corrections, drawn.corrections)
        # An item of the batch comes first, so it has no correction even if it was drawn too.
        distinct, firsts = np.unique(items, return_index=True)
        return Sample(distinct, corrections[firsts])

    @cached_property
    def _sampler(self) -> ItemSampler:
        return ItemSampler(self.data, SAMPLED_OUTPUTS)

    def inputs(self, examples: Mapping[str, Array]) -> Inputs:
        sparse = [examples[name] for name in ("offsets", "entries", "values")]
        count = len(sparse[0]) - 1
        return {
            "products": Lookup.of_sums("encoder", (count,), *sparse),
            "decoder": Lookup.of("decoder", examples["outputs"]),
            "usual_cells": np.array([count * len(self.vectors) / self.n_examples], np.float32),
            **{name: examples[name] for name in ("corrections", "cells", "targets")},
        }

    def _values(self, vectors: Histories) -> Floats:
        if self.task == "rating":
            return self.data.scale.standardise(vectors.ratings)
        return np.ones(len(vectors), np.float32)

    def _input_values(self, vectors: Histories) -> Floats:
        values, share = self._values(vectors), self.input_share
        if self.task == "rating":
            return math.sqrt(share) * (values + share * INPUT_SHIFT)
        return values

    def _codes(self, vectors: Histories) -> Floats:
        sparse = vectors.offsets, vectors.items, self._input_values(vectors)
        products = Lookup.of_sums("encoder", (vectors.n_users,), *sparse)
        return self.apply("codes", {"products": products})

    def encode(self, queries: Queries) -> Floats:
        if self.config.orientation == "user":
            return self._codes(queries.histories.distinct)
        return self.weights["decoder"][queries.users]

    @cached_property
    def catalogue(self) -> Floats:
        if self.config.orientation == "user":
            return self.weights["decoder"]
        return self._codes(self.vectors)

    def item_vectors(self) -> Floats:
        vectors = self.catalogue[:, :-1]
        return vectors - vectors.mean(axis=0) if self.config.orientation == "item" else vectors

    @classmethod
    def cost(cls, config: AutoRecConfig, task: Task, shape: Shape) -> Cost:
        count, length, width = shape.n_users, shape.n_items, config.n_factors
        if config.orientation == "item":
            count, length = length, count
        n_steps, outputs = math.ceil(count / config.batch_for(count)), length
        if length > LONGEST_FULL_OUTPUT:
            outputs = min(length, shape.n_rows // n_steps + SAMPLED_OUTPUTS)
        lookups = width * (n_steps * 2 * outputs + shape.n_rows // 8)
        lists = width * shape.n_items if task == "ranking" else 0
        # Its large products run at twice the speed of the other networks' small ones.
        products = count * outputs * width / 2
        return network_cost(config, shape, products, lookups, lists, 2 * length * width)
