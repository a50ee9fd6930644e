"""A finished comparison, as Python and the terminal show it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pandas as pd

from recolab.errors import RecolabError
from recolab.report.glossary import PLAIN_HEADINGS, RECOMMENDATION
from recolab.report.wording import day, figure, signed
from recolab.tracking import location
from recolab.types import Task


def leading_first(tasks: Iterable[Task]) -> list[Task]:
    """Put ranking first, since lists are what is shipped. `recolab promote` takes the first."""
    return sorted(tasks, key=lambda task: task != "ranking")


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
    run_date: date = field(default_factory=date.today)

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    def __repr__(self) -> str:
        tasks = leading_first(self.metrics)
        lines = [f"Which recommender to ship for {self.dataset}, as of {day(self.run_date)}"]
        for task in tasks:
            verdict, metric = self.verdicts.get(task, {}), self.metrics[task]
            plain = [f"  {h}: {text}" for h, text in verdict.items() if h in PLAIN_HEADINGS]
            figures = [f"  {h}: {text}" for h, text in verdict.items() if h not in PLAIN_HEADINGS]
            if task != tasks[0]:
                lines.append(f"Also compared, as a separate question: {task}")
            lines += [*plain, "", f"{task} on {self.dataset}", self._table(task, metric)]
            lines += [*self._gains(task, metric), *figures, ""]
        lines.append("* chosen on validation rows; the other figures are from test rows")
        lines += [f"Skipped {entry}: {reason}" for entry, reason in self.skipped.items()]
        lines += [f"FAILED {entry}: {reason}" for entry, reason in self.failed.items()]
        lines += [f"Note: {note}" for note in self.notes]
        start = "" if location.is_server() else " (start it with `recolab up`)"
        # The top of a long result has scrolled away, so its first sentence is given again.
        advice = self.verdicts.get(tasks[0], {}).get(RECOMMENDATION, "").partition(". ")[0]
        lines += ["", f"In short: {advice}."] if advice else [""]
        lines += [f"Report: {self.report.resolve()}", f"Compare in MLflow{start}:"]
        lines += [f"  {task}: {link}" for task, link in self.links.items()]
        return "\n".join(lines)

    def _gains(self, task: Task, metric: str) -> list[str]:
        return [
            f"  {row['model']} without features: {figure(row[f'without_features_{metric}'])}, so "
            f"they gain {signed(row['feature_gain'])} ({signed(row['feature_gain_low'])} to "
            f"{signed(row['feature_gain_high'])})"
            for row in self.leaderboard.to_dict("records")
            if row["task"] == task and pd.notna(row.get("feature_gain"))
        ]

    def _table(self, task: Task, metric: str) -> str:
        rows = self.leaderboard[self.leaderboard["task"] == task]
        beside: tuple[str, ...] = ("rmse", "mae", "auc", "log_loss", "ndcg_at", "recall_at")
        beside += ("hit_rate_at", "revenue_at", "discovery_ndcg", "coverage_at")
        others = [
            name
            for name in rows.dropna(axis="columns", how="all").columns
            if name.startswith(beside)
            and not name.endswith(("_low", "_high", "_sd"))
            and name != metric
        ]
        low, high = (rows[f"{metric}_{end}"].map(figure) for end in ("low", "high"))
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
        return table.set_axis(list(names)).to_string(float_format=figure, na_rep="-")


class ModelsFailedError(RecolabError):
    """Ends the flow run as failed, once the other models' results are safe."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"These models failed: {', '.join(result.failed)}")
        self.result = result
