"""The shortcuts for long logs give what the plain way gives."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from recolab import InputError
from recolab.data import positives, selection, splits
from recolab.data.dataset import Dataset
from recolab.data.histories import Histories
from recolab.data.ids import IdMap, row_counts
from recolab.data.options import DataOptions
from recolab.data.parsing import compact, values
from recolab.data.saved_dataset import SavedDataset
from recolab.evaluation.segments import Counts
from recolab.ingest.formats import delimited, parts, records, text
from recolab.ingest.sources import open_log
from recolab.metrics import estimate
from recolab.pipeline.steps.split import Parts, known_rows_of

PAIR = ["user", "item"]
SPELLINGS = {
    "small": lambda ids: ids,
    "large": lambda ids: ids * 10**15 - 10**16,
    "text": lambda ids: "x" + ids.astype("str"),
}


def log(seed=0, n_rows=400):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({side: rng.integers(30, size=n_rows) for side in PAIR})
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=n_rows), "D")
    return rows.assign(rating=rng.integers(1, 6, n_rows) * 1.0, time=times)


@pytest.fixture(params=SPELLINGS.values(), ids=SPELLINGS)
def spell(request):
    return lambda rows: rows.assign(**{side: request.param(rows[side]) for side in PAIR})


@pytest.fixture
def _in_small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(delimited, "TOP_BYTES", 100)
    monkeypatch.setattr(parts, "BLOCK_BYTES", 101)
    monkeypatch.setattr(records, "ROWS_IN_A_BATCH", 16)


def write_lines(last, encoding="utf-8", end="\n"):
    """Write a header, 200 plain rows on lines 2 to 201, and then the `last` lines."""
    plain = [f"{n % 9},{n % 7},{1 + n % 5},x" for n in range(200)]
    lines = ["user,item,rating,note", *plain, *last]
    Path("log.csv").write_bytes("\n".join(lines).replace("\n", end).encode(encoding))


@pytest.mark.usefixtures("_in_small_blocks")
@pytest.mark.parametrize("late", ["007", "+7", "0x7", "9" * 19, "9" * 18, "Zoë €", r"a\"b"])
@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\n"), ("cp1252", "\r\n")])
def test_a_late_value_that_is_unlike_the_rest_keeps_its_spelling(late, encoding, end):
    write_lines([f'"{late}",1,2,x', ""], encoding, end)
    users = recolab.read("log.csv").interactions["user"].astype("str")
    assert list(users) == [*(str(n % 9) for n in range(200)), late.replace("\\", "")]


@pytest.mark.usefixtures("_in_small_blocks")
def test_quoted_line_breaks_and_short_rows_may_cross_blocks():
    long = "word\n" * 60 + "end"
    write_lines([f'1,2,3,"{long}"', "4,5", "", f'6,7,1,"{long}",', ",8,2,x", ""])
    table = open_log(Path("log.csv"), DataOptions())[0].expanded()
    assert list(table.cells["note"].fillna("")[200:]) == [long, "", long, "x"]
    assert list(table.places["number"][199:]) == [201, 202, 263, 265, 326]
    assert list(recolab.read("log.csv").set_aside.loc[0, ["place", "item"]]) == ["line 326", "8"]


@pytest.mark.usefixtures("_in_small_blocks")
@pytest.mark.parametrize(
    ("last", "message"),
    [
        (["1,2,3,x,y", "1,2,3,x"], "line 202 has 5 values, and line 1 has 4"),
        (["1,2"], "ends within line 202"),
        (['1,2,3,"x', "4,5,1,x", '5,6,2,x"', ""], "a quote opens on line 202"),
        (["1,2,3,\0", ""], "not a table of text"),
    ],
)
def test_a_fault_in_the_last_block_is_found(last, message):
    write_lines(last)
    with pytest.raises(InputError, match=message):
        recolab.read("log.csv")


@pytest.mark.usefixtures("_in_small_blocks")
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_a_folder_of_parts_is_held_as_integers(suffix):
    rows = log().assign(user=lambda rows: "u" + rows["user"].astype("str")).drop(columns="time")
    Path("log").mkdir()
    for number, part in enumerate((rows[:200], rows[200:])):
        write = part.to_parquet if suffix == "parquet" else part.to_csv
        write(f"log/{number}.{suffix}", index=False)
    cells = open_log(Path("log"), DataOptions())[0].cells
    assert values.is_category(cells["user"])
    assert cells["item"].dtype.kind == "i"
    pd.testing.assert_frame_equal(recolab.read("log").interactions, rows)


def test_text_that_seldom_repeats_stays_text(monkeypatch):
    monkeypatch.setattr(compact, "FEW_CATEGORIES", 10)
    rows = log().assign(time=pd.date_range("2024-01-01", periods=400, freq="min"))
    rows.to_csv("log.csv", index=False)
    assert open_log(Path("log.csv"), DataOptions())[0].cells["time"].dtype == "str"
    pd.testing.assert_frame_equal(recolab.read("log.csv").interactions, rows)


def test_parquet_may_have_narrow_times_and_an_empty_column_of_text():
    rows = log().assign(time=np.arange(400, dtype=np.int32) + 1_600_000_000)
    rows.assign(note=pd.Series(dtype="str")).to_parquet("log.parquet")
    times = pd.to_datetime(rows["time"], unit="s").dt.as_unit("us")
    pd.testing.assert_series_equal(recolab.read("log.parquet").interactions["time"], times)


@pytest.mark.parametrize("marks", ["0110", "1010", "0000", "1111"])
def test_selected_rows(marks):
    rows, kept = log(n_rows=4), np.array(list(marks)) == "1"
    pd.testing.assert_frame_equal(selection.selected(rows, kept), rows[kept])


def test_pairs_are_matched_exactly(spell, monkeypatch):
    monkeypatch.setattr(selection, "CACHED_ROWS", 64)
    rows, others = spell(log(1, 50)), spell(log())
    pairs = pd.MultiIndex.from_frame(rows[PAIR])
    assert list(splits.also_in(rows, others)) == list(pairs.isin(others.set_index(PAIR).index))
    for keep in ("first", "last"):
        found = selection.duplicated_pairs(others, keep_last=keep == "last")
        assert list(found) == list(others.duplicated(PAIR, keep=keep))


def test_liked_rows_and_counts(spell):
    rows = spell(log()).assign(label=lambda rows: (rows["rating"] > 2).astype("int8"))
    latest = rows.groupby(PAIR)["label"].transform("last")
    pd.testing.assert_frame_equal(positives.liked(rows), rows[(rows["label"] & latest) == 1])
    raters = rows.groupby("item")["user"].nunique()
    assert list(Counts(rows).popularity(raters.index.to_series())) == list(raters)
    assert row_counts(rows["user"]).to_dict() == rows["user"].value_counts().to_dict()


def test_integer_ids_are_numbered_as_their_text_is(spell):
    ids, others = spell(log(n_rows=40))["user"], spell(log(1))["user"]
    (own, numbers), (plain, plain_numbers) = IdMap.of(ids), IdMap.of(ids.astype("str"))
    assert list(numbers) == list(plain_numbers)
    assert list(own.find(others)) == list(plain.find(others.astype("str")))


def test_each_items_users_have_their_last_rating_and_total_weight():
    rows = log().assign(item=lambda rows: rows["item"] * 2)  # every other item has no rows
    cells = Histories.group(
        rows["user"], rows["item"], rows["rating"], 30, 61, np.ones(400)
    ).by_item
    plain = rows.groupby(["item", "user"])["rating"].agg(["last", "size"]).reset_index()
    found = np.column_stack([cells.users, cells.items, cells.ratings, cells.weights])
    assert np.array_equal(found, plain)


def test_resamples_in_blocks_are_those_drawn_one_by_one():
    rng = np.random.default_rng(3)
    plain = [np.bincount(rng.integers(101, size=101), minlength=101) for _ in range(1000)]
    assert np.array_equal(np.concatenate(list(estimate._resamples(101, 3))), plain)


@pytest.mark.parametrize("options", [{}, {"min_item_rows": 9, "item_features": "title"}])
def test_a_saved_dataset_reads_its_rows_only_when_they_are_needed(options):
    rows = log().assign(title=lambda rows: "Mug " + (rows["item"] % 3).astype("str"))
    recolab.read(rows if options else log(), **options).save(folder := Path("data"))
    cutoff, whole = pd.Timestamp("2024-03-01"), Dataset.load(folder)
    saved, plain = SavedDataset.open(folder).before(cutoff), whole.before(cutoff)
    assert SavedDataset.open(folder).period == whole.period
    assert (saved.has_dates, saved.has_ratings, saved.draws_negatives) == (True, True, False)
    assert saved.item_text("title") == plain.item_text("title")
    assert (other := saved.with_positive("all")).positive == "all"
    assert "interactions" not in vars(saved) | vars(other)
    pd.testing.assert_frame_equal(saved.interactions, plain.interactions)
    again = replace(saved, name="other").before(cutoff)
    pd.testing.assert_frame_equal(again.interactions, plain.interactions)


@pytest.mark.parametrize("is_by_time", [True, False])
def test_a_splits_parts_survive_saving(spell, is_by_time, tmp_path):
    rows = spell(log()).rename_axis("position").assign(label=pd.array([0, 1] * 200, "Int8"))
    known = rows[:380]
    held = known.index >= 350 if is_by_time else known.index % 9 == 0
    Parts(known[~held], known[held], rows[380:]).save(tmp_path)
    loaded, users = Parts.load(tmp_path), rows["user"][:2]
    pd.testing.assert_frame_equal(loaded.validation, known[held])
    pd.testing.assert_frame_equal(loaded.known, known)
    pd.testing.assert_frame_equal(known_rows_of(tmp_path, users), known[known["user"].isin(users)])
