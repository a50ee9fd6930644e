"""`.recolab/` in the working directory: the flow's cache. Deleting it costs only time."""

from hashlib import md5
from pathlib import Path
from typing import Any

import pandas as pd

from recolab.data.attributes import Attributes
from recolab.data.dataset import Dataset
from recolab.data.ids import id_keys
from recolab.data.reading import Source
from recolab.files import replacing, write_text
from recolab.pipeline.step import Step


def workspace() -> Path:
    folder = Path(".recolab").resolve()
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", "*\n")
    return folder


def cached_folder(step: Step) -> Path:
    return workspace() / "steps" / f"{step.name.replace('/', '-')}-{step.key}"


def as_file(table: Attributes, name: str) -> str:
    """Steps go from paths to paths, so a DataFrame is written out first."""
    if not isinstance(table, pd.DataFrame):
        return str(table)
    table = table.infer_objects().rename(columns=str)
    # Parquet refuses a repeated name, and a column of mixed types.
    copies = table.columns.to_series().groupby(level=0).cumcount()
    table.columns = pd.Index([f"{column}{' ' * count}" for column, count in copies.items()])
    mixed = [column for column in table.columns if table[column].dtype == object]
    content = table.assign(**{c: id_keys(table[c].map(_joined)) for c in mixed}).to_parquet()
    path = workspace() / "frames" / md5(content).hexdigest() / f"{name}.parquet"
    with replacing(path) as draft:
        draft.write_bytes(content)
    return str(path)


def _joined(cell: Any) -> Any:
    return "|".join(map(str, cell)) if pd.api.types.is_list_like(cell) else cell


def source_options(source: Source) -> dict[str, Any]:
    """The part of an experiment's config that says where its data is."""
    if not isinstance(source, Dataset):
        return {"dataset": as_file(source, "dataframe")}
    tables = {"users": source.users, "items": source.items}
    options: dict[str, Any] = {n: as_file(t, n) for n, t in tables.items() if t is not None}
    options |= {
        "order": "file" if source.file_order else None,
        "rating_range": source.rating_range,
        "weighting": source.weighting,
    }
    rows = source.interactions.copy(deep=False)
    rows.attrs = {"simulated": source.simulated}  # Parquet keeps it
    return {"dataset": as_file(rows, Path(source.name).stem), "data": options}
