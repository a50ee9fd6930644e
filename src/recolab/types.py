"""Types that every layer shares."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Task = Literal["rating", "ranking", "click"]
SplitName = Literal["random", "last", "last-basket", "time", "kfold", "new-users", "new-items"]
Arm = Literal["control", "challenger"]
Scenario = Literal["for-you", "next-item", "cart", "related"]  # where a list is shown
Role = Literal["user", "item", "context"]  # what a feature describes
Kind = Literal["category", "set", "number", "date", "text", "vector"]  # of a feature's column
Weighting = Literal["log", "binary", "raw"]
TASKS: tuple[Task, ...] = ("rating", "ranking", "click")
SIDES: tuple[Role, ...] = ("user", "item")
ROLES: tuple[Role, ...] = (*SIDES, "context")

Array = NDArray[Any]
Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
