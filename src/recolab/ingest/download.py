"""Downloading a public dataset's archive with pooch, and verifying the files in it."""

import ftplib
import hashlib
import os
import re
import ssl
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import unquote, unquote_to_bytes
from zipfile import BadZipFile, ZipFile

from recolab.environment import user_cache
from recolab.errors import DownloadError, InputError
from recolab.files import new_folder
from recolab.redaction import split_userinfo

TIMEOUT_SECONDS = 20
LARGEST_FILE_BYTES = 2**30
FETCH_AGAIN = "Fetch the published archive again. To use edited data, pass its file's path."


def cache_folder() -> Path:
    return user_cache() / "datasets"


@dataclass(frozen=True)
class Archive:
    """The file `name`.zip, from which the members that match `sha256`'s patterns are extracted.

    Where possible the members are verified and not the archive, as a mirror may zip them again.
    """

    name: str
    publisher: str
    sha256: Mapping[str, str | None]  # for each pattern, the hash of its files, end to end
    archive_sha256: str | None = None

    @property
    def file_name(self) -> str:
        return f"{self.name}.zip"

    def provide(self, folder: Path) -> None:
        """Fill `folder` with the verified files, unless it already holds them."""
        if not self._wrong_files(folder):
            return
        origin = os.environ.get("RECOLAB_MIRROR") or self.publisher
        local = unquote(origin.removeprefix("file://")) if origin.startswith("file://") else origin
        if (hand_copied := cache_folder() / self.file_name).exists():
            self._extract(hand_copied, folder, str(hand_copied))
        elif "://" in local:
            self._download(origin, folder)
        elif (mirrored := Path(local).expanduser() / self.file_name).is_file():
            self._extract(mirrored, folder, str(mirrored))
        else:
            raise InputError(f"The mirror {origin} has no {self.file_name}.\n{self._advice()}")

    def _download(self, origin: str, folder: Path) -> None:
        import pooch  # type: ignore[import-untyped]

        address, userinfo = split_userinfo(origin)
        if re.match(r"[^:]*:\d+/", userinfo):  # this is a port and a path with an @, not a login
            address, userinfo = origin, ""
        base, mark, query = address.partition("?")
        url = f"{base.rstrip('/')}/{self.file_name}{mark}{query}"
        trusted = ssl.get_default_verify_paths()  # a company's mirror may need the system's CAs
        # `pooch.retrieve` would log the URL, whose query may hold a secret. A downloader does not.
        download = pooch.HTTPDownloader(
            chunk_size=2**20,
            timeout=TIMEOUT_SECONDS,
            auth=tuple(map(unquote_to_bytes, userinfo.partition(":")[::2])) if userinfo else None,
            verify=trusted.cafile or trusted.capath or True,
        )
        if url.startswith("ftp:"):
            download = pooch.FTPDownloader(timeout=TIMEOUT_SECONDS)
        with TemporaryDirectory() as scratch:
            try:
                download(url, archive := Path(scratch, self.file_name), None)
            except (OSError, EOFError, ValueError, ftplib.Error) as error:
                cause = str(error)
                if "IncompleteRead" in cause:
                    cause = f"the connection ended early, so it is not a whole {self.name} archive."
                raise DownloadError(
                    f"Could not download {url}: {cause}\n{self._advice()}"
                ) from None
            try:
                self._extract(archive, folder, url)
            except InputError as error:  # it may have been cut short, so a retry can help
                raise DownloadError(str(error)) from None

    def _extract(self, archive: Path, folder: Path, origin: str) -> None:
        if self.archive_sha256 and self.archive_sha256 != _sha256([archive]):
            raise InputError(f"{origin} has the wrong checksum. {FETCH_AGAIN}")
        with new_folder(folder) as draft:
            try:
                with ZipFile(archive) as members:
                    for member in members.infolist():
                        if any(fnmatchcase(member.filename, wanted) for wanted in self.sha256):
                            if member.file_size > LARGEST_FILE_BYTES:
                                raise BadZipFile(f"{member.filename} expands past 1 GiB")
                            member.filename = PurePosixPath(member.filename).name
                            members.extract(member, draft)
            except (BadZipFile, EOFError, zlib.error) as error:
                raise InputError(
                    f"{origin} is not a whole {self.name} archive ({error}). Fetch it again."
                ) from None
            if wrong := self._wrong_files(draft):
                raise InputError(f"{origin}: wrong checksum for {', '.join(wrong)}. {FETCH_AGAIN}")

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


def _sha256(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()
