"""Run a step on another machine. Its folders travel as archives, through any fsspec URL."""

import platform
import shutil
import tarfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from uuid import uuid4

import fsspec

from recolab.errors import InputError, RecolabError
from recolab.files import new_folder
from recolab.ingest.formats.parts import files_of, root_of
from recolab.pipeline.hashing import checksummed_folder, code_hash, digest, is_intact
from recolab.pipeline.step import Step, swapped
from recolab.pipeline.steps.download import Source
from recolab.pipeline.workspace import workspace

# A step uses every core, and a second one would delete its inputs.
_ONE_AT_A_TIME = threading.Lock()


class DamagedArchiveError(RecolabError):
    """An archive did not hold what was put into it."""


@dataclass(frozen=True)
class Exchange:
    url: str

    @classmethod
    def open(cls, storage: str | None) -> Self:
        """Open a folder for this project alone, so that several projects can share a bucket."""
        storage = storage or str(workspace() / "exchange")
        if "://" not in storage:
            storage = str(Path(storage).expanduser().resolve())
        owner = sha256(f"{platform.node()} {workspace()}".encode()).hexdigest()[:16]
        exchange = cls(f"{storage.rstrip('/')}/recolab-{owner}")
        try:
            system, root = fsspec.url_to_fs(exchange.url)
            system.makedirs(root, exist_ok=True)
            system.pipe_file(f"{root}/opened", b"")
        except Exception as error:  # each kind of storage has errors of its own
            raise InputError(f"Cannot write to --storage: {error}") from None
        for name in system.ls(root, detail=False):
            if name.endswith(".tar"):  # a stopped run left it, perhaps damaged
                with TemporaryDirectory() as scratch, suppress(DamagedArchiveError):
                    exchange.get(Path(name).stem, Path(scratch, "checked"))
        return exchange

    def has(self, key: str) -> bool:
        system, path = self._archive(key)
        return bool(system.exists(path))

    def put(self, key: str, folder: Path) -> None:
        system, path = self._archive(key)
        draft = f"{path}.{uuid4().hex}"
        with (
            system.open(draft, "wb") as file,
            tarfile.open(fileobj=file, mode="w|", dereference=True) as archive,
        ):
            archive.add(folder, ".")
        system.mv(draft, path)

    def put_source(self, source: Source) -> None:
        """Upload the files of a log or a table as they are, without parsing them."""
        if self.has((given := Input.of_source(source)).key):
            return
        with TemporaryDirectory() as scratch:
            with checksummed_folder(folder := Path(scratch, "links")) as links:
                for name, file in files_of(path := Path(source.path)).items():
                    (link := links / _root_name(path) / name).parent.mkdir(
                        parents=True, exist_ok=True
                    )
                    link.symlink_to(file.resolve())
            self.put(given.key, folder)

    def get(self, key: str, folder: Path) -> None:
        """Unpack an archive. A damaged one is deleted, so that its step runs again."""
        system, path = self._archive(key)
        with new_folder(folder) as draft:
            with (
                suppress(tarfile.TarError),  # the checksums then reveal the missing files
                system.open(path) as file,
                tarfile.open(fileobj=file, mode="r|") as archive,
            ):
                archive.extractall(draft, filter="data")
            if not is_intact(draft):
                system.rm(path)
                raise DamagedArchiveError("A file in --storage was damaged. Run again.")

    def clear(self) -> None:
        system, root = fsspec.url_to_fs(self.url, use_listings_cache=False)
        with suppress(FileNotFoundError):
            system.rm(root, recursive=True)

    def _archive(self, key: str) -> tuple[Any, str]:
        system, root = fsspec.url_to_fs(self.url, use_listings_cache=False)  # others write too
        return system, f"{root}/{key}.tar"


@dataclass(frozen=True)
class Input:
    """An archive that a job needs: the folder of an earlier step, or the files of a source."""

    key: str
    source: Source | None = None  # with its path inside the archive

    @classmethod
    def of_source(cls, source: Source) -> Self:
        path = Path(source.path)
        within = path.name if path.is_file() else path.relative_to(root_of(path))
        inside = replace(source, path=Path(_root_name(path), within).as_posix())
        return cls(digest(inside.path, source.digest), inside)

    def unpacked_in(self, scratch: Path) -> Path | Source:
        folder = scratch / self.key
        return replace(self.source, path=str(folder / self.source.path)) if self.source else folder


def _root_name(path: Path) -> str:
    """A folder keeps its name, which is the dataset's."""
    return "." if path.is_file() else root_of(path).resolve().name


@dataclass(frozen=True)
class Job:
    """A step without local paths, so that it can be sent to another machine."""

    key: str
    function: Callable[..., None]
    arguments: dict[str, Any]
    inputs: list[str]
    modules: tuple[str, ...]
    code: str

    @classmethod
    def of(cls, step: Step) -> Self:
        arguments = step.given(lambda given: Input(given.key))
        arguments = {name: swapped(v, Source, Input.of_source) for name, v in arguments.items()}
        inputs = [given.key for given in step.inputs]
        inputs += [Input.of_source(source).key for source in step.sources]
        return cls(
            step.key, step.function, arguments, inputs, step.modules, code_hash(*step.modules)
        )

    def run(self, exchange: Exchange, scratch: Path) -> None:
        """Run the step. `scratch` keeps only its folders, which the next job often needs too."""
        if code_hash(*self.modules) != self.code:
            raise RecolabError(
                "A Dask worker has other versions of recolab or its libraries, and would give "
                "other numbers. Install the same ones everywhere, and restart it."
            )
        if exchange.has(self.key):  # from a run that was stopped
            return
        with _ONE_AT_A_TIME:
            for folder in scratch.glob("*"):
                if folder.name not in self.inputs:
                    shutil.rmtree(folder)
            for key in self.inputs:
                if not exchange.has(key):
                    raise InputError(
                        "A Dask worker does not find this run's files. Pass a --storage URL "
                        "that every machine can reach, such as s3://bucket/recolab."
                    )
                if not is_intact(scratch / key):
                    exchange.get(key, scratch / key)
            given = {
                name: swapped(value, Input, lambda needed: needed.unpacked_in(scratch))
                for name, value in self.arguments.items()
            }
            with checksummed_folder(scratch / self.key) as draft:
                self.function(draft, **given)
            exchange.put(self.key, scratch / self.key)
