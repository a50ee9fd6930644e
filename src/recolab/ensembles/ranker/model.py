"""A two-stage recommender: cheap models propose candidates, and gradient-boosted trees order them.

    sources     the baselines and the other members; `content` on the last step alone; the
                neighbours of `covisit`'s best items; and the items of similar users
    pool        the `n_candidates` new items that the sources favour, and as many of the user's own
    features    each source's score, also relative to the request's best; co-visits at three
                recencies, and further hops; and the habits of the user, the item and the pair
    score       1 + the trees' output for a candidate. The rest follow in the best member's order
    hedge       where `repeat` is best in a backtest, its ranks are fused with the trees'

`learning.py` says where the labels come from. Unless validation favours the trees, there are none,
and the scores are the best member's. The pool does not depend on a request's filters, so leaving
an item out never reorders the others.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from pydantic import Field

from recolab.data.histories import Histories
from recolab.ensembles.base import EnsembleConfig, EnsembleModel, Names, prefixed, under
from recolab.ensembles.member import Member
from recolab.ensembles.ranker import habits
from recolab.ensembles.ranker.candidates import Proposal, depth_of, new_pools, own_pools, rank_votes
from recolab.ensembles.ranker.habits import Features, Past
from recolab.ensembles.ranker.paths import Paths
from recolab.ensembles.ranker.trees import Trees, lightgbm
from recolab.models import abilities
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Span
from recolab.models.covisit import Covisit
from recolab.models.queries import Queries
from recolab.ranking.lists import item_queries
from recolab.ranking.scorer import LAST_PLACE, NO_EVIDENCE
from recolab.types import SIDES, Array, Floats, Ints, Scenario, Task

if TYPE_CHECKING:
    from recolab.training.trainer import Training

QUICK_SECONDS = {"ease": 3, "graph": 100}  # graph's time includes a list for every user
# A request's seconds on two cores, roughly: its trees, and the sources' passes over each item.
REQUEST_SECONDS, ITEM_SECONDS = 1e-3, 1.5e-8
POOLS_AT_ONCE = 1024  # in a small catalogue, the features outweigh a block's scores
MOST_FITS, MOST_REQUESTS = 9, 70_000  # over all the windows of labels


class RankerConfig(EnsembleConfig):
    members: Names = ("ease", "graph", "content")
    n_candidates: int = Field(100, ge=1, le=1000)
    n_trees: int = Field(200, ge=1)
    n_leaves: int | None = Field(None, ge=2, le=1024)  # None follows the number of labels
    learning_rate: float = Field(0.06, gt=0, le=1)

    name = "ranker"
    baselines = ("popular", "trending", "repeat", "covisit")
    search = {"n_trees": Span(50, 600), "n_leaves": Span(4, 128), "learning_rate": Span(0.02, 0.2)}

    def names_for(self, shape: Shape) -> list[str]:
        """Return the members for data of this size.

        By default, it has the first of `ease` and `graph` that is quick enough, if either is.
        """
        if not self.has_usual_members:
            return list(self.names)
        costs = {name: self.cost([name], shape, n_fits=1) for name in QUICK_SECONDS}
        quick = [n for n, c in costs.items() if not c.skip_reason and c.seconds <= QUICK_SECONDS[n]]
        return [name for name in self.names if name not in costs or name in quick[:1]]


@dataclass(frozen=True)
class Setup:
    """How the ranker was asked to serve, and what validation found of its members and sources."""

    members: list[str]  # the best first
    weights: dict[str, float]  # of the sources; they are equal until validation has measured them
    allow_seen: bool = False
    scenario: Scenario = "for-you"
    horizon: float | None = None  # in days, if the log has dates
    hedge: float = 0  # the best member's share in the order of the candidates


class Ranker(EnsembleModel[RankerConfig]):
    """Two stages: cheap models propose candidates, and boosted trees order them."""

    configs = {"ranking": RankerConfig}
    traits = Traits(
        uses_weights=True,
        learns_from=SIDES,
        serves_histories=("ranking",),
        learns_from_hold_outs=True,
    )

    setup: Setup
    trees: Trees | None = None
    findings: dict[str, Any] = {}

    @classmethod
    def load_libraries(cls) -> None:
        lightgbm()

    def fit(self) -> None:
        """Fit the members only. Trees need hold-outs."""
        self.set_up(Setup(self.suited_members, {}))
        for member in self.members.values():
            member.model.fit()

    def fit_members(self, training: "Training", rows: pd.DataFrame) -> None:
        from recolab.ensembles.ranker.learning import learn  # which a served ranker does not need

        learn(self, training, rows)

    @property
    def suited_members(self) -> list[str]:
        """Return the members that suit the data, the likeliest to be best first."""
        shape = Shape(self.data.n_users, self.data.n_items, len(self.data))
        names = [name for name in self.config.names_for(shape) if name in self.members]
        names.reverse()  # the baselines come first in the config, from the simplest
        return sorted(names, key=lambda name: name == "content")

    def set_up(self, setup: Setup) -> None:
        """Take exactly these members, so that every window of labels has the same features."""
        self.setup, configs = setup, self.config.member_configs
        self.members = {
            name: self.members.get(name) or Member(name, config, self)
            for name, config in configs.items()
            if name in setup.members
        }

    def describe_items(self) -> None:
        """Compute what the features need of the training rows, once the members are trained."""
        self.paths = Paths.fit(self._covisit)
        every_user = self.members["covisit"].scorer.queries(np.arange(self.data.n_users))
        self.item_features = habits.item_features(self.past(every_user))

    def order_by(self, trees: Trees | None, findings: dict[str, Any]) -> None:
        self.trees, self.findings = trees, findings

    @property
    def best_first(self) -> list[Member]:
        return [self.members[name] for name in self.setup.members]

    def score(self, queries: Queries) -> Floats:
        if self.trees is None:
            return self._fallback(queries, {})
        if len(queries) > POOLS_AT_ONCE:
            return np.vstack([self.score(block) for _, block in queries.blocks(most=POOLS_AT_ONCE)])
        pools, features, known = self.candidates(queries)
        scores, real = _scaled(self._fallback(queries, known)), pools >= 0
        pooled = np.full(pools.shape, -np.inf)
        pooled[real] = self.trees.probabilities(features, real)
        if hedge := self.setup.hedge:
            theirs = np.where(real, np.take_along_axis(scores, pools, axis=1), -np.inf)
            pooled = (1 - hedge) * rank_votes(pooled) + hedge * rank_votes(theirs)
        scores[np.nonzero(real)[0], pools[real]] = 1 + pooled[real]
        return scores

    def similarities(self, items: Ints) -> Floats | None:
        """If it was trained for related items, the trees order those of a one-item history."""
        if self.setup.scenario != "related":
            return super().similarities(items)
        best = self.best_first[0]
        if self.trees is None and abilities.similarities(best.model, items[:0]) is not None:
            return super().similarities(items)
        if not len(items):
            return np.empty((0, self.data.n_scored_items), np.float32)
        return self.score(item_queries(best.scorer, items))

    def past(self, queries: Queries) -> Past:
        steps, sizes = self._covisit.steps(queries)
        return Past(self.data, queries.histories, steps, sizes, self.setup.horizon)

    def sources(self, queries: Queries, past: Past) -> dict[str, Proposal]:
        rows, found = queries.histories, dict[str, Proposal]()

        def add(name: str, scores: Floats) -> None:
            depth = depth_of(self.setup.weights.get(name, 1), self.config.n_candidates)
            found[name] = Proposal.of(scores, rows, depth)

        for name in self.members:
            if name != "repeat":  # its new items are those of `trending`
                add(name, self._scores(name, queries))
        if "content" in self.members:
            last_step = replace(queries, histories=rows.where(past.steps == 0))
            add("content: last step", self._scores("content", last_step))
        add("second hop", self.paths.second_hop(found["covisit"]))
        add("similar users", self.paths.of_similar_users(past, queries.users, rows.n_items))
        return found

    def candidates(self, queries: Queries) -> tuple[Ints, Features, dict[str, Floats]]:
        """Return the pools, their features, and each source's scores of every item."""
        past, rows, size = self.past(queries), queries.histories, self.config.n_candidates
        sources = self.sources(queries, past)
        pools, votes = new_pools(sources, self.setup.weights, size)
        features, scores = Features(), {name: source.scores for name, source in sources.items()}
        if "repeat" in self.members:
            scores["repeat"] = self._scores("repeat", queries)
            barred = self.members["repeat"].scorer.seen(queries)
            if self.setup.allow_seen:
                barred = Histories.empty(len(queries), rows.n_items)
            pools = np.hstack([pools, own_pools(scores["repeat"], rows, barred, size)])
            votes = np.pad(votes, ((0, 0), (0, size)))
            features |= habits.pair_features(past, pools)
        # Popularity is among the item's habits, as a share.
        names = sorted(scores.keys() - {"popular", "trending"})
        pooled = {name: np.take_along_axis(scores[name], pools, axis=1) for name in names}
        for name, own in (pooled | self.paths.further_hops(sources, pools)).items():
            features[name] = own = np.where((pools < 0) | (own == LAST_PLACE), np.nan, own)
            # The user's own items score far higher, so new items are compared among themselves.
            best = np.fmax.reduce(own if name == "repeat" else own[:, :size], axis=1, keepdims=True)
            features[f"{name}, relative to the best"] = own / np.maximum(np.abs(best), NO_EVIDENCE)
        features |= {"votes": votes} | self.paths.features(past, pools) | habits.user_features(past)
        known = np.where(pools < self.data.n_items, pools, -1)
        for name, values in self.item_features.items():
            features[name] = np.append(values, np.nan)[known]
        return pools, features, scores

    def _scores(self, name: str, queries: Queries) -> Floats:
        scores = self.members[name].scores(queries)[:, : self.data.n_scored_items]
        return np.ascontiguousarray(scores)

    def _fallback(self, queries: Queries, known: Mapping[str, Floats]) -> Floats:
        """Return the best member's scores. The next that can fills in a cold user or item."""

        def scores_of(name: str) -> Floats:
            return known[name] if name in known else self._scores(name, queries)

        (best, *others), n_trained = self.setup.members, self.data.n_items
        scores = scores_of(best)
        able = (n for n in (best, *others) if self.members[n].model.data.n_scored_items > n_trained)
        if (name := next(able, best)) != best:  # cold items then follow all the others
            lowest = scores[:, :n_trained].min(axis=1, keepdims=True)
            cold = _scaled(scores_of(name)[:, n_trained:].copy())
            lowered = lowest - (2 - np.maximum(cold, -1)) * np.maximum(np.abs(lowest), 1)
            scores[:, n_trained:] = np.where(cold == LAST_PLACE, LAST_PLACE, lowered)
        left = ~(self.members[best].answers(queries) | self.members[best].scorer.is_own_fallback)
        for name in others if left.any() else ():
            if (rows := left & self.members[name].answers(queries)).any():
                scores[rows], left = scores_of(name)[rows], left & ~rows
        return scores

    @property
    def _covisit(self) -> Covisit:
        return cast("Covisit", self.members["covisit"].model)

    def arrays(self) -> dict[str, Array]:
        facts = {"setup": asdict(self.setup), "findings": self.findings}
        arrays = super().arrays() | {"ranker": np.array(json.dumps(facts))}
        if self.trees is not None:
            arrays |= prefixed("trees", self.trees.arrays())
            arrays |= prefixed("paths", self.paths.arrays())
            arrays |= prefixed("items", self.item_features)
        return arrays

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        facts = json.loads(str(arrays["ranker"]))
        self.setup, self.findings = Setup(**facts["setup"]), facts["findings"]
        if trees := under("trees", arrays):
            self.trees, self.item_features = Trees.restored(trees), under("items", arrays)
            self.paths = Paths.restored(self._covisit, under("paths", arrays))

    @classmethod
    def cost(cls, config: RankerConfig, task: Task, shape: Shape) -> Cost:
        members = config.cost(config.names_for(shape), shape, MOST_FITS)
        n_requests = min(MOST_FITS * shape.n_users, MOST_REQUESTS + shape.n_users)
        seconds = n_requests * (REQUEST_SECONDS + ITEM_SECONDS * shape.n_items)
        return replace(members, seconds=members.seconds + seconds)


def _scaled(scores: Floats) -> Floats:
    """Scale each row into -1 to 1, in place. An item that has no score keeps `LAST_PLACE`."""
    scored = scores != LAST_PLACE
    largest = np.max(np.abs(scores), axis=1, keepdims=True, where=scored, initial=NO_EVIDENCE)
    np.divide(scores, largest, out=scores, where=scored)
    return scores
