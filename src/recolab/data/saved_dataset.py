"""A saved dataset whose rows stay on disk until something reads them.

A model learns from the rows of a split, and most need only the dataset's facts and attributes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recolab.data.dataset import INTERACTIONS, Dataset
from recolab.data.row_files import no_rows, read_rows, time_range


class SavedDataset(Dataset):
    """The same as `Dataset.load` gives, for as long as its folder exists."""

    _outline: Dataset  # with no rows
    _read: Callable[[], pd.DataFrame]

    @classmethod
    def open(cls, folder: Path) -> "SavedDataset":
        file = folder / INTERACTIONS
        outline = Dataset.load(folder, no_rows(file))
        period = time_range(file) if "time" in outline.columns else None
        return cls._of(outline, lambda: read_rows(file), period=period)

    @classmethod
    def _of(
        cls, outline: Dataset, read: Callable[[], pd.DataFrame], **known: Any
    ) -> "SavedDataset":
        """`known` has the values of the cached properties that would otherwise read the rows."""
        saved = object.__new__(cls)  # the dataclass's own constructor would need the rows
        vars(saved).update(vars(outline), columns=outline.columns, **known)
        vars(saved).update(_outline=outline, _read=read)
        del vars(saved)["interactions"]
        return saved

    @cached_property
    def interactions(self) -> pd.DataFrame:  # type: ignore[override]
        return self._read()

    def before(self, time: pd.Timestamp) -> Dataset:
        if "_read" not in vars(self):  # `dataclasses.replace` made it, with its rows
            return super().before(time)

        def read() -> Dataset:
            return replace(self._outline, interactions=self._read()).before(time)

        # Only these make the attribute tables depend on the rows.
        past = read() if self.min_rows or self.items_are_from_log else self._outline.before(time)
        outline = replace(past, interactions=self._outline.interactions)
        return self._of(outline, lambda: read().interactions, has_dates=self.has_dates)
