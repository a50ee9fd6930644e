"""The commands that run a comparison or set one up: `run`, `init`, `snapshot` and so on."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from recolab.cli.options import (
    AllowSeen,
    Config,
    Dask,
    Data,
    Incumbent,
    Metric,
    Models,
    ScenarioOption,
    Settings,
    Storage,
    TaskOption,
    Test,
    experiment_of,
    with_data_options,
)
from recolab.errors import InputError
from recolab.terminal import printable
from recolab.types import SplitName


@with_data_options
def run(
    data: Data = None,
    task: TaskOption = None,
    models: Models = None,
    incumbent: Incumbent = None,
    scenario: ScenarioOption = None,
    split: Annotated[
        SplitName | None, Option(help="How rows are held out (default: time, with dates).")
    ] = None,
    cutoff: Annotated[
        str | None, Option(help="The first instant of the test window, as in 2024-05-31.")
    ] = None,
    horizon: Annotated[str | None, Option(help="The length of a window, as in 14d.")] = None,
    windows: Annotated[int | None, Option(help="Validation windows before the test.")] = None,
    test: Test = None,
    test_fraction: Annotated[
        float | None, Option(help="The share held out (default: 0.1).")
    ] = None,
    allow_seen: AllowSeen = None,
    metric: Metric = None,
    k: Annotated[int | None, Option("--k", "-k", help="List length (default: 10).")] = None,
    settings: Settings = None,
    tune: Annotated[int | None, Option(help="Tuning trials per model (default: 0).")] = None,
    repeats: Annotated[
        int | None, Option(help="Seeds per model, on one split (default: 1).")
    ] = None,
    folds: Annotated[int | None, Option(help="Folds of --split kfold (default: 5).")] = None,
    time_budget: Annotated[
        str | None, Option(help="How long the run may take, as in 10m. Cheap models go first.")
    ] = None,
    config: Config = None,
    seed: Annotated[int | None, Option(help="Seed of the split and models (default: 0).")] = None,
    out: Annotated[Path | None, Option(help="The run's folder (default: runs/DATA).")] = None,
    dask: Dask = None,
    storage: Storage = None,
    **data_options: Any,
) -> None:
    """Validate and split the data, then train and compare models. The default DATA is the demo."""
    flags = dict(locals())  # each flag is an argument of `experiment_of`
    from recolab.pipeline.inspection import refuse_bad_input

    refuse_bad_input(experiment := experiment_of(**flags))

    from recolab.flows.local import compare_locally

    result = compare_locally(experiment)
    print(f"\n{result}")
    if result.failed:
        raise typer.Exit(1)


@with_data_options
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The project's folder.")],
    data: Annotated[str, Option(help="Your log: a file, a folder, a quoted pattern, or a URL.")],
    task: TaskOption = None,
    models: Models = None,
    incumbent: Incumbent = None,
    scenario: ScenarioOption = None,
    metric: Metric = None,
    test: Test = None,
    allow_seen: AllowSeen = None,
    **data_options: Any,
) -> None:
    """Write a DVC project around a copy of your data, in which `dvc repro` runs at once."""
    flags = dict(locals())
    from recolab.ingest.named import NAMED
    from recolab.pipeline.inspection import inspected, introduction
    from recolab.pipeline.project import check_new_folder, write_project

    if data in NAMED:
        raise InputError(f"--data takes your own file. For {data}, use `recolab run {data}`.")
    check_new_folder(folder := folder.expanduser())
    del flags["folder"], flags["data"]
    plan, verdict = inspected(experiment_of([data], None, **flags))
    print(*introduction(plan, verdict), sep="\n", file=sys.stderr)
    for step in plan.splits(*plan.tasks):  # so that data that cannot be split gets no project
        step.run_unless_done()
    write_project(folder, plan)

    commands = [
        f"cd {shlex.quote(str(folder))}",
        'git add -A && git commit -m "Start the project"',
        "dvc repro",
    ]
    if "UV" in os.environ:  # outside recolab's checkout, `uv run` would not find it
        commands.insert(0, f"source {shlex.quote(str(Path(sys.executable).with_name('activate')))}")
    lines = [f"\nWrote {folder}. Its README.md says how to add data and share it. Next:", *commands]
    print(printable("\n  ".join(lines)))


def snapshot() -> None:
    """Fetch this project's data again from its URLs, as a new version for `dvc repro`."""
    from recolab.pipeline.config import PARAMS, Experiment, read_params
    from recolab.pipeline.project import take_snapshots

    folders = take_snapshots(Experiment.check(read_params(PARAMS), str(PARAMS)))
    print(f"Renewed {' and '.join(folders)}. Commit that, and run `dvc repro`.")


def upgrade() -> None:
    """Bring this folder's dvc.yaml up to date with recolab, and with the tasks in params.yaml."""
    from recolab.pipeline import dvc_file

    print(*dvc_file.upgrade(), sep="\n")


def stage(context: typer.Context) -> None:
    """Run one stage of dvc.yaml. The stages are imported only now, to keep `--help` fast."""
    from recolab.cli.stage import app

    app(context.args, prog_name="recolab stage")
