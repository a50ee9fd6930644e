"""Fetching a publisher's archive, and proving that its files are the expected ones."""

import hashlib
import os
import re
import shutil
import zlib
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote
from urllib.request import Request, urlopen
from zipfile import BadZipFile, ZipFile, ZipInfo

from recolab.environment import user_cache
from recolab.errors import DownloadError, InputError
from recolab.files import new_folder
from recolab.redaction import split_userinfo

TIMEOUT_SECONDS = 20
LARGEST_FILE_BYTES = 2**30


def cache_folder() -> Path:
    return user_cache() / "datasets"


@dataclass(frozen=True)
class Archive:
    """A zip file `name`.zip, of which some files are kept, without their folders.

    Where they can be, the files are checked and not the archive, as a mirror may zip them again.
    """

    name: str
    publisher: str
    sha256: Mapping[str, str | None]  # of the files that each pattern matches, end to end
    archive_sha256: str | None = None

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
            self._download(origin, folder)
        elif (mirrored := Path(origin).expanduser() / self.file_name).is_file():
            self._extract(mirrored, folder, str(mirrored))
        else:
            raise InputError(f"The mirror {origin} has no {self.file_name}.\n{self._advice()}")

    def _download(self, origin: str, folder: Path) -> None:
        address, userinfo = split_userinfo(origin)
        if re.match(r"[^:]*:\d+/", userinfo):  # a port, and then a path that holds an @
            address, userinfo = origin, ""
        base, mark, query = address.partition("?")
        url = f"{base.rstrip('/')}/{self.file_name}{mark}{query}"
        with TemporaryDirectory() as scratch:
            archive = Path(scratch, self.file_name)
            try:
                with _open(url, userinfo) as reply, archive.open("wb") as file:
                    shutil.copyfileobj(reply, file)
            except (OSError, HTTPException, ValueError) as error:
                message = f"Could not download {url}: {error}\n{self._advice()}"
                raise DownloadError(message) from None
            try:
                self._extract(archive, folder, url)
            except InputError as error:  # perhaps cut short, so worth another try
                raise DownloadError(str(error)) from None

    def _extract(self, archive: Path, folder: Path, origin: str) -> None:
        if self.archive_sha256 not in (None, _sha256([archive])):
            raise self._not_as_published(origin, "the archive")
        with new_folder(folder) as draft:
            try:
                with ZipFile(archive) as members:
                    for member in members.infolist():
                        if any(fnmatchcase(member.filename, wanted) for wanted in self.sha256):
                            _copy(members, member, draft)
            except (BadZipFile, EOFError, zlib.error) as error:
                raise InputError(
                    f"{origin} is not a whole {self.name} archive ({error}). Fetch it again."
                ) from None
            if wrong := self._wrong_files(draft):
                raise self._not_as_published(origin, ", ".join(wrong))

    def _not_as_published(self, origin: str, what: str) -> InputError:
        return InputError(
            f"{origin}: the checksum of {what} is not that of the published {self.name}. "
            "Fetch it again; to use edited data, pass its file's path."
        )

    def _wrong_files(self, folder: Path) -> list[str]:
        expected = {PurePosixPath(pattern).name: digest for pattern, digest in self.sha256.items()}
        return [
            name
            for name, digest in expected.items()
            if not (files := sorted(folder.glob(name))) or (digest and _sha256(files) != digest)
        ]

    def _advice(self) -> str:
        return (
            "Do one of these:\n"
            f"  - set RECOLAB_MIRROR to a folder or base URL that holds {self.file_name}\n"
            f"  - copy {self.publisher}/{self.file_name} by hand into {cache_folder()}\n"
            "  - use the simulated demo, which needs no network: `recolab run demo`, or "
            "`dataset: demo` in params.yaml"
        )


def _open(url: str, userinfo: str) -> Any:
    request = Request(url)
    if userinfo:  # which urllib would take for a part of the host's name
        user, _, password = map(unquote, userinfo.partition(":"))
        login = b64encode(f"{user}:{password}".encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {login}")
    return urlopen(request, timeout=TIMEOUT_SECONDS)


def _copy(members: ZipFile, member: ZipInfo, folder: Path) -> None:
    if member.file_size > LARGEST_FILE_BYTES:
        raise BadZipFile(f"{member.filename} expands past 1 GiB")
    target = folder / PurePosixPath(member.filename).name
    with members.open(member) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file)


def _sha256(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()
