"""The pipeline's steps as Prefect tasks."""

import json
import logging
import re
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from prefect import get_run_logger, task
from prefect.artifacts import create_link_artifact, create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.runtime import deployment

from recolab.errors import DownloadError, RecolabError
from recolab.pipeline.inspection import introduction
from recolab.pipeline.plan import Entry, Plan
from recolab.pipeline.result import Result
from recolab.pipeline.step import Step
from recolab.pipeline.steps import download as download_step
from recolab.pipeline.steps import report as report_step
from recolab.pipeline.steps import track as track_step
from recolab.pipeline.steps import validate as validate_step
from recolab.pipeline.workspace import workspace
from recolab.redaction import redact
from recolab.terminal import printable
from recolab.tracking.store import Store

# The lines that the command printed before its flow began.
already_said: ContextVar[Sequence[str]] = ContextVar("already_said", default=())


def announce(text: str) -> None:
    """Print a line whatever the logging level is, and add it to the run's log."""
    if text not in already_said.get():
        print(printable(redact(text)), file=sys.stderr, flush=True)
    get_run_logger().info(text, extra={"announcement": True})


def announce_result(result: object) -> None:
    """Print a deployment's result. Any other run has a caller, to whom the result is returned."""
    (announce if deployment.id else get_run_logger().info)(f"\n{result}")


def consoles() -> list[logging.Handler]:
    return [h for h in logging.getLogger().handlers if isinstance(h, PrefectConsoleHandler)]


def explain_errors() -> None:
    """Log an error that names its cause and cure without a traceback, and no line twice."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(_without_traceback_if_explained)
    for console in consoles():
        console.addFilter(_is_not_announcement)


def _is_not_announcement(record: logging.LogRecord) -> bool:
    return not hasattr(record, "announcement")


def _without_traceback_if_explained(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], RecolabError):
        record.exc_info = record.exc_text = None
    return True


def described(error: Exception) -> str:
    if isinstance(error, RecolabError):
        return str(error)
    return redact(f"{type(error).__name__}: {error}")


def _may_pass(_task: Any, _task_run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), DownloadError)


@task(
    task_run_name="download",
    retries=2,
    retry_delay_seconds=[1, 3],
    retry_condition_fn=_may_pass,
    cache_policy=NO_CACHE,
)
def download(dataset: str) -> download_step.Source:
    return download_step.download(dataset)


def names_of(step: Step) -> dict[str, Any]:
    *subject, verb = step.name.split("/")
    return {
        "name": verb,
        "task_run_name": " ".join(filter(None, [verb, "/".join(subject), step.part])),
    }


def run_cached(step: Step) -> bool:
    """Run a step as a task, unless Prefect has its key. Returns whether it was reused."""
    reused = step.is_done

    @task(
        **names_of(step),
        cache_key_fn=lambda *_: step.key,
        result_storage=workspace() / "prefect",
        result_serializer="json",
        refresh_cache=not reused,  # Prefect's record can outlive the folder
    )
    def run() -> str:
        step.run_unless_done()  # a user's own file is read before the server starts
        return step.folder.name

    run()
    return reused


@task(task_run_name="gate on validation", cache_policy=NO_CACHE)
def gate(plan: Plan) -> None:
    page = (plan.validate.folder / validate_step.DATA_DOCS).as_uri()
    create_link_artifact(page, "Data Docs", key="data-docs")
    for line in introduction(plan, validate_step.gate(plan.validate.folder)):
        announce(line)


@task(task_run_name="track {entry}", cache_policy=NO_CACHE)
def track(plan: Plan, entry: Entry, store: Store) -> str:
    return track_step.track(plan, entry, store)


@task(task_run_name="report", cache_policy=NO_CACHE)
def report(plan: Plan, run_ids: dict[Entry, str], failed: dict[str, str], store: Store) -> Result:
    result = report_step.report(plan, run_ids, failed, store, plan.experiment.out_folder)
    board = result.leaderboard
    table = board.filter(regex="^(?!validation_|.*_low$|.*_high$)")
    rows = json.loads(table.to_json(orient="records", double_precision=4))
    about = _markdown_text(f"Test figures on {result.dataset}")
    create_table_artifact(rows, key="leaderboard", description=about)
    links = [f"- [{name} runs in MLflow]({link})" for name, link in result.links.items()]
    report_path = _markdown_text(f"Report: {result.report.resolve()}")
    create_markdown_artifact("\n".join([*links, f"- {report_path}"]), key="links")
    return result


def _markdown_text(text: str) -> str:
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)
