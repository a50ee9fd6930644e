"""Add up one model's folds and seeds."""

from pathlib import Path

import pandas as pd

from recolab.files import read_json
from recolab.pipeline.steps.evaluate import FIGURES, PER_USER, write_metrics


def pool(out: Path, evaluated: list[Path], metric: str, seed: int) -> None:
    table = pd.concat(pd.read_parquet(folder / PER_USER) for folder in evaluated)
    figures = pd.DataFrame(read_json(folder / FIGURES) for folder in evaluated).mean()
    write_metrics(out, table, {str(name): mean for name, mean in figures.items()}, metric, seed)
