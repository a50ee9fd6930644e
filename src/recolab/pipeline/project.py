"""Writing a user's own DVC project."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from recolab.errors import InputError, RecolabError
from recolab.files import write_text
from recolab.ingest.formats.parts import files_of
from recolab.ingest.sources import source_stem
from recolab.models import registry
from recolab.pipeline.dvc_file import DVC_FILE, stages_for
from recolab.pipeline.plan import Plan, side_files
from recolab.pipeline.steps.download import Source
from recolab.pipeline.templates import render
from recolab.types import TASKS

LOG, TABLES = "data", "tables"
TEMPLATES = ("README.md", "params.yaml", "prefect.toml", ".gitignore")
RESERVED = (
    *TEMPLATES,
    DVC_FILE.name,
    ".dvc",
    LOG,
    f"{LOG}.dvc",
    TABLES,
    f"{TABLES}.dvc",
    "build",
    "reports",
)


def check_room(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a new folder for the project.")
    if taken := [name for name in RESERVED if (folder / name).exists()]:
        raise InputError(f"{folder} has its own {', '.join(taken)}. Name a new folder.")
    if not shutil.which("git"):
        raise InputError("A DVC project needs git. Install it, and run this again.")


def write_project(folder: Path, plan: Plan) -> None:
    """A project that makes the same comparison as `plan`, on its own copy of the data."""
    sides = {role: source for role, source in side_files(plan.experiment).items() if source}
    places = {role: f"{TABLES}/{role}" for role in sides}
    _copy(plan.source, folder / LOG)
    for role, source in sides.items():
        _copy(source, folder / places[role])

    pinned = [LOG, TABLES] if sides else [LOG]
    facts = _facts(plan, places)
    for name in TEMPLATES:
        write_text(folder / name, render(name, **facts))
    write_text(folder / DVC_FILE, stages_for(facts["models"], pinned))

    dvc = (sys.executable, "-m", "dvc")
    _run(folder, "git", "init", "--quiet")
    _run(folder, *dvc, "init", "--quiet")
    write_text(folder / ".dvc/config", "[core]\n    analytics = false\n    check_update = false\n")
    _run(folder, *dvc, "add", "--quiet", *pinned)


def _facts(plan: Plan, places: dict[str, str]) -> dict[str, Any]:
    experiment = plan.experiment
    options = experiment.data.model_dump(mode="json", exclude_defaults=True)
    tasks = [task for task in TASKS if task != "click" or task in plan.tasks]
    return {
        "name": source_stem(Path(plan.source.path)),
        "options": options | {role: place for role, place in places.items() if role != "test"},
        "test": places.get("test"),
        "experiment": experiment,
        "models": {task: [e.model for e in plan.entries if e.task == task] for task in tasks},
        "skipped": plan.skipped,
        "every_model": registry.MODELS,
    }


def _copy(source: Source, folder: Path) -> None:
    for name, file in files_of(Path(source.path)).items():
        copy = folder / name.lstrip("._~$")  # which, in a folder, would hide it
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _run(folder: Path, *command: str) -> None:
    if subprocess.run(command, cwd=folder, check=False).returncode:
        raise RecolabError(f"`{' '.join(command)}` failed in {folder}, for the reason above.")
