"""MLflow records absolute paths, so a project that is moved or copied has them written anew."""

import sqlite3
from contextlib import closing
from pathlib import Path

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


def relocate(database: Path, artifacts: str, tag: str) -> None:
    """Only experiments that have a run with this tag: the rest of the store is the user's own."""
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        for (old,) in connection.execute(OWN_FOLDERS, {"tag": tag, "new": artifacts}).fetchall():
            for table, column in PATHS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": artifacts},
                )
