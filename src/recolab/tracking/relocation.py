"""Rewrite the absolute paths in MLflow's store after a project is moved or copied."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

from recolab.databases import copy_database, sqlite_url
from recolab.tracking import location

PATHS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
OWN_FOLDERS = """
    SELECT DISTINCT artifact_location
    FROM experiments JOIN runs USING (experiment_id) JOIN tags USING (run_uuid)
    WHERE tags.key = :tag AND artifact_location LIKE 'file:%/mlflow/artifacts'
        AND artifact_location != :new
"""


def relocate(database: Path) -> None:
    """Correct the experiments that hold recolab's runs. The rest of the store is the user's own."""
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        for old in _old_folders(connection):
            for table, column in PATHS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": location.local_artifacts()},
                )


def is_read_only(database: Path) -> bool:
    """Check the database and its folder, since SQLite writes its journal beside the file."""
    return not (os.access(database, os.W_OK) and os.access(database.parent, os.W_OK))


@contextmanager
def relocated_for_reading(scratch: Path) -> Iterator[None]:
    """Read through a corrected copy of the local store, if it has moved and cannot be written."""
    database, variables = location.local_database(), {}
    if location.is_local() and database.exists() and is_read_only(database):
        with closing(sqlite3.connect(database, timeout=20)) as connection:
            has_moved = bool(_old_folders(connection))
        if has_moved:
            copy_database(database, copy := scratch / database.name)
            relocate(copy)
            variables["MLFLOW_TRACKING_URI"] = sqlite_url(copy)
    with patch.dict(os.environ, variables):
        yield


def _old_folders(connection: sqlite3.Connection) -> list[str]:
    values = {"tag": location.KEY_TAG, "new": location.local_artifacts()}
    return [folder for (folder,) in connection.execute(OWN_FOLDERS, values)]
