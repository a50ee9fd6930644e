"""Caser (Tang and Wang 2018): convolutions over a user's last L items, laid out as an L x K image.

    horizontal   filters of each height 1..L, with ReLU, each pooled to its maximum over time
    vertical     weighted sums of the L rows
    score        w_iᵀ[ReLU(W [horizontal, vertical] + b), p_u] + b_i
    loss         for each of the next T items: softmax over the catalogue (over a sample, when it
                 is large), or the paper's binary cross-entropy against negatives

An epoch costs rows x the softmax's items x K. A short history is padded. A new user takes a
shared embedding for unknown users, which is trained by hiding users' ids at random.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from recolab.models.abilities import Cost, Shape
from recolab.models.config import Span
from recolab.models.neural.learning import network_cost
from recolab.models.neural.network import Batch, Network, Tensor, dense, with_one
from recolab.models.neural.sampling import are_targets, log_total, sampled_binary_loss
from recolab.models.neural.sequences import SequenceConfig, SequenceModel, last_items
from recolab.models.neural.tables import Inputs, Lookup, Part, Table, dense_parts
from recolab.models.queries import Queries
from recolab.types import Array, Floats, Ints, Task

DECAY, DECAY_STEPS = 0.5, 100


class CaserConfig(SequenceConfig):
    n_factors: int = Field(50, ge=1)
    window: int = Field(5, ge=1)  # L
    n_targets: int = Field(1, ge=1)  # T
    n_horizontal: int = Field(16, ge=1)  # filters of each height
    n_vertical: int = Field(4, ge=1)
    dropout: float = Field(0.3, ge=0, lt=1)
    user_dropout: float = Field(0.5, ge=0, le=1)
    loss: Literal["softmax", "binary"] = "softmax"
    n_negatives: int = Field(3, ge=1)  # for each target, in the binary loss
    learning_rate: float = Field(0.006, gt=0)
    weight_decay: float | None = Field(None, ge=0)  # type: ignore[assignment]
    max_epochs: int = Field(30, ge=1)
    patience: int = Field(4, ge=1)

    efficient_batch, largest_batch = 2**9, 2**10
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


@dataclass(frozen=True)
class CaserNetwork(Network):
    n_factors: int
    window: int
    n_horizontal: int
    n_vertical: int
    dropout: float

    def build(self) -> list[Any]:
        width, heights = self.n_factors, range(1, self.window + 1)
        layers = [dense(f"horizontal_{h}", h * width, self.n_horizontal, "relu") for h in heights]
        n_features = self.window * self.n_horizontal + width * self.n_vertical
        vertical = dense("vertical", self.window, self.n_vertical)
        return [*layers, vertical, dense("sequence", n_features, width, "relu")]

    def states(self, batch: Batch) -> Tensor:
        from keras import ops

        from recolab.models.neural.layers import dropout

        image, length, features = batch["image"], self.window, []
        for height in range(1, length + 1):
            # A convolution, written as a product with each patch: XLA runs that far faster.
            rows = [image[:, top : length - height + top + 1] for top in range(height)]
            filters = self.layers[f"horizontal_{height}"]
            features.append(ops.max(filters(ops.concatenate(rows, axis=-1)), axis=1))
        vertical = self.layers["vertical"](ops.swapaxes(image, 1, 2))
        features.append(ops.reshape(vertical, (-1, self.n_factors * self.n_vertical)))
        dropped = dropout(ops.concatenate(features, axis=-1), self.dropout, batch, 0)
        return with_one(ops.concatenate([self.layers["sequence"](dropped), batch["user"]], axis=-1))

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        states, targets = self.states(batch), batch["targets"]
        positive = ops.sum(states[:, None] * batch["wanted"], axis=-1)
        if "corrections" in batch:
            logits = states @ ops.transpose(batch["others"]) + batch["corrections"]
            rest = log_total(logits, are_targets(batch["negatives"], targets))
            together = positive if targets.shape[1] == 1 else log_total(positive, targets < 0)
            losses = together - positive + ops.softplus(rest - together)
        else:
            shape = (-1, batch["negatives"].shape[1] // targets.shape[1])
            negative = ops.reshape(ops.sum(states[:, None] * batch["others"], axis=-1), shape)
            drawn = ops.reshape(batch["negatives"], shape) >= 0
            losses = sampled_binary_loss(ops.ravel(positive), negative, drawn)
            losses = ops.reshape(losses, ops.shape(targets))
        real = ops.cast(targets >= 0, "float32")  # near a history's end there are fewer than T
        return ops.sum(losses * real) / ops.sum(real)


class Caser(SequenceModel[CaserConfig]):
    """Convolutions over the last few items, to predict the next."""

    configs = {"ranking": CaserConfig}

    def architecture(self) -> CaserNetwork:
        c = self.config
        return CaserNetwork(c.n_factors, c.window, c.n_horizontal, c.n_vertical, c.dropout)

    @property
    def tables(self) -> dict[str, Table]:
        width, n_items = self.config.n_factors, self.data.n_items
        # Row 0 of these stands for -1: padding in a window, and a user who is not known.
        return {
            "item": Table("item", n_items, [Part("item.embeddings", width)], 1),
            "user": Table("user", self.data.n_users, [Part("user.embeddings", width)], 1),
            "output": Table("item", n_items, dense_parts("output", 2 * width, n_items)),
        }

    @property
    def n_examples(self) -> int:
        return len(self.data)

    def examples(self, numbers: Ints, rng: np.random.Generator) -> dict[str, Array]:
        config, users = self.config, self.data.users[numbers]
        batch: dict[str, Array] = {
            "window": self.data.windows(users, numbers - config.window, config.window),
            "users": np.where(rng.random(len(users)) < config.user_dropout, -1, users),
            "targets": self.data.windows(users, numbers, config.n_targets),
        }
        if config.loss == "softmax":
            return batch | self.negatives(rng)
        count = config.n_targets * config.n_negatives
        return batch | {"negatives": self.data.sample_unseen(users, count, rng)}

    def inputs(self, examples: Mapping[str, Array]) -> Inputs:
        return {
            **_feed(examples["window"], examples["users"]),
            **{n: examples[n] for n in ("targets", "negatives", "corrections") if n in examples},
            "wanted": Lookup.of("output", examples["targets"]),
            "others": Lookup.of("output", examples["negatives"]),
        }

    def encode(self, queries: Queries) -> Floats:
        return self.apply("states", _feed(last_items(queries, self.config.window), queries.users))

    @property
    def catalogue(self) -> Floats:
        return self.weights["output"]

    @classmethod
    def cost(cls, config: CaserConfig, task: Task, shape: Shape) -> Cost:
        width, length = config.n_factors, config.window
        outputs = config.softmax_items(shape.n_items) if config.loss == "softmax" else 0
        filters = config.n_horizontal * length * (length + 1) * (length + 2) // 6
        products = width * (2 * outputs + filters + width * config.n_vertical)
        lookups = width * (length + 1 + 2 * config.n_targets)
        weights = width * (shape.n_users + 3 * shape.n_items)
        work = shape.n_rows * products, shape.n_rows * lookups, 2 * width * shape.n_items
        return network_cost(config, shape, *work, weights)


def _feed(window: Ints, users: Ints) -> Inputs:
    return {"image": Lookup.of("item", window + 1), "user": Lookup.of("user", users + 1)}
