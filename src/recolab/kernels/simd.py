"""Sixteen float32s as one value, so that a kernel says exactly what is vectorised.

A row of factors is so short that a loop which the compiler vectorises spends most of its time on
set-up and remainders. Here rows are padded with zeros to whole vectors, and `row(table, n)[f]` is
vector f of row n. LLVM maps a vector to whatever registers the processor has. Nothing is
bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from recolab.types import Floats

LANES = 16
CACHE_LINE = 64
AHEAD, LARGEST_CACHED = 8, 2**20
# Parallel loops cut their work into this many parts, whatever the number of threads.
PARTS = 64

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


def padded(table: Floats, least_width: int = 0) -> Floats:
    """Return a float32 copy, padded so that each row is whole vectors aligned to cache lines."""
    n_rows, n_columns = table.shape
    width = -(-max(n_columns, least_width) // LANES) * LANES
    memory = np.zeros(n_rows * width + LANES, np.float32)
    start = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    copy = memory[start : start + n_rows * width].reshape(n_rows, width)
    copy[:, :n_columns] = table
    return copy


def aligned(table: Floats) -> Floats:
    """Return the table as `padded` would, but without a copy if it is in that form already."""
    is_laid_out = table.dtype == np.float32 and table.flags.c_contiguous and table.flags.writeable
    is_whole = not table.shape[1] % LANES and not table.ctypes.data % CACHE_LINE
    return table if is_laid_out and is_whole else padded(table)


class _Vector(types.Type):
    pass


class _Row(types.Type):
    pass


vector, vector_row = _Vector("vector"), _Row("vector_row")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_Row)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR.as_pointer())
)


# numba's annotations would have callers pass the typing context, which it supplies itself.
intrinsic: Callable[[Any], Any] = extending.intrinsic


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Broadcast a number to every lane. A vector is returned as it is."""
    if kind == vector:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return vector(number), lambda context, builder, _, given: _spread(
        context, builder, given[0], number
    )


@intrinsic
def row(_: Any, table: Any, index: Any) -> Any:
    """Return a pointer to a row of `table`, which numba does not know to be part of it.

    So use it only on an argument, which stays alive. And under `parallel=True`, store only through
    a row that is read again: numba drops any other store as dead code.
    """
    if (table.dtype, table.ndim, table.layout) != (types.float32, 2, "C"):
        return None

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        array = context.make_array(table)(context, builder, given[0])
        start = builder.mul(given[1], builder.extract_value(array.shape, 1))
        return builder.bitcast(builder.gep(array.data, [start]), _VECTOR.as_pointer())

    return vector_row(table, types.intp), emit


@intrinsic
def _prefetch(_: Any, vectors: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = builder.bitcast(builder.gep(given[0], [given[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, _INT(0), _INT(3), _INT(1)])  # data to read, kept close

    return types.void(vectors, types.intp), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind, name = ir.FunctionType(_FLOAT, [_FLOAT, _VECTOR]), "llvm.vector.reduce.fadd"
        add = cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{LANES}f32")
        return builder.call(add, [_FLOAT(-0.0), given[0]], fastmath=("reassoc",))

    return types.float32(vector), emit


@intrinsic
def lanes_above(_: Any, lanes: Any, bar: Any) -> Any:
    """Return an integer whose bit n says whether lane n is above the bar."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        above = builder.fcmp_ordered(">", given[0], _spread(context, builder, given[1], bar))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector, bar), emit


@type_callable(operator.getitem)
def _type_load(_: Any) -> Any:
    return lambda vectors, index: vector if vectors == vector_row else None


@lower_builtin(operator.getitem, _Row, types.Integer)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.load(builder.gep(given[0], [given[1]]), align=4)


@type_callable(operator.setitem)
def _type_store(_: Any) -> Any:
    return lambda vectors, index, value: types.void if vectors == vector_row else None


@lower_builtin(operator.setitem, _Row, types.Integer, _Vector)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, given: Any) -> None:
    builder.store(given[2], builder.gep(given[0], [given[1]]), align=4)


def _define(instruction: str, *symbols: Any) -> None:
    """Define an operator between two vectors, or between a number and a vector."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        operands = zip(given, signature.args, strict=True)
        a, b = (_spread(context, builder, *operand) for operand in operands)
        return getattr(builder, instruction)(a, b, flags=("contract",))

    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda a, b: vector if b == vector else None)
        for left in (_Vector, types.Number):
            lower_builtin(symbol, left, _Vector)(emit)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)


@njit(inline="always")
def dot(a: Any, b: Any, width: int) -> np.float32:
    """Return the dot product of two rows of `width` vectors."""
    products = splat(0)
    for f in range(width):
        products += a[f] * b[f]
    summed: np.float32 = total(products)
    return summed


@njit(forceinline=True)
def prefetch(table: Floats, index: int) -> None:
    """Start to load a row that is needed `AHEAD` steps from now, if the table fits no cache."""
    if table.size > LARGEST_CACHED:
        for f in range(table.shape[1] // LANES):
            _prefetch(row(table, index), f)
