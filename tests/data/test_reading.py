from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import recolab
from planted import frame, read_text
from recolab import InputError

CLEAN = "user,item,rating,time\nZoë,10,4.5,2024-03-25 10:00:00\nbob,11,0,2024-04-02 11:30:00\n"


def test_a_clean_file():
    assert read_text(CLEAN).interactions.to_dict("list") == {
        "user": ["Zoë", "bob"],
        "item": [10, 11],
        "rating": [4.5, 0.0],
        "time": [pd.Timestamp("2024-03-25 10:00"), pd.Timestamp("2024-04-02 11:30")],
    }


def with_dates(first, second):
    return CLEAN.replace("2024-03-25 10:00:00", first).replace("2024-04-02 11:30:00", second)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN, "cp1252"),
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-8"),
        (CLEAN.replace(",", "|"), "utf-8"),
        (CLEAN.replace(",", " , "), "utf-8"),
        (CLEAN.replace(",", ";").replace("4.5", "4,5"), "utf-8"),
        (CLEAN.replace("\n", "\n\n,,,\n"), "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        ("Ratings, as of May\n\n" + CLEAN, "utf-8"),
        (CLEAN.replace("user,item,rating,time", "Customer ID,movieId,RATING,Timestamp"), "utf-8"),
        (CLEAN.partition("\n")[2], "utf-8"),
        (with_dates("25/03/2024 10:00", "02/04/2024 11:30"), "utf-8"),
        (with_dates("3/25/2024 10:00", "4/2/2024 11:30"), "utf-8"),
        (with_dates("2024-03-25T11:00:00+01:00", "2024-04-02T11:30:00Z"), "utf-8"),
        (with_dates("1711360800", "1712057400"), "utf-8"),
        (with_dates("1711360800000", "1712057400000"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(text, encoding):
    rows = read_text(text, encoding).interactions
    assert rows.to_dict("list") == read_text(CLEAN).interactions.to_dict("list")


def test_a_file_with_no_header_says_so():
    assert "no header" in read_text("1\t2\t3\n4\t5\t1\n").notes[1]


def test_ambiguous_dates_name_the_option_that_settles_them():
    text = with_dates("01/02/2024", "03/04/2024")
    with pytest.raises(InputError, match="--time-format '%d/%m/%Y'"):
        read_text(text)
    assert read_text(text, time_format="%d/%m/%Y").interactions["time"][0].month == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("user,item\n", "has no rows"),
        ("just\nsome\nwords\n", "not a table"),
        ("who,what\na,b\n", "--user-col. Its columns are: who, what"),
        ("user,item,product\n1,2,3\n", "'item' or 'product'. Say which with --item-col"),
        ("user,item\n1,2\n1,2,3\n", "line 3"),
        ("user,item\n1,2\n,3\n,4\n", "line 3: no user"),
        ("user,item,rating\n1,2,good\n", "a rating that is not a number"),
        ("user,item,rating\n1,2,inf\n", "a rating that is not a number"),
        ("user,item,time\n1,2,2024-01-05\n1,3,soon\n1,4,2024-01-06\n", "line 3"),
        ("user,item,label\n1,2,7\n", "not 0 or 1. For ratings, pass --rating-col label"),
        ("col1,col2\n1,2\n3,4\n", "Its columns are: col1, col2"),
        ('user,item,say\n1,2,ok\n2,3,"Wow\n1,3,ok\n2,2,a 12"\n', "a quote opens on line 3"),
    ],
)
def test_bad_input_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


def test_column_options():
    rows = read_text("who,what,item\na,b,c\n", user_col="Who", item_col="what").interactions
    assert rows.to_dict("list") == {"user": ["a"], "item": ["b"]}
    with pytest.raises(InputError, match="Did you mean 'user_col'"):
        read_text(CLEAN, user_column="who")


def test_ids_stay_distinct_and_unchanged():
    users = ["7", "007", "abc", "NA", "0155061224", "9223372036854775809"]
    items = [1234567890123456789 + n for n in range(6)]
    data = read_text(
        "user,item\n" + "".join(f"{u},{i}\n" for u, i in zip(users, items, strict=True))
    )
    recolab.fit("popular", data).save("model")
    lists = recolab.load("model").recommend(users)
    assert list(lists["user"].unique()) == users
    assert set(lists["item"]) == set(items)
    assert not lists["fallback"].any()


@pytest.mark.parametrize("asked", [17850, "17850", 17850.0, "17850.0"])
def test_ids_that_end_in_point_zero_are_found_by_any_spelling(asked):
    lists = recolab.fit("popular", read_text("user,item\n17850.0,a\n13047.0,b\n")).recommend(
        [asked]
    )
    assert lists[["user", "item", "fallback"]].to_numpy().tolist() == [[17850, "b", False]]


@given(st.lists(st.text('017aN.,;"é-', min_size=1, max_size=5), min_size=1, unique=True))
def test_any_ids_survive_a_csv_and_a_parquet_file(tmp_path_factory, ids):
    ids = [f"{text}x" for text in ids]  # "7.0" is, on purpose, the same id as "7"
    table, folder = pd.DataFrame({"user": ids, "item": ids[::-1]}), tmp_path_factory.mktemp("ids")
    table.to_csv(folder / "log.csv", index=False)
    table.to_parquet(folder / "log.parquet")
    for name in ("log.csv", "log.parquet"):
        assert_frame_equal(recolab.read(folder / name).interactions, table)


def test_a_spreadsheets_day_numbers_are_dates():
    times = read_text("user,item,time\n1,2,45376.41666667\n1,3,45384\n").interactions["time"]
    assert list(times) == [pd.Timestamp("2024-03-25 10:00"), pd.Timestamp("2024-04-02")]


def test_times_keep_their_seconds():
    data = recolab.read(
        frame((1, "a", 1, 978300762), (1, "b", 1, 978300760), (1, "c", 1, 978300761))
    )
    assert list(data.in_order(seed=0)["item"]) == ["b", "c", "a"]


def test_a_pair_rated_twice_keeps_the_later_rating():
    data = recolab.read(frame((1, "a", 5, 200), (1, "a", 2, 100)))
    assert list(data.rows_for("rating", seed=0)["rating"]) == [5]


def test_a_row_labelled_zero_is_never_a_positive():
    data = read_text("user,item,clicked\n1,a,1\n1,b,0\n2,c,true\n")
    assert set(data.rows_for("ranking", seed=0)["item"]) == {"a", "c"}


@pytest.mark.parametrize(
    "table",
    [
        "Name;movieId\nHeat;10.0\nUp;11\n",
        "id,item_id,title\n11,10,Heat\n10,11,Up\n",
        "item_id,item\n10,Heat\n11,Up\n",
        "id,item,title\n1,10,Heat\n2,11,Up\n",
        "id,item,title\n10,a,Heat\n11,b,Up\n",
        "title,code\nHeat,10\nUp,11\n",
    ],
)
def test_an_item_table_gives_titles(table):
    Path("films.csv").write_text(table)
    data = read_text(CLEAN, items="films.csv")
    assert data.item_text("title") == {"10": "Heat", "11": "Up"}
    assert any("films.csv describes 2 of 2 items" in note for note in data.notes)


def test_an_item_table_of_other_ids_is_refused():
    with pytest.raises(InputError, match="none of the log's item ids"):
        read_text(CLEAN, items=pd.DataFrame({"item": ["x"], "title": ["Heat"]}))


@pytest.mark.parametrize("time", ["1711360800", "2024-03-25 10:00"])
def test_a_third_and_last_column_of_times_is_not_a_rating(time):
    rows = read_text(f"1,2,{time}\n").interactions
    assert rows.to_dict("list") == {
        "user": [1],
        "item": [2],
        "time": [pd.Timestamp("2024-03-25 10:00")],
    }


def test_periods_are_times():
    rows = frame((1, 2, 3, pd.Period("2024-03")))
    assert recolab.read(rows).interactions["time"][0] == pd.Timestamp("2024-03-01")


def with_times(times, **options):
    lines = "".join(f"1,2,{time}\n" for time in times)
    return read_text(f"user,item,time\n{lines}", **options)


DAYS = pd.date_range("2024-01-13", periods=12)


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ([*DAYS[:4].as_unit("s").asi8, *DAYS[4:].as_unit("ms").asi8], {}),
        ([*DAYS.strftime("%Y%m%d"), "00000000"], {}),
        ([*range(45304, 45316), 0], {}),
        ([*DAYS, "0000-00-00 00:00:00"], {}),
        (DAYS.strftime("%d-%b-%y").str.upper(), {}),
        (DAYS.strftime("%d/%m/%y"), {}),
        ([*DAYS[:4], *DAYS[4:].strftime("%d/%m/%Y")], {"time_format": "%d/%m/%Y"}),
    ],
)
def test_times_as_databases_write_them(times, options):
    assert list(with_times(times, **options).interactions["time"]) == list(DAYS)


@pytest.mark.parametrize("time_format", ["%d%m%Y", "%y/%m/%d"])
def test_dates_that_could_pass_for_others_are_asked_about(time_format):
    with pytest.raises(InputError, match=f"--time-format '{time_format}'"):
        with_times(DAYS.strftime(time_format))
    rows = with_times(DAYS.strftime(time_format), time_format=time_format).interactions
    assert list(rows["time"]) == list(DAYS)


def test_an_impossible_date_does_not_turn_the_others_into_seconds():
    with pytest.raises(InputError, match=r"line 14: .*time=20240230"):
        with_times([*DAYS.strftime("%Y%m%d"), "20240230"])


@pytest.mark.parametrize(("kind", "exact"), [("float64", 2**53 - 1), ("float32", 2**24 - 1)])
def test_ids_that_a_float_has_rounded_are_refused(kind, exact):
    assert recolab.read(frame((exact, 1)).astype(kind)).interactions["user"][0] == exact
    with pytest.raises(InputError, match="merges it"):
        recolab.read(frame((exact + 2, 1)).astype(kind))


def test_a_list_is_no_id_but_may_be_an_attribute():
    Path("log.jsonl").write_text('{"user": 1, "item": [10, 11]}')
    frame((1, [10, 11])).to_parquet("log.parquet")
    for name in ("log.jsonl", "log.parquet"):
        with pytest.raises(InputError, match="'item' holds lists"):
            recolab.read(name)
    films = pd.DataFrame({"item": [10], "genres": [["Crime", "Drama"]]})
    assert read_text(CLEAN, items=films).item_text("genres") == {"10": "Crime|Drama"}


def test_an_item_table_with_two_possible_ids_is_refused():
    with pytest.raises(InputError, match="'id' or 'code'"):
        read_text(CLEAN, items=pd.DataFrame({"id": [10, 11], "code": [11, 10]}))
