"""Writing runs to MLflow.

Everything goes through a client. MLflow's global run and tracking address are the user's own.
"""

import json
import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Dataset, DatasetInput, LoggedModelOutput, Metric, Param
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.types import ParamSchema, ParamSpec
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.git_utils import get_git_commit
from mlflow.utils.rest_utils import http_request
from sqlalchemy.exc import SQLAlchemyError

from recolab.databases import provide_database, sqlite_url
from recolab.errors import InputError, RecolabError, redacting_errors
from recolab.redaction import redact, redact_logs
from recolab.tracking import location
from recolab.tracking.location import KEY_TAG
from recolab.tracking.relocation import is_read_only, relocate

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
    clock: str = "epoch"  # the key that counts the curve's points


@contextmanager
def failing_plainly() -> Iterator[None]:
    """A store that is down or full is no fault in the program."""
    with redacting_errors():
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            cause = redact(str(error)).partition("\n")[0]
            cure = "Check that it is up and has room, and run again."
            if "Invalid Host header" in cause:
                cure = "Start the server with this address among its --allowed-hosts."
            raise RecolabError(f"MLflow's store failed: {cause}\n{cure}") from None


class Store:
    @failing_plainly()
    def __init__(self) -> None:
        uri = location.tracking_uri()
        self.artifacts: str | None = None
        if uri != location.local_uri():
            redact_logs()
            try:
                self.client = mlflow.MlflowClient(uri)
            except MlflowException as error:
                raise InputError(f"MLflow refuses MLFLOW_TRACKING_URI: {error.message}") from None
            self.client.search_experiments(max_results=1)  # so as to fail before any training
            if location.is_server():
                _refuse_old_server(uri)
            return
        provide_database(database := location.local_database(), "mlflow", _create_database)
        self.artifacts = location.local_artifacts()
        self.client = mlflow.MlflowClient(uri)
        if not is_read_only(database):
            relocate(database)

    @failing_plainly()
    def experiment_id(self, name: str) -> str:
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(name, self.artifacts, tags)
        if experiment.lifecycle_stage == "deleted":  # its name stays taken
            self.client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    @failing_plainly()
    def find(self, experiment: str, key: str) -> str | None:
        """The id of the finished run with this key."""
        runs = self.client.search_runs(
            [self.experiment_id(experiment)], f"tags.`{KEY_TAG}` = '{key}'"
        )
        for run in runs:
            if run.info.status == "RUNNING":  # its writer was killed in the instant after making it
                self.client.set_terminated(run.info.run_id, "KILLED")
        return next((run.info.run_id for run in runs if run.info.status == "FINISHED"), None)

    @failing_plainly()
    def find_or_log(self, record: RunRecord) -> str:
        if found := self.find(record.experiment, record.key):
            return found
        experiment = self.experiment_id(record.experiment)
        tags = {KEY_TAG: record.key, "mlflow.source.name": "recolab"}
        if commit := git_commit():
            tags["mlflow.source.git.commit"] = commit
        run_id = str(
            self.client.create_run(experiment, tags=tags, run_name=record.name).info.run_id
        )
        # It counts as killed until it is whole, since a process that is killed can close nothing.
        self.client.set_terminated(run_id, "KILLED")
        self._log_numbers(run_id, record)
        if record.model_folder:
            self._log_model(run_id, experiment, record.model_folder)
        for file in record.files:
            self.client.log_artifact(run_id, str(file))
        self.client.set_terminated(run_id, "FINISHED")
        return run_id

    def _log_numbers(self, run_id: str, record: RunRecord) -> None:
        now = int(time.time() * 1000)
        metrics = [Metric(name, value, now, 0) for name, value in record.metrics.items()]
        # Under their own names, because MLflow's tables show a metric's last step, not its best.
        metrics += [
            Metric(f"{record.clock}_{name}", value, now, int(point[record.clock]))
            for point in record.curve
            for name, value in point.items()
            if name != record.clock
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


def _create_database(database: Path) -> None:
    SqlAlchemyStore(sqlite_url(database), database.parent.as_uri()).engine.dispose()
    # The default experiment records a path. MLflow adds it again when it opens the copy.
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("DELETE FROM experiments")


def _refuse_old_server(uri: str) -> None:
    """An MLflow 2 server takes runs, and would fail only on the first trained model."""
    reply = http_request(get_default_host_creds(uri), "/version", "GET", raise_on_status=False)
    if found := re.fullmatch(r"[0-2]\.\d+\S*", reply.text.strip()):
        raise InputError(
            f"The server at {location.ui_address()} runs MLflow {found[0]}, and recolab needs "
            "MLflow 3. Upgrade it, or unset MLFLOW_TRACKING_URI to use a store in this folder."
        )


def git_commit() -> str | None:
    return get_git_commit(str(Path.cwd()))


def _environment() -> dict[str, Any]:
    """Stated outright: MLflow would take seconds to infer it, and expects to find pip."""
    pins = [f"{name}=={version(name)}" for name in MODEL_REQUIREMENTS]
    return {"name": "recolab", "dependencies": [f"python={python_version()}", "pip", {"pip": pins}]}
