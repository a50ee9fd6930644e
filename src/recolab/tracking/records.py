"""What is logged of a run and of its data. Nothing here imports MLflow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recolab.tracking.git import Revision


@dataclass(frozen=True)
class DatasetRecord:
    """MLflow keeps the first schema and profile that it is given for a name and a digest."""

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
    seconds: float = 0  # how long the work took, which was before it is logged
    model_folder: Path | None = None
    files: Sequence[Path] = ()
    clock: str = "epoch"  # the key that counts the curve's points
