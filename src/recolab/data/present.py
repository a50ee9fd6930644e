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
    # NumPy orders integers with SIMD, and times without.
    latest = np.sort(np.partition(times.view(np.int64), places[0])[places[0] :]).view(times.dtype)
    tail = latest[places[1] - places[0] :]
    usual = tail[0] - latest[0]
    gaps = np.flatnonzero(np.diff(tail) > max(usual, np.timedelta64(1, "D")))
    end: np.datetime64 = tail[gaps[0] if len(gaps) else -1]
    return end
