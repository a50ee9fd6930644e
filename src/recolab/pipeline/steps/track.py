"""Log a comparison to MLflow. Never cached, so a deleted or different store is filled again."""

from pathlib import Path
from typing import Any

import pandas as pd

from recolab.files import read_json
from recolab.models import registry
from recolab.pipeline import lineage
from recolab.pipeline.lineup import Entry
from recolab.pipeline.outcome import Outcome
from recolab.pipeline.plan import Plan
from recolab.pipeline.steps.validate import DATA_DOCS
from recolab.tracking.store import RunRecord, Store
from recolab.types import Task


def experiment_name(plan: Plan, task: Task) -> str:
    return f"{plan.label} {task}"


def track(plan: Plan, entry: Entry, store: Store) -> str:
    """Log one model's run and its trials, and return the run's id."""
    experiment, outcome = plan.experiment, Outcome(plan, entry)
    if given := plan.own.get(entry.model):
        settings = {"source": given.name, "source_version": given.digest[-lineage.SHORT_HASH :]}
    else:
        settings = experiment.model_settings(entry.model, entry.task).model_dump()
    shared = {"model": entry.model, **_shared_parameters(plan, entry.task), **settings}
    parameters = {
        # MLflow's comparison plots the first three parameters that differ, capitals first, and
        # invents a value where a run lacks one. Every run has these.
        "Chosen epoch": outcome.training["epochs"] or 0,
        "Family": "own" if given else _family(entry),
        "Recommender": entry.model,
        "trials": len(outcome.tuning()[0]),
        "repeats": plan.rounds(entry)[-1].repeat,
        **shared,
        **outcome.tuned_settings,
        **outcome.training["chosen"],
    }
    record = RunRecord(
        key=lineage.key_on(plan, outcome.overall.key),
        experiment=experiment_name(plan, entry.task),
        name=entry.model,
        parameters=parameters,
        metrics=outcome.metrics | outcome.cost,
        curve=outcome.training["curve"],
        dataset=lineage.dataset_record(plan),
        revision=lineage.revision(plan),
        seconds=outcome.training_seconds,
        model_folder=None if given else plan.train(entry).folder / "model",
    )
    _track_trials(outcome, record, shared, store)
    return store.find_or_log(record)


def track_verdict(plan: Plan, task: Task, board: pd.DataFrame, report: Path, store: Store) -> None:
    """Tag each of a task's runs with its rank and standing, and attach the report."""
    marks = {
        row["run_id"]: {
            "chosen": "true" if row["chosen"] else "false",
            "incumbent": "true" if row["incumbent"] else "false",
            "standing": row["standing"],
            "rank": f"{rank} of {len(board)}",
        }
        for rank, row in enumerate(board.to_dict("records"), start=1)
    }
    experiment, metric = experiment_name(plan, task), plan.metric(task)
    # Data Docs are attached here too, since changed expectations create no new run.
    pages = [report, *plan.validate.folder.glob(f"*{DATA_DOCS}")]
    store.mark(
        experiment, lineage.key_on(plan, _shared_parameters(plan, task)["setup"]), marks, pages
    )
    store.save_leaderboard_view(
        experiment, [f"validation_{metric}", metric.name], not metric.higher_is_better
    )


def _track_trials(outcome: Outcome, tuned: RunRecord, shared: dict[str, Any], store: Store) -> None:
    """Log trials to a separate experiment, so that the comparison has one run per model."""
    plan, entry = outcome.plan, outcome.entry
    for fold in plan.folds:
        for step, trial in zip(plan.trials(entry, fold), outcome.tuning(fold)[0], strict=False):
            scores = {f"validation_{name}": v for name, v in trial.selection.validation.items()}
            record = RunRecord(
                key=lineage.key_on(plan, step.key),
                experiment=f"{tuned.experiment} tuning",
                name=f"{entry.model} trial {step.part}",
                parameters=shared | trial.settings | {"state": trial.state},
                metrics=scores | {"seconds": trial.seconds},
                curve=trial.selection.curve,
                dataset=tuned.dataset,
                revision=tuned.revision,
                seconds=trial.seconds,
            )
            store.find_or_log(record)


def _shared_parameters(plan: Plan, task: Task) -> dict[str, Any]:
    """Return the parameters that a task's models share. `setup` sums them up in one line."""
    experiment, split = plan.experiment, read_json(plan.split(task).folder / "split.json")
    protocol = {
        "split": "given" if split["given_test"] else split["name"],
        "folds": experiment.n_folds,
        "test_fraction": experiment.test_fraction,
        "allow_seen": split["allow_seen"],
        "scenario": split["scenario"],
        **{name: (split["backtest"] or {}).get(name) for name in ("cutoff", "horizon", "windows")},
        "metric": plan.metric(task).name,
        "seed": experiment.seed,
    }
    usual = {"folds": 1, "allow_seen": False, "scenario": "for-you"}
    setup = {name: value for name, value in protocol.items() if value != usual.get(name)}
    if split["given_test"]:
        setup["validation_split"] = split["name"]
    digests = {"data": plan.source.digest, **plan.side_digests}
    setup |= {f"{role}_version": digest[: lineage.SHORT_HASH] for role, digest in digests.items()}
    setup |= lineage.reading_options(plan)  # last, since MLflow cuts a long list short
    line = ", ".join(lineage.spelled(setup))
    return {"task": task, "setup": line, **lineage.data_parameters(plan), **protocol}


def _family(entry: Entry) -> str:
    if entry.model in registry.BASELINE_NAMES:
        return "baseline"
    if entry.model not in registry.MODELS:
        return "plug-in"
    return "neural" if registry.is_network(entry.model) else "classic"
