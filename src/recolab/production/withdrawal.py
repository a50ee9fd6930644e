"""Whether the data still holds what a version learned before it was rolled back."""

import numpy as np

from recolab.data.dataset import Dataset
from recolab.production.pairs import LearnedPairs, values_of
from recolab.production.recipe import Recipe
from recolab.production.unseen import task_rows
from recolab.ranking.trained import TrainedModel


def withdrawn_share(
    dataset: Dataset, champion: TrainedModel, withdrawn: TrainedModel, recipe: Recipe
) -> float | None:
    """Return the share of the withdrawn version's own rows that the data still has, if it had any.

    Its own rows are those that the champion lacks, or has with another rating or label. `recipe`
    is the withdrawn version's.
    """
    pairs, trusted = LearnedPairs.of(withdrawn, dataset), LearnedPairs.of(champion, dataset).rows
    trusted_places = pairs.places(
        withdrawn.users.find(champion.users.ids.to_series())[trusted.users],
        withdrawn.items.find(champion.items.ids.to_series())[trusted.items],
    )
    n_trusted = pairs.count(trusted_places)

    rows = task_rows(withdrawn, dataset, recipe.experiment.seed)
    if recipe.last_time and "time" in rows:  # a later event of the same pair is another one
        rows = rows[rows["time"] <= recipe.last_time]
    places = pairs.places_of(rows)
    values = pairs.latest(places, values_of(rows, champion.task))
    is_corrected = np.abs(values - pairs.values) > 0

    added = np.maximum(pairs.counts - n_trusted, 0)
    still_added = np.clip(pairs.count(places) - n_trusted, 0, added)
    # A model holds the mean in the place of a missing rating, and the mean moves between versions.
    altered = (added == 0) & ~np.isnan(values)
    altered &= np.abs(pairs.latest(trusted_places, trusted.ratings) - pairs.values) > 0
    if not (n_own := added.sum() + altered.sum()):
        return None
    return float((still_added + altered)[~is_corrected].sum() / n_own)
