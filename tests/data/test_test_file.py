"""A separate test file is read with the log's event types and values."""

from pathlib import Path

import pandas as pd
import pytest

from recolab import InputError
from recolab.data.dataset import Dataset
from recolab.data.options import DataOptions
from recolab.files import read_json
from recolab.pipeline.inspection import statistics
from recolab.pipeline.steps.download import download
from recolab.pipeline.steps.validate import validate

ROWS = range(40)
LOG = pd.DataFrame(
    {
        "user": [n % 5 for n in ROWS],
        "item": [n % 8 for n in ROWS],
        "event": ["view", "view", "cart", "purchase"] * 10,
        "qty": 2,
    }
)
TEST = pd.DataFrame({"user": [1, 2], "item": [3, 4]})


def validated(log, test, **options):
    tables = {"log": log, "test": test, "items": pd.DataFrame({"item": range(8), "price": 1.5})}
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    log, test, items = (download(f"{name}.csv") for name in tables)
    (out := Path("out")).mkdir()
    validate(out, log, DataOptions(**options), [], test=test, items=items)
    return Dataset.load(out / "dataset"), Dataset.load(out / "dataset" / "test")


@pytest.mark.parametrize(
    ("columns", "events"),
    [
        ({}, ["purchase"] * 2),
        ({"event": "Purchase"}, ["purchase"] * 2),
        ({"action": ["view", "purchase"]}, ["view", "purchase"]),
        ({"event": ["share", "purchase"]}, ["purchase"]),
    ],
)
def test_a_test_file_gets_the_logs_events_and_values(columns, events):
    data, test = validated(LOG, TEST.assign(**columns), value_col="price", event_col="event")
    assert list(test.interactions["event"]) == events
    assert (test.event_weights, test.target_events) == (data.event_weights, ["purchase"])
    assert set(test.interactions["value"]) == {1.5}
    figures = statistics(read_json(Path("out/summary.json")))
    assert figures["Events"] == "20 view, 10 cart, 10 purchase"
    assert figures["Total value"] == "30.00"


def test_a_test_files_views_are_no_targets_for_a_log_of_purchases():
    _, test = validated(LOG.assign(event="buy"), TEST.assign(event=["view", "buy"]))
    assert test.interactions.to_dict("list") == {"user": [2], "item": [4]}


def test_a_test_file_needs_the_values_that_only_the_log_has():
    with pytest.raises(InputError, match=r"test\.csv has no column 'margin'"):
        validated(LOG.assign(margin=1), TEST, value_col="margin")


def test_a_test_file_needs_users_if_the_log_has_them():
    with pytest.raises(InputError, match="no user column"):
        validated(LOG, TEST.rename(columns={"user": "order_id"}))
