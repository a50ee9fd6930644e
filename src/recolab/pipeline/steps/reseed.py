"""Train one model again with another seed, and keep only its test score.

The scores of a few seeds show how much of a small lead is the luck of training.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recolab.errors import TrainingError
from recolab.evaluation.per_user import tallies
from recolab.evaluation.protocols import protocol
from recolab.models.config import Config
from recolab.models.hybrid import HybridConfig
from recolab.pipeline.steps.evaluate import TALLIES
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import rules_of, train
from recolab.recommender import Recommender


def reseed(out: Path, split: Path, config: Config, metric: str, k: int, **others: Any) -> None:
    """Take the arguments of `train`, which makes the model as it would for a further repeat."""
    if isinstance(config, HybridConfig):  # the ablation has no part in a close call
        config = config.model_copy(update={"ablation": False})
    with TemporaryDirectory(dir=out) as scratch:
        trained = Path(scratch)
        try:
            train(trained, split=split, config=config, metric=metric, k=k, is_repeat=True, **others)
        except TrainingError:  # the seed has no score, and the first seed's model still stands
            return
        recommender = Recommender.load(trained / "model")
    rows = Parts.load(split).targets(recommender.task, recommender.allow_seen)
    judge = protocol(recommender, rows, rules_of(split, k))
    table = tallies({metric: judge.estimates()[metric]}, judge.user_ids, recommender.model.seed)
    table.to_parquet(out / TALLIES, index=False)
