"""`recolab up`, which runs the Prefect and MLflow servers and serves the flows."""

import os
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

from typer import Option

from recolab.cli.options import Keep
from recolab.environment import proxies
from recolab.errors import InputError, RecolabError
from recolab.ports import HOST, Ports, becomes_healthy
from recolab.terminal import printable
from recolab.tracking import location

if TYPE_CHECKING:
    from recolab.cli.services import Services

NIGHTLY, DAILY = "0 3 * * *", "0 6 * * *"


def up(
    prefect_port: Annotated[int, Option(min=1, max=65535)] = Ports.prefect,
    mlflow_port: Annotated[int, Option(min=1, max=65535)] = Ports.mlflow,
    retrain_cron: Annotated[
        str, Option(help="When to retrain the champions, in UTC, or never.")
    ] = NIGHTLY,
    keep: Keep = None,
    monitor_cron: Annotated[
        str, Option(help="When to check slates.jsonl, if there is one, in UTC, or never.")
    ] = DAILY,
) -> None:
    """Start the Prefect server, its deployments and the MLflow UI, on loopback."""
    from recolab.cli.services import Services, require_free

    own_mlflow = not location.is_server()
    require_free(prefect_port, "--prefect-port")
    if own_mlflow:
        require_free(mlflow_port, "--mlflow-port")
        if mlflow_port == prefect_port:
            raise InputError("--prefect-port and --mlflow-port must differ.")
    from prefect.settings import temporary_settings

    from recolab.flows.artifacts import move_links
    from recolab.flows.project import database_variables, state_folder, update_defaults
    from recolab.pipeline.config import PARAMS, own_experiment
    from recolab.pipeline.workspace import workspace

    retraining = _checked(retrain_cron, "--retrain-cron")
    monitoring = _checked(monitor_cron, "--monitor-cron")
    subject = "as params.yaml says" if own_experiment() else "on the simulated demo"
    prefect_ui = f"http://{HOST}:{prefect_port}"
    api_url = f"{prefect_ui}/api"
    environment = {
        "PREFECT_API_URL": api_url,
        "PREFECT_SERVER_UI_API_URL": api_url,
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves 14 processes that nothing here uses
        # As an argument, a database's password would be visible to every user of the machine.
        "MLFLOW_BACKEND_STORE_URI": location.tracking_uri(),
        "RECOLAB_MLFLOW_PORT": str(mlflow_port),
    }
    next_command = _next_command(api_url)
    print("Starting Prefect and MLflow...", flush=True)
    with (
        suppress(KeyboardInterrupt),
        _only_one(state_folder() / "up.lock"),
        Services(environment | database_variables(), workspace() / "logs") as services,
        temporary_settings({"api.url": api_url}),
    ):
        services.start("prefect", "recolab.flows.server", str(prefect_port))
        if own_mlflow:
            from recolab.tracking.store import Store

            Store()  # creates the database now, so that the UI and a run do not race to do it
            options = ("--workers", "1", "--host", HOST, "--port", str(mlflow_port))
            services.start("mlflow", "mlflow", "server", *options)
        _wait_for("Prefect", prefect_port, "/api/health", services)
        if (ports := Ports(prefect_port, mlflow_port)) != (before := Ports.last_used()):
            move_links(before, ports)
        ports.save()
        _deploy(services, [retraining, monitoring, str(keep or "")])
        params = _content(PARAMS)
        update_defaults()
        if own_mlflow:
            _wait_for("MLflow", mlflow_port, "/health", services)
        mlflow_ui = f"http://{HOST}:{mlflow_port}" if own_mlflow else location.ui_address()
        print(
            f"\nPrefect  {prefect_ui}\nMLflow   {mlflow_ui}\n"
            f"Retrain  {f'any champion at {retrain_cron} (UTC)' if retraining else 'never'}\n"
            f"Monitor  {f'any slates.jsonl at {monitor_cron} (UTC)' if monitoring else 'never'}\n\n"
            f"In another shell, compare the models {subject}:\n"
            f"  {next_command}\n\n"
            "The leaderboard and its MLflow links will appear here. Ctrl-C stops everything.",
            flush=True,
        )
        while True:
            services.check()
            time.sleep(1)
            if params != (params := _content(PARAMS)):
                try:
                    update_defaults()
                except InputError as error:  # an edit that is half done must not stop the servers
                    print(printable(f"{error}\nThe deployment keeps its defaults."), flush=True)
    print("Stopped.")


def _only_one(path: Path) -> AbstractContextManager[object]:
    """Take the lock, since a second `up` would share the database and overwrite its schedule."""
    from filelock import FileLock, Timeout

    try:
        return FileLock(path).acquire(blocking=False)
    except Timeout:
        raise InputError("`recolab up` is already running in this folder. Stop it first.") from None


def _wait_for(name: str, port: int, path: str, services: "Services") -> None:
    if not becomes_healthy(port, path, services.check):
        raise RecolabError(f"{name} did not start. The logs are in {services.logs}.")


def _deploy(services: "Services", arguments: list[str]) -> None:
    """Serve the flows, and wait until Prefect's server has their new deployments."""
    from recolab.flows import project

    if (folder := project.other_project()) and project.has_configured_database():
        raise InputError(
            f"The database in Prefect's settings holds the deployments of the project in {folder}. "
            f"Unset {project.DATABASE_VARIABLE}, and this project gets a database of its own."
        )
    version = uuid4().hex
    services.start("deployments", "recolab.flows.serve", version, *arguments, quiet=False)
    services.wait_for(
        "Serving the deployments",
        lambda: all(
            found and found.version == version
            for found in map(project.read_deployment, project.FLOWS)
        ),
    )


def _content(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes()
    return None


def _checked(cron: str, flag: str) -> str:
    """Return the schedule, which is empty for never."""
    from prefect.client.schemas.schedules import CronSchedule

    try:
        return "" if cron == "never" else CronSchedule(cron=cron).cron
    except ValueError:
        raise InputError(
            f"{flag} {cron}: write five fields in quotes, as in '{NIGHTLY}', or never."
        ) from None


def _next_command(api_url: str) -> str:
    from prefect.settings import get_current_settings

    setting = "" if get_current_settings().api.url == api_url else f"PREFECT_API_URL={api_url} "
    proxy = "no_proxy=127.0.0.1 " if proxies() else ""
    runner = "uv run " if "UV" in os.environ else ""
    return f"{proxy}{setting}{runner}prefect deployment run 'compare/default' --watch"
