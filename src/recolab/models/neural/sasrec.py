"""SASRec (Kang and McAuley 2018): causal self-attention over a user's last L items.

    block   h += Attention(Norm(h));  h += W₂ ReLU(W₁ Norm(h)),  where a position sees only itself
            and earlier ones, with a learned bias for each distance
    score   Norm(h)ᵀe_i at the last position, with the embeddings e that also make the input
    loss    at every position, for each of the next T items: softmax over the catalogue (over a
            sample, when it is large).  Each of the T counts half as much as the one before

It departs from the paper in the softmax (Klenitskiy and Vasilev 2023) and in learning distances
rather than positions, both of which take far fewer epochs. A history is cut into windows from its
end, so that all of it is used. An epoch costs rows x the softmax's items x K. There is no user
embedding, so it serves any history.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from recolab.models.abilities import Cost, Shape
from recolab.models.config import Choice, Span
from recolab.models.neural.learning import is_sparse, network_cost
from recolab.models.neural.network import Batch, Network, Tensor, built, dense
from recolab.models.neural.sampling import are_targets, log_total
from recolab.models.neural.sequences import SequenceConfig, SequenceModel, last_items
from recolab.models.neural.tables import Inputs, Lookup, Part, Table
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


class SASRecConfig(SequenceConfig):
    """A setting that is None follows the data: see DEFAULTS."""

    n_factors: int | None = Field(None, ge=1)
    window: int | None = Field(None, ge=1)  # L; None follows the histories' lengths
    n_targets: int | None = Field(None, ge=1)  # T
    n_blocks: int | None = Field(None, ge=1)
    n_heads: int = Field(1, ge=1)
    dropout: float | None = Field(None, ge=0, lt=1)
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


@dataclass(frozen=True)
class SASRecNetwork(Network):
    """A batch has the `items` of each window and of the targets after it, and their `vectors`."""

    n_factors: int
    window: int
    n_blocks: int
    n_heads: int
    dropout: float

    def build(self) -> list[Any]:
        import keras

        from recolab.models.neural.layers import CausalAttention

        width, norms, layers = self.n_factors, ["norm"], []
        for block in range(1, self.n_blocks + 1):
            name = f"attention_{block}"
            norms += [f"norm_{block}a", f"norm_{block}b"]
            layers += [
                dense(f"{name}_input", width, 3 * width),
                built(CausalAttention(self.n_heads, name=name), self.window, 3 * width),
                dense(f"{name}_output", width, width),
                dense(f"inner_{block}", width, width, "relu"),
                dense(f"outer_{block}", width, width),
            ]
        for name in norms:
            norm = keras.layers.LayerNormalization(epsilon=1e-5, name=name)
            layers.append(built(norm, self.window, width))
        return layers

    def states(self, batch: Batch) -> Tensor:
        from recolab.models.neural.layers import dropout

        layers, rate, present = self.layers, self.dropout, batch["items"][:, : self.window] >= 0
        hidden = dropout(batch["vectors"][:, : self.window] * self.n_factors**0.5, rate, batch, 0)
        for block in range(1, self.n_blocks + 1):
            name = f"attention_{block}"
            parts = layers[f"{name}_input"](layers[f"norm_{block}a"](hidden))
            seen = layers[f"{name}_output"](layers[name](parts, present))
            hidden += dropout(seen, rate, batch, 2 * block - 1)
            inner = layers[f"inner_{block}"](layers[f"norm_{block}b"](hidden))
            hidden += dropout(layers[f"outer_{block}"](inner), rate, batch, 2 * block)
        return layers["norm"](hidden)

    def last_states(self, batch: Batch) -> Tensor:
        return self.states(batch)[:, -1]

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        length, items, states = self.window, batch["items"], self.states(batch)
        later = [slice(shift, shift + length) for shift in range(1, 1 + items.shape[1] - length)]
        targets = ops.stack([items[:, run] for run in later], axis=-1)
        positive = ops.stack([ops.sum(states * batch["vectors"][:, r], -1) for r in later], axis=-1)
        logits = states @ ops.transpose(batch["others"]) + batch["corrections"]
        if "met_at" in batch:
            reach = ops.arange(length, dtype="float32")[:, None] + len(later)
            spared = batch["met_at"][:, None] <= reach
        else:
            spared = are_targets(batch["negatives"], targets)
        losses = ops.softplus(log_total(logits, spared) - positive)
        real = ops.logical_and(targets >= 0, items[:, :length, None] >= 0)
        weights = ops.cast(real, "float32") * LATER_TARGET ** np.arange(len(later), dtype="f")
        return ops.sum(ops.where(real, weights * losses, 0)) / ops.maximum(ops.sum(weights), 1)


class SASRec(SequenceModel[SASRecConfig]):
    """Self-attention over the history, to predict the next item."""

    configs = {"ranking": SASRecConfig}

    @cached_property
    def window(self) -> int:
        usual = np.quantile(self.data.lengths, COVERED_USERS, method="higher")
        return self.config.window or min(int(usual), LONGEST_WINDOW)

    def architecture(self) -> SASRecNetwork:
        c = self.settings
        return SASRecNetwork(c.n_factors, self.window, c.n_blocks, c.n_heads, c.dropout)

    @property
    def tables(self) -> dict[str, Table]:
        parts = [Part("item.embeddings", self.settings.n_factors)]
        return {"item": Table("item", self.data.n_items, parts)}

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
        batch = {"items": items} | self.negatives(rng)
        if len(data.distinct) == len(data):
            # If no user repeats an item, those already seen are left out of the softmax.
            own, negatives = data.take(users), batch["negatives"]
            shifts = data.offsets[users] - starts - own.offsets[:-1]
            positions = np.arange(len(own)) + shifts[own.users]
            columns = np.minimum(np.searchsorted(negatives, own.items), len(negatives) - 1)
            drawn = negatives[columns] == own.items
            batch["met_at"] = np.full((len(users), len(negatives)), np.inf, np.float32)
            batch["met_at"][own.users[drawn], columns[drawn]] = positions[drawn]
        return batch

    def inputs(self, examples: Mapping[str, Array]) -> Inputs:
        vectors, others = (Lookup.of("item", examples[name]) for name in ("items", "negatives"))
        return {**examples, "vectors": vectors, "others": others}

    def encode(self, queries: Queries) -> Floats:
        items = last_items(queries, self.window)
        return self.apply("last_states", {"items": items, "vectors": Lookup.of("item", items)})

    @property
    def catalogue(self) -> Floats:
        return self.weights["item"]

    @classmethod
    def cost(cls, config: SASRecConfig, task: Task, shape: Shape) -> Cost:
        settings, history = (
            config.filled(config.defaults(shape)),
            shape.n_rows / max(shape.n_users, 1),
        )
        length = config.window or min(math.ceil(2 * history), LONGEST_WINDOW)
        # Each user's first window is partly padding.
        n_windows, width = shape.n_rows // length + shape.n_users // 2 + 1, settings.n_factors
        blocks = length * width * settings.n_blocks * (6 * width + 2 * length)
        products = n_windows * (blocks + length * width * config.softmax_items(shape.n_items))
        work = products, shape.n_rows * width, 4 * blocks + width * shape.n_items
        return network_cost(config, shape, *work, width * shape.n_items)
