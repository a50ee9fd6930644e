"""Fetching a publisher's archive, and proving that its files are the expected ones."""

import hashlib
import os
import shutil
import zlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from platformdirs import user_cache_path

from recolab.errors import DownloadError, InputError
from recolab.files import new_folder

TIMEOUT_SECONDS = 20
LARGEST_FILE_BYTES = 2**30


def cache_folder() -> Path:
    return Path(os.environ.get("RECOLAB_CACHE") or user_cache_path("recolab")) / "datasets"


@dataclass(frozen=True)
class Archive:
    """A zip file `name`.zip that holds a folder `name`.

    The files are checked, not the archive, because a mirror may have zipped them again.
    """

    name: str
    publisher: str
    sha256: dict[str, str]

    @property
    def file_name(self) -> str:
        return f"{self.name}.zip"

    def provide(self, folder: Path) -> None:
        """Make `folder` hold the verified files."""
        if not self._wrong_files(folder):
            return
        hand_copied = cache_folder() / self.file_name
        origin = os.environ.get("RECOLAB_MIRROR") or self.publisher
        if hand_copied.exists():
            self._extract(hand_copied, folder, str(hand_copied))
        elif "://" in origin:
            self._download(f"{origin.rstrip('/')}/{self.file_name}", folder)
        elif (mirrored := Path(origin).expanduser() / self.file_name).is_file():
            self._extract(mirrored, folder, str(mirrored))
        else:
            raise InputError(f"The mirror {origin} has no {self.file_name}.\n{self._advice()}")

    def _download(self, url: str, folder: Path) -> None:
        with TemporaryDirectory() as scratch:
            archive = Path(scratch, self.file_name)
            try:
                with urlopen(url, timeout=TIMEOUT_SECONDS) as reply, archive.open("wb") as file:
                    shutil.copyfileobj(reply, file)
            except (OSError, HTTPException) as error:
                message = f"Could not download {url}: {error}\n{self._advice()}"
                raise DownloadError(message) from None
            try:
                self._extract(archive, folder, url)
            except InputError as error:  # perhaps cut short, so worth another try
                raise DownloadError(str(error)) from None

    def _extract(self, archive: Path, folder: Path, origin: str) -> None:
        with new_folder(folder) as draft:
            try:
                with ZipFile(archive) as members:
                    for name in self.sha256:
                        member = members.getinfo(f"{self.name}/{name}")
                        if member.file_size > LARGEST_FILE_BYTES:
                            raise BadZipFile(f"{name} expands past 1 GiB")
                        (draft / name).write_bytes(members.read(member))
            except (BadZipFile, KeyError, EOFError, zlib.error) as error:
                raise InputError(
                    f"{origin} is not a whole {self.name} archive ({error}). Fetch it again."
                ) from None
            if wrong := self._wrong_files(draft):
                raise InputError(
                    f"{origin}: the checksum of {', '.join(wrong)} is not that of the published "
                    f"{self.name}. Fetch it again; to use edited data, pass its file's path."
                )

    def _wrong_files(self, folder: Path) -> list[str]:
        return [
            name
            for name, expected in self.sha256.items()
            if not (folder / name).is_file()
            or hashlib.sha256((folder / name).read_bytes()).hexdigest() != expected
        ]

    def _advice(self) -> str:
        return (
            "Do one of these:\n"
            f"  - set RECOLAB_MIRROR to a folder or base URL that holds {self.file_name}\n"
            f"  - copy {self.publisher}/{self.file_name} by hand into {cache_folder()}\n"
            "  - use the simulated demo, which needs no network: `recolab run demo`, or "
            "`dataset: demo` in params.yaml"
        )
