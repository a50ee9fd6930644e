"""Networks that score a user against items: what DeepFM and NeuMF share.

    score   p_uᵀq_i + b_u + c_i + tower(a_u + a_i),  where the context belongs to the user's side

a_u and a_i are the two sides' terms of the perceptron's first layer. So the user's part is computed
once for a positive and all its negatives, and each item's once for all the lists.

A shortlist needs inner products alone. The tower's outputs for a few users span nearly all of its
outputs for any other, so they become further item factors. A query's weights on them are fitted to
its own outputs for a few items.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from recolab.data.encoding import Encoded
from recolab.models.abilities import Cost, Shape
from recolab.models.config import Around, Span
from recolab.models.hybrid import HybridConfig, HybridModel
from recolab.models.neural.base import PAIRS_AT_ONCE, SAMPLED_ITEMS, NeuralModel, runs
from recolab.models.neural.learning import (
    NeuralConfig,
    is_budgeted,
    is_sparse,
    network_cost,
    round_size,
)
from recolab.models.neural.network import Batch, Network, Tensor, dense
from recolab.models.neural.sampling import sampled_binary_loss
from recolab.models.neural.tables import Inputs, Lookup, Part, Table
from recolab.models.neural.trainer import Penalty
from recolab.models.queries import Queries
from recolab.models.scaling import intercept
from recolab.types import SIDES, Array, Floats, Ints, Role, Task

LARGE_CATALOGUE = 2000
# The tower's factors come from its outputs for this many users, and are fitted on this many items.
TOWER_USERS, TOWER_FACTORS, TOWER_ITEMS = 24, 14, 64

Widths = Annotated[
    tuple[PositiveInt, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, int) else value),
    Field(min_length=1),
]


class PairConfig(NeuralConfig, HybridConfig):
    n_factors: int = Field(32, ge=1)
    layers: Widths = (64, 32)
    dropout: float = Field(0, ge=0, lt=1)
    n_negatives: int | None = Field(None, ge=1)  # for each positive, in ranking
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    weight_decay: float = Field(0.1, ge=0)
    patience: int = Field(6, ge=1)

    efficient_batch, largest_batch = 2**9, 2**12
    search = {
        "n_factors": Span(8, 128),
        "regularization": Around(4),
        "weight_decay": Span(0.01, 1),
        "learning_rate": Span(0.001, 0.02),
    }

    def defaults(self, shape: Shape) -> dict[str, Any]:
        """On a sparse log, a random negative is nearly always an easy one, so more are drawn."""
        return {"n_negatives": 16 if is_sparse(shape) and not is_budgeted(shape) else 4}


P = TypeVar("P", bound=PairConfig)


class Side(NamedTuple):
    """All that the score needs of one side, or of some of its fields."""

    vector: Tensor
    bias: Tensor
    first_layer: Tensor


@dataclass(frozen=True)
class PairNetwork(Network):
    """A batch has each role's `ids` and `fields`. With `rows`, the fields are a table to index."""

    task: Task
    n_fields: tuple[tuple[Role, int], ...]  # of each role that has features
    widths: tuple[int, ...]  # of the perceptron, if there is one
    dropout: float

    @abstractmethod
    def of_ids(self, role: Role, vectors: Tensor) -> Side: ...

    @abstractmethod
    def of_fields(self, role: Role, vectors: Tensor) -> Side: ...

    @abstractmethod
    def likeness(self, batch: Batch) -> Tensor:
        """Return the vectors that `similar` compares."""

    def join(self, one: Side, other: Side) -> Side:
        return Side(*(a + b for a, b in zip(one, other, strict=True)))

    def perceptron(self, width: int) -> list[Any]:
        """Return the perceptron's layers, for embeddings of this width."""
        first, last = self.widths[0], self.widths[-1]
        layers = [dense(f"mlp_from_{r}", width, first, use_bias=r == "user") for r in SIDES]
        for role, count in self.n_fields:
            layers.append(dense(f"mlp_from_{role}_features", count * width, first, use_bias=False))
        for depth, sizes in enumerate(pairwise(self.widths), start=2):
            layers.append(dense(f"mlp_{depth}", *sizes, "relu"))
        return [*layers, dense("mlp_output", last, 1)]

    def from_fields(self, role: Role, vectors: Tensor) -> Tensor:
        """Return the fields' term of the perceptron's first layer."""
        from keras import ops

        _, *pairs, count, width = vectors.shape
        flat = ops.reshape(vectors, (-1, *pairs, count * width))
        return self.layers[f"mlp_from_{role}_features"](flat)

    def side(self, batch: Batch, *roles: Role) -> Side:
        from keras import ops

        side, described = self.of_ids(roles[0], batch[f"{roles[0]}_ids"]), dict(self.n_fields)
        for role in filter(described.get, roles):
            fields = self.of_fields(role, batch[f"{role}_fields"])
            if (rows := batch.get(f"{role}_rows")) is not None:
                fields = Side(*(ops.take(part, rows, axis=0) for part in fields))
            side = self.join(side, fields)
        return side

    def asking(self, batch: Batch) -> Side:
        return self.side(batch, "user", "context")

    def tower(self, batch: Batch) -> Tensor:
        """Apply the perceptron's remaining layers to the sum of the first, to give one number."""
        from keras import ops

        from recolab.models.neural.layers import dropout

        hidden = ops.relu(batch["first_layer"])
        for depth in range(2, 1 + len(self.widths)):
            hidden = self.layers[f"mlp_{depth}"](dropout(hidden, self.dropout, batch, depth))
        return ops.squeeze(self.layers["mlp_output"](hidden), -1)

    def query_vectors(self, batch: Batch) -> Tensor:
        from keras import ops

        vector, bias, first_layer = self.asking(batch)
        return ops.concatenate([vector, bias, ops.ones_like(bias), first_layer], axis=-1)

    def item_vectors(self, batch: Batch) -> Tensor:
        from keras import ops

        vector, bias, first_layer = self.side(batch, "item")
        return ops.concatenate([vector, ops.ones_like(bias), bias, first_layer], axis=-1)

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        user, item = self.asking(batch), self.side(batch, "item")
        scores = ops.sum(user.vector * item.vector, axis=-1) + ops.squeeze(
            user.bias + item.bias, -1
        )
        if self.widths:
            scores += self.tower(batch | {"first_layer": user.first_layer + item.first_layer})
        if self.task == "rating":
            return ops.mean(ops.square(scores - batch["targets"]))
        if self.task == "click":
            return ops.mean(
                ops.softplus((1 - 2 * batch["targets"]) * (scores + batch["intercept"]))
            )
        return ops.mean(sampled_binary_loss(scores[:, 0], scores[:, 1:], batch["drawn"]))


class PairModel(NeuralModel[P], HybridModel[P]):
    noise_multiples: ClassVar[dict[Task, float]]  # of the default penalty for each use of an id
    large_catalogue = LARGE_CATALOGUE
    derived = (*NeuralModel.derived, "_item_vectors", "_tower_factors")
    network: PairNetwork

    @abstractmethod
    def parts(self, role: Role, of_features: bool) -> list[Part]:
        """Return the parts of a role's table of ids, or of its table of features."""

    @property
    def penalty(self) -> float:
        return self.penalty_for(self.config.regularization, self.noise_multiples[self.task])

    @property
    def n_fields(self) -> tuple[tuple[Role, int], ...]:
        features = self.data.features
        return tuple((role, len(features.encoders[role].fields)) for role in features.roles)

    @property
    def tables(self) -> dict[str, Table]:
        tables: dict[str, Table] = {r: Table(r, self.count(r), self.parts(r, False)) for r in SIDES}
        for role in self.data.features.roles:
            name, n_codes = f"{role}_features", self.data.features.encoders[role].n_codes
            tables[name] = Table(name, n_codes, self.parts(role, True))
        return tables

    def penalties(self) -> dict[str, Penalty]:
        penalties: dict[str, Penalty] = dict.fromkeys(
            SIDES, Penalty(self.penalty / self.batch_size)
        )
        for role in self.data.features.roles:
            paid = self.penalty * self.feature_costs(role, self._n_negatives)[1]
            penalties[f"{role}_features"] = Penalty(per_row=paid / self.n_examples)
        return penalties

    @property
    def _n_negatives(self) -> int:
        return int(self.settings.n_negatives) if self.task == "ranking" else 0

    @property
    def n_examples(self) -> int:
        return len(self.rows)

    def examples(self, numbers: Ints, rng: np.random.Generator) -> dict[str, Array]:
        rows = self.rows
        users, items = rows.users[numbers, None], rows.items[numbers, None]
        batch: dict[str, Array] = {"users": users, "items": items}
        if self.task == "ranking":
            negatives = self.negatives(numbers, self._n_negatives, rng)
            batch["items"] = np.hstack([items, negatives])
        elif self.task == "rating":
            batch["targets"] = self.data.scale.standardise(rows.ratings[numbers, None])
        else:
            batch["targets"] = rows.ratings[numbers, None]
        for role in self.data.features.roles:
            if role == "context":
                context = self.contexts(numbers[:, None], rng)
                batch |= {"context_codes": context.codes, "context_values": context.values}
            else:
                shown = rng.random(batch[f"{role}s"].shape) >= self.hidden_share(role)
                batch[f"{role}_shown"] = shown
        return batch

    def inputs(self, examples: Mapping[str, Array]) -> Inputs:
        inputs, features = Inputs(), self.data.features
        for role in SIDES:
            ids = examples[f"{role}s"]
            inputs[f"{role}_ids"] = Lookup.of(role, ids, examples.get(f"{role}_shown"))
            if role in self._whole_tables:
                inputs |= self._whole_tables[role] | {f"{role}_rows": np.maximum(ids, 0)}
            elif features.encoders[role]:
                inputs |= self._fields(role, features.tables[role].take(ids))
        if features.encoders["context"]:
            context = Encoded(examples["context_codes"], examples["context_values"])
            inputs |= self._fields("context", context)
        if self.task == "ranking":
            return inputs | {"drawn": examples["items"][:, 1:] >= 0}
        start = np.array([intercept(self)], np.float32)
        return inputs | {"targets": examples["targets"], "intercept": start}

    def _is_taken_whole(self, role: Role) -> bool:
        """Say whether a step takes the role's whole table, which is far shorter than a batch."""
        in_a_row = 1 + self._n_negatives if role == "item" else 1
        return role in SIDES and 2 * self.count(role) < in_a_row * self.batch_size

    @cached_property
    def _whole_tables(self) -> dict[Role, Inputs]:
        whole = {}
        for role in filter(self._is_taken_whole, self.data.features.roles):
            numbers = np.arange(round_size(self.count(role)))
            numbers[self.count(role) :] = -1
            whole[role] = self._fields(role, self.data.features.tables[role].take(numbers))
        return whole

    def _fields(self, role: Role, features: Encoded) -> Inputs:
        if not (encoder := self.data.features.encoders[role]):
            return {}
        return {f"{role}_fields": Lookup.of_fields(f"{role}_features", features, encoder)}

    def _feed(self, role: Role, numbers: Ints, features: Encoded) -> Inputs:
        """Return the network's inputs for these users or items. The number -1 is a cold one."""
        rows = numbers if self.uses_ids(role) else np.full(len(numbers), -1)
        return {f"{role}_ids": Lookup.of(role, rows)} | self._fields(role, features)

    def encode(self, queries: Queries) -> Floats:
        return self._encode(queries.users, queries.attributes, queries.context)

    def _encode(self, users: Ints, attributes: Encoded, context: Encoded) -> Floats:
        inputs = self._feed("user", users, attributes) | self._fields("context", context)
        return self.apply("query_vectors", inputs)

    @cached_property
    def catalogue(self) -> Floats:
        return self._of_every_item("item_vectors")

    def item_vectors(self) -> Floats:
        return self._item_vectors

    @cached_property
    def _item_vectors(self) -> Floats:
        vectors = self._of_every_item("likeness")
        if self.data.features.encoders["item"]:
            vectors -= vectors.mean(axis=0)  # what all items share does not make any two similar
        return vectors

    def _of_every_item(self, method: str) -> Floats:
        numbers, table = np.arange(self.data.n_scored_items), self.data.features.tables["item"]
        trained = np.where(numbers < self.data.n_items, numbers, -1)
        parts = runs(len(numbers), PAIRS_AT_ONCE)
        inputs = (self._feed("item", trained[run], table.take(numbers[run])) for run in parts)
        return np.concatenate([self.apply(method, each) for each in inputs])

    def _halves(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Split vectors into the part for an inner product and the term of the first layer."""
        cut = vectors.shape[1] - sum(self.network.widths[:1])
        return vectors[:, :cut], vectors[:, cut:]

    def _tower(self, first_layer: Floats) -> Floats:
        if not self.network.widths:
            return np.zeros(first_layer.shape[:-1], np.float32)
        flat = first_layer.reshape(-1, first_layer.shape[-1])
        return self.apply("tower", {"first_layer": flat}).reshape(first_layer.shape[:-1])

    def _towers(self, states: Floats, items: Floats) -> Floats:
        """Return the tower's outputs for these queries x these items."""
        asking, offered = self._halves(states)[1], self._halves(items)[1]
        outputs = np.empty((len(states), len(items)), np.float32)
        for columns in runs(len(items), 2 * PAIRS_AT_ONCE):
            terms = np.ascontiguousarray(offered[columns])
            for rows in runs(len(states), 2 * PAIRS_AT_ONCE // len(terms)):
                outputs[rows, columns] = self._tower(asking[rows, None] + terms)
        return outputs

    def logits(self, states: Floats, items: Floats) -> Floats:
        return self._halves(states)[0] @ self._halves(items)[0].T + self._towers(states, items)

    def pair_logits(self, states: Floats, items: Floats) -> Floats:
        (one, asking), (other, offered) = self._halves(states), self._halves(items)
        return super().pair_logits(one, other) + self._tower(asking + offered)

    def shortlist_for(self, k: int) -> int:
        return max(self.config.shortlist, 2 * k)

    def search_vectors(self, states: Floats | None = None) -> Floats:
        factors, probes, fit = self._tower_factors
        if states is None:
            return np.hstack([self._halves(self.catalogue)[0], factors])
        return np.hstack([self._halves(states)[0], self._towers(states, probes) @ fit])

    @cached_property
    def _tower_factors(self) -> tuple[Floats, Floats, Floats]:
        """Return the items' factors, a few items' vectors, and the map from their outputs."""
        features, users = self.data.features, np.arange(min(TOWER_USERS, self.data.n_users))
        context = Encoded.blank(len(users), features.encoders["context"].n_slots)
        states = self._encode(users, features.tables["user"].take(users), context)
        outputs = np.nan_to_num(self._towers(states, self.catalogue), posinf=0, neginf=0)
        items = np.arange(self.data.n_items) if self._sample is None else self._sample.items
        items = items[:: max(len(items) // TOWER_ITEMS, 1)]
        # A shift of all of one query's scores changes no list, so only differences are fitted.
        outputs -= outputs[:, items].mean(axis=1, keepdims=True)
        directions = np.linalg.svd(outputs[:, items], full_matrices=False)[0][:, :TOWER_FACTORS]
        directions *= np.copysign(1, directions[0])  # a saved index needs the same signs anywhere
        factors = outputs.T @ directions
        return factors, self.catalogue[items], np.linalg.pinv(factors[items], 1e-3).T


def pair_cost(config: PairConfig, task: Task, shape: Shape, width: int) -> Cost:
    """Estimate the cost of a network with `width` weights for each user and item."""
    tower = sum(a * b for a, b in pairwise((*config.layers, 1))) + 32 * config.layers[0]
    pairs = 1 + config.filled(config.defaults(shape)).n_negatives if task == "ranking" else 1
    products = shape.n_rows * ((1 + pairs) * width * config.layers[0] + pairs * tower)
    n_items, lists = max(shape.n_items, shape.n_described_items), 0
    if task == "ranking" and n_items > LARGE_CATALOGUE and config.shortlist:
        lists = n_items * (width + TOWER_FACTORS) + (config.shortlist + SAMPLED_ITEMS) * tower
    elif task == "ranking":
        lists = n_items * tower
    # Features add about a third to the training, and an ablation adds that of the ids once more.
    times = 4 / 3 + config.ablation if shape.has_features and config.inputs != "ids" else 1
    lookups, weights = shape.n_rows * (1 + pairs) * width, width * (shape.n_users + shape.n_items)
    return network_cost(config, shape, times * products, times * lookups, lists, weights)
