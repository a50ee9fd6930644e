"""How much a figure owes to which items were held out, where the split draws items.

A few bestsellers among the new items move every user's score together, which resampling users
cannot show. So the items are dealt into groups, and the figure is computed without each in turn:
the delete-a-group jackknife.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data.ids import IdMap
from recolab.metrics.estimate import Estimate
from recolab.types import Bools, Ints

MOST_GROUPS = 50


def item_groups(items: pd.Series) -> Ints:
    """Return the group of each row's item. It follows from the ids, so every model has the same."""
    return IdMap.of(items)[1] % MOST_GROUPS


def with_item_effects(
    estimates: dict[str, Estimate], groups: Ints, without: Callable[[int], dict[str, Estimate]]
) -> dict[str, Estimate]:
    """Add each group's effect. `without(group)` gives the same estimates with a group left out."""
    if (n_groups := int(groups.max()) + 1) < 2:
        return estimates
    figures = pd.DataFrame(
        {name: estimate.value for name, estimate in without(group).items()}
        for group in range(n_groups)
    )
    effects = ((n_groups - 1) * (figures.mean() - figures)).fillna(0)
    return {
        name: replace(estimate, item_effects=tuple(effects[name]))
        for name, estimate in estimates.items()
    }


def closed_up(lists: Ints, removed: Bools) -> Ints:
    """Move each list's later items up into the places that are removed, and pad it with -1."""
    order = np.argsort(removed, axis=1, kind="stable")
    return np.take_along_axis(np.where(removed, -1, lists), order, axis=1)
