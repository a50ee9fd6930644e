"""A dataset as it was at an earlier time, and as it is read again from its own rows."""

import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import recolab
from recolab import InputError
from recolab.data.dataset import Dataset
from recolab.ingest.export import as_log

START = pd.Timestamp("2024-01-01")
ROW = st.tuples(
    st.integers(1, 2),
    st.sampled_from("ab"),
    st.sampled_from(["buy", "buy", "buy", "view", "refund"]),
    st.sampled_from([-3, -1, -0.1, 0, 0.3, 1, 2, 4]),
    st.integers(0, 4),
)
EVENTS = {"event_weights": "view=1,buy=10,refund=0", "target_events": "buy"}


def log_of(rows):
    log = pd.DataFrame(rows, columns=["user", "item", "event", "quantity", "time"])
    return log.assign(time=START + pd.to_timedelta(log["time"], unit="D"))


@settings(max_examples=120)
@given(
    st.lists(ROW, min_size=8, max_size=30),
    st.integers(1, 5),
    st.sampled_from([EVENTS, {"event_col": "none"}]),
    st.sampled_from([{}, {"min_user_rows": 3, "min_item_rows": 2}]),
)
def test_before_equals_an_earlier_export(rows, day, events, least):
    log, time = log_of(rows), START + pd.Timedelta(days=day)
    options = {"max_set_aside": 1, **events, **least}
    try:
        earlier = recolab.read(log[log["time"] < time], **options)
    except InputError:  # nothing had been bought yet
        assume(False)
    with tempfile.TemporaryDirectory() as folder:
        recolab.read(log, **options).save(Path(folder, "data"))
        data = Dataset.load(Path(folder, "data"))
    for later in (data, data.before(time + pd.Timedelta(days=1))):
        found = later.before(time).interactions
        pd.testing.assert_frame_equal(found, earlier.interactions, check_exact=True)


def test_the_titles_of_a_log_do_not_reveal_later_items():
    log = log_of([(1, "a", "buy", 1, 0), (1, "b", "buy", 1, 3)]).assign(title=["Lamp", "Mug"])
    time = START + pd.Timedelta(days=1)
    assert recolab.read(log).before(time).item_text("title") == {"a": "Lamp"}
    assert len(recolab.read(log, items=log[["item", "title"]]).before(time).items) == 2


@pytest.mark.parametrize("ids", ["user", "session", "order_id"])
def test_a_dataset_is_read_again_as_it_was(ids):
    rows = [(1, "a", "lend", 2, 0), (1, "a", "read", 1, 1), (1, "a", "lend", -2, 3)]
    log = log_of(rows).rename(columns={"user": ids}).assign(price=2.5)
    data = recolab.read(log, target_events="lend", value_col="price")
    rows, options = as_log(data)
    again = recolab.read(rows, **options)
    for fact in ("event_weights", "target_events", "has_sessions", "is_anonymous"):
        assert getattr(again, fact) == getattr(data, fact)
    pd.testing.assert_frame_equal(again.interactions, data.interactions)
    pd.testing.assert_frame_equal(again.trades, data.trades)
