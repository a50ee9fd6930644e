"""Log a saved model to MLflow, in the pyfunc flavour."""

import os
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Run
from mlflow.models import Model, ModelSignature
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.types import ParamSchema, ParamSpec
from mlflow.utils.file_utils import local_file_uri_to_path

# recolab is not among them: it is not on PyPI, where its name could fetch someone else's code.
MODEL_REQUIREMENTS = ("mlflow", "numba", "numpy", "pandas", "scipy", "keras", "tensorflow")
IN_RUN = "model"


def log_model(
    client: MlflowClient, run: Run, saved: Path, parameters: dict[str, str], tags: dict[str, str]
) -> str:
    """Log the model under its run's name, and return its id."""
    run_id = run.info.run_id
    logged = client.create_logged_model(
        run.info.experiment_id, run.info.run_name, run_id, tags, parameters
    )
    with TemporaryDirectory() as folder:
        _save_pyfunc(saved, folder, Model(run_id=run_id, model_id=logged.model_id))
        client.log_model_artifacts(logged.model_id, folder)
        # MLflow looks for runs:/RUN_ID/model among the run's files, and for a logged model of that
        # name. This one is named after its recommender, so the run needs the files too.
        if not _hard_linked(logged.artifact_location, f"{run.info.artifact_uri}/{IN_RUN}"):
            client.log_artifacts(run_id, folder, IN_RUN)
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    return logged.model_id


def delete_model(client: MlflowClient, run: Run) -> None:
    """Delete what `log_model` stored. MLflow's own deletion leaves the files for `mlflow gc`."""
    for output in run.outputs.model_outputs if run.outputs else ():
        files = client.get_logged_model(output.model_id).artifact_location
        get_artifact_repository(files, client.tracking_uri).delete_artifacts()
        client.delete_logged_model(output.model_id)
    get_artifact_repository(run.info.artifact_uri, client.tracking_uri).delete_artifacts(IN_RUN)


def _save_pyfunc(saved: Path, folder: str, model: Model) -> None:
    mlflow.pyfunc.save_model(
        folder,
        python_model=str(Path(__file__).with_name("pyfunc_model.py")),
        artifacts={"model": saved.resolve().as_uri()},
        # No schema for the input, which would refuse "7" for 7.
        signature=ModelSignature(params=ParamSchema([ParamSpec("k", "long", 10)])),
        input_example=pd.DataFrame({"user": ["1"]}),
        conda_env=_environment(),
        mlflow_model=model,
    )


def _hard_linked(*uris: str) -> bool:
    """Copy the first folder to the second with hard links, and say whether that worked."""
    if all(uri.startswith(("file:", "/")) for uri in uris):
        source, copy = map(local_file_uri_to_path, uris)
        with suppress(OSError):
            shutil.copytree(source, copy, copy_function=os.link)
            return True
    return False


def _environment() -> dict[str, Any]:
    """List the model's requirements, since MLflow's inference is slow and needs pip."""
    pins = [f"{name}=={version(name)}" for name in MODEL_REQUIREMENTS]
    return {"name": "recolab", "dependencies": [f"python={python_version()}", "pip", {"pip": pins}]}
