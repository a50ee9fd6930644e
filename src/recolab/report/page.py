"""What the report says. The template lays it out, and escapes every value."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from recolab.evaluation.metric_names import merit
from recolab.models import registry
from recolab.report.calibration import calibration_picture
from recolab.report.curves import curve_picture
from recolab.report.examples import Example
from recolab.report.item_map import ItemMap
from recolab.report.matrix import Matrix
from recolab.validation.verdict import Verdict
from recolab.vocabulary import Task

ACRONYMS = {"rmse", "mae", "ndcg", "mrr", "map", "auc"}
KINDS_OF_TARGET = ("new_", "repeat_")
NOTABLE_SHARE = 0.1
FEWEST_USERS = 30
FEWEST_CLICKS = 30


@dataclass(frozen=True)
class TaskSection:
    task: Task
    metric: str
    leaderboard: pd.DataFrame  # the chosen model first
    curves: dict[str, pd.DataFrame]
    split: dict[str, Any]
    link: str
    tables: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)  # by name, then model

    @property
    def chosen(self) -> str:
        return str(self.leaderboard["model"].iloc[0])

    @property
    def rows(self) -> dict[str, dict[Any, Any]]:
        return {row["model"]: row for row in self.leaderboard.to_dict("records")}

    @property
    def baseline(self) -> dict[Any, Any] | None:
        """The best on validation, of those that were not chosen themselves."""
        names = registry.baselines(self.task, self.split["allow_seen"])
        chosen, *others = self.rows.values()
        return next((row for row in (*others, chosen) if row["model"] in names), None)

    @property
    def loses_to_baseline(self) -> bool:
        if not self.baseline or self.baseline["model"] in (self.chosen, *self.overlapping):
            return False
        own, other = self.rows[self.chosen][self.metric], self.baseline[self.metric]
        return merit(self.metric, own) < merit(self.metric, other)

    @property
    def test_leader(self) -> str:
        return max(self.rows, key=lambda model: merit(self.metric, self.rows[model][self.metric]))

    @property
    def overlapping(self) -> list[str]:
        """The other models whose test interval overlaps the chosen one's."""
        low, high = f"{self.metric}_low", f"{self.metric}_high"
        chosen, *others = self.rows.values()
        return [r["model"] for r in others if r[low] <= chosen[high] and chosen[low] <= r[high]]

    @property
    def other_metrics(self) -> list[str]:
        names = self.leaderboard.columns
        shown = [n for n in names if f"{n}_low" in names or n.startswith(("coverage", "novelty"))]
        return [
            name
            for name in shown
            if name not in (self.metric, "feature_gain", *self.metrics_by_kind)
        ]

    @property
    def metrics_by_kind(self) -> list[str]:
        names = self.leaderboard.columns
        return [
            name for name in names if name.startswith(KINDS_OF_TARGET) and f"{name}_low" in names
        ]

    @property
    def cautions(self) -> list[str]:
        """What a reader should know before trusting this leaderboard."""
        split, test = self.split, f"the {self.task} test"
        fallback = self.leaderboard["fallback_share"].min()
        repeats = split["repeat_targets"] / split["rows"]["test"]
        unlisted = split["unlisted_targets"] / split["rows"]["test"]
        clicks = split.get("clicks", {})
        rarest = min((min(n, split["rows"][part] - n) for part, n in clicks.items()), default=None)
        cautions = {
            f"Too few users are in {test} to tell models apart: {split['users_evaluated']}.": (
                split["users_evaluated"] < FEWEST_USERS
            ),
            f"{self.chosen} is clearly worse than the baseline in {test}, so do not ship it on "
            f"this evidence. The {split['rows']['validation']:,} validation rows that chose it "
            "are too few, or unlike the test rows.": self.loses_to_baseline,
            f"{fallback:.0%} of {test} is of users or items that are not in training, so the "
            "baseline answered it for every model. With --users and --items, some models can "
            "answer from attributes.": fallback > NOTABLE_SHARE,
            f"{unlisted:.0%} of {test} is of items that are not in training, which no model can "
            "list. --items describes them, and --min-item-rows leaves rare items out.": (
                unlisted > NOTABLE_SHARE and self.task == "ranking" and split["name"] != "new-items"
            ),
            f"One part of the click split has only {rarest} rows of the rarer label, which is too "
            "few to tell models apart.": rarest is not None and rarest < FEWEST_CLICKS,
            f"{repeats:.0%} of {test} repeats an item that the user already had, and is not "
            "scored. If such items may be recommended again, pass --allow-seen.": (
                repeats > NOTABLE_SHARE and not split["allow_seen"]
            ),
            "The 'last' split leaves the rest of a user's last basket in training, which flatters "
            "sequence models. --split last-basket does not, but needs users with three baskets.": (
                split["parts_baskets"]
            ),
        }
        return [text for text, holds in cautions.items() if holds]

    @property
    def forecasters(self) -> list[dict[Any, Any]]:
        return [row for row in self.rows.values() if pd.notna(row.get("interval_coverage"))]

    @property
    def gains(self) -> list[dict[Any, Any]]:
        return [row for row in self.rows.values() if pd.notna(row.get("feature_gain"))]

    def segments(self, by: str) -> tuple[pd.DataFrame, pd.Series]:
        """Models x bands, and each band's number of users."""
        tables = self.tables["segments"]
        bands = {m: tables[m][tables[m]["by"] == by].set_index("band") for m in self.rows}
        scores = pd.DataFrame({model: table[self.metric] for model, table in bands.items()})
        return scores.T, bands[self.chosen]["users"]

    @property
    def calibrations(self) -> dict[str, str]:
        bins = self.tables["calibration"]
        highest = pd.concat(bins.values())[["predicted", "observed"]].to_numpy().max()
        top = min(1.25 * highest, 1)
        return {model: calibration_picture(model, bins[model], top) for model in self.rows}

    def ranks_by_rating(self, model: str) -> bool:
        return self.task == "ranking" and registry.model_class(model).needs_ratings

    @property
    def pictures(self) -> dict[str, str]:
        row = self.baseline
        baseline = (row["model"], row[f"validation_{self.metric}"]) if row else None
        return {
            model: curve_picture(model, self.curves[model], self.metric, row["epochs"], baseline)
            for model, row in self.rows.items()
            if not self.curves[model].empty
        }


@dataclass
class Page:
    run: dict[str, Any]
    data: dict[str, Any]
    statistics: dict[str, str]
    verdict: Verdict
    sections: list[TaskSection]
    examples: list[Example] = field(default_factory=list)
    example_model: str = ""
    item_map: ItemMap | None = None
    matrix: Matrix | None = None


def metric_title(metric: str) -> str:
    """ndcg_at_10 as NDCG@10, which a narrow column may break before the @."""
    if metric.startswith(KINDS_OF_TARGET):
        kind, _, rest = metric.partition("_")
        return f"{kind.capitalize()}: {metric_title(rest)}"
    if metric == "log_loss":  # which stands within sentences
        return "log loss"
    name, _, k = metric.partition("_at_")
    title = name.upper() if name in ACRONYMS else name.replace("_", " ").capitalize()
    return f"{title}\N{ZERO WIDTH SPACE}@{k}" if k else title


def render(page: Page) -> str:
    environment = Environment(
        loader=PackageLoader("recolab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "metric": metric_title,
        "figure": lambda value: "–" if pd.isna(value) else f"{value:.4f}",
        "signed": "{:+.4f}".format,
        "whole": "{:,.0f}".format,
        "pixels": "{:.1f}".format,
        "percent": "{:.1%}".format,
    }
    return environment.get_template("report.html").render(vars(page))
