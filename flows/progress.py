"""Report a flow's progress on the terminal and in Prefect's log."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
from prefect import get_run_logger
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.runtime import deployment

from recolab.errors import RecolabError
from recolab.exploration.simulator.steps import ROUNDS
from recolab.files import read_json
from recolab.pipeline.schedule import Schedule
from recolab.pipeline.step import Step
from recolab.pipeline.steps.train import TRAINING, load_trials
from recolab.redaction import redact
from recolab.report.wording import roughly
from recolab.terminal import printable
from recolab.training.progress import Progress, is_shown, progress_bar

SECONDS_BETWEEN_REPORTS = 60


def announce(text: str) -> None:
    """Print a line whatever the logging level is, and add it to the run's log."""
    print(f"{printable(redact(text))}\n", end="", file=sys.stderr, flush=True)  # in one write
    get_run_logger().info(text, extra={"announcement": True})


def announce_result(result: object) -> None:
    """Print a deployment's result. Any other run has a caller, to whom the result is returned."""
    (announce if deployment.id else get_run_logger().info)(f"\n{result}")


def step_finished(step: Step, was_cached: bool) -> None:
    """Announce the score of a step that a user waits for."""

    def cost(seconds: float) -> str:
        return "(cached)" if was_cached else f"({seconds:.1f} s)"

    metric, label = str(step.arguments.get("metric")), f"{step.subject} {step.part}".strip()
    match step.verb:
        case "trial":
            (trial,) = load_trials([step.folder])
            score = trial.reason or f"{metric} {trial.selection.validation[metric]:.4f}"
            line = f"trial {step.part} {trial.state}: {score}  {cost(trial.seconds)}"
            announce(f"{step.subject:<16} {line}")
        case "train":
            training = read_json(step.folder / TRAINING)
            value = training["validation"].get(metric)  # a table of lists has none
            score = "lists read" if value is None else f"validation {metric} {value:.4f}"
            announce(f"{label:<16} {score}  {cost(training['fit_seconds'])}")
        case "reseed":
            announce(f"{label:<16} tried another seed, as it is in a close call")
        case "simulate":
            reward = pd.read_parquet(step.folder / ROUNDS)["reward"].mean()
            cached = "  (cached)" if was_cached else ""
            announce(f"{label:<16}{reward:.2f} clicks per visit{cached}")


class Reporter:
    """Says how far the trainings are: always on a terminal, and in the log once a minute."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._show: Progress | None = None
        self._last_said = time.monotonic()

    @contextmanager
    def on_terminal(self) -> Iterator[None]:
        with progress_bar("trainings") as self._show:
            yield
        self._show = None

    def __call__(self) -> None:
        n_done, n_trainings, seconds = self._schedule.progress()
        if n_done == n_trainings:
            return
        if self._show:
            self._show(f"{roughly(seconds)} left", n_done, n_trainings)
        if time.monotonic() > self._last_said + SECONDS_BETWEEN_REPORTS:
            self._last_said = time.monotonic()
            text = f"{n_done} of {n_trainings} trainings are done, with {roughly(seconds)} left."
            (get_run_logger().info if is_shown() else announce)(text)


@contextmanager
def surviving(name: str, failed: dict[str, str]) -> Iterator[None]:
    """Record one model's error in `failed` and continue, so that the other models finish."""
    try:
        yield
    except OSError:  # a full disk or a lost cluster would fail the others too
        raise
    except Exception as error:
        kind = "" if isinstance(error, RecolabError) else f"{type(error).__name__}: "
        failed[name] = redact(f"{kind}{error}")
        announce(f"{name} failed: {failed[name]}")


def consoles() -> list[logging.Handler]:
    return [h for h in logging.getLogger().handlers if isinstance(h, PrefectConsoleHandler)]


def explain_errors() -> None:
    """Log recolab's own errors without a traceback, and print no announcement twice."""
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
