"""`.recolab/` in the working directory: the cache of steps, and the DataFrames that they read."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from hashlib import md5
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from filelock import FileLock, Timeout

from recolab.data.context import stored_as
from recolab.data.dataset import Dataset
from recolab.data.options import EVERY_RATING
from recolab.data.parsing.columns import COLUMN_ROLES, NO_COLUMN
from recolab.data.parsing.features import flat
from recolab.data.positives import column_of
from recolab.files import PARTIAL, replacing, write_text
from recolab.ingest.attributes import Attributes
from recolab.ingest.export import as_log
from recolab.ingest.reading import DataSource
from recolab.pipeline.eviction import EVICTABLE, capped
from recolab.pipeline.step import Step
from recolab.types import SIDES, Role


def workspace() -> Path:
    folder = Path(".recolab").resolve()
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", "*\n")
    return folder


@contextmanager
def exclusive() -> Iterator[None]:
    """Allow one run at a time in a folder, since runs share a cache, a store and the cores."""
    lock = FileLock(workspace() / "lock", is_singleton=True)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        print("Waiting for another run in this folder to end...", file=sys.stderr, flush=True)
        held = lock.acquire()
    with held, capped(workspace()) if lock.lock_counter == 1 else nullcontext():
        remove_abandoned_drafts(workspace().glob("*/*"))
        yield


def remove_abandoned_drafts(paths: Iterable[Path]) -> None:
    """Remove those of the paths that are scratch folders of a process that was killed."""
    for path in list(paths):
        draft = re.match(rf"{re.escape(PARTIAL)}(\d+)-", path.name)
        if draft and not psutil.pid_exists(int(draft[1])):
            shutil.rmtree(path, ignore_errors=True)


def cached_folder(step: Step) -> Path:
    return placed_in(workspace() / "steps")(step)


def placed_in(folder: Path) -> Callable[[Step], Path]:
    return lambda step: folder / f"{step.name.replace('/', '-')}-{step.key}"


def as_file(table: Attributes, name: str) -> str:
    """Return a table's path. A DataFrame is written to the cache first, as steps read files."""
    if not isinstance(table, pd.DataFrame):
        return str(table)
    table = table.infer_objects().rename(columns=str)
    # Parquet refuses a repeated name, and a column of mixed types.
    copies = table.columns.to_series().groupby(level=0).cumcount()
    table.columns = pd.Index([f"{column}{' ' * count}" for column, count in copies.items()])
    mixed = [column for column in table.columns if table[column].dtype == object]
    content = table.assign(**{column: flat(table[column]) for column in mixed}).to_parquet()
    path = workspace() / "frames" / md5(content).hexdigest() / f"{name}.parquet"
    if not path.parent.exists():  # otherwise a champion may depend on it
        write_text(path.parent / EVICTABLE, "")
    with replacing(path) as draft:
        draft.write_bytes(content)
    return str(path)


def pin_frames(files: Iterable[str | Path | None]) -> None:
    """Protect the files that `as_file` wrote from eviction, since a champion needs them."""
    for file in filter(None, files):
        if (mark := Path(file).parent / EVICTABLE).exists():
            mark.unlink()


def source_options(source: DataSource) -> dict[str, Any]:
    """Return the config keys that say where the data is and how to read it."""
    if not isinstance(source, Dataset):
        return {"dataset": as_file(source, "dataframe")}
    # A rule on any other column has already been turned into labels, and that column is gone.
    rule, values = source.positive, source.interactions.filter(["rating", "weight"])
    options: dict[str, Any] = {
        "order": "file" if source.file_order else None,
        "rating_col": "rating" if source.has_ratings else None,
        "rating_range": source.rating_range,
        "weighting": source.weighting,
        "negatives": source.negatives,
        "positive": rule if rule == EVERY_RATING or column_of(rule, values) is not None else None,
        "context_cols": source.with_kinds("context"),
        **source.rules,
    }
    if source.context_columns:  # their names must not be mistaken for roles
        options |= {f"{r}_col": r if r in source.interactions else NO_COLUMN for r in COLUMN_ROLES}
    for role in SIDES:
        if (table := _attributes(source, role)) is not None:
            options[f"{role}s"] = as_file(table, f"{role}s")
            in_catalogue = role in source.feature_tables  # an empty list would take it out again
            options[f"{role}_features"] = source.with_kinds(role) or (None if in_catalogue else [])
    rows, again = as_log(source)
    rows = rows.rename(
        columns={stored_as(n): n for n in source.kinds.get("context", ()) if n not in rows}
    )
    if "time" in rows and rows.duplicated().any():  # they differed in a column that was not read
        rows["line"] = range(len(rows))
    rows.attrs = {"simulated": source.simulated, "research": source.is_research}  # Parquet keeps it
    return {"dataset": as_file(rows, Path(source.name).stem), "data": options | again}


def _attributes(dataset: Dataset, role: Role) -> pd.DataFrame | None:
    """Return the parsed features, with the items' columns that are only shown or filtered."""
    if (shown := getattr(dataset, f"{role}s")) is None:
        return None
    rest = dataset.items_as_written if role == "item" else shown.set_index(role)[[]]
    if (features := dataset.feature_tables.get(role)) is None:
        return pd.DataFrame(rest.reset_index() if role == "item" else shown)
    rest = rest.drop(columns=features.columns, errors="ignore")
    return features.join(rest).rename_axis(f"{role}_id").reset_index()
