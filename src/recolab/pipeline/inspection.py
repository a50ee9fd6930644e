"""What can be learned of a comparison's data before any server starts."""

import sys
from typing import Any

from recolab.data.named import NAMED
from recolab.pipeline.config import Experiment
from recolab.pipeline.plan import Plan, side_files
from recolab.pipeline.run_folder import check_writable
from recolab.pipeline.steps.download import download
from recolab.pipeline.steps.validate import gate, set_aside_lines
from recolab.pipeline.workspace import cached_folder
from recolab.terminal import printable
from recolab.validation.verdict import Verdict


def inspected(experiment: Experiment) -> tuple[Plan, Verdict]:
    """Read and validate the data, into the cache where the flow will find it."""
    plan = Plan(experiment, download(experiment.dataset), cached_folder)
    plan.validate.run_unless_done()
    return plan, gate(plan.validate.folder)


def prepare(experiment: Experiment) -> list[str]:
    """Refuse bad input at once, and say how good input was understood. Returns what was said.

    A named dataset is left to the flow, which retries a download.
    """
    check_writable(experiment.out_folder, experiment.tune > 0)
    if experiment.dataset in NAMED:
        side_files(experiment)
        return []
    return checked_plan(experiment)[1]


def checked_plan(experiment: Experiment) -> tuple[Plan, list[str]]:
    """A plan whose data is valid and can be split, and what was said of it."""
    plan, verdict = inspected(experiment)
    print(*(lines := introduction(plan, verdict)), sep="\n", file=sys.stderr)
    for task in plan.tasks:
        for step in plan.splits(task):
            step.run_unless_done()
    return plan, lines


def introduction(plan: Plan, verdict: Verdict) -> list[str]:
    """A run's first lines: how the data was understood, and what validation found."""
    size = "{n_rows:,} rows, {n_users:,} users, {n_items:,} items.".format_map(plan.summary)
    lines = [
        f"{plan.label}: {size}",
        *(f"  {note}" for note in [*plan.summary["notes"], *set_aside_lines(plan.validate.folder)]),
        f"Validation passed: {len(verdict.having('passed'))} expectations met.",
        *(f"Warning: {check}" for check in verdict.having("warning")),
    ]
    return [printable(line) for line in lines]


def statistics(summary: dict[str, Any]) -> dict[str, str]:
    """As `recolab inspect` and the report show them."""
    counts = {
        "Interactions": "n_rows",
        "Users": "n_users",
        "Items": "n_items",
        "Median rows a user": "median_history",
        "Baskets": "n_baskets",
        "Positives": "n_positives",
    }
    figures = {label: f"{summary[key]:,.0f}" for label, key in counts.items() if key in summary}
    if ratings := summary.get("ratings"):
        figures["Ratings"] = "{min:g} to {max:g}, mean {mean:.2f}".format_map(ratings)
    if weights := summary.get("weights"):
        figures["Weights"] = "{min:,g} to {max:,.7g}, median {median:,g}".format_map(weights)
    if period := summary.get("period"):
        figures["Period"] = " to ".join(period)
    return figures
