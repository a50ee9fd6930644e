"""`recolab run`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from recolab.cli.options import (
    AllowSeen,
    Config,
    Dask,
    Data,
    Incumbent,
    Metric,
    Models,
    Settings,
    Storage,
    TaskOption,
    Test,
    experiment_of,
    model_names,
    model_settings,
    with_data_options,
)
from recolab.types import SplitName


@with_data_options
def run(
    data: Data = None,
    task: TaskOption = None,
    models: Models = None,
    incumbent: Incumbent = None,
    split: Annotated[SplitName | None, Option(help="How rows are held out.")] = None,
    test: Test = None,
    test_fraction: Annotated[float | None, Option(help="The share held out; 0.1.")] = None,
    allow_seen: AllowSeen = None,
    metric: Metric = None,
    k: Annotated[int | None, Option("--k", "-k", help="The length of a list; 10.")] = None,
    settings: Settings = None,
    tune: Annotated[int | None, Option(help="Trials of settings for each model; 0.")] = None,
    repeats: Annotated[int | None, Option(help="Model seeds, on the same split; 1.")] = None,
    folds: Annotated[int | None, Option(help="With --split kfold; 5.")] = None,
    config: Config = None,
    seed: Annotated[int | None, Option(help="For the split and the models; 0.")] = None,
    out: Annotated[Path | None, Option(help="The run's folder; runs/DATA.")] = None,
    dask: Dask = None,
    storage: Storage = None,
    **data_options: Any,
) -> None:
    """Validate, split, train and compare. With no DATA, on the simulated demo."""
    from recolab.pipeline.inspection import refuse_bad_input

    experiment = experiment_of(
        data,
        config,
        data_options,
        task=task,
        models=model_names(models),
        incumbent=incumbent,
        settings=model_settings(settings),
        split=split,
        test=test,
        test_fraction=test_fraction,
        allow_seen=allow_seen,
        metric=metric,
        k=k,
        seed=seed,
        tune=tune,
        repeats=repeats,
        folds=folds,
        out=out,
        dask=dask,
        storage=storage,
    )
    refuse_bad_input(experiment)

    from recolab.flows.local import compare_locally

    result = compare_locally(experiment)
    print(f"\n{result}")
    if result.failed:
        raise typer.Exit(1)
