"""The items' attributes in full: every word with its count, and every number of a vector.

`Encoded` keeps a few common features for each row, since a model learns parameters for each one.
Comparing items learns none, and there the rare words say the most. A term is numbered by its hash,
so no vocabulary is kept, and two items can share a word that training never met.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from recolab.data.encoding import WORD, Encoder, Field, tokens_of
from recolab.data.parsing.vectors import centred
from recolab.types import Array, Bools, Floats, Ints

N_TERMS = 2**31 - 1
TERM = rf"{WORD}|\d\w+"  # a model number or a size tells alike items apart
PARTS = ("data", "indices", "indptr")  # of a saved sparse matrix


@dataclass(frozen=True)
class Descriptions:
    """A matrix for each column of attributes, in the encoder's order, with a row for each item."""

    terms: dict[str, csr_array] = field(default_factory=dict)  # counts of words, values or bins
    vectors: dict[str, Floats] = field(default_factory=dict)  # centred; a missing one is all 0

    @classmethod
    def blank(cls, encoder: Encoder) -> "Descriptions":
        terms, vectors = {}, {}
        for one in encoder.fields:
            if one.kind == "vector":
                vectors[one.name] = np.zeros((0, len(one.usual)), np.float32)
            else:
                terms[one.name] = csr_array((0, N_TERMS), dtype=np.float32)
        return cls(terms, vectors)

    def __bool__(self) -> bool:
        return bool(self.terms or self.vectors)

    @property
    def described(self) -> Bools:
        """Mark the items that have any term or vector."""
        marks = [np.diff(counts.indptr) > 0 for counts in self.terms.values()]
        marks += [np.asarray(own.any(axis=1)) for own in self.vectors.values()]
        return np.asarray(np.any(marks, axis=0))

    def extended(
        self, encoder: Encoder, table: pd.DataFrame, rows: Ints, n_items: int
    ) -> "Descriptions":
        """Grow to `n_items`, and put the table's columns in these rows."""
        terms, vectors = dict(self.terms), dict(self.vectors)
        for one in encoder.fields:
            if (old := vectors.get(one.name)) is not None:
                vectors[one.name] = np.pad(old, ((0, n_items - len(old)), (0, 0)))
                if one.name in table:
                    vectors[one.name][rows] = centred(table[one.name], np.array(one.usual))
            elif (counts := terms.get(one.name)) is not None:
                parts = [counts, csr_array((n_items - counts.shape[0], N_TERMS), dtype=np.float32)]
                sources = np.arange(n_items)
                if one.name in table:
                    parts.append(_counts(one, table[one.name]))
                    sources[rows] = n_items + np.arange(len(rows))
                terms[one.name] = vstack(parts, format="csr")[sources]
        return Descriptions(terms, vectors)

    def arrays(self) -> dict[str, Array]:
        """Return the arrays under the names that a saved model gives them."""
        arrays: dict[str, Array] = {f"vectors_{n}": v for n, v in enumerate(self.vectors.values())}
        for n, counts in enumerate(self.terms.values()):
            arrays |= {f"terms_{n}_{part}": getattr(counts, part) for part in PARTS}
        return arrays

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Array], encoder: Encoder) -> "Descriptions":
        """Return the saved descriptions. They are empty if the model was saved without any."""
        if not {"vectors_0", "terms_0_data"} & set(arrays):
            return cls()
        blank, terms = cls.blank(encoder), {}
        for n, name in enumerate(blank.terms):
            counts, columns, offsets = (arrays[f"terms_{n}_{part}"] for part in PARTS)
            terms[name] = csr_array((counts, columns, offsets), (len(offsets) - 1, N_TERMS))
        return cls(terms, {name: arrays[f"vectors_{n}"] for n, name in enumerate(blank.vectors)})


def _counts(one: Field, column: pd.Series) -> csr_array:
    """Count each cell's words. A category, a set's member and a number's bin are terms too."""
    if one.kind in ("number", "date"):
        bins = one.encode(column)
        rows = np.flatnonzero(bins.described)
        return _tallied(rows, bins.codes[rows, 0], len(column))
    places, cells = pd.factorize(column)
    tokens = tokens_of(pd.Series(cells, dtype="str"), one.kind, one.spaced, TERM)
    numbers, distinct = pd.factorize(tokens)
    hashes = np.array([zlib.crc32(token.encode()) % N_TERMS for token in distinct], np.int32)
    # A missing cell's place is -1, and so it takes the extra, empty row.
    return _tallied(tokens.index.to_numpy(), hashes[numbers], len(cells) + 1)[places]


def _tallied(rows: Ints, terms: Ints, n_rows: int) -> csr_array:
    entries = np.ones(len(rows), np.float32), (rows.astype(np.int32), terms)
    return csr_array(entries, (n_rows, N_TERMS))
