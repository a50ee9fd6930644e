"""Writing runs to MLflow.

Everything goes through a client. MLflow's global run and tracking address are the user's own.
"""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import mlflow
from mlflow.entities import Dataset, Metric, Param, Run
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.mlflow_tags import MLFLOW_GIT_COMMIT, MLFLOW_SOURCE_NAME
from mlflow.utils.rest_utils import http_request
from sqlalchemy.exc import SQLAlchemyError

from recolab.databases import provide_database, sqlite_url
from recolab.errors import InputError, RecolabError, redacting_errors
from recolab.redaction import redact, redact_logs
from recolab.tracking import location
from recolab.tracking.datasets import dataset_input
from recolab.tracking.git import Revision
from recolab.tracking.location import KEY_TAG
from recolab.tracking.logged_models import log_model
from recolab.tracking.records import RunRecord
from recolab.tracking.relocation import is_read_only, relocate
from recolab.tracking.tags import retag
from recolab.tracking.views import LEADERBOARD_TAG, leaderboard_view

METRICS_AT_ONCE = 900  # MLflow takes 1,000
SETUP_TAG, UNCOMMITTED_TAG, DVC_EXPERIMENT_TAG = "recolab.setup", "git_status", "dvc_experiment"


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
    def find(self, experiment: str, key: str) -> Run | None:
        """Return the finished run with this key."""
        runs = self._tagged(experiment, KEY_TAG, key)
        for run in runs:
            if run.info.status == "RUNNING":  # its writer was killed in the instant after making it
                self.client.set_terminated(run.info.run_id, "KILLED")
        return next((run for run in runs if run.info.status == "FINISHED"), None)

    @failing_plainly()
    def find_or_log(self, record: RunRecord) -> str:
        """Return the run's id. One that was made from uncommitted changes gains its commit."""
        if not (run := self.find(record.experiment, record.key)):
            return self._log(record)
        commit = record.revision and record.revision.commit
        if commit and MLFLOW_GIT_COMMIT not in run.data.tags:
            retag(self.client, run, {MLFLOW_GIT_COMMIT: commit, UNCOMMITTED_TAG: None})
        return str(run.info.run_id)

    @failing_plainly()
    def mark(
        self, experiment: str, setup: str, marks: dict[str, dict[str, str]], pages: list[Path]
    ) -> None:
        """Give a comparison's runs its pages, and the tags that `marks` has for each run's id.

        Comparisons share runs. Those that only an earlier one with this `setup` key had lose their
        tags. The best run, the first in `marks`, is tagged last, so that no crash leaves two.
        """
        cleared = dict.fromkeys([*next(iter(marks.values())), SETUP_TAG])
        for run in self._tagged(experiment, SETUP_TAG, setup):
            if run.info.run_id not in marks:
                retag(self.client, run, cleared)
        for run_id, tags in reversed(marks.items()):
            retag(self.client, self.client.get_run(run_id), tags | {SETUP_TAG: setup})
            for page in pages:
                self.client.log_artifact(run_id, str(page))

    @failing_plainly()
    def save_leaderboard_view(self, experiment: str, metrics: list[str], ascending: bool) -> None:
        view = leaderboard_view(metrics, ascending)
        self.client.set_experiment_tag(self.experiment_id(experiment), LEADERBOARD_TAG, view)

    def _tagged(self, experiment: str, tag: str, value: str) -> list[Run]:
        query = f"tags.`{tag}` = '{value}'"
        return self.client.search_runs([self.experiment_id(experiment)], query)

    def _log(self, record: RunRecord) -> str:
        end, tags = int(time.time() * 1000), _source_tags(record.revision)
        run = self.client.create_run(
            self.experiment_id(record.experiment),
            start_time=end - round(record.seconds * 1000),
            tags=tags | {KEY_TAG: record.key},
            run_name=record.name,
        )
        run_id, model_id = str(run.info.run_id), None
        # It counts as killed until it is whole, since a process that is killed can close nothing.
        self.client.set_terminated(run_id, "KILLED")
        parameters = {name: str(value) for name, value in record.parameters.items()}
        self.client.log_batch(run_id, params=[Param(*pair) for pair in parameters.items()])
        self.client.log_inputs(run_id, [data := dataset_input(record.dataset)])
        if record.model_folder:
            model_id = log_model(self.client, run, record.model_folder, parameters, tags)
        metrics = _metrics(record, end, model_id, data.dataset)
        for start in range(0, len(metrics), METRICS_AT_ONCE):
            self.client.log_batch(run_id, metrics[start : start + METRICS_AT_ONCE])
        for file in record.files:
            self.client.log_artifact(run_id, str(file))
        self.client.set_terminated(run_id, "FINISHED", end)
        return run_id


def _source_tags(revision: Revision | None) -> dict[str, str]:
    tags = {MLFLOW_SOURCE_NAME: "recolab"}
    if revision:
        tags[MLFLOW_GIT_COMMIT if revision.commit else UNCOMMITTED_TAG] = str(revision)
    if name := os.environ.get("DVC_EXP_NAME"):  # DVC commits an experiment only after its stages
        tags[DVC_EXPERIMENT_TAG] = name
    return tags


def _metrics(record: RunRecord, now: int, model_id: str | None, data: Dataset) -> list[Metric]:
    final = [
        Metric(name, value, now, 0, model_id, data.name, data.digest)
        for name, value in record.metrics.items()
    ]
    # Under their own names, because MLflow's tables show a metric's last step, not its best.
    return final + [
        Metric(f"{record.clock}_{name}", value, now, int(point[record.clock]))
        for point in record.curve
        for name, value in point.items()
        if name != record.clock
    ]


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
