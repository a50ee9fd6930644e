"""Write a user's own DVC project."""

import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from recolab.custom.functions import Function
from recolab.errors import InputError, RecolabError
from recolab.files import new_folder, read_json, write_json, write_text
from recolab.ingest import origins
from recolab.ingest.formats.parts import files_of
from recolab.ingest.sources import source_stem
from recolab.models import registry
from recolab.pipeline.config import Experiment
from recolab.pipeline.dvc_file import DVC_FILE, render, stages_for
from recolab.pipeline.plan import Plan
from recolab.pipeline.steps.download import Source, own_source
from recolab.types import TASKS

LOG, TABLES = "data", "tables"
TEMPLATES = ("README.md", "params.yaml", "prefect.toml", ".gitignore")
DATA_NAMES = (LOG, f"{LOG}.dvc", TABLES, f"{TABLES}.dvc")
SNAPSHOT = "snapshot.json"  # where the copies in data/ and tables/ were taken from
DVC = (sys.executable, "-m", "dvc")
RESERVED = (*TEMPLATES, DVC_FILE.name, SNAPSHOT, ".dvc", *DATA_NAMES, "build", "reports")


def check_new_folder(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a new folder for the project.")
    if taken := [name for name in RESERVED if (folder / name).exists()]:
        raise InputError(f"{folder} has its own {', '.join(taken)}. Name a new folder.")
    if not shutil.which("git"):
        raise InputError("A DVC project needs git. Install it, and run this again.")


def write_project(folder: Path, plan: Plan) -> None:
    """Write a project that makes the same comparison as `plan`, on a copy of the data."""
    sides, fetched, places = plan.side_files, plan.fetched, {}
    for role, source in {origins.LOG: plan.source, **sides}.items():
        is_folder = role in fetched and Path(source.path).is_dir()
        _copy(source, folder / _place(role) / (source.name if is_folder else ""))
        if role not in fetched:  # a URL stays in params.yaml, for the deployments
            places[role] = _place(role)
    if fetched:
        write_json(folder / SNAPSHOT, _origins(plan.experiment))
    moved = {given: _copy_function(given, folder) for given in plan.experiment.functions}
    if table := plan.experiment.table_of_lists:
        _copy(source := own_source(table), folder / TABLES / "incumbent")
        moved[table] = f"{TABLES}/incumbent" + (f"/{source.name}" if Path(table).is_file() else "")

    pinned = [LOG, TABLES] if sides or table else [LOG]
    facts = _facts(plan, places, moved)
    for name in TEMPLATES:
        write_text(folder / name, render(name, **facts))
    write_text(folder / DVC_FILE, stages_for(facts["models"], pinned))

    _run(folder, "git", "init", "--quiet")
    _run(folder, *DVC, "init", "--quiet")
    write_text(folder / ".dvc/config", "[core]\n    analytics = false\n    check_update = false\n")
    _run(folder, *DVC, "add", "--quiet", *pinned)


def snapshots(experiment: Experiment) -> dict[str, Path]:
    """Return the project's copies of data that lives elsewhere, if they are of those sources."""
    recorded = read_json(Path(SNAPSHOT)) if Path(SNAPSHOT).exists() else {}
    if experiment.origins and recorded != _origins(experiment):
        raise InputError(
            "This project has no copy of what the URLs and queries in params.yaml give. "
            "Run `recolab snapshot`, and then `dvc repro` again."
        )
    return {role: Path(_place(role)) for role in experiment.origins}


def take_snapshots(experiment: Experiment) -> list[str]:
    """Fetch the project's data again, have DVC version it, and return the folders that it is in."""
    if not experiment.origins:
        raise InputError("params.yaml names no URL, so there is nothing to fetch.")
    recorded = read_json(Path(SNAPSHOT)) if Path(SNAPSHOT).exists() else {}
    folders = {role: Path(_place(role)) for role in experiment.origins}
    if own := [
        folder for role, folder in folders.items() if folder.exists() and role not in recorded
    ]:
        raise InputError(f"{own[0]} holds your own files, which would be replaced. Move it away.")
    with ExitStack() as drafts:  # so that one failure leaves all the old copies
        for role, origin in experiment.origins.items():
            origin.fetch(drafts.enter_context(new_folder(folders[role])))
    write_json(Path(SNAPSHOT), _origins(experiment))
    pinned = sorted({folder.parts[0] for folder in folders.values()})
    _run(Path(), *DVC, "add", "--quiet", *pinned)
    return pinned


def _place(role: str) -> str:
    return LOG if role == origins.LOG else f"{TABLES}/{role}"


def _origins(experiment: Experiment) -> dict[str, Any]:
    return {"recolab_format": 1} | {role: asdict(own) for role, own in experiment.origins.items()}


def _facts(plan: Plan, places: dict[str, str], moved: dict[str, str]) -> dict[str, Any]:
    """Return the templates' values. `moved` has the new path of each function and table."""
    experiment = plan.experiment
    names = {name: moved[given] for given, name in experiment.own_entries.items()}
    incumbent = experiment.incumbent_name
    entries = [e for e in plan.entries if e.model not in plan.own or e.model != incumbent]
    options = experiment.data.model_dump(mode="json", exclude_defaults=True)
    tasks = [task for task in TASKS if task != "click" or task in plan.tasks]
    return {
        "name": source_stem(Path(plan.source.path)),
        "options": options | {role: places[role] for role in ("users", "items") if role in places},
        "dataset": places.get(origins.LOG, experiment.dataset),
        "test": places.get("test", experiment.test),
        "experiment": experiment,
        "models": {t: [names.get(e.model, e.model) for e in entries if e.task == t] for t in tasks},
        "incumbent": moved.get(experiment.incumbent or "", experiment.incumbent),
        "metric": moved.get(experiment.metric or "", experiment.metric),
        "skipped": plan.lineup.skipped,
        "every_model": registry.usable(),
    }


def _copy(source: Source, folder: Path) -> None:
    for name, file in files_of(Path(source.path)).items():
        copy = folder / name.lstrip("._~$")  # such a prefix would hide it in a folder
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _copy_function(reference: str, folder: Path) -> str:
    """Copy a function's file, with the neighbours that it imports, and return its new reference."""
    function = Function.of(reference)
    assert function.file
    home = function.file.parent
    for file in (file for file in function.script.files if file.is_relative_to(home)):
        if (copy := folder / file.relative_to(home)).exists():
            if copy.read_bytes() != file.read_bytes():
                raise InputError(f"{copy} differs from {file}. Rename one of them.")
        else:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return str(function)


def _run(folder: Path, *command: str) -> None:
    if subprocess.run(command, cwd=folder, check=False).returncode:
        raise RecolabError(f"`{' '.join(command)}` failed in {folder}, for the reason above.")
