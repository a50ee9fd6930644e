"""A filter on the normalised graph of users and items, which needs no training.

    graph    R = U^-a X I^-1/2,  where U and I hold the users' and the items' numbers of cells
             A = RᵀR / its largest eigenvalue
    score    x I^-q A (A + λ)⁻¹ I^b,  for a user's row x, of 0s and 1s or of strengths

A (A + λ)⁻¹ is the ridge regression of each item on all items, as in EASE without its zero diagonal.
It is never formed. The inverse is replaced by the polynomial that equals it at K Chebyshev nodes
t, which K steps of Richardson's iteration apply:  y ← (x + t y - A y) / (t + λ).

A query costs 2 K passes over the cells, which sixteen queries share, and the memory is that of the
cells. Any history is just a row. See GF-CF (Shen et al. 2021) and ChebyCF (Kim et al. 2025).

On very sparse data K is 1, and the filter is a multiple of A. A is then sparse too, so in a large
catalogue it is formed, and a query reads only the rows of its own items.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.products import Sparse
from recolab.kernels.propagation import propagate
from recolab.kernels.simd import LANES, padded
from recolab.models.abilities import Cost, Shape, pairs_from_blocks
from recolab.models.base import Traits
from recolab.models.config import Around, DecayConfig, Span
from recolab.models.costs import FITS_WITH_A_HALF_LIFE, step_cost
from recolab.models.queries import Queries
from recolab.models.scaling import noise_penalty
from recolab.models.search import Best, Search, is_small
from recolab.models.strengths import StrengthModel
from recolab.models.sums import Sums, SumTable, rows_of
from recolab.types import Floats, Ints, Task

NOISE_MULTIPLE = 2.5
STEPS_MULTIPLE, MOST_STEPS = 1.2, 8
POWER_STEPS = 20
MOST_PAIRS_FOR_A_CELL = 32  # with more pairs of one user's items, A is not formed
CELLS_A_SECOND = 1e9  # in one pass on two cores, roughly


class GraphConfig(DecayConfig):
    regularization: float | None = Field(None, gt=0)  # λ; None follows the data's density
    n_steps: int | None = Field(None, ge=1, le=12)  # K; None follows λ
    user_scaling: float = Field(0.25, ge=0, le=1)  # a
    source_scaling: float = Field(0.15, ge=0, le=1)  # q
    popularity_boost: float = Field(0.4, ge=0, le=1)  # b

    search = {
        "regularization": Around(10),
        "user_scaling": Span(0, 0.5),
        "source_scaling": Span(0, 0.5),
        "popularity_boost": Span(0.2, 0.7),
    }


class Graph(StrengthModel[GraphConfig]):
    """A filter on the graph of users and items: EASE's accuracy without its dense matrix."""

    configs = {"ranking": GraphConfig}
    learned = ("largest", "ridge", "nodes")
    traits = Traits(uses_weights=True, serves_histories=("ranking",), stochastic=False)

    @property
    def penalty(self) -> float:
        """Return λ. Sparser data has more noise in its small eigenvalues, and gets a larger one."""
        return self.config.regularization or NOISE_MULTIPLE * noise_penalty(self.data) ** 3

    def fit(self) -> None:
        n_steps = self.config.n_steps or _needed_steps(self.penalty)
        nodes = (1 - np.polynomial.chebyshev.chebpts1(n_steps)) / 2
        # Large and small nodes take turns, since a run of small ones would magnify rounding.
        self.nodes = np.column_stack([nodes, nodes[::-1]]).ravel()[: len(nodes)]
        self.ridge = np.array(self.penalty)
        items, users = _panel(self.data.n_items), _panel(self.data.n_users)
        items += 1
        for _ in range(POWER_STEPS):
            items /= np.linalg.norm(items[:, 0])
            self._spread(items, users, items)
        self.largest = np.array(np.linalg.norm(items[:, 0]))

    def score(self, queries: Queries) -> Floats:
        return self._filtered(self.cells_of(queries.histories))

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self._table is None:
            return pairs_from_blocks(self, queries, rows, items)
        return self._sums(self._table, self.cells_of(queries.histories)).at(rows, items)

    def find_best(self, queries: Queries, search: Search) -> Best | None:
        if self._table is None:
            return None
        return self._sums(self._table, self.cells_of(queries.histories)).best(search)

    def contributions(self, query: Queries, items: Ints) -> Floats:
        cells = self.cells_of(query.histories)
        if self._table is not None:
            return self._sums(self._table, cells).by_row(items)
        # The filter is symmetric but for its scalings, so it is applied to the few listed items.
        backwards = self.similarities(items)[:, cells.items].T
        scales = self._boosts[items] * self._popularity[items] ** self.config.source_scaling
        shares = self._sources(cells) / self._boosts[cells.items]
        return np.asarray(shares[:, None] * backwards * scales)

    def similarities(self, items: Ints) -> Floats:
        ones = np.ones(len(items), np.float32)
        return self._filtered(Histories(np.arange(len(items) + 1), items, ones, self.data.n_items))

    def _sums(self, table: SumTable, cells: Histories) -> Sums:
        return Sums(table, replace(cells, ratings=self._sources(cells)))

    def _sources(self, cells: Histories) -> Floats:
        return cells.ratings * self._popularity[cells.items] ** -self.config.source_scaling

    @cached_property
    def _table(self) -> SumTable | None:
        """Return the whole filter, if it has one step and is sparse enough to be formed."""
        lengths, n_items = self.by_user.lengths, self.data.n_items
        is_sparse = lengths @ lengths <= MOST_PAIRS_FOR_A_CELL * lengths.sum()
        if len(self.nodes) > 1 or is_small(n_items) or not is_sparse:
            return None
        from scipy.sparse import csr_array

        graph = csr_array(self._graph[0][::-1], (self.data.n_users, n_items))
        pairs = graph.T @ graph  # by columns, which is all one in a symmetric matrix
        scales = self._boosts / np.float32(self.largest * (self.nodes[0] + self.ridge))
        rows = rows_of(pairs)
        rows = replace(rows, ratings=np.asarray(rows.ratings * scales[rows.items], np.float32))
        return SumTable(rows, np.zeros(n_items, np.float32), is_sorted=True)

    def _filtered(self, cells: Histories) -> Floats:
        if self._table is not None:
            return self._sums(self._table, cells).dense()
        n_items, values = self.data.n_items, self._sources(cells)
        # RᵀR stands for A, so the nodes and λ are scaled up to it.
        nodes, ridge = (self.nodes * self.largest).tolist(), float(self.ridge * self.largest)
        solution, spread, users = _panel(n_items), _panel(n_items), _panel(self.data.n_users)
        scores = np.empty((cells.n_users, n_items), np.float32)
        for first in range(0, cells.n_users, LANES):
            block = scores[first : first + LANES]
            own = slice(cells.offsets[first], cells.offsets[first + len(block)])
            solution[:] = spread[:] = 0
            for node in nodes:
                solution *= node
                solution -= spread
                solution[cells.items[own], cells.users[own] - first] += values[own]
                solution /= node + ridge
                self._spread(solution, users, spread)
            np.multiply(spread.T[: len(block)], self._boosts, out=block)
        return scores

    def _spread(self, source: Floats, users: Floats, target: Floats) -> None:
        """Set `target` to RᵀR `source`, by way of `users`."""
        by_user, by_item = self._graph
        propagate(by_user, source, users)
        propagate(by_item, users, target)

    @cached_property
    def _graph(self) -> tuple[Sparse, Sparse]:
        """Return R and its transpose."""
        cells = self.by_user
        values = cells.ratings / np.sqrt(self._popularity)[cells.items]
        values *= cells.lengths[cells.users] ** -self.config.user_scaling
        by_user = Histories(cells.offsets, cells.items, values, cells.n_items)
        return by_user.sparse, by_user.transposed().sparse

    @cached_property
    def _popularity(self) -> Floats:
        return np.maximum(self.data.by_item.lengths, 1).astype(np.float32)

    @cached_property
    def _boosts(self) -> Floats:
        """Return I^b, times a constant that keeps the scores from vanishing under a large λ."""
        constant = float(self.largest * (1 + self.ridge))
        return constant * self._popularity**self.config.popularity_boost

    @classmethod
    def cost(cls, config: GraphConfig, task: Task, shape: Shape) -> Cost:
        """The fit is next to nothing, so the time is that of the lists."""
        n_users, n_items, n_rows = shape.n_users, shape.n_items, shape.n_rows
        noise = math.sqrt(n_users / n_rows) + math.sqrt(n_items / n_rows)
        n_steps = config.n_steps or _needed_steps(
            config.regularization or NOISE_MULTIPLE * noise**3
        )
        a_pass = (n_rows + 4 * (n_users + n_items)) / CELLS_A_SECOND
        fitting = FITS_WITH_A_HALF_LIFE * 2 * POWER_STEPS * a_pass
        if n_steps > 1 or is_small(n_items):
            a_list, n_bytes = 2 * n_steps * a_pass / LANES, 16.0 * n_rows
        else:
            a_list, n_bytes = 2e-5, 16 * n_rows + 24 * n_rows**2 / n_users
            fitting += FITS_WITH_A_HALF_LIFE * 1e-8 * n_bytes
        return step_cost(shape, fitting, n_bytes, a_list, FITS_WITH_A_HALF_LIFE - 1)


def _needed_steps(penalty: float) -> int:
    """A smaller λ bends the filter more sharply, which takes more steps to follow."""
    return min(math.ceil(STEPS_MULTIPLE / math.sqrt(penalty)), MOST_STEPS)


def _panel(n_rows: int) -> Floats:
    """Return a table of zeros with a column for each of the queries that are scored together."""
    return padded(np.empty((n_rows, 0), np.float32), LANES)
