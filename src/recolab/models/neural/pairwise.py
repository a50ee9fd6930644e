"""Networks that score a user against items: what DeepFM and NeuMF share.

A network takes users of shape (rows, 1) and items of shape (rows, n) or (1, n), and broadcasts.
So a user's half of the work is done once for a positive and all its negatives, and each item's
half once for a whole block of users.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Annotated, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from recolab.models.base import MOST_VALIDATION_USERS, Queries, Shape
from recolab.models.neural.base import (
    PRODUCTS_PER_SECOND,
    Batch,
    NeuralConfig,
    NeuralModel,
    Tensor,
    compiled,
    sampled_binary_loss,
    training_seconds,
)
from recolab.vocabulary import Array, Floats, Ints, Task

# Pairs scored at once, which bounds the memory of their hidden layers.
PAIRS_AT_ONCE = 2**16

Widths = Annotated[
    tuple[PositiveInt, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, int) else value),
    Field(min_length=1),
]


class PairConfig(NeuralConfig):
    n_factors: int = Field(32, ge=1)
    layers: Widths = (64, 32)
    dropout: float = Field(0, ge=0, lt=1)
    n_negatives: int = Field(4, ge=1)  # for each positive, in ranking


P = TypeVar("P", bound=PairConfig)


class PairModel(NeuralModel[P]):
    def inputs(self) -> list[Tensor]:
        import keras

        return [keras.Input((None,), dtype="int32", name=name) for name in ("users", "items")]

    def tower(self, user: Tensor, item: Tensor) -> Tensor:
        """A multilayer perceptron over [user, item], down to one number."""
        from keras import ops

        first, *rest = self.config.layers
        # W [u, i] = W_u u + W_i i, and the two products are far fewer than the pairs.
        hidden = ops.relu(
            self.dense("mlp_from_user", first)(user)
            + self.dense("mlp_from_item", first, use_bias=False)(item)
        )
        for depth, width in enumerate(rest, start=2):
            hidden = self.dropout(self.config.dropout)(hidden)
            hidden = self.dense(f"mlp_{depth}", width, "relu")(hidden)
        return self.dense("mlp_output", 1)(hidden)[..., 0]

    @property
    def n_examples(self) -> int:
        return len(self.data.distinct)

    def examples(self, numbers: Ints, rng: np.random.Generator) -> dict[str, Array]:
        cells = self.data.distinct
        users, items = cells.users[numbers], cells.items[numbers, None]
        if self.task == "rating":
            ratings = self.scale.standardise(cells.ratings[numbers, None])
            return {"users": users[:, None], "items": items, "ratings": ratings}
        negatives = self.negatives(users, self.config.n_negatives, rng)
        return {"users": users[:, None], "items": np.hstack([items, negatives])}

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        items = batch["items"]
        scores = self.network([batch["users"], ops.maximum(items, 0)], training=True)
        if self.task == "rating":
            return ops.mean(ops.square(scores - batch["ratings"]))
        return ops.mean(sampled_binary_loss(scores[:, 0], scores[:, 1:], items[:, 1:] >= 0))

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        pairs = np.column_stack([queries.users[rows], items]).astype(np.int32)
        return self._in_parts(self._pair_scores, pairs, PAIRS_AT_ONCE)[:, 0]

    def score_items(self, queries: Queries) -> Floats:
        users = queries.users[:, None].astype(np.int32)
        size = max(1, PAIRS_AT_ONCE >> self.data.n_items.bit_length())  # a power of two
        return self._in_parts(self._item_scores, users, size)

    def item_vectors(self) -> Floats:
        return np.hstack(
            [w for name, w in self.arrays().items() if name.endswith("item.embeddings")]
        )

    def _in_parts(self, score: Callable[[Array], Floats], inputs: Array, size: int) -> Floats:
        parts = [score(inputs[start : start + size]) for start in range(0, len(inputs), size)]
        scores = np.concatenate(parts)
        # A ranking score stays a logit: the sigmoid would round the best items into ties.
        return self.scale.rating(scores) if self.task == "rating" else scores

    @cached_property
    def _pair_scores(self) -> Callable[[Array], Floats]:
        return compiled(lambda pairs: self.network([pairs[:, :1], pairs[:, 1:]]))

    @cached_property
    def _item_scores(self) -> Callable[[Array], Floats]:
        from keras import ops

        n_items = self.data.n_items
        return compiled(lambda users: self.network([users, ops.arange(n_items)[None]]))


def pair_seconds(config: PairConfig, task: Task, shape: Shape, width: int) -> float:
    """For a network that holds `width` numbers for each user and item."""
    per_pair = sum(a * b for a, b in pairwise((width, *config.layers)))
    pairs = 1 if task == "rating" else 1 + config.n_negatives
    weights = width * (shape.n_users + shape.n_items)
    # After each epoch, ranking scores the whole catalogue, from the second layer on.
    lists = 0 if task == "rating" else min(shape.n_users, MOST_VALIDATION_USERS)
    scoring = lists * shape.n_items * (per_pair - width * config.layers[0]) / PRODUCTS_PER_SECOND
    training = training_seconds(config, shape.n_rows, pairs * per_pair, weights)
    return training + config.planned_epochs * scoring
