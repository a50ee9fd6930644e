"""Where a log really ends. One mistyped year must not make all its other rows look old."""

import numpy as np

from recolab.types import Array

MOST_STRAY, USUAL = 0.01, 0.1  # shares of the rows


def real_end(times: Array) -> np.datetime64:
    """Return the last of these times, leaving out any few that come long after all the others.

    Long is over a day, and longer than the last tenth of the other rows took.
    """
    last = len(times) - 1
    places = [int(last * (1 - MOST_STRAY - USUAL)), last - int(len(times) * MOST_STRAY)]
    ordered = np.partition(times, places)
    usual, tail = ordered[places[1]] - ordered[places[0]], np.sort(ordered[places[1] :])
    gaps = np.flatnonzero(np.diff(tail) > max(usual, np.timedelta64(1, "D")))
    end: np.datetime64 = tail[gaps[0] if len(gaps) else -1]
    return end
