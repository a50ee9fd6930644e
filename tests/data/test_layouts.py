"""Public datasets' own layouts, on files written here and, with a mirror, on the real ones."""

import os
from pathlib import Path

import pandas as pd
import pytest

import recolab

FILMS = {1: "1:\n30,3,2005-09-06\n40,5,2005-05-13\n", 2: "2:\n30,4,2004-01-02\n"}


@pytest.mark.parametrize("combined", [False, True])
def test_netflix_by_film_or_combined(combined):
    Path("prize/training_set").mkdir(parents=True)
    files = {f"training_set/mv_{film:07}.txt": text for film, text in FILMS.items()}
    files = {"combined_data_1.txt": "".join(FILMS.values())} if combined else files
    files |= {"movie_titles.txt": "1,2003,Léa, Then, Now\n2,NULL,Up\n", "probe.txt": "1:\n30\n"}
    for name, text in files.items():
        Path("prize", name).write_text(text, encoding="latin-1")
    data = recolab.read("prize")
    assert data.interactions.to_numpy().tolist() == [
        [30, 1, 3, pd.Timestamp("2005-09-06")],
        [40, 1, 5, pd.Timestamp("2005-05-13")],
        [30, 2, 4, pd.Timestamp("2004-01-02")],
    ]
    assert data.item_text("title") == {"1": "Léa, Then, Now", "2": "Up"}


@pytest.mark.parametrize("header", ['"User-ID";"ISBN";"Book-Rating"\n', ""])
def test_book_crossings_zero_is_an_interaction_with_no_rating(header):
    rows = '"1";"0155061224";"5"\n"1";"034545104X";"0"\n"2";"0155061224";"10"\n'
    Path("BX-Book-Ratings.csv").write_text(header + rows)
    data = recolab.read("BX-Book-Ratings.csv")
    assert sorted(data.rows_for("rating", seed=0)["rating"]) == [5, 10]
    assert set(data.rows_for("ranking", seed=0)["item"]) == {"0155061224", "034545104X"}


def test_jesters_first_column_is_a_count_and_99_is_missing():
    sheet = pd.DataFrame([[2, 0.0, 99, -9.5], [1, 99, 7.25, 99]])
    sheet.to_excel("sheet.xlsx", index=False, header=False)
    rows = recolab.read(Path("sheet.xlsx").rename("jester-data-1.xls")).interactions
    assert rows.to_numpy().tolist() == [[100_001, 1, 0], [100_001, 3, -9.5], [100_002, 2, 7.25]]


@pytest.mark.parametrize("name", ["netflix", "book-crossing"])
def test_a_dataset_that_cannot_be_downloaded_asks_for_a_copy(name):
    with pytest.raises(recolab.InputError, match="Pass your own copy"):
        recolab.read(name)


@pytest.mark.usefixtures("movielens")
def test_coat_keeps_its_random_test_ratings_apart():
    data = recolab.read("coat")
    assert (len(data.interactions), len(data.rating_test)) == (290 * 24, 290 * 16)
    assert (len(data.users), len(data.items)) == (290, 300)


@pytest.mark.usefixtures("movielens")
def test_the_whole_of_jester():
    data = recolab.read("jester")
    rows = data.interactions
    assert (len(rows), rows["user"].nunique(), len(data.items)) == (4_136_360, 73_421, 100)
    assert rows["rating"].between(-10, 10).all()


@pytest.mark.parametrize(
    ("name", "columns", "n_rows"),
    [
        ("amazon-fashion.jsonl.gz", "rating time", 3108),
        ("book-crossing.zip", "rating", 39_268),
        ("frappe.zip", "weight", 96_203),
        ("netflix.zip", "rating time", 20_352),
        ("online-retail.zip", "weight time basket", 93_243),
    ],
)
def test_real_files_need_no_options(name, columns, n_rows):
    if not (path := Path(os.environ["RECOLAB_MIRROR"], "samples", name)).exists():
        pytest.skip("real files need RECOLAB_MIRROR, with a samples folder")
    # The other copy of Book-Crossing has been through a spreadsheet, which rounded its ISBNs.
    rows = recolab.read(path, part="*quoted*" if "book" in name else None).interactions
    assert (list(rows), len(rows)) == (["user", "item", *columns.split()], n_rows)
