import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recolab
from recolab.data.backtest import Backtest, after, planned
from recolab.data.durations import parse_duration, spelled

START, DAY = pd.Timestamp("2024-01-01"), pd.Timedelta("1D")


def log_over(offsets, n_users=2000):
    rng = np.random.default_rng(0)
    users, items = rng.integers(n_users, size=len(offsets)), rng.integers(50, size=len(offsets))
    return pd.DataFrame({"user": users, "item": items, "time": START + pd.TimedeltaIndex(offsets)})


def evenly(days, n_rows=20_000, **options):
    return log_over(np.linspace(0, days, n_rows, endpoint=False) * DAY, **options)


@pytest.mark.parametrize(
    ("days", "n_users", "horizon"),
    [(140, 2000, "14d"), (40, 2000, "4d"), (2.5, 2000, "6h"), (700, 100, "70d")],
)
def test_the_horizon_is_a_round_length_that_holds_a_tenth(days, n_users, horizon):
    found = planned(evenly(days, n_users=n_users))
    assert spelled(found.horizon) == horizon
    assert found.end == START + days * DAY


def test_a_busy_log_of_many_years_is_tested_on_its_last_four_weeks():
    assert spelled(planned(evenly(1000, 100_000)).horizon) == "28d"


def test_a_log_that_tails_off_keeps_most_of_its_span_for_training():
    rows = log_over(np.random.default_rng(0).exponential(20, 5000).clip(0, 200) * DAY)
    found = planned(rows)
    assert found.cutoff - found.horizon >= START + 3 * found.horizon


def test_a_log_that_is_stamped_by_the_month_has_a_month_in_each_window():
    rows = log_over(np.repeat(pd.date_range(START, periods=6, freq="MS") - START, 500))
    found = planned(rows)
    known = rows[rows["time"] < found.cutoff]
    assert known["time"].nunique() == 5
    assert found.last_window(known)[1]["time"].min() >= found.cutoff - found.horizon


def test_thin_windows_are_multiplied_and_busy_ones_are_not():
    counts = [planned(evenly(140, n_users=n)).windows for n in (50, 200, 2000)]
    assert counts == [3, 2, 1]


def test_a_horizon_of_days_ends_at_the_midnight_after_the_log():
    rows = evenly(99.4)
    assert planned(rows, horizon=14 * DAY).cutoff == START + 86 * DAY
    assert after(rows, horizon=14 * DAY).cutoff == START + 100 * DAY


def test_rows_after_a_given_cutoff_have_no_say_in_the_windows():
    rows, cutoff = evenly(140), START + 100 * DAY
    crowd = log_over(np.full(50_000, 101) * DAY)
    assert planned(pd.concat([rows, crowd]), cutoff=cutoff) == planned(rows, cutoff=cutoff)


def test_a_mistyped_year_moves_no_window():
    rows = evenly(140)
    assert planned(pd.concat([rows, log_over([500 * DAY, 900 * DAY])])) == planned(rows)


def test_overlapping_sessions_do_not_swell_the_test():
    rng = np.random.default_rng(0)
    starts = np.concatenate([np.arange(80) * 40.0, 3200 + np.sort(rng.random(220)) * 150])
    minutes = (starts[:, None] + np.cumsum(rng.uniform(2, 8, (300, 4)), axis=1)).ravel()
    rows = log_over(minutes * pd.Timedelta("1min")).assign(session_id=np.repeat(range(300), 4))
    data = recolab.read(rows.assign(user=rows["session_id"] % 30))
    known, test = planned(data.interactions).cut(data, "ranking", 0)
    assert 0.08 <= len(test) / len(rows) <= 0.12
    assert len(known) + len(test) == len(rows)
    assert not set(known["basket"]) & set(test["basket"])


events = st.tuples(st.integers(0, 3), st.integers(0, 6), st.integers(0, 4), st.integers(0, 20))


@given(st.lists(events, min_size=1), st.integers(1, 19), st.integers(1, 9))
def test_a_cut_parts_no_basket_and_trains_on_nothing_after_it(rows, cutoff, horizon):
    rows = pd.DataFrame(rows, columns=["user", "item", "order_id", "time"])
    data = recolab.read(rows.assign(time=START + rows["time"] * DAY, order_id=rows["order_id"] + 1))
    backtest = Backtest(START + cutoff * DAY, horizon * DAY)
    known, test = backtest.cut(data, "ranking", 0)
    ends = data.interactions.groupby(["user", "basket"])["time"].transform("max")
    assert len(known) == (ends < backtest.cutoff).sum()
    assert len(test) == ends.between(backtest.cutoff, backtest.end, "left").sum()
    assert (known["time"] < backtest.cutoff).all()
    assert known.merge(test, on=["user", "basket"]).empty


def test_a_later_rating_or_return_takes_nothing_out_of_training():
    rows = pd.DataFrame({"user": 1, "item": list("aba"), "time": START + np.arange(3) * DAY})
    backtest = Backtest(START + 2 * DAY, DAY)
    rated, _ = backtest.cut(recolab.read(rows.assign(rating=[5, 4, 1])), "rating", 0)
    assert list(rated["rating"]) == [5, 4]
    bought, _ = backtest.cut(recolab.read(rows.assign(quantity=[2, 1, -2])), "ranking", 0)
    assert list(bought["weight"]) == [2, 1]


def test_lengths_of_time_are_read_as_people_write_them():
    for written in (14, "14", "14d", "14D", "2w", " 14 days", "2 weeks", "336h"):
        assert parse_duration(written, "horizon") == 14 * DAY
    for written in ("1m", "0d", "-3d", "soon", "9" * 30):
        with pytest.raises(ValueError, match="such as 14d"):
            parse_duration(written, "horizon")
