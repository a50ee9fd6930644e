"""Writing runs to MLflow, and reading models back.

Everything goes through a client. MLflow's global run and tracking address are the user's own.
"""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import mlflow
import pandas as pd
from filelock import FileLock
from mlflow.entities import Dataset, DatasetInput, LoggedModelOutput, Metric, Param
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec
from mlflow.utils.git_utils import get_git_commit

from recolab.errors import InputError
from recolab.recommender import Recommender
from recolab.tracking import location

KEY_TAG = "recolab.key"
METRICS_AT_ONCE = 900  # MLflow takes 1,000
# recolab is not among them: it is not on PyPI, where its name could fetch someone else's code.
MODEL_REQUIREMENTS = ("mlflow", "numba", "numpy", "pandas", "scipy", "keras", "tensorflow")


@dataclass(frozen=True)
class RunRecord:
    key: str  # the same for the same data, settings and code
    experiment: str
    name: str
    parameters: dict[str, Any]
    metrics: dict[str, float]
    curve: list[dict[str, float]]
    dataset_name: str
    dataset_digest: str
    model_folder: Path | None = None
    files: Sequence[Path] = ()


class Store:
    def __init__(self) -> None:
        uri = location.tracking_uri()
        self.artifacts: str | None = None
        if uri != location.local_uri():
            try:
                self.client = mlflow.MlflowClient(uri)
            except MlflowException as error:
                raise InputError(f"MLflow refuses MLFLOW_TRACKING_URI: {error.message}") from None
            return
        folder = location.local_folder()
        folder.mkdir(exist_ok=True)
        self.artifacts = (folder / "artifacts").as_uri()
        with FileLock(folder / "mlflow.db.lock"):  # two processes cannot create the database
            self.client = mlflow.MlflowClient(uri)

    def experiment_id(self, name: str) -> str:
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(name, self.artifacts, tags)
        if experiment.lifecycle_stage == "deleted":  # its name stays taken
            self.client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def find_or_log(self, record: RunRecord) -> str:
        """The id of the finished run with this record's key."""
        experiment = self.experiment_id(record.experiment)
        finished = f"tags.`{KEY_TAG}` = '{record.key}' and attributes.status = 'FINISHED'"
        if runs := self.client.search_runs([experiment], finished, max_results=1):
            return str(runs[0].info.run_id)
        tags = {KEY_TAG: record.key, "mlflow.source.name": "recolab"}
        if commit := git_commit():
            tags["mlflow.source.git.commit"] = commit
        run_id = str(
            self.client.create_run(experiment, tags=tags, run_name=record.name).info.run_id
        )
        status = "FAILED"
        try:
            self._log_numbers(run_id, record)
            if record.model_folder:
                self._log_model(run_id, experiment, record.model_folder)
            for file in record.files:
                self.client.log_artifact(run_id, str(file))
            status = "FINISHED"
        finally:
            self.client.set_terminated(run_id, status)
        return run_id

    def _log_numbers(self, run_id: str, record: RunRecord) -> None:
        now = int(time.time() * 1000)
        metrics = [Metric(name, value, now, 0) for name, value in record.metrics.items()]
        # Under their own names, because MLflow's tables show a metric's last step, not its best.
        metrics += [
            Metric(f"epoch_{name}", value, now, int(point["epoch"]))
            for point in record.curve
            for name, value in point.items()
            if name != "epoch"
        ]
        for start in range(0, len(metrics), METRICS_AT_ONCE):
            self.client.log_batch(run_id, metrics[start : start + METRICS_AT_ONCE])
        parameters = [Param(name, str(value)) for name, value in record.parameters.items()]
        self.client.log_batch(run_id, params=parameters)
        source = json.dumps({"uri": record.dataset_name})
        dataset = Dataset(record.dataset_name, record.dataset_digest, "local", source)
        self.client.log_inputs(run_id, [DatasetInput(dataset)])

    def _log_model(self, run_id: str, experiment: str, saved: Path) -> None:
        model_id = self.client.create_logged_model(experiment, "model", run_id).model_id
        with TemporaryDirectory() as folder:
            mlflow.pyfunc.save_model(
                folder,
                python_model=str(Path(__file__).with_name("pyfunc_model.py")),
                artifacts={"model": saved.resolve().as_uri()},
                # No schema for the input, which would refuse "7" for 7.
                signature=ModelSignature(params=ParamSchema([ParamSpec("k", "long", 10)])),
                input_example=pd.DataFrame({"user": ["1"]}),
                conda_env=_environment(),
                mlflow_model=Model(run_id=run_id, model_id=model_id),
            )
            self.client.log_model_artifacts(model_id, folder)
        self.client.finalize_logged_model(model_id, "READY")
        self.client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])


def git_commit() -> str | None:
    return get_git_commit(str(Path.cwd()))


def _environment() -> dict[str, Any]:
    """Stated outright: MLflow would take seconds to infer it, and expects to find pip."""
    pins = [f"{name}=={version(name)}" for name in MODEL_REQUIREMENTS]
    return {"name": "recolab", "dependencies": [f"python={python_version()}", "pip", {"pip": pins}]}


def load_model(uri: str) -> Recommender:
    """Open the saved folder inside an MLflow model, without running the code stored with it."""
    address = location.tracking_uri()
    if address == location.local_uri() and not (location.local_folder() / "mlflow.db").exists():
        raise InputError(
            f"There is no MLflow store in {location.local_folder()}. "
            "Work in the project's folder, or set MLFLOW_TRACKING_URI."
        )
    # MLflow finds a logged model through the variable, whatever address it is passed.
    with TemporaryDirectory() as scratch, patch.dict(os.environ, MLFLOW_TRACKING_URI=address):
        try:
            folder = mlflow.artifacts.download_artifacts(uri, dst_path=scratch)
        except MlflowException as error:
            raise InputError(f"MLflow cannot open {uri}: {error.message}") from None
        return Recommender.load(Path(folder, "artifacts", "model"))
