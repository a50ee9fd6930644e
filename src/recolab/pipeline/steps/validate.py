"""Read the data and judge it. The clean tables are written only if it passes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from recolab.data.attributes import with_attributes
from recolab.data.dataset import Dataset
from recolab.data.ids import id_keys
from recolab.data.options import DataOptions
from recolab.data.reading import read_interactions, read_named
from recolab.files import write_json, write_text
from recolab.pipeline.steps.download import Source
from recolab.validation.verdict import Verdict

DATA_DOCS = "data_docs.html"


def validate(
    out: Path,
    source: Source,
    options: DataOptions,
    test: Source | None,
    users: Source | None,
    items: Source | None,
) -> None:
    from recolab.validation import suite  # seconds to import, which a cached run is spared

    path = Path(source.path)
    if path.is_dir():
        reading = read_named(source.name, path, options)
    else:
        reading = read_interactions(path, options)
    checks, page = suite.validate(reading, trains=True)
    write_text(out / DATA_DOCS, page)
    if test:
        test_reading = read_interactions(Path(test.path), options)
        test_checks, page = suite.validate(test_reading, trains=False)
        write_text(out / f"test_{DATA_DOCS}", page)
        checks += test_checks
    verdict = Verdict(checks)
    verdict.save(out)
    if verdict.having("failed"):
        return
    user_table, item_table = (Path(table.path) if table else None for table in (users, items))
    dataset = with_attributes(reading.checked(), user_table, item_table, options)
    if test:
        dataset, given = _alike(dataset, test_reading.checked())
        given.save(out / "test")
    dataset.save(out / "dataset")
    write_json(out / "summary.json", _summary(dataset))


def gate(validated: Path) -> Verdict:
    """Stop here if the data failed."""
    verdict = Verdict.load(validated)
    verdict.require_pass((validated / DATA_DOCS).resolve())
    return verdict


def _alike(dataset: Dataset, test: Dataset) -> tuple[Dataset, Dataset]:
    """Ids that are numbers in one file and text in the other become text in both."""
    rows, test_rows = dataset.interactions, test.interactions
    for column in ("user", "item"):
        if rows[column].dtype != test_rows[column].dtype:
            rows = rows.assign(**{column: id_keys(rows[column])})
            test_rows = test_rows.assign(**{column: id_keys(test_rows[column])})
    return replace(dataset, interactions=rows), replace(test, interactions=test_rows)


def _summary(dataset: Dataset) -> dict[str, Any]:
    rows = dataset.interactions
    summary: dict[str, Any] = {
        "name": dataset.name,
        "simulated": dataset.simulated,
        "notes": dataset.notes,
        "tasks": dataset.tasks,
        "has_ratings": dataset.has_ratings,
        "has_order": dataset.has_order,
        "file_order": dataset.file_order,
        "n_rows": len(rows),
        "n_users": rows["user"].nunique(),
        "n_items": rows["item"].nunique(),
        "median_history": rows["user"].value_counts().median(),
    }
    if dataset.has_ratings:
        summary["ratings"] = rows["rating"].agg(["min", "mean", "max"]).to_dict()
    if "time" in rows:
        summary["period"] = [f"{time:%Y-%m-%d}" for time in rows["time"].agg(["min", "max"])]
        summary["tie_share"] = rows.duplicated(["user", "time"]).mean()
    return summary
