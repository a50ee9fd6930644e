"""The weights that have a row for each user, item or feature, and how a batch reads them.

They are NumPy arrays outside the Keras network, which gets only the vectors that a batch needs. So
a step's time does not grow with the tables, and one compiled network serves tables of any size.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from recolab.data.encoding import Encoded, Encoder, Field
from recolab.kernels.adam import weighted_sums
from recolab.types import Array, Floats, Ints

SAME_AXIS = 0.9  # the cosine from which two principal axes count as one feature


class Part(NamedTuple):
    """Some columns of a table, which are saved as one array."""

    name: str
    width: int
    spread: float = 0.02  # of the initial weights
    layout: Literal["rows", "columns", "flat"] = "rows"


def dense_parts(name: str, width: int, n_outputs: int) -> tuple[Part, Part]:
    """Return the parts of a dense layer that has a row of the table for each output."""
    kernel = Part(f"{name}.kernel", width, math.sqrt(2 / (width + n_outputs)), "columns")
    return kernel, Part(f"{name}.bias", 1, 0, "flat")


@dataclass(frozen=True)
class Table:
    rows_of: str  # a role, or a role's features, as in "item_features"
    n_rows: int
    parts: Sequence[Part]
    n_reserved: int = 0  # the first rows, which stand for padding or an unknown id

    def initial(self, rng: np.random.Generator) -> Floats:
        spreads = np.repeat([p.spread for p in self.parts], [p.width for p in self.parts])
        weights = rng.standard_normal((self.n_reserved + self.n_rows, len(spreads)), np.float32)
        weights *= spreads.astype(np.float32)
        return weights

    def split(self, weights: Floats) -> dict[str, Array]:
        """Return the arrays that are saved."""
        arrays = {}
        for part in self.parts:
            own, weights = weights[:, : part.width], weights[:, part.width :]
            layouts = {"rows": own, "columns": own.T, "flat": own[:, 0]}
            arrays[part.name] = layouts[part.layout]
        return arrays

    def joined(self, arrays: Mapping[str, Array]) -> Floats:
        parts = [arrays[p.name].T if p.layout == "columns" else arrays[p.name] for p in self.parts]
        return np.ascontiguousarray(np.column_stack(parts), np.float32)

    def inherit(self, weights: Floats, former: Floats, former_rows: Ints) -> None:
        """Copy each row from its place in an earlier table, where it has one."""
        new, old = weights[self.n_reserved :], former[self.n_reserved :]
        rows = former_rows[: self.n_rows]
        known = (rows >= 0) & (rows < len(old))
        weights[: self.n_reserved], new[known] = former[: self.n_reserved], old[rows[known]]


class Lookup(NamedTuple):
    """An array of vectors. Vector n sums values x rows over `offsets[n]:offsets[n + 1]`."""

    table: str
    shape: tuple[int, ...]
    offsets: Ints
    rows: Ints  # -1 is no row
    values: Floats

    @classmethod
    def of(cls, table: str, rows: Ints, values: Array | None = None) -> "Lookup":
        """Look up one row for each vector."""
        values = np.ones(rows.size, np.float32) if values is None else values
        return cls.of_sums(table, rows.shape, np.arange(rows.size + 1), rows, values)

    @classmethod
    def of_fields(cls, table: str, features: Encoded, encoder: Encoder) -> "Lookup":
        """Look up a vector for each column of attributes: its features' weighted sum."""
        codes, starts = features.codes, [slots.start for slots in encoder.slots.values()]
        offsets = np.append(
            np.arange(0, codes.size, features.n_slots)[:, None] + starts, codes.size
        )
        shape, rows = (*codes.shape[:-1], len(starts)), np.where(features.values, codes, -1)
        return cls.of_sums(table, shape, offsets, rows, features.values)

    @classmethod
    def of_sums(
        cls, table: str, shape: tuple[int, ...], offsets: Ints, rows: Ints, values: Array
    ) -> "Lookup":
        # Other types of array would have the kernels compiled again.
        flat = rows.astype(np.int32).ravel(), values.astype(np.float32).ravel()
        return cls(table, shape, offsets.astype(np.int64), *flat)

    def vectors(self, weights: Floats) -> Floats:
        sums = np.zeros((len(self.offsets) - 1, weights.shape[1]), np.float32)
        weighted_sums(weights, self.offsets, self.rows, self.values, sums)
        return sums.reshape(*self.shape, weights.shape[1])


Inputs = dict[str, Array | Lookup]


def looked_up(inputs: Inputs, weights: Mapping[str, Floats]) -> dict[str, Array]:
    """Replace each lookup by its vectors."""
    return {
        name: given.vectors(weights[given.table]) if isinstance(given, Lookup) else given
        for name, given in inputs.items()
    }


def former_codes(encoder: Encoder, former: Encoder) -> Ints:
    """Return each feature's code in an encoder of the same columns and other rows, or else -1."""
    codes, first = [], 0
    for now, then in zip(encoder.fields, former.fields, strict=True):
        own = _former_codes(now, then)
        codes.append(np.where(own >= 0, first + own, -1))
        first += then.n_codes
    return np.concatenate(codes)


def _former_codes(now: Field, then: Field) -> Ints:
    if now.weights:
        codes = {token: code for code, token in enumerate(then.weights)}
        return np.array([codes.get(token, -1) for token in now.weights])
    if now.axes:
        new, old = (a / np.linalg.norm(a, axis=1, keepdims=True) for a in (now.axes, then.axes))
        cosines = new @ old.T
        return np.where(cosines.max(axis=1) > SAME_AXIS, cosines.argmax(axis=1), -1)
    edges = np.array([-np.inf, *now.edges, np.inf] if now.edges else [0, 0])
    return np.asarray(np.searchsorted(then.edges, (edges[:-1] + edges[1:]) / 2, side="right"))
