"""Load the authors' files and the committed settings, and run one paper's benchmark."""

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

import recolab
from recolab.evaluation.protocol import Protocol
from recolab.metrics.estimate import Estimate
from recolab.models import registry
from recolab.models.config import EpochConfig
from recolab.models.iterative import fit_with
from recolab.ranking.trained import TrainedModel
from recolab.training.trainer import Training
from recolab.types import Task
from recolab.yaml_text import parse_yaml

SETTINGS = Path(__file__).with_name("settings.yaml")
SEED = 0

Scores = dict[str, Estimate]


@dataclass(frozen=True)
class Stage:
    """The training rows, oldest first, and the paper's metrics. The first metric picks epochs."""

    task: Task
    rows: pd.DataFrame
    evaluate: Callable[[TrainedModel], Scores]


def authors_file(archive: str, address: str, name: str, separator: str) -> pd.DataFrame:
    """Read a file from `papers/ARCHIVE.zip` in RECOLAB_MIRROR, or else from the authors' site."""
    mirrored = Path(os.environ.get("RECOLAB_MIRROR", ""), "papers", f"{archive}.zip")
    if not mirrored.exists():
        return pd.read_csv(address + name, sep=separator, header=None)
    with ZipFile(mirrored) as files, files.open(f"{archive}/{name}") as file:
        return pd.read_csv(file, sep=separator, header=None)


def reproduce(paper: str, stage_of: Callable[[bool], Stage]) -> None:
    """Run a paper's entries. `stage_of(True)` builds the validation stage, with no test rows."""
    entries = parse_yaml(SETTINGS.read_bytes(), SETTINGS)[paper]
    parser = argparse.ArgumentParser()
    parser.add_argument("entries", nargs="*", help=f"some of {', '.join(entries)}")
    parser.add_argument(
        "--validate",
        nargs="*",
        metavar="CHANGES",
        help="choose the epoch on validation rows, for each set of changes such as '{dropout: 0}'",
    )
    arguments = parser.parse_args()
    validating = arguments.validate is not None
    stage = stage_of(validating)
    for entry in arguments.entries or entries:
        for changes in arguments.validate or [""]:
            settings = {"model": entry} | entries[entry] | (parse_yaml(changes, "--validate") or {})
            started = time.perf_counter()
            scores, epochs = _run(stage, settings.pop("model"), settings, validating)
            figures = (
                "{} {:.4f} ({:.4f} to {:.4f})".format(name, score.value, *score.interval(SEED))
                for name, score in scores.items()
            )
            seconds = f"{time.perf_counter() - started:.0f} s"
            print(f"{entry} {changes}", *figures, f"epochs {epochs}", seconds, sep="  ", flush=True)


def _run(
    stage: Stage, model: str, settings: dict[str, Any], validating: bool
) -> tuple[Scores, int | None]:
    if validating:
        settings.pop("epochs", None)
    config = registry.configure(model, stage.task, settings)
    dataset = recolab.read(stage.rows, order="file", positive="all")
    training = Training(model, config, dataset, Protocol(stage.task), SEED)
    if not (validating and isinstance(config, EpochConfig)):
        return stage.evaluate(training.fit(stage.rows, None)), settings.get("epochs")
    recommender, sign = training.untrained(stage.rows), training.protocol.metric.sign
    curve: list[Scores] = []

    def best() -> int:
        name = next(iter(curve[0]))
        return 1 + max(range(len(curve)), key=lambda at: sign * curve[at][name].value)

    def on_epoch(epoch: int, loss: float) -> bool:
        curve.append(stage.evaluate(recommender))
        return config.goes_on(epoch, best())

    fit_with(recommender.model, on_epoch)
    return curve[best() - 1], best()
