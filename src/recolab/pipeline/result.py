"""A finished comparison, as Python and the terminal show it."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from recolab.errors import RecolabError
from recolab.tracking import location
from recolab.types import Task


@dataclass(frozen=True, eq=False)
class Result:
    leaderboard: pd.DataFrame
    out: Path
    dataset: str
    metrics: dict[Task, str]  # the one that chose each task's model
    links: dict[Task, str]  # to MLflow's comparison of each task's runs
    skipped: dict[str, str]  # "task/model": reason
    failed: dict[str, str]
    notes: list[str]
    verdicts: dict[Task, dict[str, str]] = field(default_factory=dict)  # sentences, by heading

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    def __repr__(self) -> str:
        lines = []
        for task, metric in self.metrics.items():
            lines += [f"{task} on {self.dataset}", self._table(task, metric)]
            verdict = [f"  {head}: {text}" for head, text in self.verdicts.get(task, {}).items()]
            lines += [*self._gains(task, metric), *verdict, ""]
        lines.append("* chosen on validation rows; the other figures are from test rows")
        lines += [f"Skipped {entry}: {reason}" for entry, reason in self.skipped.items()]
        lines += [f"FAILED {entry}: {reason}" for entry, reason in self.failed.items()]
        lines += [f"Note: {note}" for note in self.notes]
        start = "" if location.is_server() else " (start it with `recolab up`)"
        lines += ["", f"Report: {self.report.resolve()}", f"Compare in MLflow{start}:"]
        lines += [f"  {task}: {link}" for task, link in self.links.items()]
        return "\n".join(lines)

    def _gains(self, task: Task, metric: str) -> list[str]:
        return [
            f"  {row['model']} without features: {row[f'without_features_{metric}']:.4f}, so they "
            f"gain {row['feature_gain']:+.4f} ({row['feature_gain_low']:+.4f} to "
            f"{row['feature_gain_high']:+.4f})"
            for row in self.leaderboard.to_dict("records")
            if row["task"] == task and pd.notna(row.get("feature_gain"))
        ]

    def _table(self, task: Task, metric: str) -> str:
        rows = self.leaderboard[self.leaderboard["task"] == task]
        beside: tuple[str, ...] = ("rmse", "mae", "auc", "log_loss", "ndcg_at", "recall_at")
        beside += ("new_ndcg", "repeat_ndcg", "coverage_at")
        others = [
            name
            for name in rows.dropna(axis="columns").columns
            if name.startswith(beside)
            and not name.endswith(("_low", "_high", "_sd"))
            and name != metric
        ]
        low, high = (rows[f"{metric}_{end}"].map("{:.4f}".format) for end in ("low", "high"))
        table = pd.DataFrame(
            {
                metric: rows[metric],
                "95% interval": low + " - " + high,
                **{name: rows[name] for name in others},
                "validation": rows[f"validation_{metric}"],
                "fit": rows["fit_seconds"].map("{:.1f} s".format),
            }
        )
        marks = rows["chosen"].map({True: "* ", False: "  "})
        names = marks + rows["model"] + rows["incumbent"].map({True: " (yours)", False: ""})
        return table.set_axis(list(names)).to_string(float_format="{:.4f}".format, na_rep="-")


class ModelsFailedError(RecolabError):
    """Ends the flow run as failed, once the other models' results are safe."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"These models failed: {', '.join(result.failed)}")
        self.result = result
