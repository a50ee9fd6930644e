"""Attributes as a model sees them: a few numbered features for each row, each with a weight."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.parsing.vectors import centred, principal_axes
from recolab.types import Bools, Floats, Ints, Kind

FEWEST_BINS, MOST_BINS = 4, 32
MOST_VALUES, MOST_WORDS = 10_000, 2000  # in a column's vocabulary; the commonest are kept
FEWEST_WITH_A_WORD = 3  # a rarer word would only identify its item
LONGEST = {"category": 1, "set": 2, "text": 0.5, "vector": 2}  # the largest norm of a cell
MOST_SLOTS = 24  # members or words of one cell; those with the highest weights are kept
# WORD matches a word, or one character of a script that has no spaces. It skips numbers.
UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"
INDIC = "\u0900-\u0963\u0966-\u0dff"  # `\w` does not match the vowel signs of these scripts
WORD = rf"[{UNSPACED}]|[^\W\d_{UNSPACED}](?:[^\W{UNSPACED}]|[{INDIC}])+"
WRITTEN_AS = "written_as"  # the key, in a table's attrs, of its --decimal and --time-format
SEPARATORS = r"[|;]|(?<!\d),|,(?!\d{3}\b)"  # between a set's members, but not inside 1,000


@dataclass(frozen=True)
class Encoded:
    """Sparse features, as codes and values of shape rows x slots. A value of 0 is an empty slot."""

    codes: Ints
    values: Floats

    @classmethod
    def blank(cls, n_rows: int, n_slots: int = 0) -> "Encoded":
        return cls(np.zeros((n_rows, n_slots), np.int32), np.zeros((n_rows, n_slots), np.float32))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def n_slots(self) -> int:
        return int(self.codes.shape[-1])

    @property
    def described(self) -> Bools:
        return np.asarray(self.values.any(axis=-1))

    def take(self, rows: Ints) -> "Encoded":
        """Return these rows. Row -1 is empty."""
        return Encoded(self.codes[rows], self.values[rows] * (rows >= 0)[..., None])

    def padded(self, n_rows: int) -> "Encoded":
        """Return a copy, padded with empty rows to `n_rows`."""
        more = ((0, n_rows - len(self)), (0, 0))
        return Encoded(np.pad(self.codes, more), np.pad(self.values, more))


@dataclass(frozen=True)
class Field:
    """The encoding of one column. A missing value, or one new since training, has no feature."""

    name: str
    kind: Kind
    usual: Any  # the commonest or the median value
    n_slots: int = 1
    edges: list[float] = field(default_factory=list)  # where each bin but the first begins
    weights: dict[str, float] = field(default_factory=dict)  # of each value, member or word
    spaced: bool = False  # whether spaces separate a set's members too
    axes: list[list[float]] = field(default_factory=list)  # a vector's PCA axes, centred on `usual`
    written_as: dict[str, str] = field(default_factory=dict)  # how later tables are parsed

    @classmethod
    def fit(cls, name: str, kind: Kind, column: pd.Series) -> "Field | None":
        if (column := column.dropna()).empty:
            return None
        if kind == "vector":
            centre, axes = (np.char.mod("%.6g", a).astype(float) for a in principal_axes(column))
            if not len(axes):
                return None
            return cls(name, kind, centre.tolist(), len(axes), axes=axes.tolist())
        if kind in ("number", "date"):
            middle = column.sort_values().iloc[(len(column) - 1) // 2]
            usual = str(middle) if kind == "date" else float(middle)
            written_as = column.attrs.get(WRITTEN_AS, {})
            return cls(name, kind, usual, edges=_edges(_numbers(column)), written_as=written_as)
        cells = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        spaced = kind == "set" and is_spaced(pd.Series(cells.index))
        tokens = _tokens(pd.Series(cells.index), kind, spaced)
        uses = pd.Series(cells.to_numpy()[tokens.index]).groupby(tokens.to_numpy()).sum()
        uses = uses.sort_values(ascending=False, kind="stable")
        if kind == "text":  # inverse document frequency, which is 0 for a word that all have
            uses = uses[uses.between(FEWEST_WITH_A_WORD, len(column) - 1)].head(MOST_WORDS)
            weights = pd.Series(np.log(len(column) / uses))
        else:
            weights = pd.Series(1.0, uses.index[:MOST_VALUES])
        if weights.empty:
            return None
        lengths = tokens[tokens.isin(weights.index)].index.value_counts()
        n_slots = min(int(lengths.quantile(0.99, interpolation="higher")), MOST_SLOTS)
        by_token = {str(token): weight for token, weight in weights.round(4).items()}
        return cls(name, kind, cells.index[0], n_slots, weights=by_token, spaced=spaced)

    @property
    def n_codes(self) -> int:
        return len(self.weights) or len(self.axes) or len(self.edges) + 1

    def encode(self, column: pd.Series) -> Encoded:
        """Encode a column. A cell's norm is capped, so that it cannot outweigh other columns."""
        if self.axes:
            centre, axes = (np.array(a, np.float32) for a in (self.usual, self.axes))
            values = centred(column, centre) @ axes.T
            codes = np.tile(np.arange(self.n_slots, dtype=np.int32), (len(values), 1))
            return self._shortened(Encoded(codes, values))
        if not self.weights:
            numbers = _numbers(column)[:, None]
            bins = np.searchsorted(self.edges, numbers, side="right").astype(np.int32)
            return Encoded(bins, np.isfinite(numbers).astype(np.float32))
        rows, cells = pd.factorize(column)
        tokens = _tokens(pd.Series(cells, dtype="str"), self.kind, self.spaced)
        weights = np.array(list(self.weights.values()))
        found = pd.Series(pd.Index(self.weights).get_indexer(pd.Index(tokens)), tokens.index)
        found = found[found >= 0].sort_values()
        found = found.iloc[np.argsort(-weights[found], kind="stable")]
        found = found.groupby(level=0).head(self.n_slots)
        places = found.index.to_numpy(int), found.groupby(level=0).cumcount().to_numpy()
        encoded = Encoded.blank(len(cells) + 1, self.n_slots)
        encoded.codes[places], encoded.values[places] = found, weights[found]
        return self._shortened(encoded).take(rows)

    def _shortened(self, encoded: Encoded) -> Encoded:
        lengths = np.linalg.norm(encoded.values, axis=1, keepdims=True)
        encoded.values[:] /= np.maximum(lengths / LONGEST[self.kind], 1)
        return encoded


@dataclass(frozen=True)
class Encoder:
    """The fields of the users, of the items or of the context, with one numbering of features."""

    fields: tuple[Field, ...] = ()

    @classmethod
    def fit(cls, table: pd.DataFrame, kinds: dict[str, Kind]) -> "Encoder":
        return cls(tuple(filter(None, (Field.fit(n, k, table[n]) for n, k in kinds.items()))))

    def __bool__(self) -> bool:
        return bool(self.fields)

    @property
    def kinds(self) -> dict[str, Kind]:
        return {field.name: field.kind for field in self.fields}

    @property
    def n_codes(self) -> int:
        return sum(field.n_codes for field in self.fields)

    @property
    def n_slots(self) -> int:
        return sum(field.n_slots for field in self.fields)

    @cached_property
    def slots(self) -> dict[str, slice]:
        ends = accumulate(field.n_slots for field in self.fields)
        return {
            f.name: slice(end - f.n_slots, end) for f, end in zip(self.fields, ends, strict=True)
        }

    def encode(self, table: pd.DataFrame, start: Encoded | None = None) -> Encoded:
        """Encode a table into `start`, if given. A column that the table lacks is left as it is."""
        encoded, first = start or Encoded.blank(len(table), self.n_slots), 0
        for one in self.fields:
            if one.name in table:
                own, slots = one.encode(table[one.name]), self.slots[one.name]
                encoded.codes[:, slots], encoded.values[:, slots] = first + own.codes, own.values
            first += one.n_codes
        return encoded

    def usual(self) -> pd.DataFrame:
        """Return one row, with each column's most common or median value."""
        cells = {
            f.name: [pd.Timestamp(f.usual) if f.kind == "date" else f.usual] for f in self.fields
        }
        return pd.DataFrame(cells, [0])


def _numbers(column: pd.Series) -> Floats:
    if column.dtype.kind == "M":
        return np.where(column.isna(), np.nan, column.to_numpy("datetime64[s]").astype(np.int64))
    return column.to_numpy(np.float64, na_value=np.nan)


def _edges(numbers: Floats) -> list[float]:
    """Return the edges of quantile bins. With few distinct numbers, each has its own bin."""
    n_bins = min(max(round(math.sqrt(len(numbers)) / 2), FEWEST_BINS), MOST_BINS)
    distinct, counts = np.unique(numbers, return_counts=True)
    bins = (np.cumsum(counts) - counts / 2) * n_bins // len(numbers)
    return list(distinct[1:][(np.diff(bins) > 0) | (len(distinct) <= n_bins)].tolist())


def is_spaced(cells: pd.Series) -> bool:
    """Say whether these sets are written as "Action Comedy", with spaces as the separator."""
    return bool(cells.str.contains(SEPARATORS).sum() < 0.05 * cells.str.contains(" ").sum())


def members_of(cells: pd.Series, spaced: bool = False) -> pd.Series:
    """Split Action|Comedy, "Action, Comedy" or ['Action', 'Comedy'], keeping each cell's index."""
    separators = rf"{SEPARATORS}|\s+" if spaced else SEPARATORS
    return cells.str.split(separators, regex=True).explode().str.strip(" []'\"")


def tokens_of(cells: pd.Series, kind: Kind, spaced: bool, word: str = WORD) -> pd.Series:
    """Return each cell's values, members or words, indexed by the cell's number."""
    text = cells.str.normalize("NFKC").str.casefold()
    if kind == "set":
        text = members_of(text, spaced)
    elif kind == "text":
        text = text.str.findall(word).explode()
    tokens = text.dropna().astype("str").str.strip().rename("token")
    return tokens[tokens != ""]


def _tokens(cells: pd.Series, kind: Kind, spaced: bool) -> pd.Series:
    """Return each cell's distinct tokens."""
    tokens = tokens_of(cells, kind, spaced)
    return tokens[~tokens.reset_index().duplicated().to_numpy()]
