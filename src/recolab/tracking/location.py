"""The addresses of MLflow's store and its UI. Nothing here imports MLflow."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urlencode

from recolab.databases import sqlite_url
from recolab.ports import HOST, Ports, project_folder
from recolab.redaction import split_userinfo

CHAMPION = "champion"
KEY_TAG = "recolab.key"
ALIASED = re.compile(r"models:/([^/]+)@([^/@]+)")


def is_model_uri(model: str | Path) -> bool:
    return str(model).startswith(("runs:/", "models:/"))


def champion_uri(name: str) -> str:
    return f"models:/{name}@{CHAMPION}"


def local_folder() -> Path:
    return project_folder() / "mlflow"


def local_database() -> Path:
    return local_folder() / "mlflow.db"


def local_artifacts() -> str:
    return (local_folder() / "artifacts").as_uri()


def local_uri() -> str:
    return sqlite_url(local_database())


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or local_uri()


def is_local() -> bool:
    return tracking_uri() == local_uri()


def is_server() -> bool:
    return tracking_uri().startswith(("http://", "https://"))


def ui_address() -> str:
    if is_server():
        address, _ = split_userinfo(tracking_uri())
        return address.partition("?")[0].rstrip("/")  # a link must carry no password or token
    return f"http://{HOST}:{os.environ.get('RECOLAB_MLFLOW_PORT') or Ports.last_used().mlflow}"


def comparison_link(experiment_id: str, run_ids: list[str]) -> str:
    """Return the address of MLflow's page that compares these runs."""
    query = {"runs": run_ids, "experiments": [experiment_id]}
    encoded = urlencode(
        {name: json.dumps(ids, separators=(",", ":")) for name, ids in query.items()}
    )
    return f"{ui_address()}/#/compare-runs?{encoded}&workflowType=machine_learning"
