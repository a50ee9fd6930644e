import re
from datetime import date

import pandas as pd
import pytest

import recolab
from recolab import InputError
from recolab.data.options import DataOptions
from recolab.data.parsing.table import Table
from recolab.ingest.inference import interpret
from recolab.validation.suite import validate


def validated(rows, own=(), **options):
    return validate(interpret(Table.of_frame(rows, "log"), DataOptions(**options)), True, own)


def unmet(rows, own=(), **options):
    checks, page = validated(rows, own, **options)
    assert "Expectation Validation Result" in page
    assert "<img" not in page
    return [check for check in checks if check.status != "passed"]


def test_clean_data_passes(log):
    assert unmet(log) == []


@pytest.mark.parametrize(
    ("column", "value", "options", "expectation"),
    [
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
    assert check.finding.startswith(f"4 of 1,800 rows have a {column} that is not ")
    assert [example.partition(":")[0] for example in check.examples] == [
        "row 5",
        "row 51",
        "row 601",
    ]
    assert check.examples[0] == f"row 5: {column}={value}"
    with pytest.raises(InputError, match=re.escape(check.finding)):
        recolab.read(rows, **options)


@pytest.mark.parametrize(("column", "value"), [("user", None), ("item", " ")])
def test_empty_ids_fail_only_past_the_allowed_share(log, column, value):
    rows = log.astype({column: object})
    rows.loc[100:279, column] = value
    assert unmet(rows, max_set_aside=0.1) == []
    (check,) = unmet(rows, max_set_aside=0.099)
    assert check.status == "failed"
    assert check.finding.startswith(f"180 of 1,800 rows (10.0%; no {column}: 180) are unusable")
    assert check.examples[0].startswith(f"row 101: no {column}")


def test_too_little_data_fails(log):
    assert {check.meaning for check in unmet(log.head(5))} == {
        "there are at least 20 rows",
        "there are at least 2 users, and fewer users than rows (see --user-col)",
    }


def test_a_warning_gives_the_count_and_the_lines_and_no_values(log):
    (check,) = unmet(pd.concat([log, log.head(7).assign(time=log["time"].max())]))
    assert check.status == "warning"
    assert str(check).startswith("log: 7 of 1,807 rows repeat an earlier row's user and item.")
    assert check.examples == ["row 1801", "row 1802", "row 1803"]


def test_a_repeat_purchase_with_no_rating_is_not_a_second_rating(log):
    assert not unmet(pd.concat([log, log.head(7).assign(time=log["time"].max(), rating=None)]))


def test_neither_the_findings_nor_data_docs_name_a_user_or_quote_a_row(log):
    rows = log.assign(user=log["user"] + "@example.com", phone="555-0101")
    ids = {"column": "user", "value_set": ["u3@example.com", "absent@example.com"]}
    own = [
        {"type": "expect_column_values_to_not_be_in_set", **ids},
        {"type": "expect_column_distinct_values_to_equal_set", **ids},
        {"type": "expect_column_most_common_value_to_be_in_set", **ids},
        {"type": "expect_column_mean_to_be_between", "column": "user", "min_value": 0},
        {"type": "expect_compound_columns_to_be_unique", "column_list": ["user", "phone"]},
        {"type": "expect_column_values_to_be_null", "column": "phone"},
    ]
    own = [entry | {"severity": "warning"} for entry in own[1:]] + own[:1]
    checks, page = validated(rows, own)
    assert sum(check.status != "passed" for check in checks) == len(own)
    for text in (page, repr(checks)):
        assert "example.com" not in text
        assert "555-0101" not in text
        assert "row 1" in text


def test_an_expectation_of_distinct_values_names_those_that_differ(log, caplog):
    own = [
        {"type": f"expect_column_distinct_values_to_{kind}", "column": "land", "value_set": lands}
        for kind, lands in [
            ("be_in_set", ["France", "Spain"]),
            ("be_in_set", ["France"]),
            ("equal_set", ["France", "Peru"]),
        ]
    ]
    checks = unmet(log.assign(land=["France", "Spain"] * 900), own)
    found = {check.finding.partition(" holds. ")[2] for check in checks}
    assert found == {"Found Spain.", "Found Spain. Did not find Peru."}
    assert "Traceback" not in caplog.text


def test_a_test_file_keeps_its_ratings_even_if_they_are_all_the_same(cli, log):
    log.iloc[40:].to_csv("train.csv", index=False)
    log.head(40).assign(rating=5).to_csv("test.csv", index=False)
    status, out, _ = cli("inspect", "train.csv", "--test", "test.csv")
    assert status == 0
    assert "Test file: Columns: 'user' is the user, 'item' is the item, 'rating' is the" in out


def test_a_users_own_expectations_check_any_column(log):
    rows = log.assign(Price=["-1", *["9.5"] * 1799])
    cheap = {"type": "expect_column_values_to_be_between", "column": "price", "min_value": 0}
    recent = {"type": "expect_column_values_to_be_between", "column": "time"}
    assert unmet(rows, [recent | {"min_value": "2020-01-01"}]) == []
    assert len(unmet(rows, [recent | {"min_value": date(2021, 1, 1)}])) == 1
    (check,) = unmet(rows, [cheap])
    assert (check.status, "1 of 1,800 rows break" in check.finding) == ("failed", True)
    assert "Price=-1" in check.examples[0]
    assert [check.status for check in unmet(rows, [cheap | {"severity": "warning"}])] == ["warning"]


def test_an_expectation_that_cannot_be_checked_fails(log):
    (check,) = unmet(
        log, [{"type": "expect_column_mean_to_be_between", "column": "user", "min_value": 0}]
    )
    assert check.status == "failed"
    assert "could not be checked" in check.finding


def test_data_docs_show_users_values_as_text(log):
    markup = "<img src=x>"
    own = {"type": "expect_column_values_to_be_in_set", "column": markup, "value_set": [markup]}
    _, page = validated(log.assign(**{markup: "<blink>"}), [own])
    assert "&lt;blink&gt;" in page
    assert "<blink" not in page
    assert "<img" not in page


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"column": "user"}, "needs a `type`"),
        ({"type": "expect_column_to_exists"}, "Did you mean 'expect_column_to_exist'"),
        ({"type": "expect_column_values_to_be_unique", "column": "nothing"}, "no column"),
        ({"type": "expect_column_values_to_be_unique", "row_condition": "1"}, "run as code"),
    ],
)
def test_a_wrong_expectation_is_named(log, entry, message):
    with pytest.raises(InputError, match=message):
        validated(log, [entry])


def test_a_guest_account_and_times_that_are_durations_are_warnings(log):
    guests = log.assign(user=log["user"].mask(log.index % 4 == 0, "u99999")).drop(columns="rating")
    assert any("guest account" in check.finding for check in unmet(guests))
    (check,) = unmet(log.assign(time=range(len(log))))
    assert (check.status, "1,800 rows have a time in 1970" in check.finding) == ("warning", True)


@pytest.mark.parametrize(
    ("good", "bad", "arguments"),
    [
        ("01234", "1234", {"value_set": ["01234"]}),
        ("TRUE", "false", {"value_set": [True]}),
        ("25/03/2024", "25/03/2022", {"min_value": date(2023, 1, 1)}),
    ],
)
def test_a_column_is_read_as_what_it_is_compared_with(log, good, bad, arguments):
    kind = "in_set" if "value_set" in arguments else "between"
    own = {"type": f"expect_column_values_to_be_{kind}", "column": "extra", **arguments}
    (check,) = unmet(log.assign(extra=[bad, *[good] * 1799]), [own])
    assert check.finding.endswith(" 1 of 1,800 rows break this rule.")


def observed(page):
    """Read what the page gives as observed, by the start of each expectation's sentence."""
    rows = (re.sub(r"<small>.*?</small>", "", row, flags=re.S) for row in page.split("<tr>")[2:])
    cells = (row.partition("</table>")[0].split("<td>") for row in rows)
    return {re.split(r"[(,]", cell[2])[0].strip(): cell[3].strip() for cell in cells}


def test_data_docs_give_observed_values_in_the_terms_of_their_sentences(log):
    rows = log.assign(user=log["user"].mask(log.index < 9), price=[1.5, 2] * 900)
    price = {"column": "price", "severity": "warning"}
    ranges = {"quantiles": [0.1, 0.9], "value_ranges": [[0, 2], [0, 2]]}
    own = [
        {"type": "expect_column_to_exist", **price},
        {"type": "expect_column_max_to_be_between", "max_value": 1, **price},
        {"type": "expect_column_values_to_be_between", "max_value": 1.5, **price},
        {"type": "expect_column_quantile_values_to_be_between", "quantile_ranges": ranges, **price},
    ]
    found = observed(validated(rows, own)[1])
    assert set(list(found)[:2]) == {"column_max_to_be_between", "column_values_to_be_between"}
    expected = {
        "at most 50% of the rows are unusable": "9 of 1,800 rows (0.5%; no user: 9) are unusable.",
        "there are at least 20 rows": "The number of rows is 1,791.",
        "there are at least 2 items": "The number of distinct values is 60.",
        "every rating is a number": "0 of 1,791 rows break this rule.",
        "column_to_exist": "It holds.",
        "column_max_to_be_between": "Found 2.",
        "column_values_to_be_between": "896 of 1,791 rows break this rule.",
        "column_quantile_values_to_be_between": "Found quantiles 0.1, 0.9; values 1.5, 2.",
    }
    assert {sentence: found[sentence] for sentence in expected} == expected


def test_data_docs_name_the_data_and_refer_to_no_other_file_or_host(log):
    _, page = validated(log)
    assert "<h1>Data Docs: log</h1>" in page
    assert "0 of 1,800 rows are unusable." in page
    assert re.findall(r"(?:href|src)=\S+", page) == ['href="data:,">']
    assert not re.search(r"<script|url\(|@import|://|__none__|None", page)
