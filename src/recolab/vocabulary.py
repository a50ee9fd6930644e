"""Types that every layer shares."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Task = Literal["rating", "ranking"]
SplitName = Literal["random", "last", "last-basket", "time"]
Weighting = Literal["log", "binary", "raw"]
TASKS: tuple[Task, ...] = ("rating", "ranking")

Array = NDArray[Any]
Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
