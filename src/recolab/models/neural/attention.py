"""Attention that looks only backwards, and knows how far."""

from typing import Any

import keras
import numpy as np
from keras import ops

from recolab.models.neural.softmax import IMPOSSIBLE


class CausalAttention(keras.layers.Layer):  # type: ignore[misc]
    """From queries, keys and values side by side, to each place's mixture of the values."""

    def __init__(self, n_heads: int, **options: Any) -> None:
        super().__init__(**options)
        self.n_heads = n_heads

    def build(self, shape: tuple[int, ...]) -> None:
        # A weight starts as 1 / (1 + distance), which saves the epochs of finding out as much.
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
