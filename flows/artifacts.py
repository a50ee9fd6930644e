"""What a flow run shows under Artifacts in Prefect's UI."""

import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from prefect.artifacts import create_link_artifact, create_markdown_artifact, create_table_artifact
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterKey
from prefect.client.schemas.sorting import ArtifactSort

from recolab.pipeline.result import Result
from recolab.pipeline.steps.validate import DATA_DOCS
from recolab.ports import HOST, Ports
from recolab.report.glossary import RECOMMENDATION
from recolab.report.wording import figure
from recolab.types import Task

from . import pages

DATA_DOCS_KEY, LINKS_KEY = "data-docs", "links"
WHEN = "Links open while `recolab up` runs in the project's folder."
ARTIFACTS_AT_ONCE = 200  # Prefect's limit


def link_data_docs(validated: Path) -> None:
    about = f"Every check on the data. {WHEN}"
    create_link_artifact(pages.publish(validated / DATA_DOCS), "Data Docs", DATA_DOCS_KEY, about)


def link_report(report: Path, comparisons: Mapping[str, str]) -> None:
    """Link to the report and to MLflow. `comparisons` holds MLflow's links, by name."""
    address = pages.publish(report, sorted(report.parent.glob("validation/*.*")))
    lines = [
        f"- [The report]({address})",
        *(f"- [The {name} runs in MLflow]({link})" for name, link in comparisons.items()),
    ]
    about = f"The results are in {_as_text(str(report.parent.resolve()))}. {WHEN}"
    create_markdown_artifact("\n".join(lines), LINKS_KEY, about)


def show_comparison(result: Result) -> None:
    for task in result.metrics:
        about = f"{task.title()} on {result.dataset}. {result.verdicts[task][RECOMMENDATION]}"
        create_table_artifact(_leaderboard(result, task), f"leaderboard-{task}", _as_text(about))
    link_report(result.report, {str(task): link for task, link in result.links.items()})


def move_links(old: Ports, new: Ports) -> None:
    """Point the links of earlier flow runs at the ports that `recolab up` now uses."""
    moves = {f"//{HOST}:{old.prefect}/": new.prefect, f"//{HOST}:{old.mlflow}/": new.mlflow}
    keys = ArtifactFilter(key=ArtifactFilterKey(any_=[DATA_DOCS_KEY, LINKS_KEY]))
    with get_client(sync_client=True) as client:
        for offset in count(step=ARTIFACTS_AT_ONCE):
            page = {"limit": ARTIFACTS_AT_ONCE, "offset": offset, "sort": ArtifactSort.ID_DESC}
            if not (found := client.read_artifacts(artifact_filter=keys, **page)):  # type: ignore[arg-type]
                return
            for artifact in found:
                text = re.sub(
                    "|".join(map(re.escape, moves)),
                    lambda address: f"//{HOST}:{moves[address[0]]}/",
                    str(artifact.data),
                )
                client.update_artifact(artifact.id, ArtifactUpdate(data=text))


def _leaderboard(result: Result, task: Task) -> list[dict[str, str]]:
    metric, board = result.metrics[task], result.leaderboard
    return [
        {
            "model": row["model"],
            f"test {metric}": figure(row[metric]),
            "95% interval": f"{figure(row[f'{metric}_low'])} to {figure(row[f'{metric}_high'])}",
            "standing": row["standing"],
            "validation": figure(row[f"validation_{metric}"]),
            "fit": f"{row['fit_seconds']:.1f} s",
        }
        for row in board[board["task"] == task].to_dict("records")
    ]


def _as_text(text: str) -> str:
    """Escape every mark that Markdown could act on."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)
