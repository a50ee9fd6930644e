import pandas as pd
import pytest

from recolab.data.options import DataOptions
from recolab.data.reading import read_interactions
from recolab.validation.suite import validate


def unmet(rows, **options):
    checks, page = validate(read_interactions(rows, DataOptions(**options)), trains=True)
    assert "Expectation Validation Result" in page
    assert "<img" not in page
    return [check for check in checks if check.status != "passed"]


def test_clean_data_passes(log):
    assert unmet(log) == []


@pytest.mark.parametrize(
    ("column", "value", "options", "expectation"),
    [
        ("user", None, {}, "expect_column_values_to_not_be_null"),
        ("item", " ", {}, "expect_column_values_to_not_be_null"),
        ("rating", "five", {}, "expect_column_values_to_not_be_null"),
        ("rating", 99, {}, "expect_column_values_to_be_between"),
        ("rating", 6, {"rating_range": (1, 5)}, "expect_column_values_to_be_between"),
        ("time", "never", {}, "expect_column_values_to_not_be_null"),
        ("time", 99_999_999_999, {}, "expect_column_values_to_be_between"),
    ],
)
def test_a_failure_has_its_expectation_count_and_rows(log, column, value, options, expectation):
    rows = log.astype({column: object})
    rows.loc[[4, 50, 600, 700], column] = value
    (check,) = unmet(rows, **options)
    assert (check.status, check.expectation) == ("failed", expectation)
    assert check.finding == "4 of 1,800 rows do not"
    assert [example.partition(":")[0] for example in check.examples] == [
        "row 5",
        "row 51",
        "row 601",
    ]
    assert f"{column}={value or '(empty)'}" in check.examples[0]


def test_a_missing_column_fails(log):
    reading = read_interactions(log, DataOptions())
    reading.dataset.interactions.pop("item")
    checks, _ = validate(reading, trains=False)
    assert [c.expectation for c in checks if c.status == "failed"] == [
        "expect_table_columns_to_match_set"
    ]


def test_too_little_data_fails(log):
    assert {check.meaning for check in unmet(log.head(5))} == {
        "there are at least 20 rows",
        "there are at least 2 users",
    }


def test_repeats_are_counted_and_do_not_stop_the_run(log):
    (check,) = unmet(pd.concat([log, log.head(7)]))
    assert (check.status, check.finding) == ("warning", "7 of 1,807 rows do not")
