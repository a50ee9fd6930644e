"""Log one model to MLflow. Never cached, so a deleted or different store is filled again."""

from recolab.files import read_json
from recolab.models import registry
from recolab.models.neural.base import NeuralModel
from recolab.pipeline.plan import Entry, Plan
from recolab.pipeline.steps.validate import DATA_DOCS
from recolab.tracking.store import RunRecord, Store
from recolab.vocabulary import Task


def experiment_name(plan: Plan, task: Task) -> str:
    return f"{plan.label} {task}"


def track(plan: Plan, entry: Entry, store: Store) -> str:
    """The run's id."""
    experiment, trained, evaluated = plan.experiment, plan.train(entry), plan.evaluate(entry)
    training = read_json(trained.folder / "training.json")
    split = read_json(plan.split(entry.task).folder / "split.json")
    options = experiment.data.model_dump(mode="json", exclude_defaults=True)
    parameters = {
        # MLflow's comparison plots the first three parameters that differ, capitals first, and
        # invents a value where a run lacks one. Every run has these.
        "Chosen epoch": training["epochs"] or 0,
        "Family": _family(entry),
        "Recommender": entry.model,
        "model": entry.model,
        "task": entry.task,
        "dataset": plan.label,
        "data_version": plan.source.digest[:8],
        "allow_seen": plan.allows_seen(entry.task),
        **{f"data.{name}": value for name, value in options.items()},
        "split": "given" if split["given_test"] else split["name"],
        "test_fraction": experiment.test_fraction,
        "metric": plan.metric(entry.task),
        "seed": experiment.seed,
        **experiment.model_settings(entry.model, entry.task).model_dump(),
    }
    metrics = read_json(evaluated.folder / "metrics.json") | {
        "fit_seconds": training["fit_seconds"]
    }
    record = RunRecord(
        key=evaluated.key,
        experiment=experiment_name(plan, entry.task),
        name=entry.model,
        parameters=parameters,
        metrics=metrics,
        curve=training["curve"],
        dataset_name=plan.label,
        dataset_digest=plan.source.digest,
        model_folder=trained.folder / "model",
        files=[plan.validate.folder / DATA_DOCS],
    )
    return store.find_or_log(record)


def _family(entry: Entry) -> str:
    if entry.model in registry.baselines(entry.task, allow_seen=True):
        return "baseline"
    return "neural" if issubclass(registry.model_class(entry.model), NeuralModel) else "classic"
