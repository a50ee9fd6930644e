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
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import pandas as pd
from numba import set_num_threads
from pydantic import Field

from recolab.ensembles.base import EnsembleConfig, EnsembleModel, Names, prefixed, under
from recolab.ensembles.member import Member
from recolab.ensembles.ranker import habits
from recolab.ensembles.ranker.candidates import (
    Proposal,
    depth_of,
    new_pools,
    own_pools,
    pool_scores,
    rank_votes,
)
from recolab.ensembles.ranker.habits import Features, Past
from recolab.ensembles.ranker.paths import Paths
from recolab.ensembles.ranker.trees import Trees, lightgbm
from recolab.kernels.compilation import openmp_threads
from recolab.models import abilities
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Span
from recolab.models.covisit import Covisit
from recolab.models.queries import Queries
from recolab.models.search import Best, Search
from recolab.ranking.lists import QUERIES_PER_PASS, item_queries
from recolab.ranking.scorer import LAST_PLACE, NO_EVIDENCE
from recolab.types import SIDES, Array, Floats, Ints, Scenario, Task

if TYPE_CHECKING:
    from recolab.metrics.estimate import Estimate
    from recolab.training.hold_outs import HoldOut
    from recolab.training.trainer import Training

T = TypeVar("T")

# `ease` is fitted for every window in items³ time. `graph` may pass over the rows for every list.
MOST_ITEMS_FOR_EASE, MOST_WORK_FOR_GRAPH = 6700, 2.7e11  # the second is users x rows
POOLS_AT_ONCE = 1024  # in a small catalogue, the features outweigh a block's scores
MOST_THREADS = 8  # each holds a block's features
LAST_STEP, SECOND_HOP, SIMILAR_USERS = "content: last step", "second hop", "similar users"
# The cost on two cores, roughly: of a request's pool, of its part in growing the trees, and of each
# item that a member other than the baselines scores for it.
POOL_SECONDS, LABEL_SECONDS, ITEM_SECONDS = 2e-4, 4e-4, 3e-9
LABELS_OF_A_USER, MOST_LABELS, ROWS_FOR_A_TEST_REQUEST = 6, 40_000, 20
MEMBER_TRAININGS = 2  # a member's fits for all the windows, over those of its own comparison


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
        quick = {
            "ease": shape.n_items <= MOST_ITEMS_FOR_EASE,
            "graph": shape.n_users * shape.n_rows <= MOST_WORK_FOR_GRAPH,
        }
        able = [n for n in quick if quick[n] and not self.cost([n], shape, 1).skip_reason]
        return [name for name in self.names if name not in quick or name in able[:1]]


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
        from recolab.ensembles.ranker import learning  # which a served ranker does not need

        learning.learn(self, training, rows).teach(self, training)

    def validate(
        self, training: "Training", rows: pd.DataFrame, windows: Sequence["HoldOut"]
    ) -> tuple[list[dict[str, "Estimate"]], dict[str, Any]]:
        """Score each window with trees from the earlier ones, which learning has to do anyway."""
        from recolab.ensembles.ranker import learning

        lessons = learning.learn(self, training, rows, windows)
        return lessons.validation, lessons.facts

    def refit(self, training: "Training", lessons: Mapping[str, Any]) -> None:
        from recolab.ensembles.ranker import learning

        learning.Lessons.of(lessons).teach(self, training)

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
        scores = self._fallback(queries)
        if self.trees is not None:
            pools, pooled = self._ranked(self.trees, queries)
            real = pools >= 0
            _scaled(scores)[np.nonzero(real)[0], pools[real]] = pooled[real]
        return scores

    def find_best(self, queries: Queries, search: Search) -> Best | None:
        """List from the pools. Where a filter leaves too few of a pool, `score` fills the list."""
        if self.trees is None:
            best = self.best_first[0]
            if not best.is_sparse:
                return None
            items, scores = best.lists(queries, search.barred, search.k)
            return search.among(np.where(scores > LAST_PLACE, items, -1), scores)
        if search.k > self.config.n_candidates:
            return None
        return search.among(*self._ranked(self.trees, queries))

    def in_blocks(self, queries: Queries, work: Callable[[Ints, Queries], T]) -> list[T]:
        """Do the work for each block of requests, with its row numbers, on all the cores."""
        if all(member.is_sparse for member in self.members.values()):
            blocks = list(queries.batches(POOLS_AT_ONCE))
        else:
            blocks = list(queries.blocks(QUERIES_PER_PASS, POOLS_AT_ONCE))
        if (n_threads := min(openmp_threads(), len(blocks), MOST_THREADS)) < 2:
            return [work(*block) for block in blocks]
        # The threads fill the cores, so the members' kernels must not ask for more.
        with ThreadPoolExecutor(n_threads, initializer=set_num_threads, initargs=(1,)) as threads:
            return list(threads.map(work, *zip(*blocks, strict=True)))

    def _ranked(self, trees: Trees, queries: Queries) -> tuple[Ints, Floats]:
        """Return the pools, and their candidates' scores."""
        pools = np.empty((len(queries), self.pool_width), np.int32)
        scores = np.full(pools.shape, -np.inf)

        def rank(rows: Ints, block: Queries) -> None:
            pool, features = self.candidates(block)
            pooled, real = scores[rows], pool >= 0
            pooled[real] = trees.probabilities(features, real)
            if hedge := self.setup.hedge:
                theirs = self._repeat_scores(block, pool, features)
                pooled = (1 - hedge) * rank_votes(pooled) + hedge * rank_votes(theirs)
            pools[rows], scores[rows] = pool, 1 + pooled

        self.in_blocks(queries, rank)
        return pools, scores

    def _repeat_scores(self, queries: Queries, pools: Ints, features: Features) -> Floats:
        """Return the scores that the trees are hedged with. Other members order what is cold."""
        scores = features["repeat"].copy()
        is_cold = (pools >= self.data.n_items).any(axis=1) | ~self.best_first[0].serves(queries)
        if len(rows := np.flatnonzero(is_cold)):
            scores[rows] = np.take_along_axis(self._fallback(queries.take(rows)), pools[rows], 1)
        return np.where(pools >= 0, scores, -np.inf)

    @property
    def pool_width(self) -> int:
        return self.config.n_candidates * (2 if "repeat" in self.members else 1)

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
        queries = replace(queries, allowed=None, candidates=None, excluded=None)
        rows, found = queries.histories, dict[str, Proposal]()

        def depth(name: str) -> int:
            return depth_of(self.setup.weights.get(name, 1), self.config.n_candidates)

        for name, member in self.members.items():
            if name != "repeat":  # its new items are those of `trending`
                found[name] = Proposal.of_member(member, queries, rows, depth(name))
        if content := self.members.get("content"):
            last_step, name = replace(queries, histories=rows.where(past.steps == 0)), LAST_STEP
            found[name] = Proposal.of_member(content, last_step, rows, depth(name))
        found[SECOND_HOP] = self.paths.second_hop(found["covisit"], rows, depth(SECOND_HOP))
        found[SIMILAR_USERS] = self.paths.of_similar_users(
            past, queries.users, depth(SIMILAR_USERS)
        )
        return found

    def candidates(self, queries: Queries) -> tuple[Ints, Features]:
        """Return the pools of a block of requests, and their features."""
        past, size = self.past(queries), self.config.n_candidates
        sources = self.sources(queries, past)
        pools, votes = new_pools(sources, self.setup.weights, past.rows.n_items, size)
        features, pooled = Features(), Features()
        if repeat := self.members.get("repeat"):
            pools = np.hstack([pools, self._own_pools(repeat, queries, past)])
            votes = np.pad(votes, ((0, 0), (0, pools.shape[1] - size)))
            features |= habits.pair_features(past, pools)
            pooled["repeat"] = pool_scores(repeat, queries, pools)
        # Popularity is among the item's habits, as a share.
        pooled |= {
            name: sources[name].at(pools) for name in sources.keys() - {"popular", "trending"}
        }
        pooled = dict(sorted(pooled.items()))
        for name, own in (pooled | self.paths.further_hops(sources, pools)).items():
            features[name] = own = np.where((pools < 0) | (own == LAST_PLACE), np.nan, own)
            # The user's own items score far higher, so new items are compared among themselves.
            best = np.fmax.reduce(own if name == "repeat" else own[:, :size], axis=1, keepdims=True)
            features[f"{name}, relative to the best"] = own / np.maximum(np.abs(best), NO_EVIDENCE)
        features |= {"votes": votes} | self.paths.features(past, pools) | habits.user_features(past)
        known = np.where(pools < self.data.n_items, pools, -1)
        for name, values in self.item_features.items():
            features[name] = np.where(known >= 0, values[known], np.nan)
        return pools, features

    def _own_pools(self, repeat: Member, queries: Queries, past: Past) -> Ints:
        """Return the items of each history that may be listed, in the order of `repeat`."""
        pairs, events = past.pairs, past.rows.events
        listable = np.full(len(pairs), self.setup.allow_seen or events is not None)
        if events is not None and not self.setup.allow_seen:
            listable[pairs.of_rows[self.data.event_types.are_targets(events)]] = False
        users, items = pairs.users[listable], pairs.items[listable]
        scores = repeat.pairs(queries, users, items)
        return own_pools(users, items, scores, len(queries), self.config.n_candidates)

    def _scores(self, name: str, queries: Queries) -> Floats:
        scores = self.members[name].scores(queries)[:, : self.data.n_scored_items]
        return np.ascontiguousarray(scores)

    def _fallback(self, queries: Queries) -> Floats:
        """Return the best member's scores. The next that can fills in a cold user or item."""
        (best, *others), n_trained = self.setup.members, self.data.n_items
        scores = self._scores(best, queries)
        able = (n for n in (best, *others) if self.members[n].model.data.n_scored_items > n_trained)
        if (name := next(able, best)) != best:  # cold items then follow all the others
            lowest = scores[:, :n_trained].min(axis=1, keepdims=True)
            cold = _scaled(self._scores(name, queries)[:, n_trained:].copy())
            lowered = lowest - (2 - np.maximum(cold, -1)) * np.maximum(np.abs(lowest), 1)
            scores[:, n_trained:] = np.where(cold == LAST_PLACE, LAST_PLACE, lowered)
        left = ~self.members[best].serves(queries)
        for name in others if left.any() else ():
            if (rows := left & self.members[name].answers(queries)).any():
                scores[rows], left = self._scores(name, queries)[rows], left & ~rows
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
        names = [n for n in config.names_for(shape) if n != "content" or shape.has_features]
        members = config.cost(names, shape, MEMBER_TRAININGS)
        n_labels = min(LABELS_OF_A_USER * shape.n_users, MOST_LABELS)
        n_requests = n_labels + min(shape.n_users, shape.n_rows / ROWS_FOR_A_TEST_REQUEST)
        n_scored = shape.n_items * len(set(names) - set(config.baselines))
        seconds = n_requests * (POOL_SECONDS + ITEM_SECONDS * n_scored)
        seconds += n_labels * LABEL_SECONDS
        # The paths count the co-visits again, in up to two other ways.
        paths = config.cost(["covisit"], shape, MEMBER_TRAININGS)
        seconds += members.seconds + paths.seconds
        return replace(members, seconds=seconds, bytes=members.bytes + paths.bytes)


def _scaled(scores: Floats) -> Floats:
    """Scale each row into -1 to 1, in place. An item that has no score keeps `LAST_PLACE`."""
    scored = scores != LAST_PLACE
    largest = np.max(np.abs(scores), axis=1, keepdims=True, where=scored, initial=NO_EVIDENCE)
    np.divide(scores, largest, out=scores, where=scored)
    return scores
