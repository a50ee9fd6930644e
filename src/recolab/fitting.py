"""`recolab.fit`, which trains one model with no server and no comparison."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from recolab.data import backtest, splits
from recolab.data.dataset import Dataset
from recolab.data.options import DataOptions
from recolab.errors import InputError
from recolab.evaluation.protocol import Protocol
from recolab.ingest.reading import DataSource, read
from recolab.models import registry
from recolab.models.config import LARGEST_SEED, DecayConfig, EpochConfig
from recolab.recommender import Recommender
from recolab.schema import suggest
from recolab.training import ablation, hold_outs
from recolab.training.decay import with_fallback
from recolab.training.progress import progress_bar
from recolab.training.trainer import Selection, Training
from recolab.types import SplitName, Task

COLD_FRACTION = 1 / 3  # of the items; with fewer, a few popular ones decide


def fit(
    name: str,
    data: DataSource,
    task: Task | None = None,
    seed: int = 0,
    *,
    allow_seen: bool = False,
    split: SplitName | None = None,
    **settings: Any,
) -> Recommender:
    """Train one model on all of `data`, which may be anything that `read` takes.

    With no `task`, it is rating where the model and the data allow, and otherwise ranking.
    With `allow_seen`, and always for `repeat`, lists may hold items that the user already has.
    `split` cuts the hold-out that chooses the epoch. By default it has some rows of every user,
    a half-life is chosen on a cut in time, and the method of `content` on held-out items.
    A context is dropped if the hold-out shows that it hurts, unless `inputs` or `epochs` is set.
    """
    model = registry.model_class(name)
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= LARGEST_SEED:
        raise InputError(f"The seed is {seed}, and must be from 0 to {LARGEST_SEED}.")
    if options := sorted(set(settings) & set(DataOptions.model_fields)):
        raise InputError(
            f"{options[0]} is a data option: pass read(data, {options[0]}=...) to fit."
        )
    seed, dataset = int(seed), read(data)
    allow_seen = bool(allow_seen or model.traits.needs_seen)
    task = task or next((t for t in dataset.tasks if t in model.configs), next(iter(model.configs)))
    has = dataset.has_ratings, dataset.has_order, dataset.has_dates, dataset.has_attributes
    if reason := registry.skip_reason(name, task, registry.Situation(*has, allow_seen)):
        raise InputError(f"{name} cannot do {task} here: {reason}.")
    if split not in (None, *get_args(SplitName)):
        raise InputError(
            f"There is no split {split!r}. {suggest(str(split), [*get_args(SplitName)])}"
        )
    if split:
        splits.check_split(split, dataset)
    config, rows = registry.configure(name, task, settings), dataset.rows_for(task, seed)
    protocol = replace(Protocol.on(dataset, task, split, seed), allow_seen=allow_seen)
    if model.traits.learns_from_hold_outs:
        protocol = _as_compared(protocol, dataset, rows)
    training = Training(name, config, dataset, protocol, seed)
    if dataset.has_dates:
        training = _with_half_lives(training, rows)
    with progress_bar(name) as progress:
        training, selection = _validated(replace(training, progress=progress), rows)
        (rows,) = splits.labelled([rows], dataset, task, None, seed)
        trained = training.fit(rows, selection.epochs, selection.start)
    # Another scenario served only to cut labels. The caller asked for none.
    return Recommender.of(replace(trained, rule=replace(trained.rule, scenario="for-you")))


def _validated(training: Training, rows: pd.DataFrame) -> tuple[Training, Selection]:
    """Choose the variant, the epoch, and whether to keep the context, all on one hold-out."""
    config, variants = training.config, training.variants(rows)
    stops_early = isinstance(config, EpochConfig) and not config.epochs
    judged = _as_judged(training)
    if not (windows := judged.hold_outs(rows) if variants or stops_early else []):
        return training, Selection(
            config.planned_epochs if isinstance(config, EpochConfig) else None
        )
    best = judged.best_variant(variants or [{}], windows[-1])
    training, roles = training.having(best.chosen), ablation.roles_in_use(training)
    if stops_early and "context" in roles and ablation.is_open(training):
        # The attributes stay in any case: nothing here would tell the caller that they had gone.
        fewer = training.having({"inputs": "no-context" if len(roles) > 1 else "ids"})
        without = fewer.select(windows[-1])
        if ablation.favours_fewer(training, best, without, drops_attributes=False):
            return fewer, without
    return training, best


def _as_judged(training: Training) -> Training:
    """A model of attributes alone is for cold items, and warm ones would favour other settings."""
    protocol = training.protocol
    if protocol.split or not registry.model_class(training.name).traits.needs_attributes:
        return training
    return replace(training, protocol=replace(protocol, split="new-items", fraction=COLD_FRACTION))


def _as_compared(protocol: Protocol, dataset: Dataset, rows: pd.DataFrame) -> Protocol:
    """Take the split and the scenario that a comparison would, unless a split is named."""
    is_timed = protocol.split == "time" if protocol.split else not dataset.is_research
    if dataset.has_dates and is_timed:
        protocol = replace(protocol, split="time", backtest=backtest.after(rows))
    if protocol.split != "time" and not dataset.is_anonymous:
        return protocol
    parts = hold_outs.labelled_cut(rows, dataset, protocol, protocol.seed)
    return hold_outs.in_suitable_scenario(protocol, dataset, *parts)


def _with_half_lives(training: Training, rows: pd.DataFrame) -> Training:
    """Choose the model's half-life and the fallback's, on a cut in time unless a split is named."""
    dataset, asked = training.dataset, training.protocol
    timed = asked
    if asked.split in (None, "time"):
        timed = replace(asked, split="time", backtest=backtest.after(rows))
    if asked.task != "click":
        parts = hold_outs.labelled_cut(rows, dataset, timed, training.seed)
        timed = with_fallback(timed, dataset, *parts)
        if isinstance(training.config, DecayConfig):
            training = training.having(training.half_life_for(hold_outs.windows(*parts, timed)))
    protocol = timed if asked.split else replace(asked, fallback_half_life=timed.fallback_half_life)
    return replace(training, protocol=protocol)
