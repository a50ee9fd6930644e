"""Data that lives elsewhere: a query's rows in a database, or files behind a URL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from glob import has_magic
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import fsspec

from recolab.errors import DownloadError, InputError
from recolab.redaction import MASK, SOURCES_VARIABLE, is_url, redact_url, revealed, split_userinfo

LOG = "log"  # the role of the interactions, beside "test", "users" and "items"
PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"}
CONNECT_SECONDS, READ_SECONDS = 20, 300


@dataclass(frozen=True)
class Origin:
    url: str  # with its credentials masked
    query: str | None = None
    role: str = LOG

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].lower()

    @property
    def is_database(self) -> bool:
        return self.scheme not in fsspec.available_protocols()

    @property
    def name(self) -> str:
        """The name of its copy: that of the file or folder, or else the database's."""
        path = split_userinfo(self.url)[0].partition("://")[2].partition("?")[0]
        last = next((p for p in reversed(PurePosixPath(path).parts) if not has_magic(p)), "")
        name = re.sub(r"[^\w.-]+", "-", unquote(last)).strip("._-")[-100:] or "data"
        if not self.is_database:
            return name
        return f"{PurePosixPath(name).stem}{'' if self.role == LOG else f'-{self.role}'}.parquet"

    @property
    def lacks_credentials(self) -> bool:
        return MASK in revealed(self.url)

    def fetch(self, folder: Path) -> Path:
        """Copy the data as it is now into `folder`, and return the copy's path."""
        if self.lacks_credentials:
            raise InputError(
                f"recolab does not store the credentials of {self.url}. Set {SOURCES_VARIABLE} to "
                "the whole URL, or to several with spaces between them."
            )
        folder.mkdir(parents=True, exist_ok=True)
        if self.query:
            from recolab.ingest.sql import write_query

            write_query(revealed(self.url), self.query, folder / self.name)
        else:
            self._copy_files(folder / self.name)
        return folder / self.name

    def _copy_files(self, target: Path) -> None:
        is_web = self.scheme in ("http", "https")
        try:
            system, path = fsspec.url_to_fs(revealed(self.url), **(_patient() if is_web else {}))
            if is_web or system.isfile(path):  # the ? of a web address is no pattern
                system.get_file(path, str(target))
                return
            root = next(p for p in (Path(path), *Path(path).parents) if not has_magic(str(p)))
            files = system.glob(path) if has_magic(path) else system.find(path)
            if not (files := list(filter(system.isfile, files))):
                raise FileNotFoundError
            for file in files:
                if ".." not in (name := Path(file).relative_to(root)).parts:
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                    system.get_file(file, str(target / name))
        except ImportError as error:
            advice = f"pip install {PACKAGES[self.scheme]}" if self.scheme in PACKAGES else error
            raise InputError(f"{self.url} needs another package: {advice}") from None
        except (FileNotFoundError, PermissionError) as error:
            problem = "may not be read" if isinstance(error, PermissionError) else "is missing"
            raise InputError(f"{self.url} {problem}. Check the URL and its credentials.") from None
        except Exception as error:  # each file system has errors of its own
            kind = InputError if 400 <= getattr(error, "status", 0) < 500 else DownloadError
            raise kind(f"Cannot fetch {self.url}: {error or type(error).__name__}") from None


def _patient() -> dict[str, Any]:
    """Let a download take as long as it makes progress. By default it is cut off at 5 minutes."""
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=READ_SECONDS)
    return {"client_kwargs": {"timeout": timeout, "trust_env": True}}


def origins_of(places: Mapping[str, Any], queries: Mapping[str, str | None]) -> dict[str, Origin]:
    """Return those of the roles' places that are URLs. A query alone asks the log's database."""
    found = {}
    for role, place in places.items():
        query, flag = queries.get(role), "--query" if role == LOG else f"--{role}-query"
        place = places[LOG] if query and place is None else place
        origin = Origin(redact_url(place), query, role) if is_url(place) else None
        if query and not (origin and origin.is_database):
            raise InputError(f"{flag} needs a database's URL, as in postgresql://host/shop.")
        if origin and origin.is_database and not query:
            advice = f"pass {flag} 'SELECT ...'" if role in queries else "give a file instead"
            raise InputError(f"{origin.url} is taken for a database, so {advice}.")
        if origin:
            found[role] = origin
    return found
