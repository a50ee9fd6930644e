"""Score one saved model on the test rows, once."""

from pathlib import Path

from recolab.data.splits import targets
from recolab.evaluation.exhibits import item_map, rating_matrix
from recolab.evaluation.protocols import protocol
from recolab.files import read_json, write_json
from recolab.pipeline.steps.split import Parts
from recolab.recommender import Recommender

EXAMPLE_USERS = 3
EXAMPLE_LENGTH = 5


def evaluate(out: Path, split: Path, trained: Path, k: int, seed: int) -> None:
    parts, recommender = Parts.load(split), Recommender.load(trained / "model")
    rows = targets(parts.test, parts.known, recommender.allow_seen)
    judgement = protocol(recommender, rows, k).judge()
    metrics = {name: estimate.value for name, estimate in judgement.estimates.items()}
    metrics |= judgement.figures
    for name, estimate in judgement.estimates.items():
        metrics[f"{name}_low"], metrics[f"{name}_high"] = estimate.interval(seed)
    for name, value in read_json(trained / "training.json")["validation"].items():
        metrics[f"validation_{name}"] = value
    write_json(out / "metrics.json", metrics)
    judgement.predictions.to_parquet(out / "predictions.parquet", index=False)

    # Made while the model is loaded, so that the report needs no TensorFlow. Drawn by lot.
    users = rows["user"][rows["user"].isin(parts.train["user"])].drop_duplicates()
    users = users.sample(min(EXAMPLE_USERS, len(users)), random_state=seed)
    recommender.recommend(users, EXAMPLE_LENGTH).to_parquet(out / "examples.parquet", index=False)
    if (points := item_map(recommender)) is not None:
        points.to_parquet(out / "item_map.parquet", index=False)
    if recommender.task == "rating":
        rating_matrix(recommender, seed).to_parquet(out / "matrix.parquet", index=False)
