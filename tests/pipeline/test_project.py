"""A project that `recolab init` wrote, through its whole life with the real git and DVC."""

import json
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from commands import run, trained
from planted import planted_orders
from recolab.pipeline.config import read_params

ORDERS = planted_orders()


def metrics():
    return json.loads(Path("reports/metrics/ranking-popular.json").read_text())


def commit(message):
    run("git", "add", "-A")
    run("git", "commit", "-qm", message)
    return run("git", "rev-parse", "HEAD").strip()


def test_the_life_of_a_project(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    in_may = ORDERS["InvoiceDate"].dt.month == 5
    ORDERS[~in_may].to_csv("my orders.csv", index=False)
    flags = ("--data", "my orders.csv", "--exclude-items", "POST")
    assert cli("init", "defaults", *flags)[0] == 0
    defaults = read_params(Path("defaults/params.yaml"))["models"]
    assert {"popular", "ease", "caser"} < set(defaults["ranking"])
    assert cli("init", "shop", *flags, "--models", "popular", "--no-allow-seen")[0] == 0
    monkeypatch.chdir("shop")
    params = read_params(Path("params.yaml"))
    assert params["data"] == {"exclude_items": ["POST"]}
    assert params["models"] == {"rating": [], "ranking": ["popular", "trending"]}
    # A baseline that is left out, as in a project of an earlier release, runs without a stage.
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace(", trending]", "]"))

    commits = [commit("Start")]
    assert trained(run("dvc", "repro")) == ["ranking popular"]
    commit("Results of April")
    april = metrics()

    ORDERS[in_may].to_csv("data/may.csv", index=False, sep=";")
    run("dvc", "add", "data")
    commits.append(commit("May"))
    assert trained(run("dvc", "repro")) == ["ranking popular"]
    changed = json.loads(run("dvc", "metrics", "diff", "--json"))["reports/data.json"]
    assert changed["rows"]["diff"] == (in_may & (ORDERS["SKU"] != "POST")).sum()
    assert [changed["last_date"][end][5:7] for end in ("old", "new")] == ["04", "05"]
    commit("Results of May")
    may = metrics()
    assert may != april

    store = mlflow.MlflowClient(f"sqlite:///{Path('mlflow/mlflow.db').resolve()}")
    experiment = store.get_experiment_by_name("my orders ranking").experiment_id
    runs = store.search_runs([experiment], "params.model = 'popular'")
    assert len({logged.data.params["data_version"] for logged in runs}) == 2
    assert [logged.data.metrics["ndcg_at_10"] for logged in runs] == pytest.approx(
        [may["ndcg_at_10"], april["ndcg_at_10"]], abs=1e-5
    )

    assert [logged.data.tags["mlflow.source.git.commit"] for logged in runs] == commits[::-1]

    run("dvc", "remote", "add", "--default", "store", str(tmp_path / "remote"))
    commit("Share")
    run("dvc", "push")

    run("git", "checkout", "-q", "HEAD~3")
    run("dvc", "checkout")
    assert [file.name for file in Path("data").iterdir()] == ["my orders.csv"]
    assert trained(run("dvc", "repro", "--force")) == ["ranking popular"]
    assert metrics() == april
    run("git", "checkout", "-q", "--force", "-")

    run("git", "clone", "-q", ".", str(tmp_path / "colleague"))
    monkeypatch.chdir(tmp_path / "colleague")
    run("dvc", "pull")
    assert trained(run("dvc", "repro")) == []
    board = pd.read_csv("runs/dvc/leaderboard.csv", index_col="model")
    assert set(board.index) == {"popular", "trending"}
    assert board["ndcg_at_10"]["popular"] == pytest.approx(may["ndcg_at_10"], abs=1e-5)


def test_init_overwrites_nothing_and_writes_nothing_for_bad_data(cli):
    ORDERS.to_csv("orders.csv", index=False)
    Path("README.md").write_text("Mine")
    status, _, err = cli("init", ".", "--data", "orders.csv")
    assert (status, Path("README.md").read_text()) == (2, "Mine")
    assert "has its own README.md" in err

    assert cli("init", "shop", "--data", "orders.csv", "--user-col", "who")[0] == 2
    assert not Path("shop").exists()
