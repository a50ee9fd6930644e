"""Where a live test stands: each arm's figures, the lead over time, and the verdict."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recolab.monitoring.sequential import (
    FEWEST_EARNERS,
    FEWEST_USERS,
    MARGIN,
    Lead,
    Sample,
    is_mismatch,
)
from recolab.monitoring.traffic import Traffic

ARMS = ("control", "challenger")
METRICS = {"click_rate": "click rate", "value_per_user": "value per user"}
PERIODS = {"D": pd.Timedelta(days=3), "h": pd.Timedelta(hours=3), "min": pd.Timedelta(minutes=3)}
A_YEAR = 365


@dataclass(frozen=True)
class Standing:
    traffic: Traffic

    @cached_property
    def arms(self) -> pd.DataFrame:
        """A row for each arm. The click rate is the share of its slates that had a click."""
        slates = self.traffic.slates
        by_arm = slates.assign(clicked=slates["clicks"] > 0).groupby("arm")
        table = by_arm.agg(
            users=("user", "nunique"),
            click_rate=("clicked", "mean"),
            slates=("user", "size"),
            clicks=("clicks", "sum"),
            value=("value", "sum"),
        )
        table = table.assign(value_per_user=table["value"] / table["users"]).join(_service(by_arm))
        table["model"] = by_arm["model"].unique().map(", ".join)
        table = table.reindex(ARMS if self.traffic.experiment else ARMS[:1])
        counts = dict.fromkeys(("users", "slates", "clicks"), 0)
        table = table.fillna(counts | {"model": ""}).astype(dict.fromkeys(counts, int))
        return table.reset_index()

    @cached_property
    def service(self) -> pd.DataFrame:
        """The number of slates, the fallback's share and the latency, by period and arm."""
        groups = self.traffic.slates.groupby([self._periods, "arm"])
        return groups.size().to_frame("slates").join(_service(groups)).reset_index()

    @cached_property
    def looks(self) -> dict[str, dict[pd.Timestamp, Lead]]:
        """Each metric's lead as it stood at the end of each period."""
        slates = self.traffic.slates
        if not self.traffic.experiment:
            return {}
        members = pd.factorize(slates["arm"] + slates["user"])[0]
        is_challenger = np.bincount(members, slates["arm"] == "challenger") > 0
        amounts = np.column_stack([np.ones(len(slates)), slates["clicks"] > 0, slates["value"]])
        sums, looks = (
            np.zeros((len(is_challenger), 3)),
            {name: dict[Any, Lead]() for name in METRICS},
        )
        for rows in slates.groupby(self._periods).indices.values():
            np.add.at(sums, members[rows], amounts[rows])
            arms = [sums[(sums[:, 0] > 0) & own].T for own in (~is_challenger, is_challenger)]
            time, n_slates = slates["time"].iloc[rows[-1]], int(rows[-1]) + 1
            clicks = [Sample(clicked, shown) for shown, clicked, _ in arms]
            values = [Sample(value, np.ones(len(value))) for *_, value in arms]
            looks["click_rate"][time] = Lead.of(clicks[0], clicks[1], n_slates)
            looks["value_per_user"][time] = Lead.of(values[0], values[1], n_slates)
        return looks if slates["value"].any() else {"click_rate": looks["click_rate"]}

    @property
    def leads(self) -> dict[str, Lead]:
        return {metric: next(reversed(own.values())) for metric, own in self.looks.items()}

    @property
    def history(self) -> pd.DataFrame:
        rows = [
            (time, metric, own.lead, own.low, own.high, own.outcome)
            for metric, looks in self.looks.items()
            for time, own in looks.items()
        ]
        return pd.DataFrame(rows, columns=["time", "metric", "lead", "low", "high", "outcome"])

    @cached_property
    def fault(self) -> str | None:
        """Why the arms cannot be compared, if they cannot."""
        if (share := self.traffic.share) is None:
            return None
        n_control, n_challenger = self.arms["users"].tolist()
        if n_both := n_control + n_challenger - self.traffic.slates["user"].nunique():
            return f"{n_both:,} users are in both arms. Were two logs or two tests joined?"
        if not is_mismatch(n_control, n_challenger, share):
            return None
        return (
            f"The challenger has {n_challenger / (n_control + n_challenger):.1%} of the users, and "
            f"should have {share:.1%} (a sample ratio mismatch). Something loses one arm's "
            "requests or lines, such as a client's timeout on a slower model."
        )

    def days_needed(self, metric: str) -> int | None:
        """Return how many more days of traffic like this would end the test, if that is known."""
        growth = self.leads[metric].growth_needed
        return None if math.isnan(growth) else math.ceil((growth - 1) * self.days)

    @property
    def days(self) -> float:
        times = self.traffic.slates["time"]
        return max(float((times.iloc[-1] - times.iloc[0]) / pd.Timedelta(days=1)), 1e-6)

    @property
    def headline(self) -> str:
        if not self.traffic.experiment:
            return "This log has no A/B test. Start one with `recolab serve --challenger`."
        if self.fault:
            return "Do not trust this test."
        ahead = {
            arm: " and ".join(METRICS[m] for m, own in self.leads.items() if own.outcome == arm)
            for arm in ARMS
        }
        if said := [f"The {arm} is ahead in {what}." for arm, what in ahead.items() if what]:
            return " ".join(said)
        if all(own.outcome == "level" for own in self.leads.values()):
            return f"The arms are level, to within {MARGIN:.0%}."
        return "Neither arm is ahead yet. Keep the test running."

    @property
    def findings(self) -> list[str]:
        return [self.fault] if self.fault else [self._finding(metric) for metric in self.leads]

    @property
    def notes(self) -> list[str]:
        notes, arms = list(self.traffic.notes), self.arms
        if not arms["clicks"].any():
            notes.append("The log has no feedback. Send each click to POST /feedback.")
        elif self.traffic.experiment and not arms["value"].any():
            notes.append("No feedback has a value, so only clicks are compared.")
        if self.days < 7 and {own.outcome for own in self.leads.values()} & set(ARMS):
            notes.append("The test has run for less than a week, and other weekdays may differ.")
        return notes

    @property
    def facts(self) -> dict[str, Any]:
        leads = {
            metric: {name: _number(getattr(own, name)) for name in ("lead", "low", "high")}
            | {"outcome": "unsound" if self.fault else own.outcome}
            | {"days_needed": self.days_needed(metric)}
            for metric, own in self.leads.items()
        }
        test = {"experiment": self.traffic.experiment, "share": self.traffic.share}
        said = {"verdict": self.headline, "fault": self.fault, "notes": self.notes}
        return test | {"days": self.days, "leads": leads} | said

    def _finding(self, metric: str) -> str:
        own, name = self.leads[metric], METRICS[metric].capitalize()
        if math.isnan(own.error):
            return (
                f"{name}: there is too little to compare. Each arm needs {FEWEST_USERS} users, "
                f"and {FEWEST_EARNERS} users in all need such feedback."
            )
        lead, low, high = (
            f"{value / own.control:+.1%}" if own.control else f"{value:+.3g}"
            for value in (own.lead, own.low, own.high)
        )
        said = f"{name}: the challenger is at {lead} against the control ({low} to {high})."
        if own.outcome != "open" or (days := self.days_needed(metric)) is None:
            return said
        if days > A_YEAR:
            return f"{said} At this traffic, it would take over a year to tell."
        wait = "1 more day is" if days == 1 else f"{days} more days are"
        return f"{said} If that lead and the traffic hold, about {wait} needed."

    @cached_property
    def _periods(self) -> pd.Series:
        """Days or, for a test that has only begun, the longest unit of which it has three."""
        fitting = (unit for unit, least in PERIODS.items() if pd.Timedelta(days=self.days) >= least)
        return pd.Series(self.traffic.slates["time"].dt.floor(next(fitting, "s")))


def _service(groups: Any) -> pd.DataFrame:
    times = groups["milliseconds"]
    return pd.DataFrame(
        {
            "fallback_share": groups["fallback"].mean(),
            "median_ms": times.median(),
            "p99_ms": times.quantile(0.99),
        }
    )


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value
