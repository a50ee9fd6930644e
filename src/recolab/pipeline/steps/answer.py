"""Answer the test requests with a saved model, and keep what the report shows of it."""

from pathlib import Path

import pandas as pd

from recolab.data.parsing.features import flat
from recolab.evaluation.protocol import Protocol
from recolab.files import write_json
from recolab.pipeline.steps.split import Parts
from recolab.ranking.lists import top_lists
from recolab.ranking.request import Request
from recolab.ranking.trained import TrainedModel
from recolab.training.answers import answers, evaluation_of
from recolab.training.cost import list_milliseconds
from recolab.training.diagnostics import item_map, rating_matrix

ANSWERS, ABLATION, COST = "answers", "without_features", "cost.json"
EXAMPLE_USERS = 3
EXAMPLE_LENGTH = 5


def answer(out: Path, parts: Parts, protocol: Protocol) -> None:
    """The model is loaded from its folder, so that what is scored is what would be served."""
    rows = parts.targets(protocol.task, protocol.allow_seen)
    evaluation, trained = evaluation_of(rows, protocol), TrainedModel.load(out / "model")
    write_answers(out, answers(trained, evaluation), len(trained.items), trained.model.seed)
    if (out / ABLATION).exists():
        ablation = TrainedModel.load(out / ABLATION / "model")
        write_table(answers(ablation, evaluation), out / f"{ABLATION}.parquet")
    size = sum(file.stat().st_size for file in (out / "model").iterdir())
    cost = {"list_milliseconds": list_milliseconds(trained), "model_megabytes": size / 1e6}
    write_json(out / COST, cost)

    # These are made while the model is loaded, so that the report needs no TensorFlow.
    if (with_past := rows["user"].isin(parts.train["user"])).any():
        rows = rows[with_past]
    asking = rows.drop_duplicates("user")[["user", *protocol.context]]
    asking = asking.sample(min(EXAMPLE_USERS, len(asking)), random_state=protocol.seed)
    candidates = parts.test["item"] if protocol.new_items else None
    queries, _ = Request(asking["user"], context=asking, candidates=candidates).queries(trained)
    lists = top_lists(trained.scorer, queries, EXAMPLE_LENGTH)
    write_table(trained.table(asking[["user"]], lists), out / "examples.parquet")
    if (points := item_map(trained)) is not None:
        points.to_parquet(out / "item_map.parquet", index=False)
    if protocol.task == "rating":
        rating_matrix(trained, protocol.seed).to_parquet(out / "matrix.parquet", index=False)


def write_answers(out: Path, table: pd.DataFrame, n_items: int, seed: int, **counts: float) -> None:
    """Write all that `evaluate` needs, whether a model, a function or a table answered."""
    write_table(table, out / f"{ANSWERS}.parquet")
    write_json(out / f"{ANSWERS}.json", {"n_items": n_items, "seed": seed, "counts": counts})


def write_table(table: pd.DataFrame, path: Path, index: bool = True) -> None:
    """An items' table may add text ids to a log's numbers, and Parquet takes one type."""
    table.assign(item=flat(table["item"])).to_parquet(path, index=index)
