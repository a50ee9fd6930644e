"""Attributes, cold starts and clicks through the real flow and the command line."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import recolab
from commands import run, trained
from planted import planted_showings, planted_tables


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(autouse=True)
def _in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def board(result, task):
    return result.leaderboard.query("task == @task").set_index("model")


def test_new_items_are_ranked_among_themselves(log):
    data = recolab.read(log, **planted_tables())
    result = recolab.compare(data, ["ease", "content", "fm"], "ranking", split="new-items", k=2)
    scores, out = board(result, "ranking"), result.out / "ranking"
    train, test = (pd.read_parquet(out / f"split/{part}.parquet") for part in ("train", "test"))
    assert not set(test["item"]) & set(train["item"])
    for model in scores.index:
        lists = pd.read_parquet(out / model / "predictions.parquet")
        assert set(lists["item"]) <= set(test["item"])
        assert set(lists["fallback"]) == {model in ("ease", "popular", "trending")}
        hits = lists.merge(test, on=["user", "item"])["user"].nunique() / test["user"].nunique()
        assert scores["hit_rate_at_2"][model] == pytest.approx(hits)
    assert scores["ndcg_at_2"][["content", "fm"]].min() > 1.5 * scores["ndcg_at_2"]["popular"]

    fm = scores.loc["fm"]
    assert fm["without_features_ndcg_at_2"] == scores["ndcg_at_2"]["popular"]
    assert fm["feature_gain"] == pytest.approx(fm["ndcg_at_2"] - fm["without_features_ndcg_at_2"])
    assert 0 < fm["feature_gain_low"] < fm["feature_gain"] < fm["feature_gain_high"]
    page = result.report.read_text()
    for text in ("What the attributes bought", "They help", "The item&#39;s users in training"):
        assert text in page


def test_vectors_reach_the_models_of_a_comparison(log):
    items = planted_tables()["items"]
    noise = np.random.default_rng(0).normal(0, 0.1, (len(items), items["shelf"].nunique()))
    vectors = list(pd.get_dummies(items["shelf"]).to_numpy() + noise)
    data = recolab.read(log, items=items.iloc[:, :1].assign(embedding=vectors))
    result = recolab.compare(data, ["content"], "ranking", split="new-items", k=2)
    scores = board(result, "ranking")["ndcg_at_2"]
    assert scores["content"] > 1.5 * scores["popular"]
    model = recolab.load(result.out / "ranking/content/model")
    assert model.features == {"item": {"embedding": "vector"}}


def test_new_users_are_served_from_their_attributes(log):
    tables, settings = planted_tables(), {"fm": {"ranking": {"ablation": False}}}
    result = recolab.compare(log, ["fm"], split="new-users", settings=settings, **tables)
    rating, ranking = board(result, "rating"), board(result, "ranking")
    assert dict(ranking["fallback_share"]) == {"fm": 0, "popular": 1, "trending": 1}
    assert ranking["ndcg_at_10"]["fm"] > 2 * ranking["ndcg_at_10"]["popular"]
    assert ranking["feature_gain"].isna().all()
    assert rating["feature_gain"]["fm"] == pytest.approx(
        rating["rmse"]["bias"] - rating["rmse"]["fm"]
    )
    assert rating["feature_gain_low"]["fm"] > 0


def test_a_log_with_labels_gets_the_click_task_in_context(monkeypatch):
    log = planted_showings().assign(position=lambda rows: rows.index % 3)
    result = recolab.compare(log, ["fm"], context_cols="hour,position")
    scores, out = board(result, "click"), result.out
    test = pd.read_parquet(out / "click/split/test.parquet")
    probabilities = pd.read_parquet(out / "click/fm/predictions.parquet")["prediction"]
    assert scores["auc"]["fm"] == pytest.approx(roc_auc_score(test["label"], probabilities))
    assert scores["log_loss"]["fm"] == pytest.approx(log_loss(test["label"], probabilities))
    assert scores["chosen"]["fm"]
    assert scores["auc"]["fm"] > 0.75 > 0.6 > scores["auc"]["popular"]
    assert scores["feature_gain_low"]["fm"] > 0
    np.testing.assert_allclose(recolab.load(out / "click/fm/model").predict(test), probabilities)
    assert result.report.read_text().count("Share clicked against") == 2

    request = ["user", "hour", "context_position"]
    wanted = pd.read_parquet(out / "ranking/split/test.parquet")
    lists = pd.read_parquet(out / "ranking/fm/predictions.parquet")
    wanted = wanted[request].drop_duplicates().merge(lists[request].drop_duplicates())
    assert len(lists) == 10 * len(wanted)
    assert board(result, "ranking")["feature_gain_low"]["fm"] > 0

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/mlflow/mlflow.db")
    pyfunc = mlflow.pyfunc.load_model(f"runs:/{scores['run_id']['fm']}/model")
    asked = pd.DataFrame({"user": [1, 1], "hour": [8, 22], "position": 0})
    assert list(pyfunc.predict(asked, params={"k": 1})["item"].str[:3]) == ["tea", "win"]


def test_a_log_of_positives_gets_sampled_negatives(log):
    result = recolab.compare(
        log, ["fm"], "click", rating_col="none", negatives=2, context_cols="weekday"
    )
    test = pd.read_parquet(result.out / "click/split/test.parquet")
    assert test["label"].mean() == pytest.approx(1 / 3)
    assert board(result, "click")["auc"]["fm"] > 0.7
    assert "<b>sampled</b>" in result.report.read_text()


def test_a_test_file_of_positives_is_no_test_of_clicks(cli):
    shown = planted_showings()
    shown[:3000].to_csv("shown.csv", index=False)
    shown[3000:].query("clicked == 1").drop(columns="clicked").to_csv("later.csv", index=False)
    assert "Tasks               ranking\n" in cli("inspect", "shown.csv", "--test", "later.csv")[1]
    status, _, err = cli("run", "shown.csv", "--test", "later.csv", "--task", "click")
    assert (status, "labels of both kinds" in err) == (2, True)


def test_a_project_with_the_click_task(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    planted_showings().to_csv("shown.csv", index=False)
    assert cli("init", "ads", "--data", "shown.csv", "--task", "click")[0] == 0
    monkeypatch.chdir("ads")
    params = Path("params.yaml")
    params.write_text(params.read_text().replace("[popular, fm, deepfm, neumf]", "[popular]"))
    assert trained(run("dvc", "repro")) == ["click popular"]
    assert 0.4 < json.loads(Path("reports/metrics/click-popular.json").read_text())["auc"] < 0.6


@pytest.fixture
def _saved(log):
    data = recolab.read(log, **planted_tables(), context_cols="hour")
    recolab.fit("fm", data, "ranking", epochs=40).save("fm")
    recolab.fit("ease", data).save("ease")
    Path("new.csv").write_text("sku;Name;shelf;size\nA1;Pawn;chess;2\nA2;Aria;opera;2\n")


@pytest.mark.usefixtures("_saved")
def test_the_command_line_serves_cold_users_and_items(cli):
    new = ("--items", "new.csv", "--candidates", "A1,A2")
    status, out, err = cli("recommend", "fm", "--attribute", "hobby=opera", *new)
    assert (status, out.split()[5:8], "True" in out) == (0, ["1", "A2", "Aria"], False)
    assert "the usual one was taken: hour=" in err
    assert cli("recommend", "fm", "--user", "u0", "--context", "hour=14", *new)[2] == ""
    assert "Item A1 is Pawn" in cli("similar", "fm", "--item", "A1", "--items", "new.csv")[2]

    _, out, err = cli("recommend", "ease", "--user", "u0", *new)
    assert out.count("True") == 2
    assert "ease cannot score a new item from attributes" in err
    _, _, err = cli("recommend", "ease", "--attribute", "hobby=opera")
    assert "ease cannot score a new user from attributes" in err
    assert "fm has not seen user nobody" in cli("recommend", "fm", "--user", "nobody", *new)[2]
    for wrong, message in (("hoby=opera", "Did you mean 'hobby'"), ("opera", "NAME=VALUE")):
        status, _, err = cli("recommend", "fm", "--attribute", wrong)
        assert (status, message in err) == (2, True)
