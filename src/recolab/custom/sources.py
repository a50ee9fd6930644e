"""Finding the source files that a user's code depends on, so that an edit changes a cache key."""

import ast
import site
import sys
import sysconfig
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

INSTALLED = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))


def files_behind(*files: Path) -> set[Path]:
    """Return these files, and those of every module or package of the user's that they import."""
    return {*files, *chain(*packages_behind(*files).values())}


def packages_behind(*files: Path) -> dict[str, list[Path]]:
    """Return the user's top-level modules and packages that these files lead to, by name.

    Installed libraries are left out. A package that is installed for editing is the user's.
    """
    found: dict[str, list[Path]] = {}
    pending, folders = list(files), [str(file.parent) for file in files[:1]]
    while pending:
        for name in _imported_packages(pending.pop()) - {
            "recolab",
            *sys.stdlib_module_names,
            *found,
        }:
            found[name] = package_files(name, folders, even_if_installed=False)
            pending += found[name]
    return {name: own for name, own in found.items() if own}


def package_files(name: str, folders: list[str], even_if_installed: bool) -> list[Path]:
    """Return the source files of a top-level module or package, without importing it."""
    spec = PathFinder.find_spec(name, [*folders, *sys.path])
    with suppress(ValueError):  # a module with no spec, such as __main__
        spec = spec or find_spec(name)
    if spec is None:
        return []
    roots = [Path(root) for root in spec.submodule_search_locations or [spec.origin or ""]]
    roots = [r for r in roots if even_if_installed or not any(map(r.is_relative_to, INSTALLED))]
    return [f for r in roots for f in (r, *r.rglob("*.py")) if f.suffix == ".py" and f.is_file()]


def _imported_packages(file: Path) -> set[str]:
    names = []
    with suppress(SyntaxError):  # which running the file reports
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.append(str(node.module))
    return {name.partition(".")[0] for name in names}
