import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from recolab.data import backtest
from recolab.errors import DownloadError, InputError
from recolab.ingest import demo
from recolab.ingest.download import Archive, cache_folder

CONTENT = b"1\t2\t3\t4\n"


def zipped(content=CONTENT):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("tiny/ratings", content)
        members.writestr("../escape", "never extracted")
    return archive.getvalue()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A dataset whose publisher is a server on loopback, serving the folder `site`."""
    monkeypatch.setenv("RECOLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("RECOLAB_MIRROR")
    Path("site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield Archive("tiny", address, {"tiny/ratings": hashlib.sha256(CONTENT).hexdigest()})
        server.shutdown()


@pytest.mark.parametrize(
    "origin", ["publisher", "mirror folder", "mirror address", "file address", "by hand"]
)
def test_an_archive_is_found(archive, origin, monkeypatch):
    folders = {"mirror folder": Path("mirror"), "mirror address": Path("site/mirror")}
    folder = cache_folder() if origin == "by hand" else folders.get(origin, Path("site"))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tiny.zip").write_bytes(zipped())
    mirrors = {"mirror folder": "mirror", "mirror address": f"{archive.publisher}/mirror/"}
    mirrors["file address"] = folder.resolve().as_uri()
    monkeypatch.setenv("RECOLAB_MIRROR", mirrors.get(origin, ""))
    archive.provide(Path("data"))
    assert {path.name: path.read_bytes() for path in Path("data").iterdir()} == {"ratings": CONTENT}
    assert not Path("escape").exists()


def test_verified_files_in_the_cache_are_not_downloaded_again(archive, capsys):
    Path("data").mkdir()
    Path("data/ratings").write_bytes(CONTENT)
    archive.provide(Path("data"))
    assert "GET" not in capsys.readouterr().err


def test_a_failed_download_names_every_way_out(archive):
    with pytest.raises(DownloadError) as failure:
        archive.provide(Path("data"))
    for cure in ("RECOLAB_MIRROR", str(cache_folder()), "recolab run demo"):
        assert cure in str(failure.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(zipped(b"edited"), "checksum"), (zipped()[:60], "not a whole")],
    ids=["edited", "cut short"],  # an archive's bytes hold the time, and so differ between workers
)
@pytest.mark.parametrize(("mirror", "error"), [("site", InputError), ("", DownloadError)])
def test_a_wrong_archive_leaves_nothing(archive, content, message, mirror, error, monkeypatch):
    monkeypatch.setenv("RECOLAB_MIRROR", mirror)
    Path("site/tiny.zip").write_bytes(content)
    with pytest.raises(error, match=message):
        archive.provide(cache_folder() / "tiny")
    assert not list(cache_folder().iterdir())


def test_the_flow_retries_a_download(archive, monkeypatch, capsys):
    monkeypatch.setenv("RECOLAB_MIRROR", archive.publisher)
    with pytest.raises(DownloadError, match="RECOLAB_MIRROR"):
        recolab.compare("ml-100k")
    assert capsys.readouterr().err.count("GET /ml-100k.zip") == 3


def test_the_demo_is_seeded_labelled_and_skewed():
    data = recolab.read("demo")
    rows = data.interactions
    assert demo.simulate()["interactions"]["item"].tolist() == rows["item"].tolist()
    assert "simulated" in repr(data)
    assert 45_000 < len(rows) < 55_000
    assert {"rating", "time", "daypart", "device"} < set(rows)
    assert data.items["title"].is_unique
    counts = rows["item"].value_counts()
    assert counts.head(len(counts) // 10).sum() > 0.25 * len(rows)


def test_the_demo_has_orders_repeats_and_complements():
    data = recolab.read("demo")
    rows = data.interactions
    orders = rows.groupby("basket")
    assert not data.has_sessions
    assert (orders[["user", "time"]].nunique() == 1).all(axis=None)
    assert 3 < orders.size().mean() < 4
    assert rows["weight"].min() == 1 < rows["weight"].mean()
    assert set(rows["rating"].dropna()) == {1, 2, 3, 4, 5}
    assert 0.2 < rows.duplicated(["user", "item"]).mean() < 0.4

    def share_in_commonest_pairs(items):
        lines = pd.DataFrame({"basket": rows["basket"], "item": items})
        pairs = lines.merge(lines, on="basket").query("item_x != item_y")
        shares = pairs.groupby("item_x")["item_y"].value_counts(normalize=True)
        return shares.groupby("item_x").head(3).groupby("item_x").sum().mean()

    # Shuffling each user's items among their orders keeps taste, and loses the complements.
    shuffled = rows.groupby("user")["item"].transform(np.random.default_rng(0).permutation)
    assert share_in_commonest_pairs(rows["item"]) > 1.3 * share_in_commonest_pairs(shuffled)


def test_the_demo_drifts_and_is_busy_enough_for_one_validation_window():
    rows = recolab.read("demo").interactions
    plan = backtest.planned(rows)
    assert (plan.windows, plan.end) == (1, pd.Timestamp("2026-01-01"))
    earlier, later = plan.last_window(rows)
    assert later["user"].nunique() > 300
    assert not later["user"].isin(earlier["user"]).all()

    def share_covered(past):
        return later["item"].isin(past["item"].value_counts().index[:10]).mean()

    assert share_covered(plan.last_window(earlier)[1]) > 1.1 * share_covered(earlier)


@pytest.mark.usefixtures("movielens")
@pytest.mark.parametrize(
    ("name", "n_rows", "n_users", "item", "title"),
    [
        ("ml-100k", 100_000, 943, "543", "Misérables, Les (1995)"),
        ("ml-1m", 1_000_209, 6040, "73", "Misérables, Les (1995)"),
        ("ml-latest-small", 100_836, 610, "73", "Misérables, Les (1995)"),
    ],
)
def test_movielens(name, n_rows, n_users, item, title):
    data = recolab.read(name)
    assert (len(data.interactions), data.interactions["user"].nunique()) == (n_rows, n_users)
    assert data.item_text("title")[item] == title
    assert "Drama" in data.item_text("genres")[item]
    assert data.users is None if name == "ml-latest-small" else len(data.users) == n_users
