"""A Keras network as a function of its weights and a batch, which is traced and compiled once.

A network is a frozen dataclass of its architecture, and knows no data, seed or weights. So all the
models of a process that have the same architecture share one, with its compiled code.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from recolab.models.neural.backend import in_float32, refuse_a_fork
from recolab.types import Array, Floats

Tensor: TypeAlias = Any
Batch: TypeAlias = dict[str, Tensor]

LAYERS = "layers"  # the name of the layers' weights, as a table of one row and as an input
IMPOSSIBLE = -1e9  # a logit that softmax turns into 0


@dataclass(frozen=True)
class Network(ABC):
    """A subclass defines `build`, `loss`, and any other methods that take a batch."""

    @abstractmethod
    def build(self) -> list[Any]:
        """Return the built Keras layers. Their names are the keys of the saved weights."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """Return the mean loss of a batch, without any penalty."""

    @cached_property
    def layers(self) -> dict[str, Any]:
        with in_float32():
            return {layer.name: layer for layer in self.build()}

    @cached_property
    def _variables(self) -> dict[str, Any]:
        return {f"{n}.{w.name}": w for n, layer in self.layers.items() for w in layer.weights}

    def initial(self, rng: np.random.Generator) -> Floats:
        """Return starting weights. A kernel that was built as zeros gets Glorot's random ones."""
        arrays = {name: variable.numpy() for name, variable in self._variables.items()}
        for name, array in arrays.items():
            if name.endswith(".kernel") and not array.any():
                arrays[name] = rng.uniform(-1, 1, array.shape) * math.sqrt(6 / sum(array.shape))
        return self.joined(arrays)

    def joined(self, arrays: Mapping[str, Array]) -> Floats:
        return np.concatenate([arrays[n].ravel() for n in self._variables], dtype=np.float32)[None]

    def split(self, weights: Floats) -> dict[str, Array]:
        arrays, rest = {}, weights[0]
        for name, variable in self._variables.items():
            own, rest = np.split(rest, [math.prod(variable.shape)])
            arrays[name] = own.reshape(variable.shape)
        return arrays

    def run(
        self, method: str, batch: Mapping[str, Array], wrt: tuple[str, ...] = (), xla: bool = False
    ) -> list[Floats]:
        """Return a method's result, and then its gradient for each of the inputs in `wrt`.

        XLA's code is two or three times as fast, but takes seconds to compile for each size of
        batch. Without it, the first axis of an input may have any length.
        """
        refuse_a_fork()
        shapes = tuple((n, a.shape if xla else a.shape[1:], a.dtype) for n, a in batch.items())
        if (key := (method, shapes, wrt, xla)) not in self._programs:
            with in_float32():
                self._programs[key] = self._traced(method, batch, wrt, xla)
        return self._programs[key](*batch.values())  # type: ignore[no-any-return]

    @cached_property
    def _programs(self) -> dict[Any, Any]:
        return {}

    def _traced(
        self, method: str, example: Mapping[str, Array], wrt: tuple[str, ...], xla: bool
    ) -> Any:
        import keras
        import tensorflow as tf

        names, variables = list(example), list(self._variables.values())

        def function(*tensors: Tensor) -> list[Tensor]:
            batch = dict(zip(names, tensors, strict=True))
            with tf.GradientTape() as tape:
                tape.watch(sources := [batch[name] for name in wrt])
                parts = tf.split(batch[LAYERS][0], [math.prod(v.shape) for v in variables])
                values = [
                    (v, tf.reshape(p, v.shape)) for v, p in zip(variables, parts, strict=True)
                ]
                with keras.StatelessScope(values):
                    result = getattr(self, method)(batch)
            gradients = tape.gradient(result, sources, unconnected_gradients="zero") if wrt else []
            return [result, *map(tf.convert_to_tensor, gradients)]

        specs = [
            tf.TensorSpec(array.shape if xla else (None, *array.shape[1:]), array.dtype)
            for array in example.values()
        ]
        traced = tf.function(function, jit_compile=xla, autograph=False)
        concrete = traced.get_concrete_function(*specs)
        # The usual call checks its arguments again, which takes as long as a small network's step.
        call = concrete.inference_fn.call_flat

        def run(*arrays: Array) -> list[Floats]:
            # Where operations run side by side, a gradient's terms are added in a varying order.
            with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
                return list(map(np.asarray, call(*map(tf.constant, arrays))))

        return run


@lru_cache(maxsize=64)
def shared(network: Network) -> Network:
    """Return the first network of this architecture, which holds what has been compiled."""
    return network


def dense(name: str, n_inputs: int, width: int, activation: str | None = None, **more: Any) -> Any:
    import keras

    options = {"kernel_initializer": "zeros"} | more
    return built(keras.layers.Dense(width, activation, name=name, **options), n_inputs)


def built(layer: Any, *shape: int) -> Any:
    """Create a layer's weights, for inputs of this shape after the batch's axis."""
    layer.build((None, *shape))
    return layer


def with_one(vectors: Tensor) -> Tensor:
    """Append a 1 to each vector, so that a product with a table's row takes in its bias."""
    from keras import ops

    return ops.concatenate([vectors, ops.ones_like(vectors[..., :1])], axis=-1)
