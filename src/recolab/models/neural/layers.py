"""Custom Keras layers. This module imports Keras, so import it only where a network is built."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from recolab.models.neural.network import IMPOSSIBLE, Batch

GOLDEN = 0x9E3779B9  # 2³² over the golden ratio, whose multiples are spread evenly


class CausalAttention(keras.layers.Layer):  # type: ignore[misc]
    """Causal self-attention over concatenated queries, keys and values, with a bias by distance."""

    def __init__(self, n_heads: int, **options: Any) -> None:
        super().__init__(**options)
        self.n_heads = n_heads

    def build(self, shape: tuple[int, ...]) -> None:
        # An attention weight starts as 1 / (1 + distance), which saves the epochs to learn that.
        recency = np.tile(-np.log1p(np.arange(shape[1])), (self.n_heads, 1))
        self.bonus = self.add_weight(recency.shape, lambda *_, **__: recency, name="bonus")

    def call(self, parts: Any, present: Any) -> Any:
        _, length, size = parts.shape
        width = size // 3 // self.n_heads
        heads = ops.reshape(parts, (-1, length, 3, self.n_heads, width))
        queries, keys, values = ops.unstack(ops.transpose(heads, (2, 0, 3, 1, 4)))
        distances = np.subtract.outer(np.arange(length), np.arange(length))
        logits = queries @ ops.swapaxes(keys, 2, 3) / width**0.5
        logits += ops.take(self.bonus, np.maximum(distances, 0), axis=1)
        visible = ops.logical_and(present[:, None, None], distances >= 0)
        mixed = ops.softmax(ops.where(visible, logits, IMPOSSIBLE)) @ values
        return ops.reshape(ops.swapaxes(mixed, 1, 2), (-1, length, size // 3))


class BiasedSigmoid(keras.layers.Layer):  # type: ignore[misc]
    """The rest of a dense layer whose product with a sparse input has been looked up."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.bias = self.add_weight(shape[1:], "zeros", name="bias")

    def call(self, products: Any) -> Any:
        return ops.sigmoid(products + self.bias)


def dropout(inputs: Any, rate: float, batch: Batch, place: int) -> Any:
    """Apply dropout if the batch has a `seed`, as in training. Each `place` has its own mask.

    The mask is a hash of each position and the seed. XLA's own random numbers took half of Caser's
    training time on a CPU, and more of DeepFM's.
    """
    if "seed" not in batch or rate == 0:
        return inputs
    positions = tf.cast(tf.reshape(tf.range(tf.size(inputs)), tf.shape(inputs)), tf.uint32)
    # The places take runs of one sequence that lie 2²⁶ positions apart.
    offset = batch["seed"][0] + tf.constant((place << 26) * GOLDEN % 2**32, tf.uint32)
    draws = _scramble(positions * tf.constant(GOLDEN, tf.uint32) + offset)
    kept = draws >= tf.constant(int(rate * 2**32), tf.uint32)
    return inputs * (tf.cast(kept, inputs.dtype) / (1 - rate))


def _scramble(bits: Any) -> Any:
    """Mix as MurmurHash3's finaliser does (Austin Appleby), so that each bit moves the top ones."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        shifted = tf.bitwise.right_shift(bits, tf.constant(shift, tf.uint32))
        bits = tf.bitwise.bitwise_xor(bits, shifted) * tf.constant(multiplier, tf.uint32)
    return bits
