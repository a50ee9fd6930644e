"""The trainer of every network. It runs many AdamW steps in each call of compiled code."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recolab.models.neural.backend import in_float32
from recolab.types import Array, Ints

# Compiled code gets this many bytes of examples at once. Keras's `fit` passes one batch at a time,
# and these networks are so small that the calls would take most of the time.
CHUNK_BYTES = 2**26

Examples = Callable[[Ints, np.random.Generator], dict[str, Array]]


def with_xla(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for each shape of its arrays.

    Calling a `tf.function` does the same, but warns of "retracing" once a few models have.
    """
    traced = tf.function(function, jit_compile=True, autograph=False)

    def run(*arrays: Any) -> Any:
        tensors = tf.nest.map_structure(tf.convert_to_tensor, arrays)
        with in_float32():
            concrete = traced.get_concrete_function(*tensors)
        return concrete(*tensors)

    return run


class Trainer:
    def __init__(
        self, network: Any, loss: Callable[[dict[str, Any]], Any], config: Any, n_examples: int
    ) -> None:
        self.network = network
        self.loss = loss
        self.config = config
        self.n_examples = n_examples
        # All batches have one size, so that one compiled program serves them all.
        self.n_steps: int = math.ceil(n_examples / config.batch_for(n_examples))
        self.batch_size = math.ceil(n_examples / self.n_steps)
        self.weights = network.trainable_weights
        self.optimizer = keras.optimizers.AdamW(
            config.learning_rate, weight_decay=config.decay_for(self.n_steps)
        )
        self.optimizer.build(self.weights)
        self.run_steps = with_xla(self._run_steps)

    def epochs(self, examples: Examples, rng: np.random.Generator) -> Iterator[float]:
        """Yield each epoch's loss, while the network holds the weights to score with.

        Those are a running average of the weights at each epoch's end. It removes the noise of
        the last steps as a decaying learning rate would, but at every epoch, so training can
        stop after any of them.
        """
        example_bytes = sum(array.nbytes for array in examples(np.arange(1), rng).values())
        n_chunks = math.ceil(self.n_examples * example_bytes / CHUNK_BYTES)
        chunk_steps = math.ceil(self.n_steps / n_chunks)
        live = average = self.network.get_weights()
        for epoch in range(self.config.planned_epochs):
            self.network.set_weights(live)
            loss = self._epoch(examples, chunk_steps, rng)
            live = self.network.get_weights()
            past = min(self.config.averaging, epoch / (epoch + 2))
            average = [
                past * old + (1 - past) * new for old, new in zip(average, live, strict=True)
            ]
            self.network.set_weights(average)
            yield loss

    def _epoch(self, examples: Examples, chunk_steps: int, rng: np.random.Generator) -> float:
        order = rng.permutation(self.n_examples)
        total = 0.0
        for first in range(0, self.n_steps, chunk_steps):
            # The last batch is filled up from the start of the order.
            places = np.arange(first * self.batch_size, (first + chunk_steps) * self.batch_size)
            chunk = {
                name: array.reshape(chunk_steps, self.batch_size, *array.shape[1:])
                for name, array in examples(order.take(places, mode="wrap"), rng).items()
            }
            total += float(self.run_steps(chunk, np.int32(min(chunk_steps, self.n_steps - first))))
        return total / self.n_steps

    def _run_steps(self, chunk: dict[str, Any], n_steps: Any) -> Any:
        def step(number: Any, total: Any) -> tuple[Any, Any]:
            with tf.GradientTape() as tape:
                loss = self.loss({name: tensor[number] for name, tensor in chunk.items()})
                objective = loss + sum(self.network.losses)
            gradients = tape.gradient(objective, self.weights)
            # Sparse gradients would need shapes that XLA cannot know beforehand.
            self.optimizer.apply([tf.convert_to_tensor(gradient) for gradient in gradients])
            return number + 1, total + loss

        return tf.while_loop(lambda number, _: number < n_steps, step, (0, 0.0))[1]
