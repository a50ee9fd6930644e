"""Custom Keras layers. This module imports Keras, so import it only where a network is built."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from recolab.models.neural.base import IMPOSSIBLE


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


class Dropout(keras.layers.Dropout):  # type: ignore[misc]
    """Dropout that is fast on a CPU: its mask is a hash of each position and the step's seed.

    XLA's own random numbers took half of Caser's training time, and more of DeepFM's.
    """

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not training or self.rate == 0:
            return inputs
        seed, step = tf.unstack(tf.cast(self.seed_generator.next(), tf.uint32))
        positions = tf.cast(tf.reshape(tf.range(tf.size(inputs)), tf.shape(inputs)), tf.uint32)
        draws = _scramble(_scramble(positions) + _scramble(_scramble(seed) + step))
        kept = draws >= tf.constant(int(self.rate * 2**32), tf.uint32)
        return tf.where(kept, inputs / (1 - self.rate), 0)


def _scramble(bits: Any) -> Any:
    """Apply MurmurHash3's finaliser (Austin Appleby), in which each bit affects every other."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        shifted = tf.bitwise.right_shift(bits, tf.constant(shift, tf.uint32))
        bits = tf.bitwise.bitwise_xor(bits, shifted) * tf.constant(multiplier, tf.uint32)
    return bits
