"""Two terms that every network adds to its logits where users choose items again, as in a shop.

A network learns who likes what. It does not know how often or how lately a user chose an item, or
which items are in season. So where at least one row in fifty is a repeat, item i's logit also gets

    own     wᵀφ, if i is in the history.  φ holds 1, the network's own log odds of i, the history's
            log counts of i at several half-lives, the history's size, and the user's and the
            item's rates of repeats
    trend   log (c_i + 1) / (e_i + 1), if the log has dates.  c_i is the item's `trending` score,
            and e_i is what that would be if the item's share of the users had never changed

w is fitted after each epoch, so that a softmax makes a sample of users' last orders most likely.
The trend's half-life is the one that best predicts the last tenth of the rows from the others.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from recolab.data.dataset import FIRST_REAL_YEAR
from recolab.data.durations import DAY
from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.data.training_data import TrainingData
from recolab.models.popular import user_counts
from recolab.models.queries import Queries
from recolab.types import Array, Floats, Ints

FEWEST_REPEATS = 0.02  # as a share of the rows
HALF_LIVES = (1, 4, 16, 64, 256, math.inf)  # in rows, so that a history needs no times
N_TERMS = 5 + len(HALF_LIVES)
SAMPLED_USERS = 2000
PRIOR = 1.0  # the precision of each weight, against one order for each sampled user
ITEM_PRIOR = 5  # rows without a repeat that each item starts with
LEAST_SHARE = 1e-6  # that a softmax leaves for the other items; less would be rounding
LATE_SHARE, HALVINGS = 0.1, 9


def has_habits(data: TrainingData) -> bool:
    return len(data.distinct) <= (1 - FEWEST_REPEATS) * len(data)


def trends(data: TrainingData) -> Floats | None:
    """Return the trend term of each item, or None if the log has no dates or no trend."""
    if data.times is None or data.last_time < np.datetime64(str(FIRST_REAL_YEAR)):
        return None
    first, cut = np.quantile(data.times.astype(np.int64), [LATE_SHARE, 1 - LATE_SHARE])
    is_late = data.times.astype(np.int64) > cut
    if first == cut or not is_late.any():
        return None
    early, late = data.where(~is_late), data.where(is_late).by_item.lengths
    days = np.ptp(np.array([first, cut]).astype(data.times.dtype)) / DAY.to_timedelta64()
    usual = np.log1p(user_counts(early))

    def likelihood(half_life: float) -> float:
        logits = usual + _log_lifts(early, half_life)
        return float(late @ (logits - logsumexp(logits)))

    half_life = max([math.inf, *days / 2.0 ** np.arange(HALVINGS)], key=likelihood)
    return None if half_life == math.inf else _log_lifts(data, half_life).astype(np.float32)


def _log_lifts(data: TrainingData, half_life: float) -> Array:
    recent, ever = user_counts(data, half_life), user_counts(data)
    return np.asarray(np.log1p(recent) - np.log1p(ever * recent.sum() / ever.sum()))


class OwnItems:
    """The term for the items of a history."""

    def __init__(self, data: TrainingData, seed: int) -> None:
        self.data = data
        self.seed = seed

    def lifted(self, weights: Floats, logits: Floats, histories: Histories) -> Floats:
        """Add the term to the normalised logits of the cells of `histories.distinct`."""
        terms = self._terms(histories, self._item_rates)[2]
        return np.asarray(logits + np.column_stack([logits, terms]) @ weights, np.float32)

    def fit(self, logits_of: Callable[[Queries], Floats]) -> Floats:
        """Return w, given the network's normalised logits of some histories' distinct cells."""
        queries, (rows, _, terms), chosen = self._last_orders
        if not len(queries):
            return np.zeros(1 + N_TERMS, np.float32)
        own, starts = logits_of(queries).astype(float), queries.histories.distinct.offsets[:-1]
        rest = np.log(np.maximum(1 - np.add.reduceat(np.exp(own), starts), LEAST_SHARE))
        terms = np.column_stack([own, terms])

        def loss(weights: Array) -> tuple[float, Array]:
            added = terms @ weights
            totals = np.logaddexp(rest, np.logaddexp.reduceat(own + added, starts))
            errors = np.exp(own + added - totals[rows]) - chosen
            value = totals.sum() - chosen @ added + PRIOR / 2 * weights @ weights
            return value, errors @ terms + PRIOR * weights

        # Newton's method takes a few steps, where the terms' scales would slow down any other.
        def curvature(weights: Array) -> Array:
            logits = own + terms @ weights
            shares = np.exp(
                logits - np.logaddexp(rest, np.logaddexp.reduceat(logits, starts))[rows]
            )
            weighted = terms * shares[:, None]
            means = np.add.reduceat(weighted, starts)
            return np.asarray(weighted.T @ terms - means.T @ means + PRIOR * np.eye(len(weights)))

        if not np.isfinite(own).all():  # the network has diverged, which its trainer reports
            return np.full(1 + N_TERMS, np.nan, np.float32)
        start, options = np.zeros(1 + N_TERMS), {"gtol": 1e-3}
        best = minimize(
            loss, start, jac=True, hess=curvature, method="trust-exact", options=options
        )
        return np.asarray(best.x, np.float32)

    def _terms(self, histories: Histories, item_rates: Array) -> tuple[Ints, Ints, Array]:
        """Return the row and the item of each distinct cell, and its φ without the log odds."""
        users, width = histories.users, len(item_rates)
        cells, places = np.unique(users * np.int64(width) + histories.items, return_inverse=True)
        rows, items = np.divmod(cells, width)
        ages = histories.offsets[users + 1] - 1 - np.arange(len(histories))
        importance, sizes = self.data.importance(histories), np.bincount(rows)[rows]
        counts = [np.bincount(places, importance * np.exp2(-ages / h)) for h in HALF_LIVES]
        has_target = np.bincount(places, self._are_targets(histories)) > 0
        user_rates = np.log(histories.lengths[rows] / sizes)
        terms = np.ones(len(cells)), has_target, np.log(sizes), user_rates, item_rates[items]
        return rows, items, np.column_stack([*terms, *np.log1p(counts)])

    def _are_targets(self, rows: Histories) -> Array:
        if rows.events is None:
            return np.ones(len(rows), bool)
        return self.data.event_types.are_targets(rows.events)

    @cached_property
    def _item_rates(self) -> Array:
        return _repeat_rates(self.data)

    @cached_property
    def _last_orders(self) -> tuple[Queries, tuple[Ints, Ints, Array], Array]:
        """Return queries from before some users' last orders, φ, and each cell's share of them.

        An order is a user's target events of one instant. With no order, it is one random event.
        """
        data, rng = self.data, np.random.default_rng([self.seed, 2])
        moments = np.arange(len(data)) if data.times is None else data.times.astype(np.int64)
        if not data.has_order:
            moments = rng.permutation(len(data))
        are_targets, last = self._are_targets(data), np.full(data.n_users, moments.min())
        np.maximum.at(last, data.users[are_targets], moments[are_targets])
        before = data.where(moments < last[data.users])
        orders = data.where(are_targets & (moments == last[data.users]))
        users = rng.permutation(np.flatnonzero(before.lengths))[:SAMPLED_USERS]

        tables, context = orders.features.tables, Encoded.blank(len(users))
        if len(tables["context"]):
            context = tables["context"].take(orders.offsets[users])
        histories = replace(before.take(users), n_items=data.n_scored_items)
        days = np.full(len(users), np.nan)
        queries = Queries(users, histories, tables["user"].take(users), context, days)
        rows, items, _ = cells = self._terms(histories, _repeat_rates(before))
        wanted, width = orders.take(users).distinct, np.int64(data.n_items)
        is_chosen = np.isin(rows * width + items, wanted.users * width + wanted.items)
        return queries, cells, is_chosen / wanted.lengths[rows]


def _repeat_rates(data: TrainingData) -> Array:
    """Return the log of each item's rows for each of its users, shrunk towards 0."""
    counts = (np.bincount(r.items, minlength=data.n_scored_items) for r in (data, data.distinct))
    return np.asarray(np.subtract(*(np.log(count + ITEM_PRIOR) for count in counts)))
