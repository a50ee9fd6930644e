"""Reports and Data Docs, kept with the history of flow runs and served by `recolab up`.

A browser follows no link from a web page to a file, so an artifact links to these over HTTP.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from recolab.files import listing_hash, new_folder
from recolab.ports import HOST, Ports

from .project import state_folder

ROUTE = "/recolab"


def publish(page: Path, linked: Iterable[Path] = ()) -> str:
    """Keep a copy of a page and of the files that it links to, and return its address.

    The copy is named by its content, so a later run does not change what an earlier link shows.
    """
    files = {file.relative_to(page.parent).as_posix(): file for file in (page, *linked)}
    folder = state_folder() / "pages" / listing_hash(files).removesuffix(".dir")
    with new_folder(folder) as draft:
        for name, file in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, draft / name)
    return f"http://{HOST}:{Ports.last_used().prefect}{ROUTE}/{folder.name}/{page.name}"


class SandboxedFiles(StaticFiles):
    """Serves pages in a sandbox: they hold users' text, and must not reach Prefect's API."""

    def file_response(self, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(*arguments, **keywords)
        response.headers["Content-Security-Policy"] = "sandbox allow-scripts allow-downloads"
        return response


def route() -> Mount:
    (folder := state_folder() / "pages").mkdir(exist_ok=True)
    return Mount(ROUTE, SandboxedFiles(directory=folder))
