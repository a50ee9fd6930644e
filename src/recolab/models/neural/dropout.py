"""Dropout that is cheap on a processor."""

from typing import Any

import keras
import tensorflow as tf


class Dropout(keras.layers.Dropout):  # type: ignore[misc]
    """Keras's layer, with its mask hashed from each cell's position and the step's seed.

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
    """MurmurHash3's last stage (Austin Appleby), in which every bit comes to affect every other."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        shifted = tf.bitwise.right_shift(bits, tf.constant(shift, tf.uint32))
        bits = tf.bitwise.bitwise_xor(bits, shifted) * tf.constant(multiplier, tf.uint32)
    return bits
