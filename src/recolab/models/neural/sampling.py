"""Samples of the catalogue that stand for all of it in a softmax, and the losses on samples."""

from typing import NamedTuple

import numpy as np

from recolab.data.histories import Histories
from recolab.models.neural.network import IMPOSSIBLE, Tensor
from recolab.types import Floats, Ints

POPULARITY_POWER = 0.75


class Sample(NamedTuple):
    """Distinct items in order. With the corrections, their logits give an unbiased Σ exp."""

    items: Ints
    corrections: Floats  # minus the log of the probability of being drawn: the logQ correction

    @classmethod
    def of_all(cls, n_items: int, size: int) -> "Sample":
        """Return every item, and then as many that cannot be chosen as make up the size."""
        items = np.arange(size, dtype=np.int32)
        return cls(
            np.minimum(items, n_items - 1),
            np.where(items < n_items, 0, IMPOSSIBLE).astype(np.float32),
        )


class ItemSampler:
    """Draws a fixed number of items by popularity, without replacement."""

    def __init__(self, data: Histories, size: int) -> None:
        weights = np.maximum(data.by_item.lengths, 1) ** POPULARITY_POWER
        self.size = size = min(size, len(weights))
        # The n most popular items are certain, and the others share the remaining draws.
        ranked = np.sort(weights)[::-1]
        scales = (size - np.arange(size)) / np.cumsum(ranked[::-1])[::-1][:size]
        probabilities = np.minimum(weights * scales.max(), 1)
        self._ends = np.cumsum(probabilities)[:-1]
        self._corrections = -np.log(probabilities).astype(np.float32)

    def draw(self, rng: np.random.Generator) -> Sample:
        """Take the items at evenly spaced points of the probabilities, laid end to end."""
        points = rng.random() + np.arange(self.size)
        items = np.searchsorted(self._ends, points, side="right").astype(np.int32)
        return Sample(items, self._corrections[items])


def sampled_binary_loss(positive: Tensor, negative: Tensor, drawn: Tensor) -> Tensor:
    """Sum the cross-entropy of each row's positive and of its negatives that were `drawn`."""
    from keras import ops

    return ops.softplus(-positive) + ops.sum(ops.where(drawn, ops.softplus(negative), 0), axis=1)


def log_total(logits: Tensor, left_out: Tensor) -> Tensor:
    """Return log Σ exp over the last axis, without the entries that are left out."""
    from keras import ops

    return ops.logsumexp(ops.where(left_out, IMPOSSIBLE, logits), axis=-1, keepdims=True)


def are_targets(items: Tensor, targets: Tensor) -> Tensor:
    """Mark, for each row of targets, the items that are among them."""
    from keras import ops

    found = targets[..., :1] == items
    for column in range(1, targets.shape[-1]):
        found = ops.logical_or(found, targets[..., column : column + 1] == items)
    return found
