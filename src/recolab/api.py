"""`load` and `compare`: the two calls of the Python interface that may reach for a heavy tool."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recolab.data.options import DataOptions
from recolab.data.reading import Source
from recolab.recommender import Recommender
from recolab.tracking.folders import model_folder
from recolab.vocabulary import Task

if TYPE_CHECKING:
    from recolab.pipeline.result import Result


def load(model: str | Path) -> Recommender:
    """Open a saved folder, or an MLflow model such as `models:/NAME@champion`."""
    with model_folder(model) as folder:
        return Recommender.load(folder)


def compare(
    source: Source = "demo",
    models: Sequence[str] | None = None,
    task: Task | None = None,
    **options: Any,
) -> "Result":
    """Run the Prefect flow. `options` are the keys of `params.yaml`, and the data options.

    A model that fails does not raise: it is in the result's `failed`.
    """
    from recolab.flows.local import compare_locally
    from recolab.pipeline.config import Experiment, merged
    from recolab.pipeline.inspection import prepare
    from recolab.pipeline.workspace import as_file, exclusive, source_options

    data = {name: options.pop(name) for name in DataOptions.model_fields if name in options}
    for name, table in (("users", data), ("items", data), ("test", options)):
        if table.get(name) is not None:
            table[name] = as_file(table[name], name)
    values = {
        "models": [models] if isinstance(models, str) else models,
        "task": task,
        **merged(options, {"data": data}),
    }
    experiment = Experiment.check(merged(source_options(source), values), "compare")
    with exclusive():
        result: Result = compare_locally(experiment, prepare(experiment))
    return result
