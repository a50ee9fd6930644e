"""Check and describe a comparison's data before any server starts."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from recolab.custom.functions import Function
from recolab.files import replacing
from recolab.ingest.formats.parts import files_of
from recolab.ingest.named import NAMED
from recolab.ingest.reading import own_path
from recolab.pipeline.config import Experiment
from recolab.pipeline.hashing import is_intact
from recolab.pipeline.plan import Plan
from recolab.pipeline.run_folder import check_writable
from recolab.pipeline.snapshots import source_of
from recolab.pipeline.step import Step
from recolab.pipeline.steps.validate import gate, set_aside_lines
from recolab.pipeline.workspace import cached_folder, placed_in, workspace
from recolab.redaction import is_url
from recolab.terminal import printable
from recolab.validation.verdict import Verdict

MOST_DRY_RUN_BYTES = 10**7


def refuse_bad_input(experiment: Experiment) -> None:
    """Refuse a missing file or a folder that is taken, before any heavy tool is imported."""
    check_writable(experiment.out_folder, experiment.tune > 0)
    _own_files(experiment)
    for reference in experiment.functions:
        Function.of(reference)  # which refuses a file that cannot be run


def dry_run(experiment: Experiment) -> None:
    """Validate and split small data while Prefect starts, so that bad data fails early.

    The results wait in a scratch folder, so that the flow's tasks do not show them as cached.
    """
    shutil.rmtree(_scratch(), ignore_errors=True)  # a failed dry run leaves the files that it names
    needs_download = experiment.origins or experiment.dataset in NAMED.keys() - {"demo"}
    is_large = sum(file.stat().st_size for file in _own_files(experiment)) > MOST_DRY_RUN_BYTES
    if needs_download or is_large or experiment.dask:
        return
    plan = Plan(experiment, source := source_of(experiment), cached_folder)
    if not plan.validate.is_done:
        plan = Plan(experiment, source, placed_in(_scratch()))
        plan.validate.run()
    gate(plan.validate.folder)
    for step in plan.splits(*plan.tasks):
        if not replace(step, place=cached_folder).is_done:
            replace(step, place=placed_in(_scratch())).run()


def take_from_dry_run(step: Step) -> bool:
    """Move a step's result into place if the dry run made it, and say whether it did."""
    if is_made := is_intact(made := placed_in(_scratch())(step)):
        with replacing(step.folder) as draft:
            shutil.move(made, draft)
    return is_made


def _scratch() -> Path:
    return workspace() / "rehearsal"


def _own_files(experiment: Experiment) -> list[Path]:
    log, data = None if experiment.dataset in NAMED else experiment.dataset, experiment.data
    given = log, experiment.test, experiment.table_of_lists, data.users, data.items
    paths = [own_path(place) for place in given if place and not is_url(place)]
    return [file for path in paths for file in files_of(path).values()]


def inspected(experiment: Experiment) -> tuple[Plan, Verdict]:
    """Read and validate the data, into the cache where a flow will find it."""
    plan = Plan(experiment, source_of(experiment), cached_folder)
    plan.validate.run_unless_done()
    return plan, gate(plan.validate.folder)


def introduction(plan: Plan, verdict: Verdict) -> list[str]:
    """Return a run's first lines: how the data was read, and what validation found."""
    size = "{n_rows:,} rows, {n_users:,} users, {n_items:,} items.".format_map(plan.summary)
    lines = [
        f"{plan.label}: {size}",
        *(f"  {note}" for note in [*plan.summary["notes"], *set_aside_lines(plan.validate.folder)]),
        f"Validation passed: {len(verdict.having('passed'))} expectations met.",
        *(f"Warning: {check}" for check in verdict.having("warning")),
    ]
    return [printable(line) for line in lines]


def statistics(summary: dict[str, Any]) -> dict[str, str]:
    """Format the data's summary for `recolab inspect` and the report."""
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
    if events := summary.get("events"):
        figures["Events"] = ", ".join(f"{count:,} {name}" for name, count in events.items())
    if "total_value" in summary:
        figures["Total value"] = f"{summary['total_value']:,.2f}"
    if (period := summary.get("period")) and summary["has_dates"]:
        figures["Period"] = " to ".join(period)
    return figures
