"""`recolab run`."""

from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml
from typer import Option

from recolab.cli.options import (
    AllowSeen,
    Config,
    Data,
    TaskOption,
    Test,
    experiment_of,
    with_data_options,
)
from recolab.errors import InputError
from recolab.vocabulary import SplitName


@with_data_options
def run(
    data: Data = None,
    task: TaskOption = None,
    models: Annotated[str | None, Option(help="Names with commas between them, or all.")] = None,
    split: Annotated[SplitName | None, Option(help="How rows are held out.")] = None,
    test: Test = None,
    test_fraction: Annotated[float | None, Option(help="The share held out; 0.1.")] = None,
    allow_seen: AllowSeen = None,
    metric: Annotated[str | None, Option(help="What stops training and picks the model.")] = None,
    k: Annotated[int | None, Option("--k", "-k", help="The length of a list; 10.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="A model's setting, as in mf.n_factors=64.")
    ] = None,
    tune: Annotated[int | None, Option(help="Trials of settings for each model; 0.")] = None,
    repeats: Annotated[int | None, Option(help="Model seeds, on the same split; 1.")] = None,
    folds: Annotated[int | None, Option(help="With --split kfold; 5.")] = None,
    config: Config = None,
    seed: Annotated[int | None, Option(help="For the split and the models; 0.")] = None,
    out: Annotated[Path | None, Option(help="The run's folder; runs/DATA.")] = None,
    **data_options: Any,
) -> None:
    """Validate, split, train and compare. With no DATA, on the simulated demo."""
    from recolab.pipeline.config import merged
    from recolab.pipeline.inspection import prepare

    experiment = experiment_of(
        data,
        config,
        data_options,
        task=task,
        models=models and [name.strip().lower() for name in models.split(",") if name.strip()],
        settings=reduce(merged, map(_setting, settings or []), dict[str, Any]()),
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
    )
    said = prepare(experiment)

    from recolab.flows.local import run_locally

    result = run_locally(experiment, said)
    print(f"\n{result}")
    if result.failed:
        raise typer.Exit(1)


def _setting(assignment: str) -> dict[str, Any]:
    """mf.n_factors=64 as {"mf": {"n_factors": 64}}."""
    path, _, text = assignment.partition("=")
    problem = InputError(
        f"--set {assignment}: write it as in mf.n_factors=64 or neumf.layers=64,32."
    )
    if "." not in path or not text:
        raise problem
    try:
        value = yaml.safe_load(f"[{text}]" if "," in text and "[" not in text else text)
    except yaml.YAMLError:
        raise problem from None
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    return dict(value)
