"""Counting the items that occur near each item in the users' histories.

One item's counts are made at a time, and only the largest are kept.
"""

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.top_k import best_of_row
from recolab.types import Floats, Ints

# For each row: its user, item, step and importance. Then each step's first row, and the last's end.
Log = tuple[Ints, Ints, Ints, Floats, Ints]
# The weight at each distance from 1, the share of it that counts backwards, the power of a step's
# size that divides it, and the most rows of one step that a row pairs with.
Rule = tuple[Floats, float, float, int]
PARTS = 16  # each clears a count for every item


@parallel_kernel()
def strongest_pairs(
    offsets: Ints, rows: Ints, log: Log, rule: Rule, discounts: Floats, k: int
) -> tuple[Ints, Floats, Floats]:
    """Return each item's k best others, their counts times `discounts`, and its sum of all counts.

    Item n's rows are `rows[offsets[n]:offsets[n + 1]]`, in rising order. Lists are padded with -1.
    """
    n_asked, n_items = len(offsets) - 1, len(discounts)
    found, values = np.empty((n_asked, k), np.int32), np.zeros((n_asked, k), np.float32)
    sums = np.zeros(n_asked, np.float32)
    for part in prange(PARTS):
        counts, met = np.zeros(n_items), np.empty(n_items, np.int32)
        voters, votes = np.empty(n_items, np.int32), np.empty(n_items, np.float32)
        scores = np.empty((1, n_items), np.float32)
        # Items are dealt in turn, because the popular ones tend to have the lowest numbers.
        for n in range(np.int64(part), n_asked, PARTS):
            own = rows[offsets[n] : offsets[n + 1]]
            n_met, total = _count(own, log, rule, counts, met, voters, votes), 0.0
            for place, other in enumerate(met[:n_met]):
                scores[0, place], total = counts[other] * discounts[other], total + counts[other]
                counts[other] = 0
            sums[n] = total
            found[n] = -1
            if n_met:
                best_of_row(scores, 0, n_met, found[n, :n_met])
            for rank in range(min(k, n_met)):
                place = found[n, rank]
                found[n, rank], values[n, rank] = met[place], scores[0, place]
    return found, values, sums


@kernel()
def _count(
    own: Ints, log: Log, rule: Rule, counts: Floats, met: Ints, voters: Ints, votes: Floats
) -> int:
    """Add up the pairs of one item's rows, list the other items in `met`, and return how many.

    The rows come user by user. So to count only each user's strongest pair, it is enough to
    remember each other item's latest user, in `voters`, and what they have added, in `votes`.
    """
    (users, items, steps, importance, starts), (fading, backward, power, widest) = log, rule
    n_met, window = 0, len(fading)
    for row in own:
        user, item, step = users[row], items[row], steps[row]
        first, end = starts[step], starts[step + 1]
        earliest = steps[max(first - window, 0)]
        latest = steps[min(end + window, len(items)) - 1]
        for near in range(earliest, latest + 1):
            start, size = starts[near], starts[near + 1] - starts[near]
            if users[start] != user or (near == step and size == 1):
                continue
            if near == step:
                weight = (size - 1) ** -power
            else:
                weight = fading[start - end] if near > step else fading[first - start - size]
                weight *= 1 if near > step else backward
                n_pairs = size * (end - first)
                if n_pairs > 1:  # a power is slow, and most steps of a sequence have one row
                    weight *= n_pairs**-power
            # Each row starts at another place, so a step that is too wide is sampled evenly.
            place = start + (row - first) * widest % size if size > widest else start
            for _ in range(min(size, widest)):
                other, vote = items[place], np.float32(weight * importance[place])
                place = place + 1 if place + 1 < start + size else start
                if other == item or vote <= 0:
                    continue
                if counts[other] == 0:
                    met[n_met], voters[other] = other, -1
                    n_met += 1
                if voters[other] != user:
                    voters[other], votes[other] = user, 0
                if vote > votes[other]:
                    counts[other] += vote - votes[other]
                    votes[other] = vote
    return n_met
