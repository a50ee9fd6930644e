"""A hash of the code that a step runs, so that a change reruns what it affects and no more."""

import ast
import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from recolab.custom.sources import files_behind, package_files

PACKAGE = Path(__file__).parents[1]
# Libraries whose releases can change a result.
LIBRARIES = ("numpy", "pandas", "numba", "keras", "tensorflow", "great-expectations", "optuna")


def code_hash(*modules: str) -> str:
    """A plug-in's source is read each time, since a user may edit it while Python runs."""
    digest = hashlib.sha256(_own_hash(*modules).encode())
    for package in sorted({module.partition(".")[0] for module in modules} - {"recolab"}):
        files = files_behind(*package_files(package, [], even_if_installed=True))
        digest.update(b"".join(sorted(file.read_bytes() for file in files)))
    return digest.hexdigest()


@cache
def _own_hash(*modules: str) -> str:
    digest = hashlib.sha256(_library_versions().encode())
    for file in sorted(source_files(*modules)):
        digest.update(file.read_bytes())
    return digest.hexdigest()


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
