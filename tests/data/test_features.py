"""Which columns become features, of what kind, and how they are encoded."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recolab
from planted import frame, planted_showings
from recolab import InputError
from recolab.data.encoding import Encoded, Field
from recolab.data.request_features import read_profile

N = 60
LOG = frame(*((item % 7, item, 3, 1_600_000_000 + item) for item in range(N)))
WORDS = ["red", "green", "wool", "linen", "long", "short", "warm"]


def cycle(*values):
    return [values[n % len(values)] for n in range(N)]


def read(options=None, **columns):
    return recolab.read(LOG, items=pd.DataFrame({"item": range(N), **columns}), **options or {})


@pytest.mark.parametrize(
    ("header", "cells", "kind"),
    [
        ("colour", cycle("red", "blue", None), "category"),
        ("sale", cycle(True, False), "category"),
        ("sale", cycle("yes", None), "category"),
        ("brand_id", cycle(17, 4, 90), "category"),
        ("area", cycle("02134", "90210"), "category"),
        ("installs", cycle("1,000 - 5,000", "5,000 - 10,000"), "category"),
        ("genres", cycle("Action|Comedy", "Drama", "Film Noir|Drama"), "set"),
        ("genres", cycle("Action, Comedy", "Drama", "Comedy, Drama", "Action"), "set"),
        ("genres", cycle(["a", "b"], ["b"], []), "set"),
        ("price", [n * 1.37 for n in range(N)], "number"),
        ("price", cycle("1,5", "22,25", "n/a", "3"), "number"),
        ("price", [f"${n * 1.37:.2f}" for n in range(N)], "number"),
        ("price", [f"1\N{NO-BREAK SPACE}{100 + n},5" for n in range(N)], "number"),
        ("headphone_weight", [f"{n * 3} kg" for n in range(N)], "number"),
        ("weight", cycle("5 kg", "500 g"), "category"),
        ("stars", cycle("4.5", "3.1", "unknown"), "number"),
        ("size", cycle("10 x 20", "30 x 40"), "category"),
        ("about", [f"{'赤青緑'[n % 3]}い服{chr(0x4E00 + n)}" for n in range(N)], "text"),
        ("about", [f"word{n} term{n}" for n in range(N)], None),
        ("vector", [[n / 7, n / 11 + 99] for n in range(N)], "vector"),
        ("vector", [np.sin(n * np.arange(1, 40)) for n in range(N)], "vector"),
        ("vector", [f"{n / 7:.2f} {n / 11:.2f}" for n in range(N)], "vector"),
        ("flags", cycle([0, 1, 1], [1, 0, 0], [0, 0, 0], None), "vector"),
        ("tags", cycle([17, 4], [4, 90], [90, 17]), "set"),
        ("sizes", cycle([7.5, 8.0], [8.0], [7.5, 8.0, 9.5]), "set"),
        ("price", [f"1,{200 + n}.5" for n in range(N)], "number"),
        ("genres", [" ".join(WORDS[n % 4 : 4 + n % 3]) for n in range(N)], "set"),
        ("town", cycle("New York", "New Delhi", "York", "Los Angeles"), "category"),
        ("released", cycle("March 5, 2020", "Sat Mar 16 2024 14:24:11 GMT-0700"), "date"),
        ("city", cycle(0, 369, 1028), "category"),
        ("city_size", cycle(0, 369, 1028), "number"),
        ("until", cycle("9999-12-31", "1605-01-16"), "date"),
        ("released", [f"2020-01-{1 + n % 28:02}" for n in range(N)], "date"),
        ("title", [f"{WORDS[n % 7]} scarf, The {n}" for n in range(N)], "text"),
        ("link", [f"https://example.com/{n % 5}" for n in range(N)], None),
        ("token", [f"a{n}f{n * n}" for n in range(N)], None),
        ("row", list(range(1, N + 1)), None),
        ("shop", cycle("main"), None),
        ("notes", cycle(None), None),
        ("weight", cycle("1,234", "2,500"), None),
    ],
)
@pytest.mark.parametrize("saved", [False, True], ids=["DataFrame", "CSV"])
def test_a_columns_kind(header, cells, kind, saved):
    table = pd.DataFrame({"item": range(N), header: cells, "other": cycle("x", "y")})
    if saved:
        table.to_csv("items.csv", index=False, sep=";")
    data = recolab.read(LOG, items="items.csv" if saved else table)
    assert data.kinds["item"].get(header) == kind
    assert (f"(see --item-features): {header!r}" in " ".join(data.notes)) == (kind is None)


def test_the_user_chooses_columns_and_kinds():
    columns = {"Link": cycle("http://a.b/1", "http://a.b/2"), "year": cycle(1990, 1991), "x": 1}
    chosen = read({"item_features": "link, year:category"}, **columns)
    assert chosen.kinds["item"] == {"Link": "category", "year": "category"}
    assert read({"item_features": "none"}, **columns).feature_tables == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"item_features": "color"}, "no column 'color'"),
        ({"item_features": "colour:number"}, "says 'colour' is a number"),
        ({"item_features": "weight"}, "may mark decimals or thousands"),
        ({"item_features": "colour:numeric"}, "Did you mean 'number'"),
        ({"user_features": "age"}, "pass --users"),
        ({"context_cols": "rating"}, "would be given the answer"),
        ({"context_cols": "time"}, "Name hour, weekday, month instead"),
        ({"context_cols": "device"}, "no column 'device'"),
    ],
)
def test_a_wrong_choice_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        read(options, colour=cycle("red", "blue"), weight=cycle("1,234", "2,500"))


def test_the_column_behind_the_label_is_no_context():
    log = LOG[["user", "item"]].assign(event=cycle("buy", "view"), seconds=range(N))
    for column, positive in (("event", "event=buy"), ("seconds", "seconds>9")):
        with pytest.raises(InputError, match="would be given the answer"):
            recolab.read(log, positive=positive, context_cols=column)


def test_context_comes_from_columns_and_from_the_time():
    log = planted_showings(50).assign(position=1 + np.arange(50) % 3, spare=1)
    data = recolab.read(log, context_cols=["position:category", "hour"])
    assert data.kinds["context"] == {"position": "category", "hour": "number"}
    assert set(data.interactions["hour"]) == {8, 22}
    assert list(data.interactions["context_position"][:3]) == ["1", "2", "3"]
    assert "Not used: 'spare'." in data.notes


def test_titles_in_the_log_are_shown_but_are_no_features():
    data = recolab.read(LOG.assign(title=[f"{WORDS[n % 7]} hat" for n in range(N)]))
    assert data.item_text("title")["1"] == "green hat"
    assert data.feature_tables == {}


def test_what_an_option_left_out_does_not_return_through_the_table():
    items = pd.DataFrame({"item": range(N + 2), "odd": np.arange(N + 2) % 2})

    def catalogue(log, **options):
        model = recolab.fit("popular", recolab.read(log, items=items, **options))
        return set(model.recommend(["new"], k=100)["item"])

    assert catalogue(LOG, exclude_items=f"3,{N}") == set(range(N + 2)) - {3, N}
    assert catalogue(pd.concat([LOG, LOG[:5].assign(user=7)]), min_item_rows=2) == set(range(5))


def features(field, *cells):
    encoded, names = field.encode(pd.Series(cells, dtype="str")), list(field.weights)
    return [
        {names[code] for code, value in zip(*row, strict=True) if value}
        for row in zip(encoded.codes, encoded.values, strict=True)
    ]


def test_values_meet_in_any_spelling_and_a_new_one_counts_as_missing():
    field = Field.fit("genres", "set", pd.Series(["Action|Comedy", "Film Noir", None]))
    assert features(field, " comedy, ACTION", "film noir|Western", "Western", None) == [
        {"action", "comedy"},
        {"film noir"},
        set(),
        set(),
    ]


def test_text_keeps_the_words_that_recur_and_tell_items_apart():
    titles = pd.Series([f"The {word} Café 1999" for word in ("red", "RED", "Red!", "odd")])
    field = Field.fit("title", "text", pd.concat([titles, pd.Series(["the end"])]))
    assert features(field, "the odd red café (1999)") == [{"red", "café"}]


def test_a_word_keeps_its_vowel_marks():
    field = Field.fit("title", "text", pd.Series(["हिंदी किताब"] * 3 + ["नई"]))
    assert set(field.weights) == {"हिंदी", "किताब"}


def test_a_set_that_was_saved_without_the_key_for_spaces_is_not_split_at_them():
    saved = Field("genres", "set", "", weights={"film noir": 1})
    assert features(saved, "Film Noir") == [{"film noir"}]


@pytest.mark.parametrize("options", [None, {"item_features": "genres:set"}])
def test_members_may_be_separated_by_spaces(options):
    data = read(options, genres=cycle("Action War", "War Drama", "Drama", "Action Drama", "War"))
    recolab.fit("content", data).save("model")
    (field,) = recolab.load("model").catalogue.features.encoders["item"].fields
    assert features(field, "War Action", "Drama|War") == [{"war", "action"}, {"war", "drama"}]


def test_the_rows_of_one_item_are_gathered():
    history = pd.DataFrame(
        [
            (0, "Hat", "wool", 7, 12, "2024-03-01"),
            (0, "Old hat", "sale", 9, 10, "2024-01-01"),
            (0, None, "wool", 7, 11, "2024-02-01"),
            (1, "Scarf", "wool", 9, 20, "2024-01-01"),
            (1, "Scarf", "wool", 9, 20, "2024-01-01"),
            (2, "Sock", None, 7, 5, None),
        ],
        columns=["item", "title", "tag", "shelf_id", "price", "since"],
    )
    history.to_csv("items.csv", index=False)
    for items in (history, "items.csv"):
        data = recolab.read(LOG, items=items)
        assert data.item_text("title") == {"0": "Hat", "1": "Scarf", "2": "Sock"}
        assert data.item_text("tag") == {"0": "wool|sale", "1": "wool"}
        assert data.item_text("shelf_id") == {"0": "7|9", "1": "9", "2": "7"}
        assert list(data.item_features["price"]) == [12, 20, 5]


def test_a_named_kind_settles_what_is_gathered_now_and_later():
    long = pd.DataFrame({"item": np.arange(2 * N) // 2, "actor": np.arange(2 * N) % 5})
    model = recolab.fit("content", recolab.read(LOG, items=long, item_features="actor:set"))
    later = model.extend(items=pd.DataFrame({"item": [99, 99, "Total"], "actor": [1, 0, 1]}))
    assert len(later.items) == N + 1
    twin = later.similar([99], k=1)
    assert (twin["similar"][0] % 5, twin["score"][0]) == (0, pytest.approx(1))


@pytest.mark.parametrize("role", ["user", "item"])
@pytest.mark.parametrize("label", ["Total", "GRAND TOTAL:", "Toys Total", "Yhteensä", "Summe (7)"])
def test_a_total_row_is_dropped(role, label):
    table = pd.DataFrame({role: [*range(7), label], "spend": [3, 1, 4, 1, 5, 9, 2, 25]})
    table.to_csv("table.csv", index=False)
    data = recolab.read(LOG, **{f"{role}s": "table.csv"})
    assert list(data.feature_tables[role].index) == list(range(7))


@pytest.mark.parametrize("footer", ["(3 rows)", "```", "item,kind"])
def test_a_line_below_a_table_is_no_item(footer):
    Path("items.csv").write_text(f"item,kind\n1,a\n2,b\n99,\n{footer}\n")
    assert list(recolab.read(LOG, items="items.csv").item_features.index) == [1, 2, 99]


@pytest.mark.parametrize(("price", "stock"), [("1,437.82", "2,696"), ("4,5", "2.696")])
def test_one_column_settles_the_decimal_mark_of_another(price, stock):
    features = read(price=cycle(price, "7"), stock=cycle(stock, "896")).item_features
    assert list(features["stock"][:2]) == [2696, 896]


def test_real_items_are_not_taken_for_totals():
    names = ["Heat", "Up", "Total", "Alien", "Total Recall"]
    items = pd.DataFrame({"item": names, "kind": list("ababa"), "price": [1, 2, 3, 4, 10]})
    data = recolab.read(frame((1, "Heat"), (2, "Total")), items=items)
    assert list(data.item_features.index) == names


def embeddings(n_rows):
    """Return simulated vectors of 100 dimensions, in three clusters."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(3, 100))[np.arange(n_rows) % 3] + rng.normal(size=(n_rows, 100))


VECTOR_WRITERS = {
    "items.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "items.parquet": lambda table, path: table.to_parquet(path),
    "arrays.csv": lambda table, path: table.to_csv(path, index=False),
    "lists.csv": lambda table, path: table.assign(e=table["e"].map(np.ndarray.tolist)).to_csv(
        path, index=False
    ),
}


@pytest.mark.parametrize("name", VECTOR_WRITERS)
def test_a_saved_model_places_new_items_by_their_vectors(name):
    items = pd.DataFrame({"item": range(N + 3), "e": list(embeddings(N + 3))})
    VECTOR_WRITERS[name](items[:N], name)
    recolab.fit("content", recolab.read(LOG, items=name)).save("model")
    VECTOR_WRITERS[name](items[N:], name)
    near = recolab.load("model").extend(items=name).similar([N, N + 1, N + 2], k=10)
    assert list(near["similar"] % 3) == list(near["item"] % 3)
    assert not near["fallback"].any()


def test_a_request_may_give_a_vector_and_one_of_another_length_is_reported():
    log = frame(*((user, f"{user % 3}-{n}") for user in range(30) for n in range(2)))
    vectors = embeddings(31)
    users = pd.DataFrame({"user": range(30), "taste": list(vectors[:30])})
    model = recolab.fit("content", recolab.read(log, users=users))
    encoder = model.catalogue.features.encoders["user"]
    blank = Encoded.blank(1, encoder.n_slots)
    profile, doubts = read_profile({"taste": vectors[4].tolist()}, blank, encoder)
    known = model.catalogue.features.tables["user"].take(model.users.find(pd.Series([4])))
    np.testing.assert_allclose(profile.values, known.values, atol=1e-5)
    assert not doubts
    with pytest.warns(recolab.FallbackWarning, match="Training met no taste such as"):
        later = model.extend(
            users=pd.DataFrame({"user": [30, 31], "taste": [vectors[30], [0.5, 1.5]]})
        )
    lists = later.recommend([30, 31], k=2)
    assert set(lists["item"][:2]) == {"0-0", "0-1"}
    assert list(lists["fallback"]) == [False, False, True, True]


def test_the_logs_options_settle_doubts_in_its_tables_now_and_later():
    log, options = LOG[["user", "item"]], {"decimal": ",", "time_format": "%d/%m/%Y"}
    items = pd.DataFrame({"item": range(N), "since": cycle("01/02/2020", "01/03/2020")})
    items = items.assign(grams=cycle("1,250", "2,500"), price=cycle("4.5", "10.25"))
    data = recolab.read(log, items=items, **options)
    assert list(data.item_features.iloc[0]) == [pd.Timestamp("2020-02-01"), 1.25, 4.5]
    recolab.fit("content", data).save("model")
    twin = recolab.load("model").extend(items=items[:1].assign(item=99)).similar([99], k=1)
    assert (twin["similar"][0] % 2, twin["score"][0]) == (0, pytest.approx(1))


def test_a_later_table_is_read_by_the_first_ones_headers():
    items = pd.DataFrame({"since": cycle("2020-01-31", "9999-12-31"), "ref": range(N)})
    model = recolab.fit("content", recolab.read(LOG, items=items))
    later = pd.DataFrame({"Unnamed: 0": [0], "since": "2021-05-01", "REF": 99})
    assert not model.extend(items=later).is_fallback(frame((0, 99)))[0]
    with pytest.raises(InputError, match="no column of item ids"):
        model.extend(items=later.drop(columns="REF"))
    with pytest.raises(InputError, match="dates as in 2024-05-31"):
        model.extend(items=later.assign(since="03/04/2020"))


def test_numbers_are_binned_by_quantile():
    numbers = pd.Series(np.exp(np.linspace(0, 20, 400)))
    field = Field.fit("price", "number", numbers)
    assert list(np.bincount(field.encode(numbers).codes[:, 0])) == [40] * 10
    later = field.encode(pd.Series([-5, 1e30, None]))
    assert (list(later.codes[:2, 0]), list(later.described)) == ([0, 9], [True, True, False])


@given(st.lists(st.integers(-3, 40), min_size=1))
def test_bins_keep_the_order_and_none_is_empty(numbers):
    column = pd.Series(sorted(numbers), dtype=float)
    field = Field.fit("n", "number", column)
    bins = field.encode(column).codes[:, 0]
    assert list(bins) == sorted(bins)
    assert set(bins) == set(range(field.n_codes))


def test_encoders_know_only_the_items_of_the_training_rows():
    items = pd.DataFrame({"item": range(N + 30), "price": range(100, N + 130)})
    items["colour"] = [*cycle("red", "blue"), *["green"] * 30]
    recolab.fit("content", recolab.read(LOG, items=items)).save("model")
    price, colour = recolab.load("model").catalogue.features.encoders["item"].fields
    assert max(price.edges) < 100 + N
    assert set(colour.weights) == {"red", "blue"}


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_model():
    items = pd.DataFrame({"item": range(N), "price": np.arange(N) * 2.25, "kind": cycle("a", "b")})
    text = items.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    Path("items.csv").write_text(f"Our range\n\n{text}", encoding="utf-16")
    clean, saved = (
        recolab.fit("content", recolab.read(LOG, items=table)) for table in (items, "items.csv")
    )
    np.testing.assert_array_equal(saved.predict(LOG), clean.predict(LOG))
