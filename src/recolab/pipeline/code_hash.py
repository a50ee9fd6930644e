"""A hash of the code that a step runs, so that a change reruns what it affects and no more."""

import ast
import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# Libraries whose releases can change a result.
LIBRARIES = ("numpy", "pandas", "numba", "keras", "tensorflow", "great-expectations", "optuna")
# Every file reader is reached through one of these. Models import them too, for `fit` and
# `extend`, but a step runs them only if it is given a user's file, and then it names them.
READERS = ("recolab.ingest.reading", "recolab.ingest.attributes")


@cache
def code_hash(*modules: str) -> str:
    digest = hashlib.sha256(_library_versions().encode())
    for file in sorted(source_files(*modules)):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def source_files(*modules: str) -> set[Path]:
    """These modules' files, and every file of recolab that they import, but for READERS."""
    files: set[Path] = set()
    pending = list(modules)
    while pending:
        package, *parts = pending.pop().split(".")
        file = PACKAGE.joinpath(*parts).with_suffix(".py")
        if package == "recolab" and file.is_file() and file not in files:
            files.add(file)
            pending += (name for name in _imports(file) if name not in READERS)
    return files


@cache
def _imports(file: Path) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom):  # each name may be a module
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return names


@cache
def _library_versions() -> str:
    return " ".join(map(version, LIBRARIES))
