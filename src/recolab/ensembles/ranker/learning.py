"""Train a ranker: cut its labels from the training rows, grow its trees, and validate them.

A window of labels is cut as the test rows are, and the next from the rows that remain. For each,
the members are trained on those remaining rows alone, so no feature has seen its label.

The latest window is the validation. It chooses the members' settings and weighs the sources. Trees
that are grown on the earlier windows must beat the best member there, by the comparison's metric.
If they do, they are grown again on all the windows. Holding out some users instead would flatter
the trees, which can learn from the other users which items that window favoured.

In a comparison, that validation is the ranker's too, so the labels are cut and the trees are grown
only once. The refit then has only the members to train.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from recolab.data.histories import Histories
from recolab.ensembles.ranker.candidates import source_weights
from recolab.ensembles.ranker.habits import Pairs
from recolab.ensembles.ranker.model import Ranker, RankerConfig, Setup
from recolab.ensembles.ranker.trees import Examples, Trees, as_columns
from recolab.errors import InputError
from recolab.evaluation.lists import ListEvaluation
from recolab.metrics.estimate import Estimate
from recolab.models import registry
from recolab.models.covisit import in_baskets
from recolab.models.iterative import fit_with
from recolab.models.queries import Queries
from recolab.ranking.scorer import narrowed
from recolab.ranking.trained import TrainedModel
from recolab.training import hold_outs
from recolab.training.answers import answering, estimates, evaluation_of, list_queries
from recolab.training.hold_outs import HoldOut
from recolab.training.trainer import Training
from recolab.types import Bools, Floats, Ints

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
MANY_REQUESTS, SAMPLED_SHARE = 500, 0.3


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

    def hits(self, rows: Ints, lists: Ints) -> Bools:
        """Mark the targets in the lists of these requests."""
        return Pairs(self.targets.take(rows)).find(lists) >= 0


@dataclass(frozen=True)
class Window:
    """What one window's labels gave."""

    examples: list[Examples]
    reach: float  # the mean share of a request's targets that were among its candidates
    n_candidates: float  # the mean


@dataclass(frozen=True)
class Lessons:
    """All that the windows teach. With these, a ranker has only its members to train."""

    setup: Setup
    settings: dict[str, dict[str, Any]]  # of the members, where they differ from the defaults
    epochs: dict[str, int | None] = field(default_factory=dict)
    findings: dict[str, Any] = field(default_factory=dict)
    trees: Trees | None = None
    # The scores in a comparison's validation windows, oldest first.
    validation: list[dict[str, Estimate]] = field(default_factory=list)

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> "Lessons":
        trees = facts["trees"] and Trees(facts["trees"]["text"], tuple(facts["trees"]["names"]))
        return cls(**{**facts, "setup": Setup(**facts["setup"]), "trees": trees})

    @property
    def facts(self) -> dict[str, Any]:
        """Return what `teach` needs, as JSON values."""
        return asdict(replace(self, validation=[]))

    def teach(self, ranker: Ranker, training: Training) -> None:
        ranker.set_up(self.setup)
        for name in self.settings.keys() & ranker.members.keys():
            ranker.change_member(training, name, self.settings[name])
        _train_members(ranker, training, self.epochs)
        if self.trees is not None:
            ranker.describe_items()
        ranker.order_by(self.trees, self.findings)


def learn(
    ranker: Ranker, training: Training, rows: pd.DataFrame, given: Sequence[HoldOut] = ()
) -> Lessons:
    """Learn from the windows of `rows`. The last of them may be `given`, and are then scored."""
    setup, windows = _first_setup(ranker, training, rows), _windows(training, rows, given)
    ranker.set_up(setup)
    if ranker.members["covisit"].model.config.baskets is None:
        # The features follow the kind of log, so no window may judge that for itself.
        training = ranker.change_member(training, "covisit", {"baskets": in_baskets(ranker.data)})
    if not (latest := next(windows, None)):
        return Lessons(setup, _config(training).member_settings)
    training = ranker.settle_members(training, [latest])
    course = Course(training, latest, setup)
    # The new-items split ranks only cold items, so trees would learn to favour them everywhere.
    if not training.protocol.new_items and course.weigh_sources():
        course.cut_labels(windows, len(given))
    trees = course.validated_trees()
    scores = [course.scored(age, held, bool(trees)) for age, held in enumerate(reversed(given))]
    settings = _config(training).member_settings
    return Lessons(course.setup, settings, course.epochs, course.findings, trees, scores[::-1])


class Course:
    """The work on the windows, which are numbered by their age. It starts with the members."""

    def __init__(self, training: Training, latest: HoldOut, setup: Setup) -> None:
        self.training, self.latest, self.metric = training, latest, training.protocol.metric
        trial, alone = _untrained(training, latest, setup), replace(latest, discovery=None)
        selections = {
            name: training.select(alone, trained=replace(trial, name=name, model=member.model))
            for name, member in _ranker(trial).members.items()
        }
        self.epochs = {name: own.epochs for name, own in selections.items()}
        if any(len(own.curve) > (own.epochs or 0) for own in selections.values()):
            trial = _untrained(training, latest, setup)  # a member trained on past its best epoch
            _train_members(_ranker(trial), training, self.epochs)
        scores = {name: own.validation[self.metric.name] for name, own in selections.items()}
        best_first = sorted(setup.members, key=lambda name: -self.metric.sign * scores[name])
        hedge = HEDGE if training.protocol.backtest and best_first[0] == "repeat" else 0
        _ranker(trial).set_up(replace(setup, members=best_first, hedge=hedge))
        self.findings: dict[str, Any] = {"members": {name: scores[name] for name in best_first}}
        self.trials, self.labelled = {0: trial}, list[Window]()  # only trials that will be scored
        # The share is the same in every window, or the trees would learn to tell the windows apart.
        self.kept_share = SAMPLED_SHARE if len(latest.evaluation.requests) >= MANY_REQUESTS else 1
        self._with_trees: dict[str, Estimate] = {}  # the latest window's scores

    @property
    def setup(self) -> Setup:
        return _ranker(self.trials[0]).setup

    def weigh_sources(self) -> bool:
        """Weigh each source by its discounted gain. Return False if no request is personal."""
        ranker = _ranker(self.trials[0])
        ranker.describe_items()
        labels = Labels.of(self.trials[0], self.latest, WEIGHING_REQUESTS)

        def found(rows: Ints, block: Queries) -> dict[str, Floats]:
            """Return each source's part of the mean share of the targets, at each rank."""
            sources, votes = ranker.sources(block, ranker.past(block)), 1 / labels.n_targets[rows]
            return {name: votes @ labels.hits(rows, own.best) for name, own in sources.items()}

        parts = ranker.in_blocks(labels.queries, found)
        shares = {
            name: np.sum([part[name] for part in parts], axis=0) / len(labels.queries)
            for name in (parts[0] if parts else ())
        }
        self.findings["sources"] = {name: float(own.sum()) for name, own in shares.items()}
        if shares:
            discounts = 1 / np.log2(np.arange(ranker.config.n_candidates) + 2)
            gains = {name: float(own @ discounts) for name, own in shares.items()}
            ranker.set_up(replace(ranker.setup, weights=source_weights(gains)))
        return bool(shares)

    def cut_labels(self, earlier: Iterator[HoldOut], n_scored: int) -> None:
        training, latest, share = self.training, self.latest, self.kept_share
        self.labelled.append(first := _labelled(training, self.trials[0], latest, 0, share))
        self.findings |= {"reach": first.reach, "n_candidates": first.n_candidates}
        for age, held in enumerate(earlier, start=1):
            training.progress("cutting labels", age, MOST_WINDOWS)
            _ranker(trial := self._trained(held)).describe_items()
            self.labelled.append(_labelled(training, trial, held, age, share))
            if age < n_scored:
                self.trials[age] = trial
            n_labels = _n_labels(_examples(self.labelled))
            if not training.protocol.backtest and n_labels >= ENOUGH_LABELS:
                break

    def validated_trees(self) -> Trees | None:
        """Return trees grown on every window, if validation favours them. `findings` says why."""
        if (trees := self._before(0)) is None:
            return None
        _ranker(self.trials[0]).order_by(trees, {})
        self._with_trees = estimates(self.trials[0], self.latest.evaluation)
        self.findings["trees"] = score = self._with_trees[self.metric.name].value
        lead = self.metric.sign * (score - self.findings["members"][self.setup.members[0]])
        trees = _grown(self.training, _examples(self.labelled)) if lead > 0 else trees
        self.findings |= {"uses_trees": lead > 0, "importances": trees.importances}
        return trees if lead > 0 else None

    def scored(self, age: int, held: HoldOut, uses_trees: bool) -> dict[str, Estimate]:
        """Score a validation window. Its trees, if any, have seen only the windows before it."""
        trial = self.trials.get(age) or self._trained(held)
        if age or not uses_trees:
            _ranker(trial).order_by(self._before(age) if uses_trees else None, {})
        found = self._with_trees if uses_trees and not age else estimates(trial, held.evaluation)
        if (discovery := held.discovery) is None:
            return found
        return found | discovery.discovery_estimates(answering(trial, discovery)())

    def _before(self, age: int) -> Trees | None:
        """Grow trees that are only to be validated. Where negatives abound, half of them do."""
        if _n_labels(parts := _examples(self.labelled[age + 1 :])) < FEWEST_LABELS:
            return None
        return _grown(self.training, [p.thinned() for p in parts] if self.kept_share < 1 else parts)

    def _trained(self, held: HoldOut) -> TrainedModel:
        trial = _untrained(self.training, held, self.setup)
        _train_members(_ranker(trial), self.training, self.epochs)
        return trial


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


def _windows(training: Training, rows: pd.DataFrame, given: Sequence[HoldOut]) -> Iterator[HoldOut]:
    """Yield hold-outs, the latest first. After two, stop if under a fifth of the rows remain."""
    yield from reversed(given)
    dataset, protocol, rest = training.dataset, training.protocol, given[0].train if given else rows
    for number in range(len(given), MOST_WINDOWS):
        rest, held = hold_outs.labelled_cut(rest, dataset, protocol, training.seed + number)
        if rest.empty or (number > 1 and len(rest) < len(rows) / 5):
            return
        if window := hold_outs.of_rows(rest, held, protocol):
            yield window


def _labelled(
    training: Training, trial: TrainedModel, held: HoldOut, age: int, kept_share: float
) -> Window:
    """Describe a window's candidates. Only a request with a target among them teaches an order."""
    most = MOST_IN_A_PERIOD if training.protocol.backtest else MOST_REQUESTS
    ranker, labels = _ranker(trial), Labels.of(trial, held, most)
    n_requests, rng = len(labels.queries), np.random.default_rng([training.seed, age])
    sampled = rng.random((n_requests, ranker.pool_width)) < kept_share
    # As in the metrics, a request counts once, however many targets it has.
    weights = WINDOW_DECAY**age / np.minimum(labels.n_targets, training.protocol.k)
    n_hits, n_listable = np.zeros((2, n_requests))

    def described(rows: Ints, block: Queries) -> Examples:
        pools, features = ranker.candidates(block)
        listable = pools >= 0
        if block.excluded is not None:
            listable &= Pairs(block.excluded).find(pools) < 0
        hits = labels.hits(rows, pools) & listable
        n_hits[rows], n_listable[rows] = hits.sum(axis=1), listable.sum(axis=1)
        teaches = n_hits[rows] > 0
        wanted = listable & teaches[:, None] & (hits | sampled[rows])
        table = np.ascontiguousarray(as_columns(features, list(features), wanted).T)
        own = rows[wanted.nonzero()[0]]
        return Examples(table, tuple(features), hits[wanted], weights[own], int(teaches.sum()))

    parts, count = ranker.in_blocks(labels.queries, described), max(n_requests, 1)
    return Window(parts, (n_hits / labels.n_targets).sum() / count, n_listable.sum() / count)


def _grown(training: Training, parts: Sequence[Examples]) -> Trees:
    config, n_labels = _config(training), _n_labels(parts)
    parameters = {
        "num_iterations": config.n_trees,
        "num_leaves": config.n_leaves or max(round(np.cbrt(n_labels) / 1.5), 4),
        "min_data_in_leaf": int(np.clip(n_labels // 20, 10, 400)),
        "learning_rate": config.learning_rate,
        "seed": training.seed % 2**31,
    }
    return Trees.grow(parts, parameters)


def _examples(windows: Sequence[Window]) -> list[Examples]:
    return [part for window in windows for part in window.examples if part.n_labels]


def _n_labels(parts: Sequence[Examples]) -> int:
    return sum(part.n_labels for part in parts)


def _untrained(training: Training, held: HoldOut, setup: Setup) -> TrainedModel:
    trial = training.untrained(held.train, held)
    _ranker(trial).set_up(setup)
    return trial


def _train_members(ranker: Ranker, training: Training, epochs: dict[str, int | None]) -> None:
    for name, member in ranker.members.items():
        fit_with(member.model, training.until(epochs.get(name)))


def _ranker(trial: TrainedModel) -> Ranker:
    return cast("Ranker", trial.model)


def _config(training: Training) -> RankerConfig:
    return cast("RankerConfig", training.config)
