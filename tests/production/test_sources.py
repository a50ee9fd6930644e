"""Data from a database or a URL: its snapshot, its credentials, and retraining from it."""

import os
import secrets
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import fsspec
import pandas as pd
import pytest
import sqlalchemy

import recolab
from commands import answering, free_ports, run
from planted import planted_catalogue
from recolab import redaction
from recolab.tracking.registry import Registry

QUERY = "SELECT * FROM ratings WHERE \"user\" LIKE 'u%'"
OPTIONS = ["--task=ranking", "--models=ease"]


@pytest.fixture(scope="module")
def postgresql():
    """A server of this module's own, on loopback. Return its URL, which has a password."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
        pytest.skip("PostgreSQL's server is not installed")
    password, (port,) = f"pw{secrets.token_hex(6)}", free_ports(1)
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, **user)

        def call(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **user)

        call("initdb", "-U", "shop", "-A", "scram-sha-256", "--pwfile=password", "-N", "-E", "UTF8")
        call("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -F")
        yield f"postgresql://shop:{password}@127.0.0.1:{port}/postgres"
        call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return (
        "sqlite:///shop.db" if request.param == "sqlite" else request.getfixturevalue("postgresql")
    )


def store(url, **tables):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    for name, table in tables.items():
        table.to_sql(name, engine, if_exists="replace", index=False)


def files_with(secret, *folders):
    files = (file for folder in folders for file in Path(folder).rglob("*") if file.is_file())
    return [file for file in files if secret.encode() in file.read_bytes()]


def test_from_a_table_to_a_retrained_champion(cli, url, days, monkeypatch, caplog):
    store(url, ratings=days[0], products=planted_catalogue(days[1]))
    sides = ["--items-query", "SELECT * FROM products", "--filter", "in_stock=1"]
    said = [cli("run", url, "--query", QUERY, *sides, *OPTIONS, "--out", "first")]
    (snapshot,) = Path("first/snapshot/log").iterdir()
    assert len(pd.read_parquet(snapshot)) == len(days[0])

    store(url, ratings=days[1])  # the run outlasts the change
    said.append(cli("promote", "first", "--model=ease", "--name=shop"))
    assert len(recolab.load("models:/shop@champion").users) == days[0]["user"].nunique()

    monkeypatch.setattr(redaction, "_given_urls", {})  # as in a new process
    if password := sqlalchemy.make_url(url).password:
        assert "RECOLAB_SOURCES" in cli("retrain", "shop")[2]
        monkeypatch.setenv("RECOLAB_SOURCES", url)
    said.append(cli("retrain"))
    champion = recolab.load("models:/shop@champion")
    assert (len(champion.users), str(champion.rules)) == (days[1]["user"].nunique(), "in_stock=1")

    store(url, ratings=days[1].sample(frac=1, random_state=0))  # the same rows have the same hash
    said.append(cli("retrain"))
    assert Registry().champion("shop").number == 2
    assert [status for status, *_ in said] == [0] * 4
    if password:
        assert password not in f"{said}{caplog.text}"
        assert files_with(password, ".", Path(os.environ["PREFECT_HOME"]).parent) == []


def test_a_project_reproduces_from_its_snapshot_and_holds_no_password(
    cli, postgresql, days, monkeypatch
):
    store(postgresql, ratings=days[0])
    assert cli("init", "project", "--data", postgresql, "--query", QUERY, *OPTIONS)[0] == 0
    monkeypatch.chdir("project")
    store(postgresql, ratings=days[1])
    run("dvc", "repro", "download")
    (copy,) = Path("data").iterdir()
    assert len(pd.read_parquet(copy)) == len(days[0])
    pinned = Path("data.dvc").read_text()
    assert cli("snapshot")[0] == 0
    assert (len(pd.read_parquet(copy)), Path("data.dvc").read_text() != pinned) == (
        len(days[1]),
        True,
    )
    assert files_with(sqlalchemy.make_url(postgresql).password, ".") == []


def test_a_query_gives_what_a_file_gives(url, log):
    store(url, ratings=log)
    rows = recolab.read(url, query=QUERY).interactions
    expected = recolab.read(log).interactions
    by = ["user", "item"]
    assert rows.sort_values(by).to_numpy().tolist() == expected.sort_values(by).to_numpy().tolist()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (None, "--query"),
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT * FROM ratings WHERE 1 = 0", "no rows"),
        ("SELECT item, item FROM ratings", "two columns named 'item'"),
        ("DELETE FROM ratings RETURNING *", "refused the query"),
    ],
)
def test_a_wrong_query_is_named_and_changes_nothing(cli, url, log, query, message):
    store(url, ratings=log)
    status, _, error = cli("inspect", url, *(["--query", query] if query else []))
    assert (status, message in error) == (2, True)
    assert len(recolab.read(url, query=QUERY).interactions) == len(log)


def test_a_wrong_password_is_not_repeated(cli, postgresql):
    status, said, error = cli("inspect", postgresql.replace(":pw", ":wrong%40pw"), "--query", QUERY)
    assert (status, "authentication failed" in error) == (1, True)
    assert sqlalchemy.make_url(postgresql).password not in said + error


def test_a_missing_sqlite_file_is_not_created(cli):
    assert "is missing" in cli("inspect", "sqlite:///none.db", "--query", QUERY)[2]
    assert not Path("none.db").exists()


def test_a_column_of_sqlite_may_mix_numbers_and_text():
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("CREATE TABLE orders (user, item)")
        database.executemany("INSERT INTO orders VALUES (?, ?)", [(1, 7), (1, "A7"), (2, 7)])
    rows = recolab.read("sqlite:///shop.db", query="SELECT * FROM orders").interactions
    assert sorted(rows["item"].astype(str)) == ["7", "7", "A7"]


def test_a_file_on_the_web_is_fetched_and_its_token_is_not_kept(cli, log):
    def answer(request):
        is_signed = request.path == "/exports/log.csv?token=s3cr3t-t0ken"
        return (200, log.to_csv(index=False).encode()) if is_signed else (403, b"")

    with answering(answer) as port:
        address = f"http://127.0.0.1:{port}/exports/log.csv?token="
        status, *said = cli("run", f"{address}s3cr3t-t0ken", *OPTIONS)
        refused = cli("inspect", f"{address}wr0ng-t0ken")
    assert (status, len(pd.read_csv("runs/log/snapshot/log/log.csv"))) == (0, len(log))
    assert (refused[0], "403" in refused[2]) == (2, True)
    assert "-t0ken" not in f"{said}{refused}"
    assert files_with("s3cr3t", ".") == []


def test_any_file_system_gives_a_folder_or_a_pattern_of_parts(log):
    for name, part in (("a.csv", log[:900]), ("b.csv", log[900:])):
        fsspec.filesystem("memory").pipe(f"/bucket/log/{name}", part.to_csv(index=False).encode())
    for place in ("memory://bucket/log", "memory://bucket/log/*.csv"):
        assert len(recolab.read(place).interactions) == len(log)
    with pytest.raises(recolab.InputError, match="is missing"):
        recolab.read("memory://bucket/other")


def test_keep_removes_old_versions_with_their_files_but_no_alias_or_rollback(cli, project):
    def sizes():
        return sum(file.stat().st_size for file in Path("mlflow").rglob("weights.npz"))

    for model in ("mf", "popular", "trending"):
        assert cli("promote", "--model", model, "--name", "shop")[0] == 0
    Registry().client.set_registered_model_alias("shop", "audited", "1")
    before = sizes()
    assert set(Registry().versions("shop")) == {1, 2, 3, 4}
    assert cli("retrain", "--keep", 1)[0] == 0
    assert set(Registry().versions("shop")) == {1, 3, 4}
    assert sizes() < before
    assert cli("promote", "--rollback")[0] == 0
    for alias in ("champion", "audited"):
        assert len(recolab.load(f"models:/shop@{alias}").recommend(["u3"])) == 10
