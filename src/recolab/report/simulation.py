"""Render a simulation's report, which plots each metric by round with its range over seeds."""

import shlex
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from recolab.exploration.policies.registry import POLICIES
from recolab.exploration.simulator.config import BASELINE
from recolab.exploration.simulator.summary import conclusions
from recolab.report.page import filled
from recolab.report.pictures import picture

# This is Okabe and Ito's colour-blind-safe palette, with a darker yellow.
PALETTE = ["#000000", "#E69F00", "#56B4E9", "#0072B2", "#A89B00", "#CC79A7", "#009E73", "#D55E00"]
COLOURS = dict(zip(POLICIES, PALETTE, strict=True))
PLOTS = {
    "cumulative_regret": ("Cumulative regret", "The curve flattens as a policy learns."),
    "regret": ("Regret per slate", "The expected clicks lost against the best available slate."),
    "reward": ("Reward: clicks per visit", "A longer visit earns more, even with worse slates."),
    "visit_length": ("Slates per visit", "Users leave after poor or repetitive slates."),
    "coverage": ("Catalogue coverage", "The share of the items in stock that the round showed."),
    "concentration": ("Concentration", "The Gini of impressions: 0 is even, 1 is all on one item."),
}


def render(
    facts: dict[str, Any], rounds: pd.DataFrame, summary: pd.DataFrame, log: Path | None
) -> str:
    varying = [name for name in PLOTS if name != "visit_length" or rounds[name].nunique() > 1]
    values = {
        "plots": [(*PLOTS[name], _plot(rounds, name)) for name in varying],
        "rows": summary.to_dict("records"),
        "modelled": summary.dropna(subset="true_recall").to_dict("records"),
        "conclusions": conclusions(summary),
        "colours": COLOURS,
        "log": log and shlex.quote(str(log)),
    }
    return filled("simulation.html", facts | values)


def _plot(rounds: pd.DataFrame, figure: str) -> str:
    with picture(PLOTS[figure][0], height=3.1, width=4.8) as drawn:
        for name, own in rounds.groupby("policy", sort=False):
            by_seed = own.pivot(index="round", columns="seed", values=figure)
            colour, height = COLOURS[str(name)], 3 if name == BASELINE else 2
            drawn.axes.plot(by_seed.mean(axis=1), linewidth=1.5, color=colour, zorder=height)
            band = by_seed.index, by_seed.min(axis=1), by_seed.max(axis=1)
            drawn.axes.fill_between(*band, color=colour, alpha=0.12, linewidth=0)
        drawn.axes.set(xlabel="round", xlim=(1, rounds["round"].max()))
        drawn.axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return drawn.url
