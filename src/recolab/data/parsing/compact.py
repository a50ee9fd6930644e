"""Columns of text that are kept as integers, so that a long log's raw text is never held whole.

A column of plain whole numbers is kept as those numbers, and any other as a category, unless its
values seldom repeat, as with ISO times. Nothing is lost: `astype("str")` gives back the text.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
MOST_DIGITS = 18  # any number of this length fits in 64 bits
FEW_CATEGORIES, MOST_CATEGORIES = 10_000, 2_000_000


def packed(text: pa.Array) -> pa.Array:
    """Return one batch of text as numbers, if they spell it exactly, or else as a dictionary."""
    if pc.all(pc.ascii_is_decimal(text), min_count=0).as_py():
        lengths = pc.binary_length(text)
        is_padded = pc.any(pc.and_(pc.starts_with(text, "0"), pc.greater(lengths, 1))).as_py()
        if not is_padded and (pc.max(lengths).as_py() or 0) <= MOST_DIGITS:
            numbers = text.cast(pa.int64())
            return numbers.cast(pa.int32()) if (pc.max(numbers).as_py() or 0) < 2**31 else numbers
    return text.dictionary_encode()


def joined(batches: list[pa.Array]) -> pa.ChunkedArray:
    """Give the batches of one column a common form: numbers, a dictionary or text."""
    if all(pa.types.is_integer(batch.type) for batch in batches):
        widest = pa.int64() if any(b.type == pa.int64() for b in batches) else pa.int32()
        return pa.chunked_array([batch.cast(widest) for batch in batches], widest)
    batches = list(map(_with_dictionary, batches))
    dictionaries = pa.chunked_array([batch.dictionary for batch in batches])
    most = min(max(sum(map(len, batches)) // 2, FEW_CATEGORIES), MOST_CATEGORIES)
    if len(dictionaries[: 3 * most // 2].unique()) > most:
        return pa.chunked_array([batch.dictionary_decode() for batch in batches])
    return pa.chunked_array(batches).unify_dictionaries()


def _with_dictionary(batch: pa.Array) -> pa.Array:
    encoded = batch.dictionary_encode()
    return pa.DictionaryArray.from_arrays(
        encoded.indices.cast(pa.int32()), encoded.dictionary.cast(TEXT), safe=False
    )


def column_of(batches: list[pa.Array]) -> pd.Series:
    """Return these batches as one column."""
    column = joined(batches)
    if pa.types.is_integer(column.type):
        numbers = np.concatenate([batch.fill_null(0).to_numpy() for batch in column.chunks])
        return pd.Series(pd.arrays.IntegerArray(numbers, column.is_null().to_numpy()), copy=False)
    return pd.Series(column.to_pandas(), copy=False)


def concatenated(columns: Iterable[pd.Series]) -> pd.Series:
    """Join columns of text, in whichever form each is kept."""
    arrays = (pa.chunked_array(pa.array(column)) for column in columns)
    return column_of([batch for array in arrays for batch in array.chunks] or [pa.nulls(0, TEXT)])
