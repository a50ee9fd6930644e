"""`recolab init`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recolab.cli.options import AllowSeen, TaskOption, Test, experiment_of, with_data_options
from recolab.errors import InputError
from recolab.terminal import printable


@with_data_options
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The project's folder.")],
    data: Annotated[str, Option(help="Your log: a file, a folder or a quoted pattern of parts.")],
    task: TaskOption = None,
    test: Test = None,
    allow_seen: AllowSeen = None,
    **data_options: Any,
) -> None:
    """Write a DVC project around a copy of your data, in which `dvc repro` runs at once."""
    from recolab.data.named import NAMED
    from recolab.pipeline.inspection import checked_plan
    from recolab.pipeline.project import check_room, write_project

    if data in NAMED:
        raise InputError(f"--data takes your own file. For {data}, use `recolab run {data}`.")
    check_room(folder := folder.expanduser())
    experiment = experiment_of(
        [data], None, data_options, task=task, test=test, allow_seen=allow_seen
    )
    write_project(folder, checked_plan(experiment)[0])

    commands = [f"cd {shlex.quote(str(folder))}", "dvc repro"]
    if "UV" in os.environ:  # outside recolab's checkout, `uv run` would not find it
        commands.insert(0, f"source {shlex.quote(str(Path(sys.executable).with_name('activate')))}")
    lines = [f"\nWrote {folder}. Its README.md says how to add data and share it. Next:", *commands]
    print(printable("\n  ".join(lines)))
