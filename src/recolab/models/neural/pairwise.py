"""Networks that score a user against items: what DeepFM and NeuMF share.

A network takes users of shape (rows, 1) and items of shape (rows, n) or (1, n), and broadcasts.
So the user's part is computed once for a positive and all its negatives, and each item's part is
computed once for all the lists that the model serves.
"""

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from recolab.data.encoding import Encoded
from recolab.models.abilities import Shape, pairs_from_blocks
from recolab.models.config import MOST_VALIDATION_USERS, Around, Span
from recolab.models.hybrid import HybridConfig, HybridModel
from recolab.models.neural.base import (
    PRODUCTS_PER_SECOND,
    Batch,
    Network,
    NeuralConfig,
    NeuralModel,
    Tensor,
    compiled,
    is_sparse,
    sampled_binary_loss,
    training_seconds,
)
from recolab.models.neural.fields import FeatureInputs, as_table
from recolab.models.queries import Queries
from recolab.models.scaling import intercept, output
from recolab.types import ROLES, SIDES, Array, Floats, Ints, Role, Task

# This many pairs are scored at once, which bounds the memory of their hidden layers.
PAIRS_AT_ONCE = 2**16
ITEMS_AT_ONCE = 2**12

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

    search = {
        "n_factors": Span(8, 128),
        "regularization": Around(4),
        "weight_decay": Span(0.01, 1),
        "learning_rate": Span(0.001, 0.02),
    }

    def defaults(self, shape: Shape) -> dict[str, Any]:
        """On a sparse log, a random negative is nearly always an easy one, so more are drawn."""
        return {"n_negatives": 16 if is_sparse(shape) else 4}


P = TypeVar("P", bound=PairConfig)


class Wiring(NamedTuple):
    score: Tensor
    item_part: list[Tensor]  # all that the score needs of the item
    likeness: list[Tensor]  # the vectors that `similar` compares


class PairModel(NeuralModel[P], HybridModel[P]):
    noise_multiples: ClassVar[dict[Task, float]]  # of the default penalty for each use of an id
    derived = (*NeuralModel.derived, "_catalogue", "_item_vectors")

    @abstractmethod
    def wire(self, inputs_by_role: dict[Role, FeatureInputs]) -> Wiring: ...

    @property
    def penalty(self) -> float:
        return self.penalty_for(self.config.regularization, self.noise_multiples[self.task])

    def build(self) -> Network:
        import keras

        encoders, roles = self.data.features.encoders, self.data.features.roles
        inputs = {r: FeatureInputs.of(r, encoders[r]) for r in dict.fromkeys([*SIDES, *roles])}
        score, item_part, likeness = self.wire(inputs)
        item = inputs.pop("item").inputs
        asking = {name: tensor for own in inputs.values() for name, tensor in own.inputs.items()}
        self._item_half = keras.Model(item, item_part)
        self._other_half = keras.Model([asking, item_part], score)
        self._likeness = keras.Model(item, likeness)
        return keras.Model(asking | item, score)

    def id_vectors(self, inputs: FeatureInputs, name: str, width: int) -> Tensor:
        return inputs.id_vectors(self.embedding(name, self.count(inputs.role), width, self.penalty))

    def field_vectors(self, inputs: FeatureInputs, name: str, width: int) -> Tensor | None:
        from keras import ops

        if not inputs.encoder:
            return None

        def penalty(vectors: Tensor) -> Tensor:
            paid = self.feature_costs(inputs.role, self._n_negatives)[1][:, None]
            prices = (self.penalty * paid / self.n_examples).astype(np.float32)
            return ops.sum(ops.square(vectors) * prices)

        name, n_codes = f"{name}_features", inputs.encoder.n_codes
        return inputs.field_vectors(
            self.embedding(name, n_codes, width, embeddings_regularizer=penalty)
        )

    def first_layer(
        self, inputs: FeatureInputs, ids: Tensor | None, fields: Tensor | None
    ) -> Tensor:
        """Return one role's term of W [user, item, context], which many pairs then share."""
        import keras

        name, width, terms = f"mlp_from_{inputs.role}", self.config.layers[0], []
        if ids is not None:
            terms.append(self.dense(name, width, use_bias=inputs.role == "user")(ids))
        if fields is not None:
            layer = self.dense(f"{name}_features", width, use_bias=False)
            terms.append(inputs.for_pairs(layer(keras.layers.Flatten()(fields))))
        return added(terms)

    def tower(self, first_layer: Tensor) -> Tensor:
        """Apply the perceptron's remaining layers, which end in one number."""
        from keras import ops

        hidden = ops.relu(first_layer)
        for depth, width in enumerate(self.config.layers[1:], start=2):
            hidden = self.dropout(self.config.dropout)(hidden)
            hidden = self.dense(f"mlp_{depth}", width, "relu")(hidden)
        return self.dense("mlp_output", 1)(hidden)[..., 0]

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
            places = batch.get(f"{role}s", numbers[:, None])
            if role in SIDES:
                shown = rng.random(places.shape) >= self.hidden_share(role)
                batch[f"{role}_shown"] = shown.astype(np.float32)
            if role == "context":
                batch |= _named(role, self.contexts(places, rng))
            elif not self._is_taken_whole(role):
                batch |= _named(role, self.data.features.tables[role].take(places))
        return batch

    def _is_taken_whole(self, role: Role) -> bool:
        """Say whether a step takes the role's whole table, because it is shorter than a batch."""
        in_a_row = 1 + self._n_negatives if role == "item" else 1
        in_a_batch = in_a_row * self.config.batch_for(self.n_examples)
        return role in SIDES and self.count(role) < in_a_batch

    def loss(self, batch: Batch) -> Tensor:
        from keras import ops

        inputs = {f"{role}_ids": ops.maximum(batch[f"{role}s"], 0) for role in SIDES}
        inputs |= {name: tensor for name, tensor in batch.items() if name.endswith("_shown")}
        for role in self.data.features.roles:
            if self._is_taken_whole(role):
                table = self.data.features.tables[role].take(np.arange(self.count(role)))
                inputs |= {n: ops.convert_to_tensor(a) for n, a in _named(role, table).items()}
                inputs[f"{role}_rows"] = inputs[f"{role}_ids"]
            else:
                inputs |= as_table(role, batch)
        scores = self.network(inputs, training=True)
        if self.task == "rating":
            return ops.mean(ops.square(scores - batch["targets"]))
        if self.task == "click":
            return ops.mean(ops.softplus((1 - 2 * batch["targets"]) * (scores + intercept(self))))
        drawn = batch["items"][:, 1:] >= 0
        return ops.mean(sampled_binary_loss(scores[:, 0], scores[:, 1:], drawn))

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self.adds_habits:
            return pairs_from_blocks(self, queries, rows, items)
        asking, scores = self._asking(queries), []
        for part in _runs(len(rows), PAIRS_AT_ONCE):
            inputs = {name: array[rows[part]] for name, array in asking.items()}
            scores.append(self._scores(inputs, self._catalogue[items[part], None])[:, 0])
        return output(self, np.concatenate(scores))

    def outputs(self, queries: Queries) -> Floats:
        from keras import ops

        asking, catalogue = self._asking(queries), ops.convert_to_tensor(self._catalogue[None])
        size = max(1, PAIRS_AT_ONCE >> self.data.n_scored_items.bit_length())  # a power of two
        scores = [
            self._scores({name: array[part] for name, array in asking.items()}, shared=(catalogue,))
            for part in _runs(len(queries), size)
        ]
        return output(self, np.concatenate(scores))

    def item_vectors(self) -> Floats:
        return self._item_vectors

    def _asking(self, queries: Queries) -> dict[str, Array]:
        inputs = self._feed("user", queries.users, queries.attributes)
        if self.data.features.encoders["context"]:
            inputs |= _named("context", queries.context.take(np.arange(len(queries))[:, None]))
        return inputs

    def _feed(self, role: Role, numbers: Ints, features: Encoded) -> dict[str, Array]:
        """Return the network's inputs for these users or items. The number -1 is a cold one."""
        inputs: dict[str, Array] = {f"{role}_ids": np.maximum(numbers, 0, dtype=np.int32)[:, None]}
        if self.data.features.encoders[role]:
            shown = (numbers[:, None] >= 0) & self.uses_ids(role)
            inputs[f"{role}_shown"] = shown.astype(np.float32)
            inputs |= _named(role, features.take(np.arange(len(numbers))[:, None]))
        return inputs

    @cached_property
    def _catalogue(self) -> Floats:
        """Return the item's part of the network's computation, for every item."""
        return self._of_every_item(self._item_parts)

    @cached_property
    def _item_vectors(self) -> Floats:
        vectors = self._of_every_item(_side_by_side(self._likeness))
        if self.data.features.encoders["item"]:
            vectors -= vectors.mean(axis=0)  # what all items share does not make any two similar
        return vectors

    def _of_every_item(self, function: Callable[..., Floats]) -> Floats:
        numbers, table = np.arange(self.data.n_scored_items), self.data.features.tables["item"]
        trained = np.where(numbers < self.data.n_items, numbers, -1)
        runs = _runs(self.data.n_scored_items, ITEMS_AT_ONCE)
        return np.concatenate(
            [function(self._feed("item", trained[run], table.take(numbers[run]))) for run in runs]
        )

    @cached_property
    def _item_parts(self) -> Callable[..., Floats]:
        return _side_by_side(self._item_half)

    @cached_property
    def _scores(self) -> Callable[..., Floats]:
        ends = accumulate((tensor.shape[-1] for tensor in self._item_half.outputs), initial=0)
        spans, half = list(pairwise(ends)), self._other_half
        return compiled(
            lambda inputs, parts: half([_tabled(inputs), [parts[..., a:b] for a, b in spans]])
        )


def _side_by_side(network: Network) -> Callable[..., Floats]:
    """Compile a network that takes one item per row, and concatenate its outputs."""
    from keras import ops, tree

    return compiled(
        lambda inputs: ops.concatenate(tree.flatten(network(_tabled(inputs))), -1)[:, 0]
    )


def added(terms: Iterable[Tensor]) -> Tensor:
    return reduce(operator.add, terms)


def _named(role: Role, features: Encoded) -> dict[str, Array]:
    return {f"{role}_codes": features.codes, f"{role}_values": features.values}


def _tabled(inputs: Batch) -> Batch:
    for role in ROLES:
        if f"{role}_codes" in inputs:
            inputs = inputs | as_table(role, inputs)
    return inputs


def _runs(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def pair_seconds(config: PairConfig, task: Task, shape: Shape, width: int) -> float:
    """Estimate the training time of a network with `width` weights for each user and item."""
    per_pair = sum(a * b for a, b in pairwise((width, *config.layers)))
    pairs = 1 + config.filled(config.defaults(shape)).n_negatives if task == "ranking" else 1
    weights = width * (shape.n_users + shape.n_items)
    # After each epoch, ranking scores the whole catalogue, from the second layer on.
    lists = min(shape.n_users, MOST_VALIDATION_USERS) if task == "ranking" else 0
    n_items = max(shape.n_items, shape.n_described_items)
    scoring = lists * n_items * (per_pair - width * config.layers[0]) / PRODUCTS_PER_SECOND
    training = training_seconds(config, shape.n_rows, pairs * per_pair, weights)
    seconds = training + config.planned_epochs * scoring
    if not shape.has_features or config.inputs == "ids":
        return seconds
    ablation = seconds if config.ablation else 0
    return seconds + training + ablation  # features about double the training
