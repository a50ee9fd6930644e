"""Give each project its own Prefect database, and tell its deployments from other projects'."""

from http import HTTPStatus
from pathlib import Path

from httpx import HTTPStatusError
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

from recolab.databases import PREFECT_DATABASE, PREFECT_DIALECT, sqlite_url
from recolab.errors import InputError
from recolab.files import write_text
from recolab.pipeline.config import own_experiment
from recolab.redaction import redact_url

from .parameters import redacted

FLOWS = ("compare", "monitor", "retrain", "score", "simulate")
FOLDER_TAG = "folder:"
DATABASE_VARIABLE = "PREFECT_SERVER_DATABASE_CONNECTION_URL"


def state_folder() -> Path:
    """Return `.prefect/` in the working directory, which git ignores."""
    folder = Path(".prefect").resolve()
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", "*\n")
    return folder


def has_configured_database() -> bool:
    """Tell whether the user has chosen a database in Prefect's settings."""
    chosen = get_current_settings().server.database.model_fields_set
    return bool(chosen & {"connection_url", "driver", "password"})


def database_variables() -> dict[str, str]:
    """Return the variables that point a server to this project's database, which it creates."""
    if has_configured_database():
        return {}
    database = state_folder() / "recolab.db"
    return {
        PREFECT_DATABASE: str(database),
        DATABASE_VARIABLE: sqlite_url(database, PREFECT_DIALECT),
        "PREFECT_SERVER_MEMO_STORE_PATH": str(database.with_name("recolab.toml")),
    }


def read_deployment(flow: str) -> DeploymentResponse | None:
    """Ask the current server for a flow's deployment. Unlike a health check, this needs a login."""
    try:
        with get_client(sync_client=True) as client:
            return client.read_deployment_by_name(f"{flow}/default")
    except ObjectNotFound:
        return None
    except HTTPStatusError as error:
        reply, url = error.response, redact_url(str(get_current_settings().api.url))
        advice = "Check that this is its address, which ends in /api."
        if needs_login(error):
            advice = (
                "It needs a login: set PREFECT_API_AUTH_STRING to its USER:PASSWORD or, for "
                "Prefect Cloud, run `prefect cloud login`."
            )
        raise InputError(
            f"The Prefect server at {url} answered with status {reply.status_code}. {advice}"
        ) from None


def update_defaults() -> None:
    """Make the working directory's params.yaml the defaults of the deployment of `compare`."""
    own = own_experiment()
    defaults = redacted(own.model_dump(mode="json", exclude_defaults=True)) if own else {}
    if deployment := read_deployment("compare"):
        with get_client(sync_client=True) as client:
            client.update_deployment(deployment.id, DeploymentUpdate(parameters=defaults))


def needs_login(error: Exception) -> bool:
    refusals = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    return isinstance(error, HTTPStatusError) and error.response.status_code in refusals


def other_project() -> Path | None:
    """Return the folder of another project, if its `recolab up` made the server's deployments."""
    deployment = read_deployment("compare")
    for tag in deployment.tags if deployment else ():
        folder = Path(tag.removeprefix(FOLDER_TAG))
        if tag.startswith(FOLDER_TAG) and folder.is_dir() and not folder.samefile(Path.cwd()):
            return folder
    return None
