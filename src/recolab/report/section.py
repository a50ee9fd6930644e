"""One task's results, as the report reads them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recolab.evaluation.significance import BETTER, WORSE
from recolab.metrics.registry import Metric
from recolab.models import registry
from recolab.report.glossary import Audience
from recolab.report.pictures import calibration_picture, cost_picture, curve_picture
from recolab.report.timeline import volume_picture, windows_picture
from recolab.report.wording import KINDS_OF_TARGET
from recolab.training.tuning import Trial
from recolab.types import Scenario, Task


@dataclass(frozen=True)
class TaskSection:
    task: Task
    metric: Metric
    leaderboard: pd.DataFrame  # the chosen model first
    curves: dict[str, pd.DataFrame]
    split: dict[str, Any]
    link: str
    tables: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)  # by name, then model
    costs: dict[str, dict[str, float]] = field(default_factory=dict)  # by model
    # Each tuned model's trials, and the number of the best.
    searches: dict[str, tuple[list[Trial], int]] = field(default_factory=dict)
    own: dict[str, bool] = field(default_factory=dict)  # the user's entries; True for a table
    failed_incumbent: str | None = None
    left_out: list[str] = field(default_factory=list)  # the models that the time budget dropped
    lacking_seeds: list[str] = field(default_factory=list)  # those whose extra seeds did not run
    windows: dict[str, list[float]] = field(default_factory=dict)  # validation scores, by model
    selected: dict[str, dict[str, Any]] = field(default_factory=dict)  # settings, by model
    ranker: dict[str, Any] = field(default_factory=dict)  # its findings, if it ran
    audience: Audience = field(default_factory=Audience)
    span: pd.Timedelta | None = None  # from the log's first event to its last
    promote: str = "recolab promote"  # the command that promotes this task's candidate

    @property
    def chosen(self) -> str:
        return str(self.leaderboard["model"].iloc[0])

    @cached_property
    def rows(self) -> dict[str, dict[Any, Any]]:
        return {row["model"]: row for row in self.leaderboard.to_dict("records")}

    @property
    def incumbent(self) -> dict[Any, Any] | None:
        return next((row for row in self.rows.values() if row.get("incumbent")), None)

    @property
    def candidate(self) -> dict[Any, Any]:
        """The entry that could be shipped: the best on validation, apart from the incumbent."""
        others = (row for row in self.rows.values() if not row.get("incumbent"))
        return next(others, self.rows[self.chosen])

    @property
    def models(self) -> list[str]:
        """The entries that recolab trained, which are those that have costs."""
        return [name for name in self.rows if name not in self.own]

    @property
    def baselines(self) -> list[str]:
        return [name for name in self.models if name in registry.BASELINE_NAMES]

    @property
    def baseline(self) -> dict[Any, Any] | None:
        """The strongest baseline, which has the best test score. It chooses nothing."""
        return self.best(self.baselines)

    @property
    def better_baseline(self) -> dict[Any, Any] | None:
        """The strongest of the baselines that clearly beat the chosen entry on the test rows."""
        return self.best(name for name in self.baselines if self.rows[name]["standing"] == BETTER)

    def best(self, names: Iterable[str]) -> dict[Any, Any] | None:
        """Return the row of whichever of these entries has the best test score."""
        rows = (self.rows[name] for name in names)
        return max(rows, key=lambda row: self.metric.sign * row[self.metric.name], default=None)

    def column(self, name: str) -> str | None:
        """Return the leaderboard's column for a metric such as hit_rate, whatever its cut-off."""
        return next(
            (c for c in self.leaderboard.columns if re.fullmatch(rf"{name}_at_\d+", c)), None
        )

    @property
    def scenario(self) -> Scenario | None:
        return self.split["scenario"] if self.task == "ranking" else None

    @property
    def unit(self) -> str:
        """The word for what the test counts, and its intervals resample."""
        return "item" if self.scenario == "related" else self.audience.person

    @property
    def not_worse(self) -> list[str]:
        """The chosen model, and those that are not clearly worse."""
        return [model for model, row in self.rows.items() if row["standing"] != WORSE]

    def place(self, value: float) -> float:
        """Return a value's position on the leaderboard's axis, from 0 (worst) to 100 (best)."""
        ends = self.leaderboard[[f"{self.metric}_low", f"{self.metric}_high", self.metric.name]]
        signed_scores = self.metric.sign * ends.to_numpy()
        if not (width := np.ptp(signed_scores)) > 0:
            return 50
        return float(100 * (self.metric.sign * value - signed_scores.min()) / width)

    @property
    def metrics(self) -> list[str]:
        names = self.leaderboard.columns
        apart = ("feature_gain", "lead", *self.metrics_by_kind)
        return [name for name in names if f"{name}_low" in names and name not in apart]

    @property
    def on_ids_alone(self) -> list[str]:
        """The models whose features validation dropped."""
        return [model for model, own in self.selected.items() if own.get("inputs") == "ids"]

    @property
    def cost_pictures(self) -> dict[str, str]:
        kinds = {
            "Cost to train": ("fit_seconds", "seconds"),
            "Cost to serve": ("list_milliseconds", "milliseconds for one user's top 10"),
        }
        board, metric = self.leaderboard[self.leaderboard["model"].isin(self.models)], self.metric
        return {
            title: cost_picture(
                board, metric, [self.costs[m][cost] for m in self.models], title, unit
            )
            for title, (cost, unit) in kinds.items()
        }

    @property
    def scores_by_window(self) -> dict[str, list[float]]:
        """Each entry's score in every window, the test last. A table of lists has only that."""
        missing = [np.nan] * self.split["backtest"]["windows"]
        return {
            name: [*(self.windows[name] or missing), row[self.metric.name]]
            for name, row in self.rows.items()
        }

    @property
    def volume_picture(self) -> str:
        return volume_picture(self.split["backtest"])

    @property
    def windows_picture(self) -> str:
        timeline = self.split["backtest"]["timeline"]
        if timeline[-1]["part"] != "test":  # a given test file may have no times
            timeline = [*timeline, {"part": "test"}]
        return windows_picture(self.scores_by_window, self.baselines, timeline, self.metric)

    @property
    def metrics_by_kind(self) -> list[str]:
        names = self.leaderboard.columns
        return [
            name for name in names if name.startswith(KINDS_OF_TARGET) and f"{name}_low" in names
        ]

    def having(self, column: str) -> list[dict[Any, Any]]:
        """Return the leaderboard's rows that have a value in this column."""
        return [row for row in self.rows.values() if pd.notna(row.get(column))]

    def segments(self, by: str) -> tuple[pd.DataFrame, pd.Series]:
        """Return a models x bands table of scores, and each band's number of users."""
        tables = self.tables["segments"]
        bands = {m: tables[m][tables[m]["by"] == by].set_index("band") for m in self.rows}
        scores = pd.DataFrame({model: table[self.metric.name] for model, table in bands.items()})
        return scores.T, bands[self.chosen]["users"]

    def is_best(self, score: float, scores: pd.Series) -> bool:
        signed_scores = self.metric.sign * scores
        return bool(signed_scores.min() < self.metric.sign * score == signed_scores.max())

    @property
    def calibrations(self) -> dict[str, str]:
        bins = self.tables["calibration"]
        highest = pd.concat(bins.values())[["predicted", "observed"]].to_numpy().max()
        top = min(1.25 * highest, 1)
        return {model: calibration_picture(model, bins[model], top) for model in self.rows}

    def ranks_by_rating(self, model: str) -> bool:
        return (
            self.task == "ranking" and model in self.models and registry.traits(model).needs_ratings
        )

    @property
    def pictures(self) -> dict[str, str]:
        row = self.baseline
        baseline = (row["model"], row[f"validation_{self.metric}"]) if row else None
        return {
            model: curve_picture(
                model, self.curves[model], self.metric.name, row["epochs"], baseline
            )
            for model, row in self.rows.items()
            if not self.curves[model].empty
        }
