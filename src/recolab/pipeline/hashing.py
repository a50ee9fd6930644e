"""The hashes behind the cache: of a step's arguments, of its code, and of the files it wrote."""

import ast
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from recolab.custom.sources import package_digest
from recolab.files import content_hash, new_folder, read_json, write_json

CHECKSUMS = ".checksums.json"
PACKAGE = Path(__file__).parents[1]
# Libraries whose releases can change a result.
LIBRARIES = ("numpy", "pandas", "numba", "keras", "tensorflow", "great-expectations", "optuna")


@contextmanager
def checksummed_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` on success, with a checksum of each file."""
    with new_folder(target) as draft:
        yield draft
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        checksums = {file.relative_to(draft).as_posix(): content_hash(file) for file in files}
        write_json(draft / CHECKSUMS, checksums)


def digest(*facts: Any, default: Callable[[Any], Any] = str) -> str:
    """Hash the facts as JSON. `default` converts the values that JSON cannot hold."""
    return sha256(json.dumps(facts, sort_keys=True, default=default).encode()).hexdigest()[:32]


def digest_of(folder: Path, subfolder: str) -> str:
    """Hash a subfolder's content, using the checksums that were written with it."""
    checksums = read_json(folder / CHECKSUMS).items()
    return digest([pair for pair in checksums if pair[0].startswith(f"{subfolder}/")])


def is_intact(folder: Path) -> bool:
    """Say whether every file that the folder was written with is still there, and unchanged.

    Files that came later do not count, since under DVC one step's folder holds those of others.
    """
    try:
        checksums = dict(read_json(folder / CHECKSUMS))
        return bool(checksums) and all(
            content_hash(folder / name) == checksum for name, checksum in checksums.items()
        )
    except (OSError, ValueError, TypeError):
        return False


def code_hash(*modules: str) -> str:
    """Hash the modules, the files of recolab that they import, and the libraries' versions."""
    # A plug-in's source is read each time, since a user may edit it while Python runs.
    plugins = sorted({module.partition(".")[0] for module in modules} - {"recolab"})
    return digest(_own_hash(*modules), *map(package_digest, plugins))


@cache
def _own_hash(*modules: str) -> str:
    hasher = sha256(_library_versions().encode())
    for file in sorted(source_files(*modules)):
        hasher.update(file.read_bytes())
    return hasher.hexdigest()


def source_files(*modules: str) -> set[Path]:
    """Return these modules' files, and every file of recolab that they import."""
    files: set[Path] = set()
    pending = list(modules)
    while pending:
        package, *parts = pending.pop().split(".")
        file = PACKAGE.joinpath(*parts).with_suffix(".py")
        if package == "recolab" and file.is_file() and file not in files:
            files.add(file)
            pending += _imports(file)
    return files


@cache
def _imports(file: Path) -> list[str]:
    names = []
    tree = ast.parse(file.read_bytes())
    # What is imported only for type annotations never runs.
    tree.body = [node for node in tree.body if not _is_for_types(node)]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):  # each name may be a module
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return names


def _is_for_types(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


@cache
def _library_versions() -> str:
    return " ".join(map(version, LIBRARIES))
