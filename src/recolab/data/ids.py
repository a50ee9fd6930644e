"""The ids in a user's data, and the integers that stand for them inside a model."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recolab.errors import InputError
from recolab.types import Array, Ints

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_WHOLE_WITH_DECIMALS = re.compile(r"(-?\d+)\.0+")


def id_key(value: object) -> str:
    """Return an id's canonical text: 17850, "17850" and 17850.0 match, but "007" and 7 differ."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int):
        return str(value)
    text = decoded(value) if isinstance(value, bytes) else str(value)
    return match[1] if (match := _WHOLE_WITH_DECIMALS.fullmatch(text)) else text


def decoded(value: bytes) -> str:
    """Return bytes as UTF-8 text or, if they are not text, as in a binary UUID, as hexadecimal."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def as_ids(values: Iterable[Any] | int) -> pd.Series:
    """Return one id or many as a Series, with no conversion that could round a long number."""
    if isinstance(values, pd.DataFrame):
        raise InputError("Pass ids as a list or as one column, not as a whole DataFrame.")
    if isinstance(values, pd.Series | pd.Index | np.ndarray):
        return pd.Series(values).reset_index(drop=True)
    if isinstance(values, str) or not isinstance(values, Iterable):
        return pd.Series([values], dtype=object)
    return pd.Series(list(values), dtype=object)


def _distinct_keys(ids: pd.Series) -> tuple[Ints, Array]:
    codes, distinct = pd.factorize(ids, use_na_sentinel=False)
    spell = str if distinct.dtype == "int64" else id_key
    return codes, np.array(list(map(spell, distinct.tolist())), dtype=object)


def id_keys(ids: pd.Series) -> pd.Series:
    codes, keys = _distinct_keys(ids)
    return pd.Series(pd.array(keys, "str").take(codes), ids.index).where(ids.notna())


def id_hashes(ids: pd.Series, seed: int = 0) -> Array:
    codes, keys = _distinct_keys(ids)
    return pd.util.hash_array(keys, hash_key=f"{seed:016d}", categorize=False)[codes]


def row_counts(ids: pd.Series) -> pd.Series:
    """Return each distinct id's number of rows, in no set order."""
    if not _are_small_numbers(ids):
        return ids.value_counts(sort=False)
    counts = np.zeros(ids.max() + 1, np.int64)
    np.add.at(counts, ids.to_numpy(), 1)  # `bincount` would copy a column, as it is read-only
    return pd.Series(counts[present := np.flatnonzero(counts)], present)


def _are_small_numbers(ids: pd.Series) -> bool:
    """Say whether these ids can index a short array, which is far quicker than hashing them."""
    return ids.dtype == "int64" and len(ids) > 0 and 0 <= ids.min() <= ids.max() < len(ids)


class IdMap:
    """A frozen numbering of ids."""

    def __init__(self, ids: Iterable[Any]) -> None:
        is_typed = isinstance(ids, pd.Index) and len(ids) and ids.dtype in ("int64", "str")
        self.ids = pd.Index(ids if is_typed else list(ids)).rename(None)

    @cached_property
    def _keys(self) -> pd.Index:
        return pd.Index([id_key(value) for value in self.ids.tolist()], dtype=object)

    @classmethod
    def of(cls, column: pd.Series) -> tuple["IdMap", Ints]:
        """Return a map of a column's ids, and the number of each row's id.

        Ids are numbered in order of their hashes, so that a tie in scores favours no kind of id.
        """
        if _are_small_numbers(column):
            numbering = cls._by_hash(row_counts(column).index)[0]
            return numbering, numbering.find(column)
        codes, distinct = pd.factorize(column)
        numbering, order = cls._by_hash(distinct)
        return numbering, np.argsort(order).astype(np.int32).take(codes)

    @classmethod
    def _by_hash(cls, distinct: pd.Index) -> tuple["IdMap", Ints]:
        order = np.argsort(id_hashes(pd.Series(distinct)), kind="stable")
        return cls(distinct[order]), order

    def extended(self, ids: pd.Series) -> "IdMap":
        """Return a map with any new ids appended, as integers if the known ids are not text."""
        if (new := id_keys(ids[self.find(ids) < 0].dropna().drop_duplicates())).empty:
            return self
        keys = IdMap.of(new)[0].ids.tolist()
        if self.ids.dtype != "str":
            keys = [int(key) if PLAIN_INTEGER.fullmatch(key) else key for key in keys]
        return IdMap([*self.ids.tolist(), *keys])

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: pd.Series | list[Any]) -> Ints:
        """Return the number of each id, or -1 for one that is not in the map."""
        if isinstance(ids, list):  # for one request's few ids, pandas would triple its time
            keys = (None if value is None else id_key(value) for value in ids)
            return np.array([self._numbers.get(key, -1) for key in keys], np.int32)
        if ids.dtype == self.ids.dtype == "int64":  # two integers match only if they are equal
            if len(ids) < len(self) or not _are_small_numbers(ids):
                return np.asarray(self._hashed.get_indexer(pd.Index(ids, copy=False)), np.int32)
            table, own = np.full(ids.max() + 1, -1, np.int32), self.ids.to_numpy()
            fits = (own >= 0) & (own < len(table))
            table[own[fits]] = np.flatnonzero(fits)
            return np.asarray(table[ids.to_numpy()])
        codes, distinct = _distinct_keys(ids)
        return self._keys.get_indexer(pd.Index(distinct, dtype=object)).astype(np.int32)[codes]

    @cached_property
    def _hashed(self) -> pd.Index:
        """pandas fills an index's table without the GIL, so no other thread may see it before."""
        index: pd.Index = self.ids.copy(deep=True)
        index.get_indexer(index[:1])
        return index

    @cached_property
    def _numbers(self) -> dict[str | None, int]:
        return {key: number for number, key in enumerate(self._keys)}

    def spell(self, ids: pd.Series) -> pd.Series:
        """Return each known id as it was written in training, and an unknown one unchanged."""
        numbers = self.find(ids)
        own = self.ids[numbers].to_numpy(object)
        return pd.Series(np.where(numbers >= 0, own, ids.to_numpy(object))).infer_objects()


def spelled_like(ids: pd.Series, others: pd.Series) -> pd.Series:
    """Give ids the type of the others where they can have it, so that the two can be merged."""
    if ids.dtype == others.dtype:
        return ids
    return IdMap.of(others)[0].extended(ids).spell(ids).set_axis(ids.index)
