"""The flow `monitor` judges a live A/B test, and logs each look to MLflow."""

from pathlib import Path

from recolab.exploration.slate_log import DEFAULT_NAME, is_slate_log
from recolab.production import monitoring
from recolab.tracking.location import comparison_link
from recolab.tracking.store import Store

from . import artifacts
from .parameters import redacting_flow
from .progress import announce, explain_errors


@redacting_flow
def monitor(
    log: Path | None = None, out: Path | None = None, experiment: str | None = None
) -> None:
    """Say which arm of a live A/B test is ahead, or how many more days are needed.

    Args:
        log: The slate log of `recolab serve`. By default, slates.jsonl, if there is one.
        out: The output folder, or runs/monitor-LOG.
        experiment: The test's name. By default, the last in the log.
    """
    explain_errors()
    if log is None and not is_slate_log(Path(DEFAULT_NAME)):  # most nights, no test is running
        announce(f"There are no slates in {DEFAULT_NAME}, so there is nothing to monitor.")
        return
    result = monitoring.monitor(log or Path(DEFAULT_NAME), out, experiment)
    run_id = monitoring.track(result)
    link = comparison_link(Store().experiment_id(monitoring.EXPERIMENT), [run_id])
    artifacts.link_report(result.report, {"live test's": link})
    announce(str(result))
