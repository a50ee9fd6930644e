"""Train one model again with another seed, and keep only its test score.

The scores of a few seeds show how much of a small lead is the luck of training.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recolab.errors import TrainingError
from recolab.evaluation.per_user import per_user_table
from recolab.models.config import Config
from recolab.models.hybrid import HybridConfig
from recolab.pipeline.steps.evaluate import PER_USER
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import protocol_of, train
from recolab.ranking.trained import TrainedModel
from recolab.training.answers import estimates, evaluation_of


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
        recommender = TrainedModel.load(trained / "model")
    rows = Parts.load(split).targets(recommender.task, recommender.allow_seen)
    evaluation = evaluation_of(rows, protocol_of(split, recommender.task, metric, k))
    estimate = estimates(recommender, evaluation)[metric]
    table = per_user_table({metric: estimate}, evaluation.user_ids, recommender.model.seed)
    table.to_parquet(out / PER_USER, index=False)
