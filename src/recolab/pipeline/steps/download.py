"""Get the data's files, and name their content."""

from dataclasses import dataclass
from pathlib import Path

from recolab.data.named import NAMED
from recolab.data.reading import locate
from recolab.errors import InputError
from recolab.files import content_hash


@dataclass(frozen=True)
class Source:
    """A file or folder. A step's cache key takes its digest, never its path."""

    name: str
    path: str
    digest: str  # DVC's hash

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> "Source":
        return cls(name or path.name, str(path), content_hash(path))


def download(dataset: str) -> Source:
    """A named dataset is fetched into the user's cache folder; a file stays where it is."""
    return Source.at(locate(dataset), dataset) if dataset in NAMED else own_file(dataset)


def own_file(path: str | Path) -> Source:
    file = locate(str(path)) if isinstance(path, str) else path.expanduser()
    if not file.is_file():
        raise InputError(f"{file} is {'a folder, not a file' if file.is_dir() else 'missing'}.")
    return Source.at(file)
