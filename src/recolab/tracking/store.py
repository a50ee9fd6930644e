"""Write runs to MLflow.

Everything goes through a client, so the user's global run and tracking URI are left alone.
"""

import json
import os
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.types import ColSpec, Schema
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.mlflow_tags import MLFLOW_GIT_COMMIT, MLFLOW_SOURCE_NAME
from mlflow.utils.rest_utils import http_request
from mlflow.utils.validation import MAX_DATASET_NAME_SIZE
from sqlalchemy.exc import SQLAlchemyError

from recolab.databases import provide_database, sqlite_url
from recolab.errors import InputError, RecolabError, redacting_errors
from recolab.redaction import redact, redact_logs
from recolab.tracking import location
from recolab.tracking.git import Revision
from recolab.tracking.location import KEY_TAG
from recolab.tracking.logged_models import log_model
from recolab.tracking.relocation import is_read_only, relocate

METRICS_AT_ONCE = 900  # MLflow takes 1,000
SETUP_TAG, UNCOMMITTED_TAG, DVC_EXPERIMENT_TAG = "recolab.setup", "git_status", "dvc_experiment"
TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double", "M": "datetime"}  # by dtype.kind
LEADERBOARD_TAG = "mlflow.sharedViewState.leaderboard"


@dataclass(frozen=True)
class DatasetRecord:
    """A run's data. MLflow keeps the first schema and profile for each name and digest."""

    name: str
    digest: str
    path: str
    dtypes: dict[str, Any] = field(default_factory=dict)  # pandas' type of each column
    profile: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RunRecord:
    key: str  # the same for the same data, settings and code
    experiment: str
    name: str
    parameters: dict[str, Any]
    metrics: dict[str, float]
    curve: list[dict[str, float]]
    dataset: DatasetRecord
    revision: Revision | None = None
    seconds: float = 0  # the duration of the work, which ended before it is logged
    model_folder: Path | None = None
    files: Sequence[Path] = ()
    clock: str = "epoch"  # the key of the curve's x axis


@contextmanager
def explaining_store_errors() -> Iterator[None]:
    """Turn the failure of a store that is down or full into an error with advice."""
    with redacting_errors():
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            cause = redact(str(error)).partition("\n")[0]
            advice = "Check that it is up and has room, and run again."
            if "Invalid Host header" in cause:
                advice = "Start the server with this address among its --allowed-hosts."
            raise RecolabError(f"MLflow's store failed: {cause}\n{advice}") from None


class Store:
    @explaining_store_errors()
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

    @explaining_store_errors()
    def experiment_id(self, name: str) -> str:
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(name, self.artifacts, tags)
        if experiment.lifecycle_stage == "deleted":  # its name stays taken
            self.client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    @explaining_store_errors()
    def find(self, experiment: str, key: str) -> Run | None:
        """Return the finished run with this key."""
        runs = self._tagged(experiment, KEY_TAG, key)
        for run in runs:
            if run.info.status == "RUNNING":  # its writer was killed in the instant after making it
                self.client.set_terminated(run.info.run_id, "KILLED")
        return next((run for run in runs if run.info.status == "FINISHED"), None)

    @explaining_store_errors()
    def find_or_log(self, record: RunRecord) -> str:
        """Return the run's id, and log the run if it is new. An old run may gain its commit."""
        if not (run := self.find(record.experiment, record.key)):
            return self._log(record)
        commit = record.revision and record.revision.commit
        if commit and MLFLOW_GIT_COMMIT not in run.data.tags:
            retag(self.client, run, {MLFLOW_GIT_COMMIT: commit, UNCOMMITTED_TAG: None})
        return str(run.info.run_id)

    @explaining_store_errors()
    def mark(
        self, experiment: str, setup: str, marks: dict[str, dict[str, str]], pages: list[Path]
    ) -> None:
        """Attach `pages` to a comparison's runs, and set the tags that `marks` has for each.

        Comparisons share runs, so a run that only an earlier comparison with this `setup` had loses
        its tags. The best run, the first in `marks`, is tagged last, so that a crash never leaves
        two.
        """
        cleared = dict.fromkeys([*next(iter(marks.values())), SETUP_TAG])
        for run in self._tagged(experiment, SETUP_TAG, setup):
            if run.info.run_id not in marks:
                retag(self.client, run, cleared)
        for run_id, tags in reversed(marks.items()):
            retag(self.client, self.client.get_run(run_id), tags | {SETUP_TAG: setup})
            for page in pages:
                self.client.log_artifact(run_id, str(page))

    @explaining_store_errors()
    def save_leaderboard_view(self, experiment: str, metrics: list[str], ascending: bool) -> None:
        """Save a view sorted by the first metric, since MLflow's default view shows none."""
        scores = [f"metrics.`{name}`" for name in metrics]
        labels = ["params.`setup`", "tags.`standing`", "tags.`rank`"]
        state = {
            "searchFilter": "tags.standing != ''",
            "orderByKey": scores[0],
            "orderByAsc": ascending,
            "selectedColumns": ["attributes.`Dataset`", *scores, *labels],
        }
        now = int(time.time() * 1000)
        view = json.dumps({"name": "Leaderboard", "createdAt": now, "state": json.dumps(state)})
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
        # The run is marked as killed until it is complete, since a killed process cannot mark it.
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
    # Curves get their own names, because MLflow's tables show a metric's last step, not its best.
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
    """Refuse an MLflow 2 server now, as it would fail only after a model has trained."""
    reply = http_request(get_default_host_creds(uri), "/version", "GET", raise_on_status=False)
    if found := re.fullmatch(r"[0-2]\.\d+\S*", reply.text.strip()):
        raise InputError(
            f"The server at {location.ui_address()} runs MLflow {found[0]}, and recolab needs "
            "MLflow 3. Upgrade it, or unset MLFLOW_TRACKING_URI to use a store in this folder."
        )


def retag(client: MlflowClient, run: Run, tags: Mapping[str, str | None]) -> None:
    """Update the tags of a run and of its logged model. A value of None deletes the tag."""
    changed = {key: value for key, value in tags.items() if run.data.tags.get(key) != value}
    models = [output.model_id for output in run.outputs.model_outputs] if run.outputs else []
    # The model goes first, since only the run's tags tell the next call what is left to do.
    if new := {key: value for key, value in changed.items() if value is not None}:
        for model_id in models:
            with _unless_deleted():
                client.set_logged_model_tags(model_id, new)
        client.log_batch(run.info.run_id, tags=[RunTag(*pair) for pair in new.items()])
    for key in (key for key in changed if key not in new):
        for model_id in models:
            with _unless_deleted():
                client.delete_logged_model_tag(model_id, key)
        client.delete_tag(run.info.run_id, key)


@contextmanager
def _unless_deleted() -> Iterator[None]:
    """Ignore the error of a logged model, or a tag, that the user has deleted."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise


def dataset_input(record: DatasetRecord) -> DatasetInput:
    columns = [ColSpec(TYPES.get(t.kind, "string"), name) for name, t in record.dtypes.items()]
    dataset = Dataset(
        record.name[:MAX_DATASET_NAME_SIZE],
        record.digest,
        source_type="local",
        source=json.dumps({"uri": record.path}),
        schema=json.dumps({"mlflow_colspec": Schema([*columns]).to_dict()}) if columns else None,
        profile=json.dumps(record.profile),
    )
    return DatasetInput(dataset)
