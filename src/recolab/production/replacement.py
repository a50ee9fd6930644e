"""Whether a run is about the same data as the champion that it would replace."""

import numpy as np

from recolab.data.dataset import Dataset
from recolab.data.parsing.columns import role_of
from recolab.pipeline.plan import Plan
from recolab.production.pairs import LearnedPairs, values_of
from recolab.production.recipe import Recipe
from recolab.production.refit import whole
from recolab.production.unseen import task_rows
from recolab.ranking.trained import TrainedModel

ROLES = ("rating", "weight", "label", "time", "basket")  # which a log may have or lack
# Of the champion's pairs, beyond those that chance would give; and of the shared pairs' ratings.
FEWEST_SHARED, MOST_ALTERED = 0.5, 0.3


def mismatch(plan: Plan, champion: TrainedModel, recipe: Recipe) -> str | None:
    """Say how a run's data differs from the champion's, unless both are versions of one log.

    The rows decide, since two logs may share a path, and one log may have moved.
    """
    dataset = whole(plan.validate.folder, champion.task)
    if differences := _other_roles(plan, dataset, recipe):
        return f"This run has other column roles: {', '.join(differences)}."
    pairs = LearnedPairs.of(champion, dataset)
    users, items = champion.numbered(dataset.interactions)
    # Two logs that both count their ids from 1 share some pairs by chance. So does a log whose
    # rows are each given to another user.
    others = np.where(users < 0, -1, (users + 1) % pairs.rows.n_users)
    shared, by_chance = (np.mean(pairs.count(pairs.places(u, items)) > 0) for u in (users, others))
    if shared < by_chance + FEWEST_SHARED * (1 - by_chance):
        return (
            f"This run is of other data: {plan.label} has only {shared:.0%} of the champion's "
            "pairs of user and item."
        )
    rows = task_rows(champion, dataset, plan.experiment.seed)
    values = pairs.latest(pairs.places_of(rows), values_of(rows, champion.task))
    if (altered := np.mean(np.abs(values - pairs.values) > 0) / shared) > MOST_ALTERED:
        return f"This run is of other data: {altered:.0%} of the champion's ratings differ in it."
    return None


def _other_roles(plan: Plan, dataset: Dataset, recipe: Recipe) -> list[str]:
    differences = []
    for role in ROLES:
        had, has = role in recipe.columns, role in dataset.interactions
        named = (getattr(e.data, f"{role}_col") for e in (recipe.experiment, plan.experiment))
        if had != has:
            differences.append(f"it has {'a' if has else 'no'} {role}")
        elif has and _are_other_columns(role, *named):
            differences.append(f"its {role} is another column")
    return differences


def _are_other_columns(role: str, one: str | None, other: str | None) -> bool:
    """Compare two values of an option such as --time-col. With None, the header chose."""
    if one and other:
        return one.casefold() != other.casefold() and one.isdecimal() == other.isdecimal()
    named = one or other
    return named is not None and not named.isdecimal() and role_of(named) != role
