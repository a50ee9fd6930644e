"""The same log in every format, whole or in parts, and the files that are refused."""

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recolab
from recolab import InputError, memory

LOG = pd.DataFrame(
    {
        "user": ["Zoë", "007", "NA", "Zoë"],
        "item": [10, 11, 10, 12],
        "rating": [4.5, 0.0, 3.0, 1.0],
        "time": pd.to_datetime(["2024-03-25", "2024-04-02", "2024-04-30", "2024-05-01"]),
    }
)
CSV = LOG.to_csv(index=False).encode()


def rows_of(source, **options):
    return recolab.read(source, **options).interactions.to_dict("list")


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_tar(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_folder(path, members):
    for name, content in members.items():
        Path(path, name).parent.mkdir(parents=True, exist_ok=True)
        Path(path, name).write_bytes(content)


WRITERS = {
    "indexed.csv": lambda log, path: log.to_csv(path),
    "reordered.csv": lambda log, path: log.iloc[:, ::-1].to_csv(path, index=False),
    "german.CSV": lambda log, path: log.to_csv(path, index=False, sep=";", decimal=","),
    "spaces.txt": lambda log, path: log.to_csv(path, index=False, sep=" "),
    "unicode.txt": lambda log, path: log.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "log.csv.gz": lambda log, path: log.to_csv(path, index=False),
    "log.csv.bz2": lambda log, path: log.to_csv(path, index=False),
    "log.csv.xz": lambda log, path: log.to_csv(path, index=False),
    "log.parquet": lambda log, path: log.to_parquet(path),
    "log.jsonl": lambda log, path: log.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "log.json": lambda log, path: log.to_json(path, orient="records", date_format="iso"),
    "log.xlsx": lambda log, path: log.to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_log(name):
    WRITERS[name](LOG, name)
    assert rows_of(name) == LOG.to_dict("list")


ids = st.text("017aN.,;|\"'é- ", min_size=1, max_size=5).map(lambda text: f"x{text}x")
seconds = st.integers(10**9, 2 * 10**9).map(lambda count: pd.Timestamp(count, unit="s"))
ratings = st.integers(-40, 40).map(lambda quarters: quarters / 4)
events = st.tuples(ids, st.integers(0, 10**15 - 1), ratings, seconds)
# The ratings differ, because a constant column is no rating and a copy of a row counts once.
logs = st.lists(events, min_size=1, unique_by=lambda event: event[2]).map(
    lambda rows: pd.DataFrame(rows, columns=LOG.columns)
)


@pytest.mark.parametrize(
    "name", ["indexed.csv", "german.CSV", "unicode.txt", "log.parquet", "log.jsonl", "log.xlsx"]
)
@given(logs)
def test_any_log_survives_a_round_trip(tmp_path_factory, name, log):
    path = tmp_path_factory.mktemp("log") / name
    WRITERS[name](log, path)
    assert rows_of(path) == log.to_dict("list")


def test_double_colons_and_zstandard():
    lines = LOG.to_csv(index=False, header=False).replace(",", "::")
    Path("ratings.dat.zst").write_bytes(pa.compress(lines.encode(), "zstd", asbytes=True))
    assert rows_of("ratings.dat.zst") == LOG.to_dict("list")


def test_long_ids_with_gaps_are_not_rounded():
    long = 2**62 + 1
    Path("log.jsonl").write_text(f'{{"user": {long}, "item": 1}}\n{{"item": 2}}\n')
    pd.DataFrame({"user": pd.array([long, None]), "item": [1, 2]}).to_parquet("log.parquet")
    assert rows_of("log.jsonl") == rows_of("log.parquet") == {"user": [long], "item": [1]}


def test_nested_fields_can_be_named():
    Path("log.jsonl").write_text('{"user": {"id": "a"}, "offer": {"code": 5}}\n')
    assert rows_of("log.jsonl", item_col="offer.code") == {"user": ["a"], "item": [5]}


@pytest.mark.parametrize(
    ("name", "write"), [("log", write_folder), ("log.zip", write_zip), ("log.tgz", write_tar)]
)
def test_parts_are_joined_and_other_files_are_passed_over(name, write):
    shouted = LOG[2:].iloc[:, ::-1].rename(columns=str.upper)
    members = {
        "2024/1.csv": LOG[:2].to_csv(index=False).encode(),
        "2024/2.csv.gz": gzip.compress(shouted.to_csv(index=False, sep=";").encode()),
        "2024/_SUCCESS": b"",
        "README.txt": b"Our ratings",
        "films.csv": b"item,title,year\n10,Heat,1995\n",
    }
    write(name, members)
    data = recolab.read(name)
    assert data.interactions.to_dict("list") == LOG.to_dict("list")
    assert any("Passed over" in note and "films.csv" in note for note in data.notes)


def test_a_pattern_or_the_part_option_chooses_files():
    write_folder("log", {"may.csv": b"user,item\n1,2\n", "old.csv": b"user,item\n3,4\n"})
    assert rows_of("log/m*.csv") == rows_of("log", part="MAY.csv") == {"user": [1], "item": [2]}


def test_a_fault_in_a_part_names_that_part():
    write_folder("log", {"a.csv": CSV, "b.csv": CSV.replace(b"4.5", b"good")})
    with pytest.raises(InputError, match=r"b\.csv line 2: .*rating=good"):
        recolab.read("log")


def test_unlike_logs_are_not_joined():
    write_folder("log", {"a.csv": CSV, "b.csv": b"user,item\n1,2\n"})
    with pytest.raises(InputError, match=r"different columns \(rating, time\).*--part"):
        recolab.read("log")


def test_a_column_kept_in_folder_names():
    write_folder("log", {"date=2024-05-01/part-0.parquet": LOG[["user", "item"]].to_parquet()})
    assert set(rows_of("log")["time"]) == {pd.Timestamp("2024-05-01")}


def test_a_workbooks_log_is_found_among_its_sheets():
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"Figure": ["Rows"], "Value": [4]}).to_excel(book, sheet_name="Summary")
        LOG[:2].to_excel(book, sheet_name="Spring", index=False)
        LOG[2:].to_excel(book, sheet_name="Summer", index=False)
    assert rows_of("book.xlsx") == LOG.to_dict("list")
    assert rows_of("book.xlsx", part="Summer")["item"] == [10, 12]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", CSV[:-16], "cut short: it ends within line 5"),
        ("log.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a table of text"),
        ("log.csv.gz", gzip.compress(CSV, mtime=0)[:-12], "damaged or cut short"),
        ("log.zip", b"PK\3\4 and no more", "damaged or cut short"),
        ("log.parquet", LOG.to_parquet()[:-20], "not a whole Parquet file"),
        ("log.xlsx", CSV, "not a whole workbook"),
        ("log.jsonl", b'{"user": 1, "item": 2}\n{"user": 1, "it', "line 2 is not whole JSON"),
        ("log.jsonl", b'{"user": 1, "item": 2}\n[1, 2]\n', "line 2 is not an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        recolab.read(name)


@pytest.mark.parametrize("member", ["../log.csv", "/log.csv", r"a\..\..\log.csv", "C:/log.csv"])
@pytest.mark.parametrize(("name", "write"), [("log.zip", write_zip), ("log.tgz", write_tar)])
def test_a_path_that_escapes_its_archive_is_refused(name, write, member):
    write(name, {member: CSV})
    with pytest.raises(InputError, match="leads outside"):
        recolab.read(name)


def test_nothing_may_expand_past_the_limit():
    rows = b"1,2\n" * (17 * 2**20)
    write_zip("log.zip", {"log.csv": rows})
    Path("log.csv.gz").write_bytes(gzip.compress(rows))
    write_zip("nested.zip", {"log.csv.gz": Path("log.csv.gz").read_bytes()})
    Path("log.xlsx").write_bytes(Path("log.zip").read_bytes())
    for name in ("log.zip", "log.csv.gz", "nested.zip", "log.xlsx"):
        with pytest.raises(InputError, match=f"{name} expands past 64 MiB"):
            recolab.read(name)


def test_an_object_that_is_keyed_by_id_makes_no_columns():
    lines = ({"user": n, "event": {"item": 5}, "cart": {f"p{n}": {"units": 1}}} for n in range(300))
    Path("log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    data = recolab.read("log.jsonl", item_col="event.item")
    assert len(data.interactions) == 300
    assert [note for note in data.notes if "cart" in note] == [
        "The rare keys of 'cart' are values, so they are not columns."
    ]


def test_long_lines_are_read_whole():
    header = ["user", *(f"{'long_name_' * 20}{n}" for n in range(120)), "item"]
    rows = [header, ["1", *["x" * 200] * 120, "2"], ["3", "y" * 140_000, *["x"] * 119, "4"]]
    Path("log.csv").write_text("\n".join(map(",".join, rows)))
    assert rows_of("log.csv") == {"user": [1, 3], "item": [2, 4]}


@pytest.mark.parametrize(
    "text",
    [
        "1 17 29\n2 18 34 26 30\n3 39 31 11\n4 32 24\n",
        "1 5 6 7 8 9\n2 5 6 7 8 9\n3 5 6 7\n4 5\n",
        "ann,a,b,,\nbob,a,b,c,d\ncy,b,,,\n",
        "user,items\n1,17,29\n2,18,34,26\n",
    ],
)
def test_a_user_followed_by_all_their_items_is_refused(text):
    Path("train.txt").write_text(text)
    with pytest.raises(InputError, match="one row for each user and item"):
        recolab.read("train.txt")


RATINGS = "".join(f"{n} {n + 20} {1 + n % 5}\n" for n in range(12)).encode()
ONES = "".join(f"{n} {n + 1} 1\n" for n in range(12)).encode()


@pytest.mark.parametrize(
    ("ratings", "other", "content"),
    [
        ("rating/ratings_0.txt", "graph/edges.txt", RATINGS),
        ("ratings.txt", "trust.txt", RATINGS),
        ("ratings.txt", "edges.txt", ONES),
    ],
    ids=["folder", "name", "values"],
)
def test_unlike_files_with_no_header_are_not_joined(ratings, other, content):
    write_folder("log", {ratings: RATINGS + RATINGS.replace(b" 2", b" 4"), other: content})
    with pytest.raises(InputError, match=other) as refusal:
        recolab.read("log")
    assert len(rows_of("log", part=str(refusal.value).split("'")[-4])["user"]) == 24
    assert len(rows_of("log", part="*")["user"]) == 36


@pytest.mark.parametrize(
    "names", [("may.txt", "june.txt"), ("eu/log.txt", "us/log.txt"), ("2023/a.txt", "2024/b.txt")]
)
def test_like_files_with_no_header_are_joined(names):
    write_folder("log", dict.fromkeys(names, RATINGS))
    assert len(rows_of("log")["user"]) == 24


def test_the_part_option_may_name_a_folder():
    write_folder("log", {"rating/a.txt": RATINGS, "trust/b.txt": ONES})
    assert rows_of("log", part="rating")["item"] == list(range(20, 32))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_if_it_is_named(state):
    with pd.ExcelWriter("book.xlsx", engine="openpyxl") as book:
        LOG[:2].to_excel(book, sheet_name="Now", index=False)
        LOG[2:].to_excel(book, sheet_name="Old", index=False)
        book.sheets["Old"].sheet_state = state
    assert rows_of("book.xlsx")["item"] == rows_of("book.xlsx", part="*")["item"] == [10, 11]
    assert rows_of("book.xlsx", part="old")["item"] == [10, 12]


def test_a_workbook_that_makes_its_parser_panic_is_refused():
    book = openpyxl.Workbook()
    book.active.append([1, 2, -1e20])
    book.active["C1"].number_format = "yyyy-mm-dd"
    book.save("book.xlsx")
    with pytest.raises(InputError, match=r"book\.xlsx is not a whole workbook"):
        recolab.read("book.xlsx")


@pytest.fixture(params=memory.CGROUP_FILES, ids=["cgroups 2", "cgroups 1"])
def _in_small_container(request, monkeypatch, tmp_path):
    """The group above the process's own has 20 MB left, and 10 MB of cache to give back."""
    limit, usage, cache = memory.CGROUP_FILES[request.param]
    files = {limit: b"100000000", usage: b"80000000", "memory.stat": f"{cache} 10000000".encode()}
    write_folder(tmp_path / "cgroup" / request.param / "pod", files | {f"own/{limit}": b"max"})
    Path("memberships").write_text(f"3:cpu:/\n0:{request.param}:/pod/own\n")
    monkeypatch.setattr(memory, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path / "cgroup")


@pytest.mark.usefixtures("_in_small_container")
def test_a_small_file_that_expands_past_a_containers_memory_is_refused():
    assert memory.free_bytes() == 30_000_000
    pd.DataFrame({"user": np.ones(10**6, "int8"), "item": 1}).to_parquet("log.parquet")
    Path("log.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2 * 10**6))
    for name in ("log.parquet", "log.csv.gz"):
        with pytest.raises(InputError, match=f"Memory is short: {name}"):
            recolab.read(name)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="this system has no such limit")
def test_free_memory_respects_the_limit_on_address_space():
    process = psutil.Process()
    limits = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**8, limits[1]))
    try:
        free = memory.free_bytes()
    finally:
        process.rlimit(psutil.RLIMIT_AS, limits)
    assert 0 < free < 2 * 10**8
