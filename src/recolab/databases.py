"""Creating the SQLite databases of Prefect and MLflow.

Each tool takes seconds to create one, by running every migration that it has ever had. So an empty
database of each version is kept in the user's cache, and a new project gets a copy.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from filelock import FileLock

from recolab.environment import user_cache
from recolab.files import replacing

PREFECT_DIALECT = "sqlite+aiosqlite"
PREFECT_DATABASE = "RECOLAB_PREFECT_DATABASE"  # the variable that asks a server to create its own


def sqlite_url(database: Path, dialect: str = "sqlite") -> str:
    return f"{dialect}:///" + quote(database.as_posix(), safe="/: ")


def provide_database(database: Path, tool: str, create: Callable[[Path], None]) -> None:
    """Make sure that this tool's database exists. If it does already, nothing is written."""
    if _exists(database):
        return
    database.parent.mkdir(exist_ok=True)
    template = user_cache() / "databases" / f"{tool}-{version(tool)}.db"
    with FileLock(f"{database}.lock"):
        if _exists(database):
            return
        if _is_whole(template):
            copy_database(template, database)
            return
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            create(empty := Path(scratch, "empty.db"))
            copy_database(empty, database)
            # A cache that cannot be written costs only time.
            with suppress(OSError, sqlite3.Error), replacing(template) as draft:
                copy_database(empty, draft)


def _exists(database: Path) -> bool:
    return database.is_file() and database.stat().st_size > 0


def _is_whole(template: Path) -> bool:
    with suppress(OSError, sqlite3.Error):
        if _exists(template):
            with closing(sqlite3.connect(template)) as connection:
                return bool(connection.execute("PRAGMA quick_check").fetchone() == ("ok",))
    return False


def copy_database(source: Path, target: Path) -> None:
    """Copy a database in one transaction, so that no other process sees half of the copy."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
