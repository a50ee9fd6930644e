"""A Bayesian factorisation machine (Rendle, Zhang and Koren 2019), by Gibbs sampling.

    prediction   μ + b + c + pᵀq,  as a mean over the sweeps that follow the burn-in
    [p, b]       the sum of the vectors of the user, their attributes, the items that they rated,
                 the day, and the user on that day
    [q, c]       the same of the item, its attributes, and the users who rated it
    prior        normal, with a precision for each field and factor, which has a gamma prior

This is a factorisation machine without the interactions within one side, which a bias can absorb.
So a user's or an item's whole vector is sampled at once, and the features' vectors by regression on
those. A history is then held once for each user, not once for each row. A sweep costs rows x
factors². A cold user or item has only its features. A query with no time takes the user's last day.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
from pydantic import Field

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import EpochConfig, Span
from recolab.models.costs import epochs_run, factor_cost, solving_seconds
from recolab.models.factors import FactorModel, Factors, regress, side_scores
from recolab.models.gibbs import Effects, Explained, as_side, design
from recolab.models.iterative import IterativeModel
from recolab.models.queries import Queries
from recolab.models.windows import WINDOWS, Draw, Windows, burn_in, side_by_side
from recolab.types import SIDES, Array, Floats, Ints, Role, Task

KEPT = ("user", "item", "day", "visit", "user_features", "item_features", "user_precision")


class BFMConfig(EpochConfig):
    n_factors: int = Field(31, ge=1)  # with the bias, this fills two SIMD vectors
    max_epochs: int = Field(300, ge=1)
    patience: int = Field(60, ge=1)

    search = {"n_factors": Span(4, 64)}


class BayesianFM(FactorModel[BFMConfig], IterativeModel[BFMConfig]):
    """Bayesian factorisation that also learns from who rated what, the day, and attributes."""

    configs = {"rating": BFMConfig, "ranking": BFMConfig}
    traits = Traits(
        needs_ratings=True,
        uses_days=True,
        learns_from=SIDES,
        serves_histories=("rating", "ranking"),
    )
    derived = ("item_table", "means", "catalogue")

    def train(self) -> Iterator[float]:
        # A visit is a pair of a user and a day. The visits are sorted.
        times = np.zeros(len(self.data), int) if self.data.times is None else self.data.times
        pairs = np.column_stack([self.data.users, times.astype("datetime64[D]").astype(np.int64)])
        self.visits, of_rows = np.unique(pairs, axis=0, return_inverse=True)
        sweeps = islice(self._chain(of_rows), self.config.planned_epochs)
        for sweep, (draw, loss) in enumerate(sweeps):
            if sweep <= burn_in(self.config):
                self._windows = Windows()
            self._windows.add(draw)
            yield loss

    @classmethod
    def cost(cls, config: BFMConfig, task: Task, shape: Shape) -> Cost:
        a_sweep = 6 * solving_seconds(shape, config.n_factors)
        cost = factor_cost(
            shape, task, WINDOWS * config.n_factors, a_sweep, epochs_run(config, 200)
        )
        return replace(cost, bytes=3 * cost.bytes)  # an id is a feature too, and so is each visit

    def _chain(self, visits: Ints) -> Iterator[tuple[Draw, float]]:
        """Yield each sweep's sample and mean squared error. `visits` has each row's visit."""
        data, width, rng = self.data, self.config.n_factors, np.random.default_rng(self.seed)
        ratings, precision = self.data.scale.standardise(data.ratings), 1.0
        # For each field, this is the number of the vector that each visit uses.
        members = {"user": self.visits[:, 0]}
        if len(self.known_days) > 1:
            members["day"] = np.searchsorted(self.known_days, self.visits[:, 1])
            members["visit"] = np.arange(len(self.visits))
        fields = {
            name: Effects(of_visits[visits], visits, data.items, ratings, width)
            for name, of_visits in members.items()
        }
        fields["item"] = Effects(data.items, data.items, visits, ratings, width)
        explained = {
            role: Explained(self._design(role, cells), self._field_sizes(role), fields[role])
            for role, cells in zip(SIDES, (data.distinct, data.by_item), strict=True)
        }
        asking = fields["user"].vectors[members["user"]]  # every field starts at 0
        while True:
            item = fields["item"]
            offered = explained["item"].vectors + item.vectors
            for name, of_visits in members.items():
                asking = asking - fields[name].vectors[of_visits]
                fields[name].redraw(asking, offered, precision, rng)
                asking += fields[name].vectors[of_visits]
            item.redraw(explained["item"].vectors, asking, precision, rng)
            for features in explained.values():
                features.redraw(rng)
            vectors = {name: field.vectors for name, field in fields.items()}
            for role in SIDES:
                vectors[role] = vectors[role] + explained[role].vectors
            sides = as_side(asking, width), as_side(vectors["item"], width)
            errors = side_scores(*sides, visits, data.items) - ratings
            squares = float(np.square(errors, out=errors).sum())
            precision = rng.gamma((1 + len(data)) / 2, 2 / (1 + squares))
            spread = sum(1 / fields[name].precision for name in members)
            draw = vectors | {f"{role}_features": explained[role].coefficients for role in SIDES}
            # This is in units of the noise, so folding in a user does not need the noise.
            draw["user_precision"] = np.reciprocal(spread * precision)
            yield {name: array.copy() for name, array in draw.items()}, squares / len(data)

    @cached_property
    def known_days(self) -> Ints:
        return np.unique(self.visits[:, 1])

    def _field_sizes(self, role: Role) -> list[int]:
        others = self.data.n_items if role == "user" else self.data.n_users
        return [others, *(field.n_codes for field in self.data.features.encoders[role].fields)]

    def _design(self, role: Role, cells: Histories) -> Histories:
        attributes = self.data.features.tables[role].take(np.arange(cells.n_users))
        return design(cells, attributes, self.data.features.encoders[role].n_codes)

    @cached_property
    def means(self) -> Draw:
        """Return the mean of each parameter table in each window of sweeps."""
        windows = self._windows
        kept = {name: windows.means(name) for name in KEPT if name in windows.sums[0]}
        return kept | {"shares": windows.shares}

    @cached_property
    def catalogue(self) -> Factors:
        return self._joined(self._item_vectors, weighted=False)

    @property
    def _item_vectors(self) -> Floats:
        new = np.arange(self.data.n_items, self.data.n_scored_items)
        unrated = Histories.empty(len(new), self.data.n_users)
        expected = self._expected("item", unrated, self.data.features.tables["item"].take(new))
        return np.concatenate([self.means["item"], expected], axis=1)

    def _expected(self, role: Role, cells: Histories, attributes: Encoded) -> Floats:
        """Return, for each window, the vectors that these interactions and attributes predict."""
        from scipy.sparse import csr_array

        inputs = design(cells, attributes, self.data.features.encoders[role].n_codes)
        matrix = csr_array(inputs.sparse[::-1], shape=(inputs.n_users, inputs.n_items))
        return np.array([matrix @ table for table in self.means[f"{role}_features"]])

    def asking(self, queries: Queries) -> Factors:
        vectors = self.means["user"][:, queries.users]
        if "day" in self.means:
            vectors += self._on_their_days(queries)
        if len(rows := self.with_new_history(queries)):
            new = queries.take(rows)
            vectors[:, rows] = self._folded(new.histories.distinct, new.attributes)
        return self._joined(vectors, weighted=True)

    def _on_their_days(self, queries: Queries) -> Floats:
        """Return the vector of each query's day and visit, or 0 if it was not in training."""
        owners, days = self.visits.T
        latest = days[np.searchsorted(owners, queries.users, side="right") - 1]
        asked = np.where(np.isnan(queries.days), latest, queries.days).astype(np.int64)
        day, met = _find(self.known_days, asked)
        keys = owners * len(self.known_days) + np.searchsorted(self.known_days, days)
        visit, came = _find(keys, queries.users.astype(np.int64) * len(self.known_days) + day)
        vectors = self.means["day"][:, day] + self.means["visit"][:, visit] * came[:, None]
        return np.asarray(vectors * met[:, None])

    def _folded(self, cells: Histories, attributes: Encoded) -> Floats:
        width, ratings = self.config.n_factors, self.data.scale.standardise(cells.ratings)
        vectors = self._expected("user", cells.among(self.data.n_items), attributes)
        for own, offered, precision in zip(
            vectors, self._item_vectors, self.means["user_precision"], strict=True
        ):
            items = as_side(offered, width)
            expected = side_scores(as_side(own, width), items, cells.users, cells.items)
            prior = np.zeros(width + 1), np.diag(precision)
            targets = ratings - expected + items.bias[cells.items]
            rest = regress(cells, targets, items, width, prior=prior)
            own[:, :width] += rest.factors[:, :width]
            own[:, width] += rest.bias
        return vectors

    def fold_in(self, cells: Histories) -> Factors:
        return self._joined(self._folded(cells, Encoded.blank(cells.n_users)), weighted=True)

    def _joined(self, vectors: Floats, weighted: bool) -> Factors:
        width = self.config.n_factors
        windows = [Factors(table, table[:, width]) for table in vectors]
        return side_by_side(windows, self.means["shares"], width, weighted)

    def arrays(self) -> dict[str, Array]:
        return self.means | {"visits": self.visits}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        self.visits, self.means = arrays["visits"], dict(arrays)


def _find(keys: Ints, wanted: Ints) -> tuple[Ints, Array]:
    """Return the position of each wanted key among the sorted keys, and whether it is there."""
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return places, keys[places] == wanted
