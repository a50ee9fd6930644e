"""Read and validate the data. The clean tables are written only if it passes."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from recolab.data.dataset import Dataset, spend
from recolab.data.ids import id_keys, row_counts
from recolab.data.options import DataOptions
from recolab.data.returns import are_purchases
from recolab.errors import InputError
from recolab.files import read_json, write_json, write_text
from recolab.ingest.inference import Reading
from recolab.ingest.reading import completed, read_named, read_path
from recolab.pipeline.steps.download import Source
from recolab.types import SIDES
from recolab.validation.verdict import Check, Verdict

DATA_DOCS, SET_ASIDE, TEST_PREFIX = "data_docs.html", "set_aside.csv", "test_"


def validate(
    out: Path,
    source: Source,
    options: DataOptions,
    expectations: list[dict[str, Any]],
    test: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
) -> None:
    reading = read_source(source, options)
    checks = _check(reading, out, "", expectations)
    test_reading = None
    if test:
        # --part and the minimum counts apply only to the training data.
        how = options.model_copy(update={"part": None, "min_user_rows": 1, "min_item_rows": 1})
        how = how.model_copy(update={"context_cols": reading.dataset.with_kinds("context")})
        test_reading = read_path(Path(test.path), how, reading)
        if reading.dataset.has_ratings and not test_reading.dataset.has_ratings:
            # Test ratings may all be 5, and are still ratings on the training file's scale.
            how = how.model_copy(update={"rating_col": test_reading.roles.get("rating")})
            if how.rating_col:
                test_reading = read_path(Path(test.path), how, reading)
        checks += _check(test_reading, out, TEST_PREFIX, expectations)
    write_json(out / "notes.json", reading.dataset.notes)
    verdict = Verdict(checks)
    verdict.save(out)
    if verdict.having("failed"):
        return
    user_table, item_table = (Path(table.path) if table else None for table in (users, items))
    dataset, given = completed(reading, user_table, item_table, options, test_reading)
    if given:
        if given.is_anonymous and not dataset.is_anonymous:
            raise InputError(f"{given.name} has no user column. Give it the same one as the log.")
        dataset, given = _with_same_events(*_with_same_id_types(dataset, given))
        dataset = replace(
            dataset, notes=(*dataset.notes, *(f"Test file: {n}" for n in given.notes))
        )
    tasks = dataset.tasks
    if given and given.draws_negatives:  # a test file of positives alone suits only ranking
        tasks = tuple(task for task in tasks if task != "click") or ("ranking",)
    del reading, test_reading  # which hold the cells as they were written
    with ThreadPoolExecutor() as pool:
        summary = pool.submit(_summary, dataset)
        # The notes are in the summary. Saved here, rewording one would retrain every model.
        replace(dataset, notes=()).save(out / "dataset")
        if given:
            replace(given, notes=()).save(out / "dataset" / "test")
    write_json(out / "summary.json", summary.result() | {"tasks": tasks})


def read_source(source: Source, options: DataOptions) -> Reading:
    path = Path(source.path)
    return read_named(source.name, path, options) if source.named else read_path(path, options)


def _check(reading: Reading, out: Path, prefix: str, own: list[dict[str, Any]]) -> list[Check]:
    from recolab.validation import suite  # slow to import, and a cached run skips it

    checks, page = suite.validate(reading, trains=not prefix, own=own)
    write_text(out / f"{prefix}{DATA_DOCS}", page)
    if reading.set_aside:
        reading.set_aside.write(out / f"{prefix}{SET_ASIDE}")
    return checks


def gate(validated: Path) -> Verdict:
    """Return the result of validation, or raise an error if the data failed."""
    verdict = Verdict.load(validated)
    if failed := verdict.having("failed"):
        lines = [
            "The data failed validation, so nothing was trained.",
            *(f"  {check}" for check in failed),
            "It was understood like this:",
            *(f"  {note}" for note in read_json(validated / "notes.json")),
            *set_aside_lines(validated),
            "Fix the data or the options, and run again. "
            f"Every check: {(validated / DATA_DOCS).resolve()}",
        ]
        raise InputError("\n".join(lines))
    return verdict


def set_aside_lines(validated: Path) -> list[str]:
    files = sorted(validated.glob(f"*{SET_ASIDE}"))
    return [f"Rows set aside, with reasons: {os.path.relpath(file)}" for file in files]


def _with_same_id_types(dataset: Dataset, test: Dataset) -> tuple[Dataset, Dataset]:
    """Convert ids to text in both files, if one has numbers and the other has text."""
    mixed = [c for c in SIDES if dataset.interactions[c].dtype != test.interactions[c].dtype]

    def as_text(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(**{column: id_keys(rows[column]) for column in mixed})

    def converted(own: Dataset) -> Dataset:
        trades = None if own.trades is None else as_text(own.trades)
        return replace(own, interactions=as_text(own.interactions), trades=trades)

    return converted(dataset), converted(test)


def _with_same_events(dataset: Dataset, test: Dataset) -> tuple[Dataset, Dataset]:
    """Give both files the same weights. If only the test file has types, keep its targets."""
    if "event" in dataset.interactions:
        weights = dataset.event_weights | test.event_weights
        return replace(dataset, event_weights=weights), replace(test, event_weights=weights)
    if "event" in (rows := test.interactions):
        rows = rows[rows["event"].isin(test.target_events)].drop(columns="event")
        rows = rows.reset_index(drop=True)
        test = replace(test, interactions=rows, event_weights={}, target_events=[])
    return dataset, test


def _summary(dataset: Dataset) -> dict[str, Any]:
    rows = dataset.interactions
    histories = row_counts(rows["user"])
    summary: dict[str, Any] = {
        "name": dataset.name,
        "simulated": dataset.simulated,
        "notes": dataset.notes,
        "has_ratings": dataset.has_ratings,
        "has_order": dataset.has_order,
        "has_dates": dataset.has_dates,
        "has_values": "value" in rows,
        "has_events": "event" in rows,
        "is_anonymous": dataset.is_anonymous,
        "has_attributes": dataset.has_attributes,
        "file_order": dataset.file_order,
        "n_rows": len(rows),
        "n_click_rows": len(rows) * (1 + dataset.negatives if dataset.draws_negatives else 1),
        "n_described_items": len(dataset.item_features) if dataset.item_features is not None else 0,
        "has_context": bool(dataset.context_columns),
        "n_users": len(histories),
        "n_items": len(row_counts(rows["item"])),
        "median_history": histories.median(),
        "n_set_aside": 0 if dataset.set_aside is None else len(dataset.set_aside),
    }
    if dataset.has_ratings:
        summary["ratings"] = rows["rating"].agg(["min", "mean", "max"]).to_dict()
    if "weight" in rows:
        summary["weights"] = rows["weight"].agg(["min", "median", "max"]).to_dict()
    if "label" in rows:
        summary["n_positives"] = int(rows["label"].sum())
    if "basket" in rows:
        summary["n_baskets"] = rows["basket"].nunique()
    if "event" in rows:
        summary["events"] = {name: int(n) for name, n in rows["event"].value_counts().items()}
    if "value" in rows:
        summary["total_value"] = float(
            spend(rows)[are_purchases(rows, dataset.target_events)].sum()
        )
    if "time" in rows:
        summary["period"] = [f"{time:%Y-%m-%d}" for time in rows["time"].agg(["min", "max"])]
        summary["tie_share"] = dataset.tie_share
    return summary
