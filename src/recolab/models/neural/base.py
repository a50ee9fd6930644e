"""What the Keras models share: hyperparameters, weights, and scoring through a compiled network."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from pydantic import Field

from recolab.models.abilities import Shape
from recolab.models.config import EpochConfig
from recolab.models.iterative import IterativeModel
from recolab.models.neural.backend import in_float32, load_keras
from recolab.models.neural.habits import OwnItems, has_habits, trends
from recolab.models.queries import Queries
from recolab.types import Array, Floats, Ints

Tensor: TypeAlias = Any
Network: TypeAlias = Any  # a keras.Model
Batch: TypeAlias = dict[str, Tensor]

SMALLEST_BATCH = 16
IMPOSSIBLE = -1e9  # a logit that softmax turns into 0
# A log is sparse if it has fewer rows for each item than this, and fills less of the matrix.
SPARSE_ROWS, SPARSE_DENSITY = 40, 0.01
# Rough throughput of two cores, for estimates: multiply-adds, and weights that Adam updates.
PRODUCTS_PER_SECOND = 2e10
UPDATES_PER_SECOND = 4e8


class NeuralConfig(EpochConfig):
    learning_rate: float = Field(0.003, gt=0)
    batch_size: int | None = Field(None, ge=1)  # None follows the data's size
    weight_decay: float = Field(0, ge=0)
    averaging: float = Field(0.7, ge=0, lt=1)  # the share of past epochs in the scoring weights
    own_items: bool = True  # these two add the terms of `habits.py`, where users repeat items
    trend: bool = True

    # With a fixed number of steps to an epoch, the other defaults suit small and large data alike.
    steps_per_epoch: ClassVar[int] = 64
    largest_batch: ClassVar[int] = 2**14

    def defaults(self, shape: Shape) -> dict[str, Any]:
        """Return the values that suit data of this shape, for settings whose default is None."""
        return {}

    def filled(self, defaults: Mapping[str, Any]) -> Any:
        """Return a copy in which the settings that are None have these values."""
        return self.model_copy(
            update={n: v for n, v in defaults.items() if getattr(self, n) is None}
        )

    def batch_for(self, n_examples: int) -> int:
        steady = math.ceil(n_examples / self.steps_per_epoch)
        return self.batch_size or min(max(steady, SMALLEST_BATCH), self.largest_batch)

    def decay_for(self, n_steps: int) -> float:
        """Return the weight decay for an epoch of this many steps."""
        return self.weight_decay


N = TypeVar("N", bound=NeuralConfig)


class NeuralModel(IterativeModel[N]):
    """A Keras model. A subclass defines `build`, `n_examples`, `examples`, `loss` and `outputs`."""

    derived: ClassVar[tuple[str, ...]] = ("_own_weights",)

    @abstractmethod
    def build(self) -> Network:
        """Return the network. Its layers' names are the keys of the saved weights."""

    @property
    @abstractmethod
    def n_examples(self) -> int: ...

    @abstractmethod
    def examples(self, numbers: Ints, rng: np.random.Generator) -> dict[str, Array]:
        """Return the inputs and targets of these examples, one row each."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """Return the mean loss of a batch, without the penalties that the layers add."""

    @abstractmethod
    def outputs(self, queries: Queries) -> Floats:
        """Return the network's own score for each query and each item."""

    def score(self, queries: Queries) -> Floats:
        if not self.adds_habits:
            return self.outputs(queries)
        logits = self._log_shares(queries)
        if self._own_weights is not None:
            self._own_items.add(self._own_weights, logits, queries.histories)
        return logits

    @property
    def adds_habits(self) -> bool:
        return self._trends is not None or self._own_weights is not None

    @property
    def learns_habits(self) -> bool:
        return self.task == "ranking" and has_habits(self.data)

    def _log_shares(self, queries: Queries) -> Floats:
        """Add the trend, and normalise over the trained items, so that cold ones move no score."""
        logits, n_items = np.array(self.outputs(queries)), self.data.n_items
        if self._trends is not None:
            logits[:, :n_items] += self._trends
        logits -= logits[:, :n_items].max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits[:, :n_items]).sum(axis=1, keepdims=True))
        return logits

    @cached_property
    def _trends(self) -> Floats | None:
        return trends(self.data) if self.config.trend and self.learns_habits else None

    @cached_property
    def _own_items(self) -> OwnItems:
        return OwnItems(self.data, self.seed)

    @cached_property
    def _own_weights(self) -> Floats | None:
        is_wanted = self.config.own_items and self.learns_habits
        return self._own_items.fit(self._log_shares) if is_wanted else None

    @classmethod
    def load_libraries(cls) -> None:
        load_keras()

    def defaults(self) -> dict[str, Any]:
        return self.config.defaults(Shape(self.data.n_users, self.data.n_items, len(self.data)))

    @cached_property
    def settings(self) -> Any:
        """Return the config, with the defaults that follow the data filled in."""
        return self.config.filled(self.defaults())

    @property
    def has_repeats(self) -> bool:
        return len(self.data.distinct) < len(self.data)

    @cached_property
    def network(self) -> Network:
        with in_float32():
            return self.build()

    def train(self) -> Iterator[float]:
        with in_float32():
            from recolab.models.neural.trainer import Trainer

            trainer = Trainer(self.network, self.loss, self.settings, self.n_examples)
        yield from trainer.epochs(self.examples, np.random.default_rng(self.seed))

    def arrays(self) -> dict[str, Array]:
        habits = {"trends": self._trends, "own_weights": self._own_weights}
        weights = {name: weight.numpy() for name, weight in self._weights().items()}
        return weights | {name: array for name, array in habits.items() if array is not None}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        for name, weight in self._weights().items():
            weight.assign(arrays[name])
        self.forget_derived()
        self._trends, self._own_weights = arrays.get("trends"), arrays.get("own_weights")

    def _weights(self) -> dict[str, Tensor]:
        return {
            f"{layer.name}.{weight.name}": weight
            for layer in self.network.layers
            for weight in layer.weights
        }

    def next_seed(self) -> int:
        """Return a seed for one layer. Keras's global seed is not reproducible across threads."""
        return int(self._layer_seeds.integers(2**31))

    @cached_property
    def _layer_seeds(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1])

    def embedding(
        self, name: str, n_rows: int, width: int, penalty: float = 0, **options: Any
    ) -> Any:
        """Return an embedding layer. Each use of a row costs `penalty` times its squared norm."""
        import keras

        return keras.layers.Embedding(
            n_rows,
            width,
            embeddings_initializer=keras.initializers.RandomNormal(0, 0.02, self.next_seed()),
            activity_regularizer=keras.regularizers.L2(penalty) if penalty else None,
            name=name,
            **options,
        )

    def dense(self, name: str, width: int, activation: str | None = None, **options: Any) -> Any:
        import keras

        start = keras.initializers.GlorotUniform(self.next_seed())
        return keras.layers.Dense(width, activation, kernel_initializer=start, name=name, **options)

    def dropout(self, rate: float) -> Any:
        from recolab.models.neural.layers import Dropout

        return Dropout(rate, seed=self.next_seed())


def is_sparse(shape: Shape) -> bool:
    """Say whether the catalogue is large for the log, so that most items are seldom seen."""
    return shape.n_rows < shape.n_items * min(SPARSE_ROWS, SPARSE_DENSITY * shape.n_users)


def compiled(function: Callable[..., Tensor]) -> Callable[..., Floats]:
    """Compile `function` with XLA. It must return one row for each row of its first input.

    XLA compiles once for each shape, so rows are padded to a power of two. Inputs may be nested,
    and those that are `shared` are passed last, as they are.
    """
    from keras import tree

    from recolab.models.neural.trainer import with_xla

    run = with_xla(function)

    def padded(*inputs: Any, shared: tuple[Any, ...] = ()) -> Floats:
        n_rows = len(tree.flatten(inputs)[0])
        rows = np.minimum(np.arange(1 << (n_rows - 1).bit_length()), n_rows - 1)
        outputs = run(*tree.map_structure(lambda array: array[rows], inputs), *shared)
        return np.asarray(outputs)[:n_rows]

    return padded


def sampled_binary_loss(positive: Tensor, negative: Tensor, drawn: Tensor) -> Tensor:
    """Sum the cross-entropy of each row's positive and of its negatives that were `drawn`."""
    from keras import ops

    return ops.softplus(-positive) + ops.sum(ops.where(drawn, ops.softplus(negative), 0), axis=1)


def sampled_softmax_loss(
    positive: Tensor, targets: Tensor, negative_logits: Tensor, negatives: Tensor
) -> Tensor:
    """Return the softmax loss of each row's targets, against negatives that the batch shares."""
    from keras import ops

    is_target = ops.any(targets[..., None] == negatives, axis=-2)
    rest = ops.logsumexp(ops.where(is_target, IMPOSSIBLE, negative_logits), axis=-1, keepdims=True)
    return ops.softplus(rest - positive)


def training_seconds(config: NeuralConfig, n_examples: int, products: int, weights: int) -> float:
    """Estimate the training time, given the multiply-adds of one example's forward pass."""
    steps = n_examples / config.batch_for(n_examples)
    epoch = 3 * products * n_examples / PRODUCTS_PER_SECOND + steps * weights / UPDATES_PER_SECOND
    return config.planned_epochs * epoch
