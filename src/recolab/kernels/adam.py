"""AdamW on the rows of a table that a batch touches, with the result of updating every row.

A row that has no gradient still moves under Adam: its weights decay, and its momentum runs out.
Both follow from the number of steps that it has missed, so they are applied when it is next read.

`state[row]` holds the gradient and Adam's two moments. `clocks[row]` holds the step up to which the
row is current, and the last step in which it had a gradient.
"""

import numpy as np

from recolab.kernels.compilation import kernel
from recolab.types import Floats, Ints

FIRST_DECAY, SECOND_DECAY, EPSILON = np.float32(0.9), np.float32(0.999), np.float32(1e-7)
FLOOR = np.float32(1e-15)  # added to a gradient, so that no moment becomes a slow, denormal number
OPTIONS = {"fastmath": True, "error_model": "numpy"}


@kernel(**OPTIONS)
def weighted_sums(table: Floats, offsets: Ints, rows: Ints, values: Floats, sums: Floats) -> None:
    """Add values x rows of the table to each of the sums. The row -1 is skipped."""
    for place in range(len(sums)):
        for entry in range(offsets[place], offsets[place + 1]):
            row, value = rows[entry], values[entry]
            if row >= 0:
                for column in range(table.shape[1]):
                    sums[place, column] += value * table[row, column]


@kernel(**OPTIONS)
def add_gradients(
    table: Floats,
    state: Floats,
    offsets: Ints,
    rows: Ints,
    values: Floats,
    gradients: Floats,
    slope: np.float32,
) -> None:
    """Pass the gradients of `weighted_sums` back. Each use of a row also adds `slope` x the row."""
    for place in range(len(gradients)):
        for entry in range(offsets[place], offsets[place + 1]):
            row, value = rows[entry], values[entry]
            if row >= 0:
                for column in range(table.shape[1]):
                    penalty = slope * table[row, column]
                    state[row, 0, column] += value * gradients[place, column] + penalty


@kernel(**OPTIONS)
def catch_up(
    table: Floats, state: Floats, clocks: Ints, rows: Ints, now: int, fades: Floats, tails: Floats
) -> None:
    """Apply the steps that these rows have missed, up to and including step `now`.

    `fades[n]` holds what n steps leave of a weight, of each moment, and of m / √v. `tails[t]` is
    how far an m / √v of 1 at step t would move its weight in all the later steps.
    """
    for entry in range(len(rows)):
        row = rows[entry]
        if row >= 0 and clocks[row, 0] < now:
            missed = now - clocks[row, 0]
            kept, first, second = fades[missed, 0], fades[missed, 1], fades[missed, 2]
            travel = tails[now - missed] - fades[missed, 3] * tails[now]
            clocks[row, 0] = now
            for column in range(table.shape[1]):
                m, v = state[row, 1, column], state[row, 2, column]
                moved = table[row, column] - travel * m / (np.sqrt(v) + EPSILON)
                table[row, column] = kept * moved
                state[row, 1, column], state[row, 2, column] = first * m + FLOOR, second * v


@kernel(**OPTIONS)
def take_step(
    table: Floats,
    state: Floats,
    clocks: Ints,
    rows: Ints,
    now: int,
    rate: np.float32,
    kept: np.float32,
    row_slopes: Floats,
    column_slopes: Floats,
) -> None:
    """Update each of these rows once, and clear its gradient.

    A weight's penalty has the slope of its row times that of its column in every step. A row pays
    for the steps that it has missed too.
    """
    one = np.float32(1)
    for entry in range(len(rows)):
        row = rows[entry]
        if row >= 0 and clocks[row, 0] < now:
            owed = row_slopes[row] * np.float32(now - clocks[row, 1])
            clocks[row, 0] = clocks[row, 1] = now
            for column in range(table.shape[1]):
                weight = table[row, column]
                gradient = state[row, 0, column] + owed * column_slopes[column] * weight + FLOOR
                square = gradient * gradient
                m = FIRST_DECAY * state[row, 1, column] + (one - FIRST_DECAY) * gradient
                v = SECOND_DECAY * state[row, 2, column] + (one - SECOND_DECAY) * square
                table[row, column] = kept * weight - rate * m / (np.sqrt(v) + EPSILON)
                state[row, 0, column], state[row, 1, column], state[row, 2, column] = 0, m, v
