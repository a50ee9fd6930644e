"""Log one model to MLflow. Never cached, so a deleted or different store is filled again."""

from typing import Any

from recolab.files import read_json
from recolab.models import registry
from recolab.models.neural.base import NeuralModel
from recolab.pipeline.outcome import Outcome
from recolab.pipeline.plan import Entry, Plan
from recolab.pipeline.steps.validate import DATA_DOCS
from recolab.tracking.store import RunRecord, Store
from recolab.vocabulary import Task


def experiment_name(plan: Plan, task: Task) -> str:
    return f"{plan.label} {task}"


def track(plan: Plan, entry: Entry, store: Store) -> str:
    """The run's id."""
    experiment, outcome = plan.experiment, Outcome(plan, entry)
    _track_trials(outcome, store)
    parameters = {
        # MLflow's comparison plots the first three parameters that differ, capitals first, and
        # invents a value where a run lacks one. Every run has these.
        "Chosen epoch": outcome.training["epochs"] or 0,
        "Family": _family(entry),
        "Recommender": entry.model,
        **_circumstances(plan, entry),
        "trials": len(outcome.tuning()[0]),
        "repeats": plan.rounds(entry)[-1].repeat,
        **experiment.model_settings(entry.model, entry.task).model_dump(),
        **outcome.tuned_settings,
    }
    record = RunRecord(
        key=outcome.overall.key,
        experiment=experiment_name(plan, entry.task),
        name=entry.model,
        parameters=parameters,
        metrics=outcome.metrics | outcome.cost,
        curve=outcome.training["curve"],
        dataset_name=plan.label,
        dataset_digest=plan.source.digest,
        model_folder=plan.train(entry).folder / "model",
        files=[plan.validate.folder / DATA_DOCS],
    )
    return store.find_or_log(record)


def _track_trials(outcome: Outcome, store: Store) -> None:
    """In an experiment of their own, so that the comparison keeps one run for each model."""
    plan, entry = outcome.plan, outcome.entry
    shared = _circumstances(plan, entry)
    shared |= plan.experiment.model_settings(entry.model, entry.task).model_dump()
    for fold in range(1, plan.experiment.n_folds + 1):
        for step, trial in zip(plan.trials(entry, fold), outcome.tuning(fold)[0], strict=False):
            scores = {f"validation_{name}": v for name, v in trial.selection.validation.items()}
            record = RunRecord(
                key=step.key,
                experiment=f"{experiment_name(plan, entry.task)} tuning",
                name=f"{entry.model} trial {step.part}",
                parameters=shared | trial.settings | {"state": trial.state},
                metrics=scores | {"seconds": trial.seconds},
                curve=trial.selection.curve,
                dataset_name=plan.label,
                dataset_digest=plan.source.digest,
            )
            store.find_or_log(record)


def _circumstances(plan: Plan, entry: Entry) -> dict[str, Any]:
    experiment, split = plan.experiment, read_json(plan.split(entry.task).folder / "split.json")
    options = experiment.data.model_dump(mode="json", exclude_defaults=True)
    return {
        "model": entry.model,
        "task": entry.task,
        "dataset": plan.label,
        "data_version": plan.source.digest[:8],
        "allow_seen": plan.allows_seen(entry.task),
        **{f"data.{name}": value for name, value in options.items()},
        "split": "given" if split["given_test"] else split["name"],
        "folds": experiment.n_folds,
        "test_fraction": experiment.test_fraction,
        "metric": plan.metric(entry.task),
        "seed": experiment.seed,
    }


def _family(entry: Entry) -> str:
    if entry.model in registry.baselines(entry.task, allow_seen=True):
        return "baseline"
    return "neural" if issubclass(registry.model_class(entry.model), NeuralModel) else "classic"
