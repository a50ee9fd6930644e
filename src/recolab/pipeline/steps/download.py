"""Fetch the data's files, and hash their content."""

from dataclasses import dataclass
from pathlib import Path

from recolab.files import content_hash, listing_hash
from recolab.ingest.formats.parts import files_of
from recolab.ingest.named import NAMED, fetch
from recolab.ingest.reading import own_path
from recolab.ingest.sources import source_name


@dataclass(frozen=True)
class Source:
    """A file, folder or pattern. A step's cache key takes its digest, never its path."""

    name: str
    path: str
    digest: str  # DVC's hash
    named: bool = False  # one of recolab's datasets, and not the user's own

    @classmethod
    def of_named(cls, name: str, folder: Path) -> "Source":
        return cls(name, str(folder), content_hash(folder), named=True)


def download(dataset: str) -> Source:
    """Fetch a named dataset into the cache folder. The user's own data stays where it is."""
    return Source.of_named(dataset, fetch(dataset)) if dataset in NAMED else own_source(dataset)


def own_source(source: str | Path) -> Source:
    path = own_path(source)
    files = files_of(path)
    digest = content_hash(path) if path.is_file() else listing_hash(files)
    return Source(source_name(path), str(path), digest)
