"""Train a ranker: cut its labels from the training rows, grow its trees, and validate them.

A window of labels is cut as the test rows are, and the next from the rows that remain. For each,
the members are trained on those remaining rows alone, so no feature has seen its label.

The latest window is the validation. It chooses the members' settings and weighs the sources. Trees
that are grown on the earlier windows must beat the best member there, by the comparison's metric.
If they do, they are grown again on all the windows. Holding out some users instead would flatter
the trees, which can learn from the other users which items that window favoured.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from recolab.data.histories import Histories
from recolab.ensembles.ranker.candidates import source_weights
from recolab.ensembles.ranker.model import POOLS_AT_ONCE, Ranker, RankerConfig, Setup
from recolab.ensembles.ranker.trees import Examples, Trees, as_table
from recolab.errors import InputError
from recolab.evaluation.lists import ListEvaluation
from recolab.models import registry
from recolab.models.covisit import in_baskets
from recolab.models.iterative import fit_with
from recolab.models.queries import Queries
from recolab.ranking.lists import QUERIES_PER_PASS
from recolab.ranking.scorer import narrowed
from recolab.ranking.trained import TrainedModel
from recolab.training import hold_outs
from recolab.training.answers import estimates, evaluation_of, list_queries
from recolab.training.hold_outs import HoldOut
from recolab.training.trainer import Training
from recolab.types import Bools, Ints

MOST_WINDOWS, FEWEST_LABELS = 8, 30
# A backtest takes every window, with few requests of each, since trees that have met only a few
# promotions or seasons mistake them for a rule. Any other split takes many requests of few windows.
MOST_IN_A_PERIOD, MOST_REQUESTS, ENOUGH_LABELS = 5000, 30_000, 20_000
# Customers' habits outlast the promotions that trees also learn. Giving `repeat` this share of the
# order costs little in a usual window, and limits the loss in one that is unlike those before it.
HEDGE = 0.3
WEIGHING_REQUESTS = 2000
WINDOW_DECAY = 0.9  # an earlier window counts this much of the one after it
# With this many validation requests, a share of the negatives teaches as much as all of them.
MANY_REQUESTS, SAMPLED_SHARE = 2000, 0.3


@dataclass(frozen=True)
class Labels:
    """Requests that the model can answer personally, and the items that each then chose."""

    queries: Queries
    targets: Histories  # those that the model knows
    n_targets: Ints  # of each request, known or not

    @classmethod
    def of(cls, trial: TrainedModel, held: HoldOut, most: int) -> "Labels":
        protocol = held.evaluation.protocol
        evaluation = evaluation_of(held.validation, held.train, protocol, most)
        assert isinstance(evaluation, ListEvaluation)
        queries = list_queries(trial, evaluation)
        items = trial.items.find(evaluation.targets["item"])
        targets = queries.item_sets(evaluation.groups[items >= 0], items[items >= 0])
        rows = np.flatnonzero(trial.scorer.is_personal(queries))
        n_targets = np.bincount(evaluation.groups, minlength=len(queries))
        return cls(narrowed(queries.take(rows), trial.model), targets.take(rows), n_targets[rows])

    def blocks(self) -> Iterator["Labels"]:
        for rows, block in self.queries.blocks(QUERIES_PER_PASS, POOLS_AT_ONCE):
            yield Labels(block, self.targets.take(rows), self.n_targets[rows])

    def hits(self, lists: Ints) -> Bools:
        return _holds(self.targets, lists)


@dataclass(frozen=True)
class Window:
    """What one window's labels gave."""

    examples: list[Examples]
    names: list[str]
    n_labels: int  # requests with a target among their candidates
    reach: float  # the mean share of a request's targets that were among its candidates
    n_candidates: float  # the mean


def learn(ranker: Ranker, training: Training, rows: pd.DataFrame) -> None:
    setup, windows = _first_setup(ranker, training, rows), _windows(training, rows)
    ranker.set_up(setup)
    if ranker.members["covisit"].model.config.baskets is None:
        # The features follow the kind of log, so no window may judge that for itself.
        training = ranker.change_member(training, "covisit", {"baskets": in_baskets(ranker.data)})
    epochs, trees, findings = dict[str, int | None](), None, dict[str, Any]()
    if latest := next(windows, None):
        training = ranker.settle_members(training, [latest])
        trial, metric = _untrained(training, latest, setup), training.protocol.metric
        selections = {
            name: training.select(latest, trained=replace(trial, name=name, model=member.model))
            for name, member in _ranker(trial).members.items()
        }
        epochs = {name: own.epochs for name, own in selections.items()}
        scores = {name: own.validation[metric.name] for name, own in selections.items()}
        best_first = sorted(setup.members, key=lambda name: -metric.sign * scores[name])
        hedge = HEDGE if training.protocol.backtest and best_first[0] == "repeat" else 0
        _ranker(trial).set_up(replace(setup, members=best_first, hedge=hedge))
        findings = {"members": {name: scores[name] for name in best_first}}
        # The new-items split ranks only cold items, so trees would learn to favour them everywhere.
        if not training.protocol.new_items:
            trees = _validated_trees(training, trial, latest, windows, epochs, findings)
        ranker.set_up(_ranker(trial).setup)
    _train_members(ranker, training, epochs)
    if trees is not None:
        ranker.describe_items()
    ranker.order_by(trees, findings)


def _first_setup(ranker: Ranker, training: Training, rows: pd.DataFrame) -> Setup:
    """Leave out the baselines that do not apply."""
    dataset, protocol = training.dataset, training.protocol
    has = dataset.has_ratings, dataset.has_order, dataset.has_dates, dataset.has_attributes
    lists_own = protocol.allow_seen or bool(ranker.data.event_types)
    situation = registry.Situation(*has, lists_own, protocol.scenario)
    reasons = {n: registry.skip_reason(n, "ranking", situation) for n in ranker.suited_members}
    for name in () if ranker.config.has_usual_members else ranker.config.members:
        if reasons[name]:
            raise InputError(f"{name} cannot be a member of this ranker: {reasons[name]}.")
    names = [name for name, reason in reasons.items() if not reason]
    horizon = protocol.horizon_in_days(rows["time"]) if dataset.has_dates else None
    return Setup(names, {}, protocol.allow_seen, protocol.scenario, horizon)


def _windows(training: Training, rows: pd.DataFrame) -> Iterator[HoldOut]:
    """Yield hold-outs, the latest first. After two, stop if under a fifth of the rows remain."""
    dataset, protocol, rest = training.dataset, training.protocol, rows
    for number in range(MOST_WINDOWS):
        rest, held = hold_outs.labelled_cut(rest, dataset, protocol, training.seed + number)
        if rest.empty or (number > 1 and len(rest) < len(rows) / 5):
            return
        if window := hold_outs.of_rows(rest, held, protocol):
            yield window


def _validated_trees(
    training: Training,
    trial: TrainedModel,
    latest: HoldOut,
    earlier: Iterator[HoldOut],
    epochs: dict[str, int | None],
    findings: dict[str, Any],
) -> Trees | None:
    """Return trees grown on every window, if validation favours them. Add to `findings` why."""
    ranker, metric = _ranker(trial), training.protocol.metric
    ranker.describe_items()
    gains, findings["sources"] = _judge_sources(ranker, Labels.of(trial, latest, WEIGHING_REQUESTS))
    if not gains:  # no request is personal
        return None
    ranker.set_up(setup := replace(ranker.setup, weights=source_weights(gains)))
    # The share is the same in every window, or the trees would learn to tell the windows apart.
    share = SAMPLED_SHARE if len(latest.evaluation.requests) >= MANY_REQUESTS else 1
    windows = [_labelled(training, trial, latest, 0, share)]
    for held in earlier:
        training.progress("cutting labels", len(windows), MOST_WINDOWS)
        older = _untrained(training, held, setup)
        _train_members(_ranker(older), training, epochs)
        _ranker(older).describe_items()
        windows.append(_labelled(training, older, held, len(windows), share))
        if not training.protocol.backtest and _n_labels(windows) >= ENOUGH_LABELS:
            break
    findings |= {"reach": windows[0].reach, "n_candidates": windows[0].n_candidates}
    if _n_labels(windows[1:]) < FEWEST_LABELS:
        return None
    ranker.order_by(trees := _grown(training, windows[1:]), {})
    findings["trees"] = score = estimates(trial, latest.evaluation)[metric.name].value
    is_favoured = metric.sign * (score - findings["members"][setup.members[0]]) > 0
    trees = _grown(training, windows) if is_favoured else trees
    findings |= {"uses_trees": is_favoured, "importances": trees.importances}
    return trees if is_favoured else None


def _judge_sources(ranker: Ranker, labels: Labels) -> tuple[dict[str, float], dict[str, float]]:
    """Return each source's discounted gain, and the mean share of the targets that it lists."""
    gains, reaches = dict[str, float](), dict[str, float]()
    for block in labels.blocks():
        for name, source in ranker.sources(block.queries, ranker.past(block.queries)).items():
            shares = block.hits(source.best) / block.n_targets[:, None] / len(labels.queries)
            discounts = 1 / np.log2(np.arange(shares.shape[1]) + 2)
            gains[name] = gains.get(name, 0) + float(shares.sum(axis=0) @ discounts)
            reaches[name] = reaches.get(name, 0) + float(shares.sum())
    return gains, reaches


def _labelled(
    training: Training, trial: TrainedModel, held: HoldOut, age: int, kept_share: float
) -> Window:
    """Describe a window's candidates. Only a request with a target among them teaches an order."""
    most = MOST_IN_A_PERIOD if training.protocol.backtest else MOST_REQUESTS
    ranker, labels = _ranker(trial), Labels.of(trial, held, most)
    rng, n_requests = np.random.default_rng([training.seed, age]), max(len(labels.queries), 1)
    parts, names, n_labels, reach, n_candidates = [], list[str](), 0, 0.0, 0
    for block in labels.blocks():
        pools, features, _ = ranker.candidates(block.queries)
        listable = pools >= 0
        if (excluded := block.queries.excluded) is not None:
            listable &= ~_holds(excluded, pools)
        hits, names = block.hits(pools) & listable, list(features)
        teaches = hits.sum(axis=1) > 0
        wanted = listable & teaches[:, None] & (hits | (rng.random(pools.shape) < kept_share))
        # As in the metrics, a request counts once, however many targets it has.
        weights = WINDOW_DECAY**age / np.minimum(block.n_targets, training.protocol.k)
        table = as_table(features, names, wanted)
        parts.append(Examples(table, hits[wanted], weights[wanted.nonzero()[0]]))
        n_labels, n_candidates = n_labels + teaches.sum(), n_candidates + listable.sum()
        reach += (hits.sum(axis=1) / block.n_targets).sum()
    return Window(parts, names, int(n_labels), reach / n_requests, n_candidates / n_requests)


def _grown(training: Training, windows: Sequence[Window]) -> Trees:
    config = cast("RankerConfig", training.config)
    n_labels = _n_labels(windows)
    parameters = {
        "num_iterations": config.n_trees,
        "num_leaves": config.n_leaves or max(round(np.cbrt(n_labels) / 1.5), 4),
        "min_data_in_leaf": int(np.clip(n_labels // 20, 10, 400)),
        "learning_rate": config.learning_rate,
        "seed": training.seed % 2**31,
    }
    parts = [part for window in windows for part in window.examples if len(part.chosen)]
    return Trees.grow(parts, windows[0].names, parameters)


def _n_labels(windows: Sequence[Window]) -> int:
    return sum(window.n_labels for window in windows)


def _untrained(training: Training, held: HoldOut, setup: Setup) -> TrainedModel:
    trial = training.untrained(held.train, held)
    _ranker(trial).set_up(setup)
    return trial


def _train_members(ranker: Ranker, training: Training, epochs: dict[str, int | None]) -> None:
    for name, member in ranker.members.items():
        fit_with(member.model, training.until(epochs.get(name)))


def _ranker(trial: TrainedModel) -> Ranker:
    return cast("Ranker", trial.model)


def _holds(sets: Histories, lists: Ints) -> Bools:
    """Mark each listed item that is in its request's set."""
    width = sets.n_items + 1  # so that the padding of -1 is no other request's item
    listed = np.arange(len(lists))[:, None] * width + lists
    return np.isin(listed, sets.users.astype(np.int64) * width + sets.items)
