"""Train one model: choose its epoch on validation, then refit on train plus validation."""

import time
from dataclasses import asdict, replace
from pathlib import Path

from recolab.data.dataset import Dataset
from recolab.evaluation.progress import progress_bar
from recolab.evaluation.training import Training
from recolab.files import write_json
from recolab.models import registry
from recolab.models.base import Config
from recolab.pipeline.steps.split import Parts
from recolab.vocabulary import Task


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
    started = time.perf_counter()
    with progress_bar(f"{task}/{model}") as progress:
        training = Training(model, task, config, dataset, seed, allow_seen, progress)
        selection = training.select(parts.train, parts.validation, metric, k)
        recommender = training.fit(parts.known, selection.epochs)
    seconds = time.perf_counter() - started
    recommender.provenance = replace(recommender.provenance, held_out=True)
    recommender.save(out / "model")
    write_json(out / "training.json", asdict(selection) | {"fit_seconds": round(seconds, 2)})
