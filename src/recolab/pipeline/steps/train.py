"""Train one model: choose its epoch on validation, then refit on train plus validation.

If it learned from features, a twin is trained on ids alone, to show what they bought.
"""

import time
from dataclasses import asdict, replace
from pathlib import Path

from recolab.data.dataset import Dataset
from recolab.evaluation.progress import progress_bar
from recolab.evaluation.protocols import Rules
from recolab.evaluation.training import Training
from recolab.files import read_json, write_json
from recolab.models import registry
from recolab.models.base import Config
from recolab.models.hybrid import HybridConfig
from recolab.pipeline.steps.split import Parts
from recolab.recommender import Recommender
from recolab.vocabulary import Task

TWIN = "without_features"


def rules_of(split: Path, k: int) -> Rules:
    facts = read_json(split / "split.json")
    return Rules(k, facts["context"], facts["name"] == "new-items")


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
) -> None:
    parts, dataset = Parts.load(split), Dataset.load(validated / "dataset")
    registry.model_class(model).load_libraries()
    rules = rules_of(split, k)

    def trained(config: Config, folder: Path, label: str) -> Recommender:
        started = time.perf_counter()
        with progress_bar(label) as progress:
            training = Training(model, task, config, dataset, seed, allow_seen, progress)
            selection = training.select(parts.train, parts.validation, metric, rules)
            recommender = training.fit(parts.known, selection.epochs)
        seconds = time.perf_counter() - started
        recommender.provenance = replace(recommender.provenance, held_out=True)
        recommender.save(folder / "model")
        write_json(folder / "training.json", asdict(selection) | {"fit_seconds": round(seconds, 2)})
        return recommender

    learned_from_features = trained(config, out, f"{task}/{model}").features
    if learned_from_features and isinstance(config, HybridConfig) and config.ablation:
        trained(config.model_copy(update={"inputs": "ids"}), out / TWIN, f"{task}/{model} on ids")
