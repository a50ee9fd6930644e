"""What can be learned of a comparison's data before any server starts."""

from pathlib import Path
from typing import Any

from recolab.data.attributes import open_table
from recolab.data.formats.parts import files_of
from recolab.data.named import NAMED
from recolab.data.reading import own_path, read_path
from recolab.pipeline.config import Experiment
from recolab.pipeline.plan import Plan
from recolab.pipeline.run_folder import check_writable
from recolab.pipeline.steps.download import download
from recolab.pipeline.steps.validate import gate, set_aside_lines
from recolab.pipeline.workspace import cached_folder
from recolab.terminal import printable
from recolab.validation.verdict import Verdict
from recolab.vocabulary import SIDES

MOST_BYTES_READ_TWICE = 10**7


def refuse_bad_input(experiment: Experiment) -> None:
    """Refuse what is plainly wrong, without the seconds that a flow takes to start.

    The flow reads the data again, so a large file is left to it, and so is any validation.
    """
    check_writable(experiment.out_folder, experiment.tune > 0)
    options = experiment.data
    if experiment.dataset not in NAMED and _is_small(log := own_path(experiment.dataset)):
        read_path(log, options)
    if experiment.test:
        own_path(experiment.test)
    for role in SIDES:
        if (table := getattr(options, f"{role}s")) and _is_small(path := own_path(table)):
            open_table(path, role, getattr(options, f"{role}_col"), options)


def _is_small(path: Path) -> bool:
    return sum(file.stat().st_size for file in files_of(path).values()) <= MOST_BYTES_READ_TWICE


def inspected(experiment: Experiment) -> tuple[Plan, Verdict]:
    """Read and validate the data, into the cache where a flow will find it."""
    plan = Plan(experiment, download(experiment.dataset), cached_folder)
    plan.validate.run_unless_done()
    return plan, gate(plan.validate.folder)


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
