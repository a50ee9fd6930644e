"""The two Gibbs steps of `bfm`: a field's vectors given the ratings, and the features' given those.

A vector here is `width` factors and then a bias, in a `padded` table.
"""

import numpy as np

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.kernels.grouping import by_group
from recolab.kernels.regression import redraw_coefficients
from recolab.kernels.simd import padded
from recolab.models.factors import Factors, regress, side_scores
from recolab.types import Array, Floats, Ints

INITIAL_SPREAD = 0.1
# A precision's gamma prior counts as this many vectors with this sum of squares. With a weaker one,
# a field that the ratings say little about can drift without bound.
PRIOR_VECTORS, PRIOR_SQUARES = 4, 0.05


def as_side(vectors: Floats, width: int) -> Factors:
    return Factors(padded(vectors[:, :width]), np.array(vectors[:, width], np.float32))


def draw_precision(vectors: Floats, rng: np.random.Generator) -> Floats:
    """Sample the precision of each column, assuming a mean of 0."""
    squares = np.square(vectors).sum(axis=0, dtype=np.float64)
    return np.asarray(rng.gamma((PRIOR_VECTORS + len(vectors)) / 2, 2 / (PRIOR_SQUARES + squares)))


class Effects:
    """A vector for each value of one field, such as each user or each day."""

    def __init__(self, values: Ints, sums: Ints, others: Ints, ratings: Floats, width: int) -> None:
        """Each rating has a value of this field, a sum of vectors, and a row of the other side."""
        order, offsets = by_group(np.array(values, np.int32), int(values.max()) + 1)
        others = np.array(others, np.int32)
        self.cells = Histories(offsets, others[order], ratings[order], int(others.max()) + 1)
        self.sums, self.width = np.array(sums, np.int32)[order], width
        self.vectors = padded(np.zeros((self.cells.n_users, width + 1)))
        self.precision: Floats = np.full(width + 1, INITIAL_SPREAD**-2)

    def redraw(self, rest: Floats, others: Floats, noise: float, rng: np.random.Generator) -> None:
        """Resample. `rest` is each sum without this field, and `noise` is a rating's precision."""
        cells, width, opposite = self.cells, self.width, as_side(others, self.width)
        targets = cells.ratings + opposite.bias[cells.items]
        targets -= side_scores(as_side(rest, width), opposite, self.sums, cells.items)
        drawn = regress(
            cells,
            targets,
            opposite,
            width,
            weights=noise,
            prior=(np.zeros(width + 1), np.diag(self.precision)),
            noise=rng.standard_normal((cells.n_users, width + 1), np.float32),
        )
        self.vectors[:, :width], self.vectors[:, width] = drawn.factors[:, :width], drawn.bias
        self.precision = draw_precision(self.vectors[:, : width + 1], rng)


def design(cells: Histories, attributes: Encoded, n_codes: int) -> Histories:
    """Return the sparse design matrix: each row's interactions, its attributes, and a 1."""
    owners, slots = np.nonzero(attributes.values)
    n_rows, last = cells.n_users, cells.n_items + n_codes
    parts: tuple[tuple[Array, ...], ...] = (
        (cells.users, cells.items, cells.lengths[cells.users] ** -0.5),
        (owners, cells.n_items + attributes.codes[owners, slots], attributes.values[owners, slots]),
        (np.arange(n_rows), np.full(n_rows, last), np.ones(n_rows)),
    )
    rows, features, values = map(np.concatenate, zip(*parts, strict=True))
    return Histories.group(rows, features, values, n_rows, last + 1)


class Explained:
    """The part of the users' or the items' vectors that their features account for.

    Resampling it moves the ids' own vectors equally the other way, so no prediction changes.
    """

    def __init__(self, inputs: Histories, field_sizes: list[int], ids: Effects) -> None:
        self.columns, self.sizes, self.ids = inputs.transposed(), [*field_sizes, 1], ids
        squares = np.square(self.columns.ratings)
        self.squares = np.bincount(self.columns.users, squares, inputs.n_items)[:, None]
        self.coefficients = padded(np.zeros((inputs.n_items, ids.width + 1)))
        self.precisions = np.tile(ids.precision, (len(self.sizes), 1))
        self.vectors = np.zeros_like(ids.vectors)

    def redraw(self, rng: np.random.Generator) -> None:
        ids, size = self.ids, self.ids.width + 1
        posterior = ids.precision * self.squares + self.precisions.repeat(self.sizes, axis=0)
        shifts = rng.standard_normal(posterior.shape, np.float32) / np.sqrt(posterior)
        self.vectors += ids.vectors
        gains = padded(ids.precision / posterior)
        redraw_coefficients(
            self.columns.sparse, gains, padded(shifts), self.coefficients, ids.vectors
        )
        self.vectors -= ids.vectors
        fields = np.split(self.coefficients[:, :size], np.cumsum(self.sizes)[:-1])
        self.precisions = np.array([draw_precision(field, rng) for field in fields])
