"""Build an untrained model from rows. This is the one place that builds its `TrainingData`."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data import positives
from recolab.data.catalogue import Catalogue
from recolab.data.dataset import Dataset
from recolab.data.event_types import EventTypes
from recolab.data.histories import Histories
from recolab.data.ids import IdMap
from recolab.data.inventory import columns_of
from recolab.data.propensities import check_weighable, inverse_propensities
from recolab.data.rules import Rules
from recolab.data.training_data import TrainingData
from recolab.errors import InputError
from recolab.evaluation.protocol import Protocol
from recolab.kernels.grouping import by_group
from recolab.models import registry
from recolab.models.abilities import Shape, cost_of, traits_of
from recolab.models.config import Config, DecayConfig
from recolab.models.popular import user_counts
from recolab.ranking.scorer import SeenRule
from recolab.ranking.trained import TrainedModel
from recolab.types import Floats, Task


def untrained(
    name: str,
    config: Config,
    dataset: Dataset,
    protocol: Protocol,
    seed: int,
    rows: pd.DataFrame,
    cold_items: pd.Series | None = None,
) -> TrainedModel:
    """Number the ids of `rows`, which are oldest first, and construct the model on them."""
    task, kind = protocol.task, registry.model_class(name)
    traits = traits_of(kind, config)
    is_fading = isinstance(config, DecayConfig) and config.half_life not in (None, math.inf)
    if is_fading and not dataset.has_dates:
        raise InputError(f"{name}: half_life needs dates, and this data has none (see --time-col).")
    positive, skipped = positives.rule_for(dataset, task, rows), _skipped(rows, dataset, task)
    # A model that ranks by predicted rating needs the low ratings too.
    if task == "ranking" and not traits.needs_ratings:
        rows = positives.liked(rows)
    (users, user_rows), (items, item_rows) = IdMap.of(rows["user"]), IdMap.of(rows["item"])
    if reason := cost_of(kind, config, task, Shape(len(users), len(items), len(rows))).skip_reason:
        raise InputError(f"{name} cannot run on this data: {reason}.")
    weights = rows["weight"].to_numpy() if "weight" in rows and traits.uses_weights else None
    types = EventTypes(dataset.event_weights, dataset.target_events)
    events = types.numbers(rows["event"]) if types and task == "ranking" else None
    if events is not None and traits.uses_weights:
        weights = types.weigh(events) * (1 if weights is None else weights)
    if traits.uses_propensities:
        # Held-out rows are checked too, since `promote` will train on them.
        check_weighable(dataset.rows_for(task, seed), dataset.name)
        weights = inverse_propensities(rows)
    order, offsets = by_group(user_rows, len(users))
    catalogue = Catalogue.of(users, items).described(
        dataset, bool(traits.learns_from), traits.compares_items
    )
    if "context" in traits.learns_from and dataset.context_columns:
        catalogue = catalogue.in_context(dataset, rows, order)
    disliked = None
    if skipped is not None and "rating" in skipped and not protocol.allow_seen:
        rated = skipped.dropna(subset="rating")
        # A user with no positive gets the fallback, but never an item that they rated.
        catalogue = catalogue.with_ids("user", rated["user"])
        disliked = Histories.of_pairs(rated, catalogue.ids["user"], catalogue.ids["item"])
    if cold_items is not None:
        catalogue = catalogue.with_ids("item", cold_items)
    baskets = pd.factorize(rows["basket"])[0].astype(np.int32) if "basket" in rows else None
    data = TrainingData(
        offsets,
        item_rows[order],
        _targets(rows, task)[order],
        len(items),
        None if weights is None else weights.astype(np.float32)[order],
        features=catalogue.features,
        weighting=dataset.weighting,
        times=rows["time"].to_numpy()[order] if "time" in rows else None,
        baskets=None if baskets is None else baskets[order],
        events=None if events is None else events[order],
        event_types=EventTypes() if events is None else types,
        skipped=None if skipped is None else Histories.of_pairs(skipped, users, items),
        has_order=dataset.has_order,
        has_context=bool(dataset.context_columns),
    )
    rule = SeenRule(protocol.allow_seen, disliked, positive, protocol.scenario)
    model, ids = kind(config, task, data, seed), catalogue.ids
    trained = TrainedModel(name, model, ids["user"], ids["item"], rule, catalogue.id_headers)
    if rules := Rules.of(**dataset.rules):
        trained = replace(with_item_columns(trained, dataset), rules=rules)
    if (days := protocol.fallback_half_life) is None or trained.scorer.is_own_fallback:
        return trained
    return replace(trained, popularity={"counts": user_counts(trained.scorer.positives, days)})


def with_item_columns(trained: TrainedModel, dataset: Dataset) -> TrainedModel:
    columns = trained.item_columns or columns_of(dataset.items_as_written, trained.items)
    return replace(trained, item_columns=columns)


def _skipped(rows: pd.DataFrame, dataset: Dataset, task: Task) -> pd.DataFrame | None:
    """Return the events that are not positives: shown and not chosen, or rated low."""
    if task == "rating" or "label" not in rows or (task == "click" and dataset.draws_negatives):
        return None
    earlier = dataset.skipped_up_to(rows) if task == "ranking" else None
    return pd.concat([earlier, rows[rows["label"] == 0]])


def _targets(rows: pd.DataFrame, task: Task) -> Floats:
    """Return the training targets: click labels, or ratings with the mean for missing ones."""
    if task == "click":
        return rows["label"].to_numpy(np.float32)
    ratings = rows.get("rating", pd.Series(np.nan, rows.index))
    return ratings.fillna(ratings.mean()).to_numpy(np.float32)
