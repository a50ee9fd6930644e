"""What the Keras models share: hyperparameters, weights and training."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import Field

from recolab.models.abilities import Cost, Shape
from recolab.models.config import MOST_VALIDATION_USERS, EpochConfig
from recolab.models.iterative import IterativeModel
from recolab.models.neural.backend import load_keras
from recolab.models.neural.network import LAYERS, Network, shared
from recolab.models.neural.tables import Inputs, Lookup, Table, former_codes, looked_up
from recolab.models.neural.trainer import AdamW, Penalty, Trainer, Weights
from recolab.types import Array, Floats, Ints

SMALLEST_BATCH, FEWEST_STEPS = 16, 16
FEWEST_FOR_XLA = 10_000  # rows; with fewer, compiling would take longer than it saves
# A log is sparse if it has fewer rows for each item than this, and fills less of the matrix.
SPARSE_ROWS, SPARSE_DENSITY = 40, 0.01
# On a sparse log of more items than this, early stopping has a budget of this many rows.
HUGE_CATALOGUE, BUDGET_ROWS, FEWEST_EPOCHS = 50_000, 4_000_000, 2
# Rough throughput, for estimates: multiply-adds in training and in lists, and weights looked up.
PRODUCTS_PER_SECOND, LIST_PRODUCTS_PER_SECOND, LOOKUPS_PER_SECOND = 1.5e10, 5e10, 3e8
COMPILING_SECONDS, USUAL_SHARE_OF_EPOCHS = 2, 1 / 3


class NeuralConfig(EpochConfig):
    learning_rate: float = Field(0.003, gt=0)
    batch_size: int | None = Field(None, ge=1)  # None follows the data's size
    weight_decay: float = Field(0, ge=0)
    averaging: float = Field(0.7, ge=0, lt=1)  # the share of past epochs in the scoring weights
    own_items: bool = True  # these two add the terms of `habits.py`, where users repeat items
    trend: bool = True
    max_rows: int | None = Field(None, ge=1)  # in all the epochs of early stopping
    shortlist: int = Field(100, ge=0)  # the items that are scored in full, on a large catalogue

    # With a fixed number of steps to an epoch, the other defaults suit small and large data alike.
    steps_per_epoch: ClassVar[int] = 64
    largest_batch: ClassVar[int] = 2**14
    efficient_batch: ClassVar[int] = 0  # below this, fixed costs take most of a step's time

    def defaults(self, shape: Shape) -> dict[str, Any]:
        """Return the values that suit data of this shape, for settings whose default is None."""
        return {}

    def filled(self, defaults: Mapping[str, Any]) -> Any:
        """Return a copy in which the settings that are None have these values."""
        return self.model_copy(
            update={n: v for n, v in defaults.items() if getattr(self, n) is None}
        )

    def batch_for(self, n_examples: int) -> int:
        efficient = min(self.efficient_batch, math.ceil(n_examples / FEWEST_STEPS))
        return self.batch_size or max(self._steady_batch(n_examples), efficient)

    def _steady_batch(self, n_examples: int) -> int:
        steady = math.ceil(n_examples / self.steps_per_epoch)
        return self.batch_size or min(max(steady, SMALLEST_BATCH), self.largest_batch)

    def rates_for(self, n_examples: int, n_steps: int) -> tuple[float, float]:
        """Return the learning rate and the weight decay.

        Where batches are made larger for speed, both grow by the square root, so that an epoch of
        Adam does about as much as before.
        """
        scale = math.sqrt(self.batch_for(n_examples) / self._steady_batch(n_examples))
        return scale * self.learning_rate, scale * self.decay_for(n_steps)

    def decay_for(self, n_steps: int) -> float:
        """Return the weight decay for an epoch of this many steps."""
        return self.weight_decay

    def epochs_for(self, shape: Shape) -> int:
        """Return the most epochs that training runs, within any budget of rows."""
        budget = self.max_rows or (BUDGET_ROWS if is_budgeted(shape) else None)
        if self.epochs or budget is None:
            return self.planned_epochs
        return min(self.max_epochs, max(budget // shape.n_rows, FEWEST_EPOCHS))


N = TypeVar("N", bound=NeuralConfig)


class TrainedByKeras(IterativeModel[N]):
    """The weights of a network and of its tables, and their training."""

    compiles: ClassVar[bool] = True  # its batches all have one shape, so XLA can compile a step
    is_resumed = False

    @abstractmethod
    def architecture(self) -> Network: ...

    @property
    @abstractmethod
    def tables(self) -> Mapping[str, Table]: ...

    def penalties(self) -> Mapping[str, Penalty]:
        return {}

    @property
    @abstractmethod
    def n_examples(self) -> int: ...

    @abstractmethod
    def examples(self, numbers: Ints, rng: np.random.Generator) -> dict[str, Array]:
        """Return the ids and targets of one batch, with all that is drawn at random."""

    @abstractmethod
    def inputs(self, examples: Mapping[str, Array]) -> Inputs:
        """Return what the network's loss takes of a batch."""

    @classmethod
    def load_libraries(cls) -> None:
        load_keras()

    @property
    def shape(self) -> Shape:
        return Shape(self.data.n_users, self.data.n_items, len(self.data))

    def defaults(self) -> dict[str, Any]:
        return self.config.defaults(self.shape)

    @cached_property
    def settings(self) -> Any:
        """Return the config, with the defaults that follow the data filled in."""
        return self.config.filled(self.defaults())

    @property
    def planned_epochs(self) -> int:
        return self.config.epochs_for(self.shape)

    @cached_property
    def network(self) -> Network:
        return shared(self.architecture())

    @cached_property
    def weights(self) -> Weights:
        """Return the weights by table. Training replaces these arrays, and never changes them."""
        rng = np.random.default_rng([self.seed, 1])
        layers = {LAYERS: self.network.initial(rng)}
        return layers | {name: table.initial(rng) for name, table in self.tables.items()}

    def apply(self, method: str, inputs: Inputs) -> Floats:
        """Run one of the network's methods with this model's weights."""
        batch = looked_up(inputs, self.weights) | {LAYERS: self.weights[LAYERS]}
        return self.network.run(method, batch)[0]

    def loss(self, examples: Mapping[str, Array]) -> float:
        """Return the loss of a batch, without dropout in the network and without penalties."""
        return float(self.apply("loss", self.inputs(examples)))

    @property
    def uses_xla(self) -> bool:
        return self.compiles and len(self.data) >= FEWEST_FOR_XLA

    @cached_property
    def batch_size(self) -> int:
        count, wanted = self.n_examples, int(self.settings.batch_for(self.n_examples))
        if self.uses_xla and wanted * 8 <= count:  # so the last batch repeats few examples
            return int(self.settings.batch_size or round_size(wanted, round))
        return math.ceil(count / math.ceil(count / wanted))

    def trainer(self, rng: np.random.Generator) -> Trainer:
        config, n_steps = self.settings, math.ceil(self.n_examples / self.batch_size)
        live = {name: table.copy() for name, table in self.weights.items()}
        rate, decay = config.rates_for(self.n_examples, n_steps)
        layers = Lookup.of(LAYERS, np.zeros(1, int))

        def inputs(numbers: Ints) -> Inputs:
            seed = rng.integers(2**32, size=1, dtype=np.uint32)
            return self.inputs(self.examples(numbers, rng)) | {LAYERS: layers, "seed": seed}

        optimizer = AdamW(live, self.penalties(), rate, decay, n_steps)
        sizes = self.n_examples, self.batch_size
        return Trainer(self.network, optimizer, inputs, *sizes, self.uses_xla)

    def train(self) -> Iterator[float]:
        rng = np.random.default_rng([self.seed, 3] if self.is_resumed else self.seed)
        past = self.config.averaging, int(self.is_resumed)
        epochs = self.trainer(rng).epochs(rng, self.weights, *past)
        # The budget binds only early stopping. A refit on more rows runs the epochs that it chose.
        for loss, weights in islice(epochs, self.config.planned_epochs):
            self.weights = weights
            yield loss

    def resume(self, former: Self, users: Ints, items: Ints) -> bool:
        encoders, earlier = self.data.features.encoders, former.data.features.encoders
        if self.network != former.network or any(
            list(encoders[role].kinds) != list(earlier[role].kinds) for role in encoders
        ):
            return False
        rows = {"user": users, "item": items}
        for role in self.data.features.roles:
            rows[f"{role}_features"] = former_codes(encoders[role], earlier[role])
        for name, table in self.tables.items():
            table.inherit(self.weights[name], former.weights[name], rows[table.rows_of])
        self.weights[LAYERS] = former.weights[LAYERS]
        if self.uses_xla and former.uses_xla:  # another size would be compiled again
            self.batch_size = former.batch_size
        self.is_resumed = True
        return True

    def arrays(self) -> dict[str, Array]:
        arrays = self.network.split(self.weights[LAYERS])
        for name, table in self.tables.items():
            arrays |= table.split(self.weights[name])
        return arrays

    def restore(self, arrays: Mapping[str, Array]) -> None:
        tables = {name: table.joined(arrays) for name, table in self.tables.items()}
        self.weights = {LAYERS: self.network.joined(arrays)} | tables
        self.forget_derived()


def is_sparse(shape: Shape) -> bool:
    """Say whether the catalogue is large for the log, so that most items are seldom seen."""
    return shape.n_rows < shape.n_items * min(SPARSE_ROWS, SPARSE_DENSITY * shape.n_users)


def is_budgeted(shape: Shape) -> bool:
    """Say whether the defaults limit the work, because the catalogue is huge and seldom seen."""
    return shape.n_items > HUGE_CATALOGUE and is_sparse(shape)


def round_size(size: int, rounding: Any = math.ceil) -> int:
    """Round to three binary digits, so that logs of about one size share their compiled code."""
    unit = 1 << max(size.bit_length() - 3, 0)
    return int(rounding(size / unit)) * unit


def network_cost(
    config: NeuralConfig, shape: Shape, products: float, lookups: float, lists: float, weights: int
) -> Cost:
    """Estimate a train step from one epoch's work.

    That is the multiply-adds of its forward passes, the weights that it looks up, and the
    multiply-adds of one list.
    """
    most = config.epochs_for(shape)
    validated = most if config.epochs else min(most, config.max_epochs * USUAL_SHARE_OF_EPOCHS)
    training = 3 * products / PRODUCTS_PER_SECOND + (lookups + weights) / LOOKUPS_PER_SECOND
    listing = min(shape.n_users, MOST_VALIDATION_USERS) * lists / LIST_PRODUCTS_PER_SECOND
    refitted = most if config.epochs else validated / 2
    seconds = validated * (training + listing) + refitted * training + 2 * listing
    return Cost(COMPILING_SECONDS + seconds, 4 * weights)
