"""`recolab init` and `recolab upgrade`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recolab.cli.options import (
    AllowSeen,
    Incumbent,
    Metric,
    Models,
    TaskOption,
    Test,
    experiment_of,
    model_names,
    with_data_options,
)
from recolab.errors import InputError
from recolab.terminal import printable


@with_data_options
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The project's folder.")],
    data: Annotated[str, Option(help="Your log: a file, a folder or a quoted pattern of parts.")],
    task: TaskOption = None,
    models: Models = None,
    incumbent: Incumbent = None,
    metric: Metric = None,
    test: Test = None,
    allow_seen: AllowSeen = None,
    **data_options: Any,
) -> None:
    """Write a DVC project around a copy of your data, in which `dvc repro` runs at once."""
    from recolab.ingest.named import NAMED
    from recolab.pipeline.inspection import inspected, introduction
    from recolab.pipeline.project import check_room, write_project

    if data in NAMED:
        raise InputError(f"--data takes your own file. For {data}, use `recolab run {data}`.")
    check_room(folder := folder.expanduser())
    experiment = experiment_of(
        [data],
        None,
        data_options,
        task=task,
        models=model_names(models),
        incumbent=incumbent,
        metric=metric,
        test=test,
        allow_seen=allow_seen,
    )
    plan, verdict = inspected(experiment)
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


def upgrade() -> None:
    """Bring this folder's dvc.yaml up to date with recolab, and with the tasks in params.yaml."""
    from recolab.pipeline import dvc_file

    print(*dvc_file.upgrade(), sep="\n")
