"""Gather the finished models into a run folder, a leaderboard and a report."""

import shlex
from dataclasses import replace
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.errors import RecolabError
from recolab.files import read_json
from recolab.pipeline import run_folder
from recolab.pipeline.budget import LeftOut
from recolab.pipeline.inspection import statistics
from recolab.pipeline.lineage import lineage
from recolab.pipeline.lineup import Entry
from recolab.pipeline.outcome import Outcome, ranked, tested
from recolab.pipeline.plan import Plan
from recolab.pipeline.result import Result, leading_first
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.track import experiment_name, track_verdict
from recolab.report.cautions import cautions
from recolab.report.decision import decision
from recolab.report.diagnostics import Titles, item_map, matrix
from recolab.report.examples import examples
from recolab.report.glossary import Audience
from recolab.report.page import filled
from recolab.report.section import TaskSection
from recolab.tracking.location import comparison_link, is_server
from recolab.tracking.store import Store
from recolab.types import Task
from recolab.validation.verdict import Verdict

SIGNIFICANCE_COLUMNS = ("lead", "lead_low", "lead_high", "p_value", "p_holm", "standing")


def report(
    plan: Plan,
    run_ids: dict[Entry, str],
    failed: dict[str, str],
    store: Store,
    out: Path,
    by_dvc: bool = False,
    left_out: LeftOut | None = None,
) -> Result:
    """Write the run's folder and report. `run_ids` has each finished model's MLflow run."""
    by_task = {task: {e: i for e, i in run_ids.items() if e.task == task} for task in plan.tasks}
    by_task = {task: ids for task, ids in by_task.items() if ids}
    dataset, tasks = Dataset.load(plan.validate.folder / "dataset"), leading_first(by_task)
    times, left_out = dataset.interactions.get("time"), left_out or LeftOut()
    unfinished = [entry for entry in plan.entries if entry in left_out.models]
    skipped = plan.lineup.skipped | {str(entry): left_out.models[entry] for entry in unfinished}
    sections = [
        replace(
            _section(plan, task, ids, failed, store),
            left_out=[entry.model for entry in unfinished if entry.task == task],
            lacking_seeds=sorted(entry.model for entry in left_out.seeds if entry.task == task),
            audience=Audience.of(dataset),
            span=None if times is None else times.max() - times.min(),
            promote=_promote_command(out, None if task == tasks[0] else task),
        )
        for task, ids in by_task.items()
    ]
    leaderboard = pd.concat([section.leaderboard for section in sections], ignore_index=True)
    last = [*SIGNIFICANCE_COLUMNS, "chosen", "incumbent", "epochs", "fit_seconds", "run_id"]
    leaderboard = leaderboard[[*leaderboard.columns.drop(last), *last]]
    facts = {
        "recolab": version("recolab"),
        "dataset": plan.label,
        "digest": plan.source.digest,
        "side_digests": plan.side_digests,
        "config": plan.experiment.recorded(),
        "skipped": skipped,
        "failed": failed,
    }
    # The date is no fact of the run, so the same run on a later day still replaces this one.
    today, shown = date.today(), sorted(sections, key=lambda section: tasks.index(section.task))
    pages = {
        run_folder.REPORT: _page(plan, dataset, facts, shown, today, by_dvc),
        run_folder.LEADERBOARD: leaderboard.to_csv(index=False, lineterminator="\n"),
    }
    outcomes = [Outcome(plan, entry) for entry in run_ids]
    kept = run_folder.publish(plan, out, outcomes, facts, pages, by_dvc)
    for section in sections:
        track_verdict(plan, section.task, section.leaderboard, out / run_folder.REPORT, store)
    notes = [f"The run that was in {out} is now in {kept}."] if kept else []
    notes += [note for section in shown for note in cautions(section)]
    if any(section.searches for section in sections):
        notes.append(f"The tuned settings, to paste into params.yaml: {out / run_folder.TUNED}")
    metrics = {section.task: section.metric.name for section in sections}
    links = {section.task: section.link for section in sections}
    verdicts = {section.task: decision(section) for section in sections}
    return Result(
        leaderboard,
        out,
        plan.label,
        metrics,
        links,
        skipped,
        failed,
        notes,
        verdicts,
        today,
    )


def _promote_command(out: Path, task: Task | None) -> str:
    folder = f"./{out}" if str(out).startswith("-") else str(out)
    return shlex.join(["recolab", "promote", folder, *(["--task", task] if task else [])])


def _page(
    plan: Plan,
    dataset: Dataset,
    facts: dict[str, Any],
    sections: list[TaskSection],
    today: date,
    by_dvc: bool,
) -> str:
    """Render the report, which leads with the first of `sections`."""

    def best(diagnostic: str, among: list[TaskSection]) -> tuple[Entry, pd.DataFrame] | None:
        """Return this diagnostic of the first model on the leaderboards that has one."""
        for entry in (Entry(section.task, model) for section in among for model in section.rows):
            if (path := plan.train(entry).folder / f"{diagnostic}.parquet").exists():
                return entry, pd.read_parquet(path)
        return None

    titles = Titles(dataset)
    page: dict[str, Any] = {
        "run": facts,
        "date": today,
        "mlflow_is_server": is_server(),
        "data": plan.summary,
        "statistics": statistics(plan.summary),
        "verdict": Verdict.load(plan.validate.folder),
        "sections": sections,
        "lineage": lineage(plan, by_dvc),
        **dict.fromkeys(("examples", "item_map", "matrix")),
    }
    if found := best("examples", sections[:1]):
        entry, lists = found
        known = Parts.load(plan.split(entry.task).folder).known
        histories = pd.read_parquet(plan.train(entry).folder / "examples_history.parquet")
        page["example_model"] = entry.model
        page["examples"] = examples(sections[0], dataset, known, lists, histories)
    if found := best("item_map", sections):
        page["item_map"] = item_map(str(found[0]), found[1], titles)
    if found := best("matrix", sections):
        ratings = plan.summary["ratings"]
        page["matrix"] = matrix(found[0].model, found[1], ratings["min"], ratings["max"], titles)
    return filled("report.html", page)


def _section(
    plan: Plan, task: Task, run_ids: dict[Entry, str], failed: dict[str, str], store: Store
) -> TaskSection:
    metric = plan.metric(task)
    outcomes = ranked(plan, run_ids)
    board = pd.DataFrame(
        {"task": task, "model": outcome.entry.model}
        | outcome.metrics
        | significance
        | {name: outcome.training[name] for name in ("epochs", "fit_seconds")}
        | {"run_id": run_ids[outcome.entry]}
        for outcome, significance in zip(outcomes, tested(plan, outcomes), strict=True)
    ).astype({"epochs": "Int64"})
    incumbent = plan.experiment.incumbent_name
    board = board.assign(chosen=board.index == 0, incumbent=board["model"] == incumbent)
    if f"validation_{metric}" not in board:
        raise RecolabError(f"Every model failed in {task}, so nothing can be chosen.")
    by_model = {outcome.entry.model: outcome for outcome in outcomes}
    tables: dict[str, dict[str, pd.DataFrame]] = {}
    for entry in run_ids:
        for path in plan.evaluate(entry).folder.glob("*.csv"):
            tables.setdefault(path.stem, {})[entry.model] = pd.read_csv(path, dtype={"band": str})
    experiment_id = store.experiment_id(experiment_name(plan, task))
    return TaskSection(
        task,
        metric,
        board,
        curves={model: pd.DataFrame(o.training["curve"]) for model, o in by_model.items()},
        split=read_json(plan.split(task).folder / "split.json"),
        link=comparison_link(experiment_id, list(board["run_id"])),
        tables=tables,
        costs={model: o.cost for model, o in by_model.items()},
        own={name: isinstance(given, Source) for name, given in plan.own.items()},
        failed_incumbent=incumbent if f"{task}/{incumbent}" in failed else None,
        searches={model: found for model, o in by_model.items() if (found := o.tuning())[0]},
        windows={model: o.training["windows"] for model, o in by_model.items()},
        selected={model: o.training["chosen"] for model, o in by_model.items()},
        ranker=by_model["ranker"].training["findings"] if "ranker" in by_model else {},
    )
