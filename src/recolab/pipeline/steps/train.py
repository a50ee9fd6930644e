"""Train one model: choose its epoch on validation, then refit on train plus validation.

It takes the settings of its best trial, if it has any. If it learned from features, a twin is
trained on ids alone, to show what they bought.
"""

from dataclasses import asdict, replace
from pathlib import Path

from recolab.data.dataset import Dataset
from recolab.evaluation.protocol import Protocol
from recolab.files import read_json, write_json
from recolab.models import registry
from recolab.models.config import Config
from recolab.models.hybrid import HybridConfig
from recolab.pipeline.steps.split import Parts
from recolab.ranking.trained import TrainedModel
from recolab.training.cost import stopwatch
from recolab.training.progress import progress_bar
from recolab.training.trainer import Training
from recolab.training.tuning import Trial, best_of
from recolab.types import Task

ABLATION, TRIAL, TUNING = "without_features", "trial.json", "tuning.json"


def protocol_of(split: Path, task: Task, metric: str, k: int) -> Protocol:
    """Return the protocol of a split's folder. A `k` of 0 means that the task has no lists."""
    facts = read_json(split / "split.json")
    held_out = facts["name"], facts["fraction"], facts["context"], facts["seed"]
    return Protocol(task, facts["allow_seen"], k, metric, *held_out)


def load_trials(folders: list[Path]) -> list[Trial]:
    return [Trial.of(read_json(folder / TRIAL)) for folder in folders]


def train(
    out: Path,
    validated: Path,
    split: Path,
    task: Task,
    model: str,
    config: Config,
    metric: str,
    k: int,
    seed: int,
    trials: list[Path],
    is_repeat: bool,
) -> None:
    parts, dataset = Parts.load(split), Dataset.load(validated / "dataset")
    registry.load_libraries(model)
    protocol, tried, done = protocol_of(split, task, metric, k), load_trials(trials), None
    if (best := best_of(tried, metric)) is not None:
        write_json(out / TUNING, {"best": best, "trials": list(map(asdict, tried))})
        config = config.model_copy(update=tried[best].settings)
        done = None if is_repeat else tried[best]  # which had the first seed

    def trained(
        config: Config, folder: Path, label: str, done: Trial | None = None
    ) -> TrainedModel:
        with progress_bar(label) as progress, stopwatch() as elapsed:
            training = Training(model, config, dataset, protocol, seed, progress)
            held = training.held(parts.train, parts.validation)
            selection = done.selection if done else training.select(held)
            recommender = training.fit(parts.known, selection.epochs)
            seconds = elapsed() + (done.seconds if done else 0)
        provenance = replace(recommender.provenance, held_out=True)
        replace(recommender, provenance=provenance).save(folder / "model")
        write_json(folder / "training.json", asdict(selection) | {"fit_seconds": round(seconds, 2)})
        return recommender

    learned_from_features = trained(config, out, f"{task}/{model}", done).features
    if learned_from_features and isinstance(config, HybridConfig) and config.ablation:
        trained(
            config.model_copy(update={"inputs": "ids"}), out / ABLATION, f"{task}/{model} on ids"
        )
