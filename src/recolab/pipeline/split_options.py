"""The options that say how rows are held out and asked about."""

from dataclasses import replace

import pandas as pd

from recolab.data import backtest, splits
from recolab.data.dataset import Dataset
from recolab.data.durations import parse_duration
from recolab.evaluation.protocol import Protocol
from recolab.schema import Schema
from recolab.types import Scenario, SplitName, Task


class SplitOptions(Schema):
    """What the user asked for. None is left to the data."""

    split: SplitName | None = None
    test_fraction: float = splits.HELD_OUT_FRACTION
    cutoff: str | None = None
    horizon: str | None = None
    windows: int | None = None
    scenario: Scenario | None = None
    allow_seen: bool | None = None

    @property
    def name(self) -> SplitName | None:
        return "time" if self.cutoff or self.horizon or self.windows else self.split

    @property
    def length(self) -> pd.Timedelta | None:
        return parse_duration(self.horizon, "horizon") if self.horizon else None

    def protocol(
        self, task: Task, dataset: Dataset, known: pd.DataFrame | None, seed: int
    ) -> Protocol:
        """Return the protocol. With `known`, a backtest's last window ends with those rows."""
        protocol = Protocol.on(dataset, task, self.name, seed)
        if self.name == "time" and dataset.has_dates and known is not None:
            windows = backtest.after(known, self.test_fraction, self.length, self.windows)
            protocol = replace(protocol, backtest=windows)
        return replace(
            protocol,
            fraction=self.test_fraction,
            allow_seen=bool(self.allow_seen),
            scenario=self.scenario or "for-you",
        )
