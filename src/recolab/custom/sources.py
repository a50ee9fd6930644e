"""The source files that a user's code depends on, and running them as they are on disk now."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from itertools import chain
from pathlib import Path
from types import ModuleType


class Script:
    """A user's file, run as a module with an import path and with neighbours of its own.

    An ordinary import could give an older version of those, which this process already has.
    """

    def __init__(self, file: Path) -> None:
        self.file, self._path = file, [str(file.parent), *sys.path]
        loaded = getattr(sys.modules.get(file.stem), "__file__", "built in")
        is_free = file.stem not in sys.modules or Path(loaded or "").resolve() == file
        self._name = file.stem if is_free else f"recolab_{file.stem}"
        folders = set(self._path)
        self._run()
        if set(self._path) != folders:  # now the digest can cover the modules in those folders too
            self._run()

    def _run(self) -> None:
        self._packages = packages_behind([self.file], self._path)
        self.files = {self.file, *chain(*self._packages.values())}
        self.digest = digest_of(self.file.read_bytes(), self.files)
        self.module = ModuleType(self._name)
        self.module.__file__, self._modules = str(self.file), {self._name: self.module}
        with self.importable():
            exec(
                compile(self.file.read_bytes(), self.file, "exec", dont_inherit=True),
                vars(self.module),
            )

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Put the script's path and modules in place of the process's, for a while."""

        def take() -> dict[str, ModuleType]:
            own = {self._name, *self._packages}
            names = [name for name in sys.modules.copy() if name.partition(".")[0] in own]
            return {name: sys.modules.pop(name) for name in names}

        earlier, folders, settings = take(), set(self._path), (sys.path, sys.dont_write_bytecode)
        # Bytecode is checked only by the source's size and time in seconds, so it can miss an edit.
        sys.path, sys.dont_write_bytecode = self._path, True
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            if set(sys.path) != folders:  # the file added a folder, which may hold more of its code
                self._packages = packages_behind([self.file], sys.path)
            self._path, self._modules = sys.path, take()
            sys.path, sys.dont_write_bytecode = settings
            sys.modules.update(earlier)


def package_digest(name: str) -> str:
    """Hash a plug-in's package, and the other packages of the user's that it imports."""
    files = _package_files(name, sys.path, even_if_installed=True)
    return digest_of(b"", {*files, *chain(*packages_behind(files, sys.path).values())})


def digest_of(first: bytes, files: set[Path]) -> str:
    """Hash the contents and not the paths, so that a moved project keeps its cache."""
    contents = sorted(hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(first + b"".join(contents)).hexdigest()[:32]


def packages_behind(files: Sequence[Path], path: list[str]) -> dict[str, list[Path]]:
    """Return the user's top-level modules and packages that these files lead to, by name.

    Installed libraries are left out. A package that is installed for editing is the user's.
    """
    found: dict[str, list[Path]] = {}
    pending, others = list(files), {"recolab", *sys.stdlib_module_names}
    while pending:
        for name in _imported_packages(pending.pop()) - others - set(found):
            found[name] = _package_files(name, path, even_if_installed=False)
            pending += found[name]
    return {name: own for name, own in found.items() if own}


def _package_files(name: str, path: list[str], even_if_installed: bool) -> list[Path]:
    """Find a top-level module's or package's source files, without importing it."""
    specs = (f.find_spec(name, path if f is PathFinder else None) for f in sys.meta_path)
    if (spec := next(filter(None, specs), None)) is None:
        return []
    roots = [
        Path(root).resolve() for root in spec.submodule_search_locations or [spec.origin or "-"]
    ]
    roots = [root for root in roots if even_if_installed or not _is_installed(root)]
    return [f for r in roots for f in (r, *r.rglob("*.py")) if f.suffix == ".py" and f.is_file()]


def _is_installed(root: Path) -> bool:
    return (
        bool({"site-packages", "dist-packages"} & set(root.parts))
        or root.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
        or any(root.parent.glob("*.dist-info"))
    )


def _imported_packages(file: Path) -> set[str]:
    names = []
    with suppress(SyntaxError):  # which running the file reports
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.append(str(node.module))
    return {name.partition(".")[0] for name in names}
