"""SASRec (Kang and McAuley 2018): causal self-attention over a user's last L items.

    block   h += Attention(Norm(h));  h += W₂ ReLU(W₁ Norm(h)),  where a position sees only itself
            and earlier ones, with a learned bias for each distance
    score   Norm(h)ᵀe_i at the last position, with the embeddings e that also make the input
    loss    at every position, for each of the next T items: softmax over the catalogue (over a
            sample, when it is large).  Each of the T counts half as much as the one before

It departs from the paper in the softmax (Klenitskiy and Vasilev 2023) and in learning distances
rather than positions, both of which take far fewer epochs. A history is cut into windows from its
end, so that all of it is used. An epoch costs rows x items x K with the full softmax. There is no
user embedding, so it serves any history.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Choice, Span
from recolab.models.neural.base import (
    IMPOSSIBLE,
    Batch,
    Network,
    NeuralConfig,
    NeuralModel,
    Tensor,
    compiled,
    is_sparse,
    sampled_softmax_loss,
    training_seconds,
)
from recolab.models.queries import Queries
from recolab.types import Array, Floats, Ints, Task

LONGEST_WINDOW = 50
LATER_TARGET = 0.5  # each of the T targets counts this much of the one before
COVERED_USERS = 0.9  # by default, the window holds the whole history of this share
# The defaults on a dense log and on a sparse one. There, an item is in few batches, and with the
# usual learning rate each of them would move its vector by more than the vector's own length.
DEFAULTS = {
    "n_factors": (64, 128),
    "n_blocks": (2, 1),
    "n_targets": (1, 3),
    "dropout": (0.2, 0.5),
    "learning_rate": (0.004, 0.0015),
    "weight_decay": (0.1, 0.3),
}
SPARSE_BATCH, DECAY_STEPS = 64, 400


class SASRecConfig(NeuralConfig):
    """A setting that is None follows the data: see DEFAULTS."""

    n_factors: int | None = Field(None, ge=1)
    window: int | None = Field(None, ge=1)  # L; None follows the histories' lengths
    n_targets: int | None = Field(None, ge=1)  # T
    n_blocks: int | None = Field(None, ge=1)
    n_heads: int = Field(1, ge=1)
    dropout: float | None = Field(None, ge=0, lt=1)
    full_softmax_items: int = Field(5000, ge=0)  # a larger catalogue is sampled
    learning_rate: float | None = Field(None, gt=0)  # type: ignore[assignment]
    weight_decay: float | None = Field(None, ge=0)  # type: ignore[assignment]
    max_epochs: int = Field(40, ge=1)
    patience: int = Field(4, ge=1)

    largest_batch = 32
    search = {
        "n_factors": Choice((32, 64, 128)),
        "n_blocks": Span(1, 3),
        "dropout": Span(0, 0.6),
        "weight_decay": Span(0.03, 1),
        "learning_rate": Span(0.001, 0.02),
    }

    @model_validator(mode="after")
    def _heads_divide_the_factors(self) -> Self:
        if (self.n_factors or DEFAULTS["n_factors"][0]) % self.n_heads:
            raise ValueError("n_factors must be a multiple of n_heads.")
        return self

    def defaults(self, shape: Shape) -> dict[str, Any]:
        defaults = {name: values[is_sparse(shape)] for name, values in DEFAULTS.items()}
        if is_sparse(shape):
            # The decay acts at every step, so it is scaled down in a long epoch.
            n_steps = shape.n_users / (self.batch_size or SPARSE_BATCH)
            defaults["weight_decay"] *= min(1, DECAY_STEPS / n_steps)
            defaults["batch_size"] = SPARSE_BATCH
        return defaults


class SASRec(NeuralModel[SASRecConfig]):
    """Self-attention over the history, to predict the next item."""

    configs = {"ranking": SASRecConfig}
    traits = Traits(needs_order=True, serves_histories=("ranking",))

    @cached_property
    def window(self) -> int:
        usual = np.quantile(self.data.lengths, COVERED_USERS, method="higher")
        return self.config.window or min(int(usual), LONGEST_WINDOW)

    def build(self) -> Network:
        import keras
        from keras import ops

        config, width = self.settings, self.settings.n_factors

        def norm(name: str, hidden: Tensor) -> Tensor:
            return keras.layers.LayerNormalization(epsilon=1e-5, name=name)(hidden)

        window = keras.Input((self.window,), dtype="int32", name="window")
        items = self.embedding("item", self.data.n_items, width)(ops.maximum(window, 0))
        hidden = self.dropout(config.dropout)(items * width**0.5)
        for block in range(1, config.n_blocks + 1):
            seen = self._attention(f"attention_{block}", norm(f"norm_{block}a", hidden), window)
            hidden += self.dropout(config.dropout)(seen)
            inner = self.dense(f"inner_{block}", width, "relu")(norm(f"norm_{block}b", hidden))
            hidden += self.dropout(config.dropout)(self.dense(f"outer_{block}", width)(inner))
        return keras.Model(window, norm("norm", hidden))

    def _attention(self, name: str, hidden: Tensor, window: Tensor) -> Tensor:
        from recolab.models.neural.layers import CausalAttention

        width = self.settings.n_factors
        parts = self.dense(f"{name}_input", 3 * width)(hidden)
        mixed = CausalAttention(self.config.n_heads, name=name)(parts, window >= 0)
        return self.dense(f"{name}_output", width)(mixed)

    @cached_property
    def _cuts(self) -> tuple[Ints, Ints]:
        """Return each window's user and first row. A user's last row is only a target."""
        counts = np.maximum(-(-(self.data.lengths - 1) // self.window), 1)
        users = np.repeat(np.arange(self.data.n_users), counts)
        from_end = np.cumsum(counts)[users] - np.arange(len(users))
        return users, self.data.offsets[users + 1] - 1 - from_end * self.window

    @property
    def n_examples(self) -> int:
        return len(self._cuts[0])

    def examples(self, numbers: Ints, rng: np.random.Generator) -> dict[str, Array]:
        data, length = self.data, self.window
        users, starts = (array[numbers] for array in self._cuts)
        items = data.windows(users, starts, length + self.settings.n_targets)
        batch: dict[str, Array] = {"items": items}
        if data.n_items > self.config.full_softmax_items:
            batch["negatives"] = rng.integers(
                data.n_items, size=(len(users), length), dtype=np.int32
            )
        elif not self.has_repeats:
            # If no user repeats an item, those already seen are left out of the softmax.
            own = data.take(users)
            shifts = data.offsets[users] - starts - own.offsets[:-1]
            positions = np.arange(len(own), dtype=float) + shifts[own.users]
            batch["met_at"] = own.dense(positions, length)
        return batch

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        length, items, vectors = self.window, batch["items"], self._vectors
        window = items[:, :length]
        shifts = range(1, 1 + self.settings.n_targets)
        targets = ops.stack([items[:, shift : shift + length] for shift in shifts], axis=-1)
        states = self.network(window, training=True)
        wanted = ops.take(vectors, ops.maximum(targets, 0), axis=0)
        positive = ops.sum(states[:, :, None] * wanted, axis=-1)
        if "negatives" in batch:
            negatives = ops.ravel(batch["negatives"])
            logits = states @ ops.transpose(ops.take(vectors, negatives, axis=0))
            # If no user repeats an item, none of the window's own is a negative.
            spared = targets if self.has_repeats else items[:, None]
            losses = sampled_softmax_loss(positive, spared, logits, negatives)
        else:
            logits = states @ ops.transpose(vectors)
            if "met_at" in batch:
                met = batch["met_at"][:, None] <= ops.arange(length, dtype="float32")[:, None]
                logits = ops.where(met, IMPOSSIBLE, logits)
            losses = ops.logsumexp(logits, axis=-1, keepdims=True) - positive
        real = ops.logical_and(targets >= 0, window[..., None] >= 0)
        weights = ops.cast(real, "float32") * LATER_TARGET ** np.arange(len(shifts), dtype="f")
        return ops.sum(ops.where(real, weights * losses, 0)) / ops.maximum(ops.sum(weights), 1)

    def outputs(self, queries: Queries) -> Floats:
        histories = queries.histories
        starts = histories.offsets[1:] - self.window
        return self._logits(histories.windows(np.arange(len(queries)), starts, self.window))

    @property
    def _vectors(self) -> Tensor:
        return self.network.get_layer("item").embeddings

    @cached_property
    def _logits(self) -> Callable[[Ints], Floats]:
        from keras import ops

        return compiled(lambda window: self.network(window)[:, -1] @ ops.transpose(self._vectors))

    @classmethod
    def cost(cls, config: SASRecConfig, task: Task, shape: Shape) -> Cost:
        settings, history = (
            config.filled(config.defaults(shape)),
            shape.n_rows / max(shape.n_users, 1),
        )
        length = config.window or min(math.ceil(2 * history), LONGEST_WINDOW)
        # Each user's first window is partly padding.
        n_windows, width = shape.n_rows // length + shape.n_users // 2 + 1, settings.n_factors
        full = shape.n_items <= config.full_softmax_items
        negatives = shape.n_items if full else length * settings.batch_for(n_windows)
        products = length * width * (negatives + settings.n_blocks * (6 * width + 2 * length))
        return Cost(training_seconds(settings, n_windows, products, width * shape.n_items))
