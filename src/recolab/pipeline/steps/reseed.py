"""Train one model again with another seed, and keep only its test score.

The scores of a few seeds show how much of a small lead is the luck of training.
"""

from pathlib import Path

from recolab.data.dataset import Dataset
from recolab.errors import TrainingError
from recolab.evaluation.progress import progress_bar
from recolab.evaluation.protocols import protocol
from recolab.evaluation.tallies import tallies
from recolab.evaluation.training import Training
from recolab.evaluation.tuning import best_of
from recolab.models.config import Config
from recolab.pipeline.steps.evaluate import TALLIES
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import load_trials, rules_of
from recolab.vocabulary import Task


def reseed(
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
) -> None:
    parts, dataset = Parts.load(split), Dataset.load(validated / "dataset")
    rules, tried = rules_of(split, k), load_trials(trials)
    if (best := best_of(tried, metric)) is not None:
        config = config.model_copy(update=tried[best].settings)
    with progress_bar(f"{task}/{model} with seed {seed}") as progress:
        training = Training(model, task, config, dataset, seed, allow_seen, progress)
        try:
            epochs = training.select(parts.train, parts.validation, metric, rules).epochs
            recommender = training.fit(parts.known, epochs)
        except TrainingError:  # the seed has no score, and the first seed's model still stands
            return
    judge = protocol(recommender, parts.targets(task, allow_seen), rules)
    table = tallies({metric: judge.estimates()[metric]}, judge.user_ids, seed)
    table.to_parquet(out / TALLIES, index=False)
