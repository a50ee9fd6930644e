"""An ensemble: a weighted sum of other models, with weights that are learned by stacking.

    rating    a + Σ w_m ŷ_m
    ranking   Σ w_m z_m,  where z is a member's scores for one user, standardised over the items

Each member trains twice: without a hold-out, which chooses its epoch, half-life and weight, and
then on all rows. A member that cannot score a user or an item leaves its weight to the others.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from recolab.ensembles.base import EnsembleConfig, EnsembleModel, Names
from recolab.ensembles.member import Member
from recolab.models import abilities
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import MOST_VALIDATION_USERS
from recolab.models.costs import TESTED_SHARE
from recolab.models.iterative import fit_with
from recolab.models.queries import Queries
from recolab.ranking.scorer import LAST_PLACE, NO_EVIDENCE
from recolab.types import SIDES, Bools, Floats, Ints, Task

if TYPE_CHECKING:
    from recolab.training.trainer import Training

LEAST_WEIGHT = 1e-4  # so that a member still answers where no other can
# In ranking, each member's score of every item is standardised and added, in about this time.
CELL_SECONDS, VALIDATION_PASSES = 1e-8, 6


class BlendConfig(EnsembleConfig):
    members: Names = ("bfm", "autorec", "item-knn")

    name = "blend"
    task: ClassVar[Task] = "rating"


class BlendRankingConfig(BlendConfig):
    members: Names = ("ease", "ials", "sasrec")

    task = "ranking"


class Blend(EnsembleModel[BlendConfig]):
    """An ensemble: a weighted sum of other models."""

    configs = {"rating": BlendConfig, "ranking": BlendRankingConfig}
    traits = Traits(
        uses_weights=True, uses_days=True, learns_from=SIDES, serves_histories=("rating", "ranking")
    )
    learned = ("weights", "offset")

    @property
    def best_first(self) -> list[Member]:
        members = list(self.members.values())
        return [members[at] for at in np.argsort(self.weights)[::-1]]

    def fit(self) -> None:
        """With nothing to hold out, the members run all their epochs and weigh the same."""
        self.weigh(np.zeros(len(self.members)))
        for member in self.members.values():
            member.model.fit()

    def fit_members(self, training: "Training", rows: pd.DataFrame) -> None:
        from recolab.ensembles.stacking import stack  # which a served blend does not need

        if not (windows := training.hold_outs(rows)):
            self.fit()
            return
        training = self.settle_members(training, windows)
        epochs, weights, offset = stack(training, windows[-1])
        self.weigh(weights, offset)
        for name, member in self.members.items():
            fit_with(member.model, training.until(epochs[name]))

    def weigh(self, weights: Floats, offset: float = 0) -> None:
        even = np.full(len(weights), 1 / len(weights))
        self.weights = np.maximum(weights, LEAST_WEIGHT) if weights.any() else even
        self.offset = np.array(offset, float)

    def score(self, queries: Queries) -> Floats:
        n_items = self.data.n_scored_items
        return self._mixed([own[:, :n_items] for own in self.member_scores(queries)])

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self.task == "ranking":
            return abilities.pairs_from_blocks(self, queries, rows, items)
        found = [(m.answers(queries), m.pairs(queries, rows, items)) for m in self.members.values()]
        return self._mixed([_with_gaps(scores, answers[rows]) for answers, scores in found])

    def member_scores(self, queries: Queries) -> list[Floats]:
        """Return each member's ratings or, in ranking, each query's standardised scores."""
        members = self.members.values()
        found = [_with_gaps(m.scores(queries), m.answers(queries)[:, None]) for m in members]
        for scores in found if self.task == "ranking" else ():
            trained = scores[:, : self.data.n_items]  # so that cold items move no score
            if (trained := trained[:, ~np.isnan(trained).all(axis=0)]).size:
                spreads = trained.std(axis=1, keepdims=True)
                scores -= trained.mean(axis=1, keepdims=True)
                scores /= np.where(spreads > NO_EVIDENCE, spreads, np.nan)
        return found

    def _mixed(self, scores: list[Floats]) -> Floats:
        """Add up the members' scores. A member has NaN for what it cannot score."""
        total, present = np.zeros((2, *scores[0].shape), np.float32)
        for weight, own in zip(self.weights.tolist(), scores, strict=True):
            has_one = ~np.isnan(own)
            total += weight * np.where(has_one, own, 0)
            present += weight * has_one
        total *= float(self.weights.sum()) / np.maximum(present, LEAST_WEIGHT)
        if self.task == "ranking":
            return np.asarray(total)
        return np.where(present > 0, total + float(self.offset), np.float32(self.data.scale.mean))

    @classmethod
    def cost(cls, config: BlendConfig, task: Task, shape: Shape) -> Cost:
        """A blend stacks for its validation and again for its refit, which doubles the training."""
        members = config.cost(config.names, shape, n_times=2)
        n_validated = VALIDATION_PASSES * min(shape.n_users, MOST_VALIDATION_USERS)
        n_lists = n_validated + TESTED_SHARE * shape.n_users
        n_cells = n_lists * shape.n_items * len(config.names) if task == "ranking" else 0
        return replace(members, seconds=members.seconds + CELL_SECONDS * n_cells)


def _with_gaps(scores: Floats, answered: Bools) -> Floats:
    """Put NaN where a member has no score of its own."""
    return np.where(answered & (scores != LAST_PLACE), scores, np.float32(np.nan))
