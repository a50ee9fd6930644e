"""Copies of data that lives elsewhere. A step reads only the copy, which has a hash like any file.

A run keeps its copies, and so does a DVC project. Their results then outlast a change to a table.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from recolab.files import PARTIAL, new_folder
from recolab.ingest.origins import LOG, Origin
from recolab.pipeline.config import Experiment
from recolab.pipeline.steps.download import Source, download, own_source
from recolab.pipeline.workspace import workspace

IN_A_RUN = "snapshot"
Snapshots = Mapping[str, Path]  # by role, the folder of a copy that has been taken


def source_of(experiment: Experiment, role: str = LOG, taken: Snapshots | None = None) -> Source:
    """Return one of the experiment's files. A URL is fetched now, unless its copy is `taken`."""
    if (origin := experiment.origins.get(role)) is None:
        place = str(experiment.places[role])
        return download(place) if role == LOG else own_source(place)
    return own_source(taken[role] / origin.name) if taken else _fetched(origin)


def of_a_run(experiment: Experiment, out: Path) -> dict[str, Path]:
    return {role: out / IN_A_RUN / role for role in experiment.origins}


def _fetched(origin: Origin) -> Source:
    (cache := workspace() / "snapshots").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=cache, prefix=f"{PARTIAL}{os.getpid()}-") as scratch:
        fresh = own_source(origin.fetch(Path(scratch)))
        copy = cache / f"{origin.name}-{fresh.digest}" / origin.name
        with new_folder(copy.parent) as draft:
            shutil.move(fresh.path, draft)
    return Source(fresh.name, str(copy), fresh.digest)
