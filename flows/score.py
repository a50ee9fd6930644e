"""The flow `score`: every user's list in one file."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from recolab.evaluation.metric_names import DEFAULT_K
from recolab.files import content_hash
from recolab.models import registry
from recolab.pipeline.step import Step
from recolab.pipeline.steps.download import Source
from recolab.pipeline.workspace import exclusive, placed_in
from recolab.production import batch
from recolab.recommender import Recommender
from recolab.tracking.folders import model_folder

from .parameters import redacting_flow
from .runners import Runner, runner
from .tasks import announce, explain_errors


@redacting_flow
def score(
    model: str, out: Path, k: int = DEFAULT_K, dask: str | None = None, storage: str | None = None
) -> None:
    """Write every user's best k items to a .parquet or .csv file."""
    explain_errors()
    batch.check(out := out.expanduser(), k)
    with exclusive(), model_folder(model) as saved:
        recommender = Recommender.load(saved)
        with runner(dask, storage) as steps:
            shards = (
                _on_dask(steps, saved, recommender, k) if dask else batch.every_list(recommender, k)
            )
            announce(batch.write_lists(out, recommender, shards))


def _on_dask(
    steps: Runner, saved: Path, recommender: Recommender, k: int
) -> Iterator[pd.DataFrame]:
    with TemporaryDirectory() as scratch:
        place, source = placed_in(Path(scratch)), Source("model", str(saved), content_hash(saved))
        (model := Step("model", batch.copy_model, {"model": source}, place)).run()
        code = registry.modules(recommender.name, recommender.model.config)
        shards = [
            Step(
                "score",
                batch.score_shard,
                {"model": model, "k": k, "users": users},
                place,
                code,
                str(number),
            )
            for number, users in enumerate(batch.shards(recommender, k), start=1)
        ]
        steps.start(shards)
        for shard in shards:
            steps.finish(shard)
            yield pd.read_parquet(shard.folder / "lists.parquet")
