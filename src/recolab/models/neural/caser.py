"""Caser (Tang and Wang 2018): convolutions over a user's last L items, laid out as an L x K image.

    horizontal   filters of each height 1..L, with ReLU, each pooled to its maximum over time
    vertical     weighted sums of the L rows
    score        w_iᵀ[ReLU(W [horizontal, vertical] + b), p_u] + b_i
    loss         for each of the next T items: softmax over the catalogue (over a sample, when it
                 is large), or the paper's binary cross-entropy against negatives

An epoch costs rows x items x K with the full softmax. A short history is padded. A new user takes
a shared embedding for unknown users, which is trained by hiding users' ids at random.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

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
    sampled_binary_loss,
    sampled_softmax_loss,
    training_seconds,
)
from recolab.models.queries import Queries
from recolab.types import Array, Floats, Ints, Task

DECAY, DECAY_STEPS = 0.5, 100


class CaserConfig(NeuralConfig):
    n_factors: int = Field(50, ge=1)
    window: int = Field(5, ge=1)  # L
    n_targets: int = Field(1, ge=1)  # T
    n_horizontal: int = Field(16, ge=1)  # filters of each height
    n_vertical: int = Field(4, ge=1)
    dropout: float = Field(0.3, ge=0, lt=1)
    user_dropout: float = Field(0.5, ge=0, le=1)
    loss: Literal["softmax", "binary"] = "softmax"
    full_softmax_items: int = Field(5000, ge=0)  # a larger catalogue is sampled
    n_negatives: int = Field(3, ge=1)  # for each target, in the binary loss
    learning_rate: float = Field(0.006, gt=0)
    weight_decay: float | None = Field(None, ge=0)  # type: ignore[assignment]
    max_epochs: int = Field(30, ge=1)
    patience: int = Field(4, ge=1)

    largest_batch = 1024
    search = {
        "n_factors": Span(16, 128),
        "window": Span(2, 10),
        "dropout": Span(0, 0.6),
        "weight_decay": Span(0.01, 1),
        "learning_rate": Span(0.001, 0.02),
    }

    def decay_for(self, n_steps: int) -> float:
        """Scale the default down in a long epoch, since the decay acts at every step."""
        usual = DECAY * min(1, DECAY_STEPS / n_steps)
        return usual if self.weight_decay is None else self.weight_decay


class Caser(NeuralModel[CaserConfig]):
    """Convolutions over the last few items, to predict the next."""

    configs = {"ranking": CaserConfig}
    traits = Traits(needs_order=True, serves_histories=("ranking",))

    def build(self) -> Network:
        import keras
        from keras import ops

        config, n_items = self.config, self.data.n_items
        length, width = config.window, config.n_factors
        # Row 0 of each table stands for -1: padding in a window, and a user who is not known.
        window = keras.Input((length,), dtype="int32", name="window")
        user = keras.Input((), dtype="int32", name="users")
        image = self.embedding("item", n_items + 1, width)(window + 1)
        features = []
        for height in range(1, length + 1):
            # A convolution, written as a product with each patch: XLA runs that far faster.
            rows = [image[:, top : length - height + top + 1] for top in range(height)]
            filters = self.dense(f"horizontal_{height}", config.n_horizontal, "relu")
            features.append(ops.max(filters(ops.concatenate(rows, axis=-1)), axis=1))
        vertical = self.dense("vertical", config.n_vertical)(ops.swapaxes(image, 1, 2))
        features.append(keras.layers.Flatten()(vertical))
        dropped = self.dropout(config.dropout)(ops.concatenate(features, axis=-1))
        recent = self.dense("sequence", width, "relu")(dropped)
        lasting = self.embedding("user", self.data.n_users + 1, width)(user + 1)
        state = ops.concatenate([recent, lasting], axis=-1)
        logits = self.dense("output", n_items)(state)
        return keras.Model([window, user], {"state": state, "logits": logits})

    @property
    def n_examples(self) -> int:
        return len(self.data)

    @property
    def _samples_softmax(self) -> bool:
        return self.data.n_items > self.config.full_softmax_items

    def examples(self, numbers: Ints, rng: np.random.Generator) -> dict[str, Array]:
        config, users = self.config, self.data.users[numbers]
        batch = {
            "window": self.data.windows(users, numbers - config.window, config.window),
            "users": np.where(rng.random(len(users)) < config.user_dropout, -1, users),
            "targets": self.data.windows(users, numbers, config.n_targets),
        }
        if config.loss == "binary":
            batch["negatives"] = self.data.sample_unseen(
                users, config.n_targets * config.n_negatives, rng
            )
        elif self._samples_softmax:
            # One uniform draw for each example; the whole batch shares them.
            batch["negatives"] = rng.integers(self.data.n_items, size=len(users), dtype=np.int32)
        return batch

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        outputs = self.network([batch["window"], batch["users"]], training=True)
        state, targets = outputs["state"], batch["targets"]
        positive = self._logits_of(state, targets)
        if self.config.loss == "binary":
            shape = (-1, self.config.n_negatives)
            negative = ops.reshape(self._logits_of(state, batch["negatives"]), shape)
            drawn = ops.reshape(batch["negatives"], shape) >= 0
            losses = sampled_binary_loss(ops.ravel(positive), negative, drawn)
            losses = ops.reshape(losses, ops.shape(targets))
        elif self._samples_softmax:
            vectors, biases = self._output_rows(batch["negatives"])
            logits = state @ ops.transpose(vectors) + biases
            losses = sampled_softmax_loss(positive, targets, logits, batch["negatives"])
        else:
            losses = ops.logsumexp(outputs["logits"], axis=1, keepdims=True) - positive
        real = ops.cast(targets >= 0, "float32")  # near a history's end there are fewer than T
        return ops.sum(losses * real) / ops.sum(real)

    def _output_rows(self, items: Tensor) -> tuple[Tensor, Tensor]:
        from keras import ops

        output, items = self.network.get_layer("output"), ops.maximum(items, 0)
        return ops.take(ops.transpose(output.kernel), items, axis=0), ops.take(output.bias, items)

    def _logits_of(self, state: Tensor, items: Tensor) -> Tensor:
        from keras import ops

        vectors, biases = self._output_rows(items)
        return ops.sum(state[:, None] * vectors, axis=-1) + biases

    def outputs(self, queries: Queries) -> Floats:
        histories, length = queries.histories, self.config.window
        window = histories.windows(np.arange(len(queries)), histories.offsets[1:] - length, length)
        return self._logits(window, queries.users.astype(np.int32))

    @cached_property
    def _logits(self) -> Callable[[Ints, Ints], Floats]:
        return compiled(lambda window, users: self.network([window, users])["logits"])

    @classmethod
    def cost(cls, config: CaserConfig, task: Task, shape: Shape) -> Cost:
        full = config.loss == "softmax" and shape.n_items <= config.full_softmax_items
        outputs = shape.n_items if full else config.batch_for(shape.n_rows)
        products = 2 * config.n_factors * outputs
        weights = config.n_factors * (shape.n_users + 3 * shape.n_items)
        return Cost(training_seconds(config, shape.n_rows, products, weights))
