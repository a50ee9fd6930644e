"""The loss of the networks that predict the next item."""

from recolab.models.neural.base import Tensor

IMPOSSIBLE = -1e9  # a logit that softmax turns into 0


def sampled_softmax_loss(
    positive: Tensor, targets: Tensor, negative_logits: Tensor, negatives: Tensor
) -> Tensor:
    """Of each row's targets, against `negatives` that the whole batch shares."""
    from keras import ops

    is_target = ops.any(targets[..., None] == negatives, axis=-2)
    rest = ops.logsumexp(ops.where(is_target, IMPOSSIBLE, negative_logits), axis=-1, keepdims=True)
    return ops.softplus(rest - positive)
