"""The flow `score` writes every user's list to one file."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from recolab.data.rules import Rules
from recolab.files import content_hash
from recolab.metrics.registry import DEFAULT_K
from recolab.models import registry
from recolab.pipeline.step import Step
from recolab.pipeline.steps.download import Source
from recolab.pipeline.workspace import exclusive, placed_in
from recolab.production import batch
from recolab.recommender import Recommender
from recolab.tracking.folders import model_folder

from .graph import open_graph
from .parameters import redacting_flow
from .progress import announce, explain_errors


@redacting_flow
def score(
    model: str,
    out: Path,
    k: int = DEFAULT_K,
    dask: str | None = None,
    storage: str | None = None,
    items: Path | None = None,
    filter: list[str] | None = None,
    max_per: list[str] | None = None,
    exclude: list[str] | None = None,
    explain: bool = False,
) -> None:
    """Write every user's best k items to a .parquet or .csv file.

    Args:
        model: A saved model's folder, or a URI such as models:/NAME@champion.
        out: The file to write.
        k: The length of a list.
        dask: To work on Dask: local, or a scheduler's address.
        storage: A URL through which Dask's workers exchange files.
        items: The items' table as it is now.
        filter: Conditions that a listed item must meet, such as in_stock=1.
        max_per: The most items of one kind in a list, as in brand=2.
        exclude: Item ids that are never listed.
        explain: Whether to say why each item is listed.
    """
    explain_errors()
    batch.check(out := out.expanduser(), k)
    rules = Rules.of(filter, max_per, exclude or ())
    with exclusive(), model_folder(model) as saved:
        recommender = batch.prepared(Recommender.load(saved), items, rules)
        shards = (
            _on_dask(recommender, k, explain, dask, storage)
            if dask or storage
            else batch.every_list(recommender, k, explain)
        )
        announce(batch.write_lists(out, recommender, shards, explain))


def _on_dask(
    recommender: Recommender, k: int, explain: bool, dask: str | None, storage: str | None
) -> Iterator[pd.DataFrame]:
    with TemporaryDirectory() as scratch, open_graph() as graph:
        recommender.save(saved := Path(scratch, "model"))  # with its rules and its catalogue
        place, source = placed_in(Path(scratch)), Source("model", str(saved), content_hash(saved))
        model = Step("model/copy", batch.copy_model, {"model": source}, place)
        graph.run([model])
        code = registry.modules(recommender.name, recommender.model.config)
        shards = []
        for number, users in enumerate(batch.shards(recommender, k), start=1):
            arguments = {"model": model, "k": k, "explain": explain, "users": users}
            shards.append(Step("score", batch.score_shard, arguments, place, code, str(number)))
        with graph.on_dask(dask, storage):
            graph.start(shards)
            for shard in shards:
                graph.run([shard])
                yield pd.read_parquet(shard.folder / "lists.parquet")
