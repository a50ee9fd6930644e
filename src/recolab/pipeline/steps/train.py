"""Train one model: choose its epoch on validation, then refit on train plus validation.

It takes the settings of its best trial, if it has any. If it learned from features, a twin is
trained on ids alone, to show what they bought.
"""

from dataclasses import asdict, replace
from pathlib import Path

from recolab.data.dataset import Dataset
from recolab.evaluation.protocols import Rules
from recolab.files import read_json, write_json
from recolab.models import registry
from recolab.models.config import Config
from recolab.models.hybrid import HybridConfig
from recolab.pipeline.steps.split import Parts
from recolab.recommender import Recommender
from recolab.training.cost import stopwatch
from recolab.training.progress import progress_bar
from recolab.training.trainer import Training
from recolab.training.tuning import Trial, best_of
from recolab.types import Task

TWIN, TRIAL, TUNING = "without_features", "trial.json", "tuning.json"


def rules_of(split: Path, k: int) -> Rules:
    facts = read_json(split / "split.json")
    return Rules(k, facts["context"], facts["name"] == "new-items", facts["seed"])


def load_trials(folders: list[Path]) -> list[Trial]:
    return [Trial.of(read_json(folder / TRIAL)) for folder in folders]


def train(
    out: Path,
    validated: Path,
    split: Path,
    task: Task,
    model: str,
    config: Config,
    allow_seen: bool,
    metric: str,
    k: int,
    seed: int,
    trials: list[Path],
    is_repeat: bool,
) -> None:
    parts, dataset = Parts.load(split), Dataset.load(validated / "dataset")
    registry.model_class(model).load_libraries()
    rules, tried, done = rules_of(split, k), load_trials(trials), None
    if (best := best_of(tried, metric)) is not None:
        write_json(out / TUNING, {"best": best, "trials": list(map(asdict, tried))})
        config = config.model_copy(update=tried[best].settings)
        done = None if is_repeat else tried[best]  # which had the first seed

    def trained(config: Config, folder: Path, label: str, done: Trial | None = None) -> Recommender:
        with progress_bar(label) as progress, stopwatch() as elapsed:
            training = Training(model, task, config, dataset, seed, allow_seen, progress)
            rows = parts.train, parts.validation
            selection = done.selection if done else training.select(*rows, metric, rules)
            recommender = training.fit(parts.known, selection.epochs)
            seconds = elapsed() + (done.seconds if done else 0)
        recommender.provenance = replace(recommender.provenance, held_out=True)
        recommender.save(folder / "model")
        write_json(folder / "training.json", asdict(selection) | {"fit_seconds": round(seconds, 2)})
        return recommender

    learned_from_features = trained(config, out, f"{task}/{model}", done).features
    if learned_from_features and isinstance(config, HybridConfig) and config.ablation:
        trained(config.model_copy(update={"inputs": "ids"}), out / TWIN, f"{task}/{model} on ids")
