"""Train a feature model with fewer inputs too, and keep the variant that validation favours."""

import math

from recolab.models.hybrid import HybridConfig
from recolab.training.trainer import Selection, Training
from recolab.types import Role


def roles_in_use(training: Training) -> set[Role]:
    """Return whose features an ablation could take away. There are none if it is turned off."""
    config = training.config
    if not (isinstance(config, HybridConfig) and config.ablation) or config.inputs == "ids":
        return set()
    roles = {role for role, kinds in training.dataset.kinds.items() if kinds}
    return roles - {"context"} if config.inputs == "no-context" else roles


def is_open(training: Training) -> bool:
    """Say whether validation may choose the inputs, because the user has not."""
    return isinstance(training.config, HybridConfig) and training.config.inputs is None


def favours_fewer(
    training: Training, full: Selection, fewer: Selection, drops_attributes: bool
) -> bool:
    """Say whether the model with fewer inputs leads.

    Attributes also serve cold users and items, so dropping them takes a lead of a standard error.
    """
    metric = training.protocol.metric
    lead = metric.sign * (fewer.validation[metric.name] - full.validation[metric.name])
    # The error is that of one window, and the lead is a mean over all of them.
    error = fewer.error_against(full) / math.sqrt(len(full.windows) or 1)
    return lead > (error if drops_attributes else 0)
