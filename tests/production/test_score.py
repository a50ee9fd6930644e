import tracemalloc
from pathlib import Path

import pandas as pd
import pytest

import recolab
from planted import planted_log
from recolab.production import batch


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(batch, "MOST_USERS", 50)


@pytest.mark.parametrize(("name", "read"), [("a.parquet", pd.read_parquet), ("a.CSV", pd.read_csv)])
def test_the_file_has_every_users_list(cli, log, name, read):
    (model := recolab.fit("ials", log)).save("model")
    status, _, err = cli("score", "model", "--out", name, "-k", 3)
    assert (status, "360 rows for 120 users" in err) == (0, True)
    expected = model.recommend(model.users.ids, 3)
    pd.testing.assert_frame_equal(read(name), expected, check_dtype=False, atol=1e-5)


def test_ids_stay_text_and_a_user_with_nothing_left_stops_nobody(cli, monkeypatch):
    monkeypatch.setattr(batch, "MOST_USERS", 1)
    rows = pd.DataFrame({"user": ["007", "007", "=1+1", "7"], "item": ["@a", "08", "08", "@a"]})
    recolab.fit("popular", rows).save("model")
    for name in ("lists.csv", "lists.parquet"):
        assert cli("score", "model", "--out", name)[0] == 0
    exact, sheet = pd.read_parquet("lists.parquet"), pd.read_csv("lists.csv", dtype=str)
    assert dict(exact[["user", "item"]].to_numpy()) == {"=1+1": "@a", "7": "08"}
    assert dict(sheet[["user", "item"]].to_numpy()) == {"'=1+1": "'@a", "7": "08"}


def test_memory_follows_the_shard_and_not_the_file():
    def peak(n_users):
        model = recolab.fit("popular", planted_log(n_users))
        model.recommend(["u0"])
        tracemalloc.start()
        batch.write_lists(Path("lists.parquet"), model, batch.every_list(model, 40, False), False)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(2000) < 3 * peak(100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--out", "lists.xlsx"], ".parquet or .csv"), (["--out", "a.csv", "-k", "1001"], "1,000")],
)
def test_a_mistake_is_named_before_the_model_is_opened(cli, arguments, message):
    status, _, err = cli("score", "nowhere", *arguments)
    assert (status, message in err) == (2, True)


def test_it_replaces_earlier_lists_and_nothing_else(cli, log):
    recolab.fit("popular", log).save("model")
    log.to_csv("log.csv")
    log.to_parquet("log.parquet")
    for suffix in batch.SUFFIXES:
        before = Path(f"log{suffix}").read_bytes()
        assert cli("score", "model", "--out", f"log{suffix}")[0] == 2
        assert Path(f"log{suffix}").read_bytes() == before
        assert [cli("score", "model", "--out", f"lists{suffix}")[0] for _ in "12"] == [0, 0]
