"""`recolab up`."""

import os
import time
from contextlib import suppress
from typing import Annotated

from typer import Option

from recolab.errors import InputError
from recolab.tracking import location

PREFECT_PORT = 4200
NIGHTLY = "0 3 * * *"


def up(
    prefect_port: Annotated[int, Option(min=1, max=65535)] = PREFECT_PORT,
    mlflow_port: Annotated[int, Option(min=1, max=65535)] = location.UI_PORT,
    retrain_cron: Annotated[
        str, Option(help="When to retrain the champions, in UTC, or never.")
    ] = NIGHTLY,
) -> None:
    """Start the Prefect server, its deployments and the MLflow UI, on loopback."""
    from recolab.cli.services import HOST, Services, require_free

    own_mlflow = not location.is_server()
    require_free(prefect_port, "--prefect-port")
    if own_mlflow:
        require_free(mlflow_port, "--mlflow-port")
        if mlflow_port == prefect_port:
            raise InputError("--prefect-port and --mlflow-port must differ.")
    from recolab.pipeline.config import own_experiment
    from recolab.pipeline.workspace import workspace

    schedule = [] if retrain_cron == "never" else [_checked(retrain_cron)]
    subject = "as params.yaml now says" if own_experiment() else "on the simulated demo"
    prefect_ui = f"http://{HOST}:{prefect_port}"
    environment = {
        "PREFECT_API_URL": f"{prefect_ui}/api",
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # 14 more processes, which nothing here uses
        "RECOLAB_MLFLOW_PORT": str(mlflow_port),
    }
    print("Starting Prefect and MLflow...", flush=True)
    with suppress(KeyboardInterrupt), Services(environment, workspace() / "logs") as services:
        address = ("--host", HOST, "--port")
        services.start("prefect", "prefect", "server", "start", *address, str(prefect_port))
        if own_mlflow:
            from recolab.tracking.store import Store

            Store()  # creates the database, which the UI and a run would otherwise race to do
            store = ("--backend-store-uri", location.tracking_uri(), "--workers", "1")
            services.start("mlflow", "mlflow", "server", *store, *address, str(mlflow_port))
        services.wait_for(prefect_port, "/api/health")
        services.start("deployments", "recolab.flows.serve", *schedule, quiet=False)
        for flow in ("compare", "retrain", "score", "simulate"):
            services.wait_for(prefect_port, f"/api/deployments/name/{flow}/default")
        if own_mlflow:
            services.wait_for(mlflow_port, "/health")
        mlflow_ui = f"http://{HOST}:{mlflow_port}" if own_mlflow else location.ui_address()
        print(
            f"\nPrefect  {prefect_ui}\nMLflow   {mlflow_ui}\n"
            f"Retrain  {f'any champion at {retrain_cron} (UTC)' if schedule else 'never'}\n\n"
            f"In another shell, compare the models {subject}:\n"
            f"  {_next_command(environment['PREFECT_API_URL'])}\n\n"
            "The leaderboard and its MLflow links will appear here. Ctrl-C stops everything.",
            flush=True,
        )
        while True:
            services.check()
            time.sleep(1)
    print("Stopped.")


def _checked(cron: str) -> str:
    from prefect.client.schemas.schedules import CronSchedule

    try:
        return CronSchedule(cron=cron).cron
    except ValueError:
        raise InputError(
            f"--retrain-cron {cron}: write five fields in quotes, as in '{NIGHTLY}', or never."
        ) from None


def _next_command(api_url: str) -> str:
    from prefect.settings import get_current_settings

    setting = "" if get_current_settings().api.url == api_url else f"PREFECT_API_URL={api_url} "
    runner = "uv run " if "UV" in os.environ else ""
    return f"{setting}{runner}prefect deployment run 'compare/default' --watch"
