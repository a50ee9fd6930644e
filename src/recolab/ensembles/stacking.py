"""The inner hold-out of `blend`, which stops its members and then weighs them."""

from dataclasses import replace

import numpy as np

from recolab.data.histories import Histories
from recolab.data.splits import HELD_OUT_FRACTION
from recolab.ensembles.member import Member
from recolab.models.base import AnyModel
from recolab.models.queries import Queries
from recolab.ranking.scorer import Scorer, SeenRule
from recolab.types import Bools, Floats, Ints, Task

MOST_USERS = 5000  # whose lists are judged
POOL = 100  # the items among which a held-out one should stand out
RIDGE = 1  # keeps the weights finite when a few users are all that there are


def held_out(data: Histories, task: Task, has_order: bool, rng: np.random.Generator) -> Bools:
    """A tenth of the ratings, or one row of each user. Every user and item keeps a row."""
    if task == "rating":
        held = rng.random(len(data)) < HELD_OUT_FRACTION
    else:
        back = 0 if has_order else rng.integers(data.lengths)
        held = np.isin(np.arange(len(data)), data.offsets[1:] - 1 - back)
    for owners in (data.users, data.items):
        held &= np.bincount(owners, ~held)[owners] > 0
    return held


def _asking(blend: AnyModel, held: Bools, rows: Ints) -> Queries:
    """A query for each of these rows, from what is not held out."""
    data, users, features = blend.data, blend.data.users[rows], blend.features
    context = features.tables["context"].take(rows) if features.encoders["context"] else None
    queries = Scorer(blend, SeenRule()).queries(users, context, blend.days[rows].astype(float))
    return replace(
        queries, histories=data.where(~held).take(users).among(len(features.tables["item"]))
    )


class HeldRatings:
    def __init__(self, blend: AnyModel, held: Bools, rng: np.random.Generator) -> None:
        data, rows = blend.data, np.flatnonzero(held)
        self.items, self.truth = data.items[rows], data.ratings[rows]
        # Rows share a query where they can, as each query holds a whole history.
        alike = np.column_stack([data.users[rows], blend.days[rows]])
        if blend.features.encoders["context"]:
            alike = np.column_stack([alike, blend.features.tables["context"].codes[rows]])
        _, firsts, self.rows = np.unique(alike, axis=0, return_index=True, return_inverse=True)
        self.queries = _asking(blend, held, rows[firsts])

    def _predictions(self, member: Member) -> Floats:
        return member.pairs(self.queries, self.rows, self.items)

    def merit(self, member: Member) -> float:
        return -float(np.square(self._predictions(member) - self.truth).mean())

    def weights(self, members: list[Member]) -> tuple[Floats, Floats]:
        """And the offset."""
        from scipy.optimize import nnls

        predictions = np.column_stack([self._predictions(m) for m in members]).astype(float)
        means, mean = predictions.mean(axis=0), self.truth.mean(dtype=float)
        weights = nnls(predictions - means, self.truth - mean)[0]
        return weights, np.array(mean - means @ weights if weights.any() else 0.0)


class HeldItems:
    def __init__(self, blend: AnyModel, held: Bools, rng: np.random.Generator) -> None:
        rows = np.sort(rng.permutation(np.flatnonzero(held))[:MOST_USERS])
        self.queries, self.items = _asking(blend, held, rows), blend.data.items[rows]
        self.returns = len(blend.data.distinct) < len(blend.data)  # people come back to items

    def _scores(self, member: Member, block: Queries) -> Floats:
        scores = np.nan_to_num(member.items(block))
        if not self.returns:
            scores[block.histories.users, block.histories.items] = -np.inf
        return scores

    def merit(self, member: Member) -> float:
        """NDCG with no cut-off."""
        gains = 0.0
        for rows, block in self.queries.blocks():
            scores = self._scores(member, block)
            own = np.take_along_axis(scores, self.items[rows, None], axis=1)
            gains += (1 / np.log2(1 + (scores >= own).sum(axis=1))).sum()
        return gains

    def weights(self, members: list[Member]) -> tuple[Floats, Floats]:
        """By the users whose held-out item is among the best by an even vote."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        pools, marks = [], []
        for rows, block in self.queries.blocks():
            scores = np.stack([self._scores(member, block) for member in members], axis=-1)
            best = np.argsort(-scores.sum(axis=-1), axis=1)[:, :POOL]
            pools.append(np.take_along_axis(scores, best[..., None], axis=1))
            marks.append(best == self.items[rows, None])
        found = np.vstack(marks).any(axis=1)
        pool, is_target = np.vstack(pools)[found].astype(float), np.vstack(marks)[found]
        barred = np.isinf(pool[..., 0])
        pool[barred] = 0

        def loss(weights: Floats) -> tuple[float, Floats]:
            logs = log_softmax(np.where(barred, -np.inf, pool @ weights), axis=1)
            slope = np.einsum("up,upm->m", np.exp(logs) - is_target, pool) + RIDGE * weights
            return RIDGE * weights @ weights / 2 - logs[is_target].sum(), slope

        start = np.zeros(len(members))
        return minimize(loss, start, jac=True, bounds=[(0, None)] * len(start)).x, np.zeros(())
