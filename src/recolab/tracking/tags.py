"""Changing the tags of a finished run, which its logged model shares."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from mlflow import MlflowClient
from mlflow.entities import Run, RunTag
from mlflow.exceptions import MlflowException


def retag(client: MlflowClient, run: Run, tags: Mapping[str, str | None]) -> None:
    """Write the tags that differ. A value of None deletes the tag."""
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
    """A user may have deleted a logged model, or one of its tags."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
