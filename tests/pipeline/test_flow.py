"""The real flow, on a temporary Prefect server, with a real MLflow store."""

import json
import os
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import recolab
from planted import undated
from recolab.files import content_hash

TITLE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def project(tmp_path_factory, log):
    folder = tmp_path_factory.mktemp("a project")
    log.to_csv(folder / "log.csv", index=False)
    titles = pd.DataFrame({"item": log["item"].unique(), "title": TITLE, "genres": "Noir|Farce"})
    titles.to_csv(folder / "items.csv", index=False)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    subprocess.run(
        ["git", *identity, "commit", "-qm", "x", "--allow-empty"], cwd=folder, check=True
    )
    return folder


@pytest.fixture(autouse=True)
def _in_project(project, monkeypatch):
    monkeypatch.chdir(project)


@pytest.fixture(scope="module")
def result(project):
    settings = {"caser": {"max_epochs": 6}}
    with chdir(project):
        return recolab.compare(
            "log.csv", ["mf", "caser"], items="items.csv", settings=settings, windows=1
        )


@pytest.fixture
def client(project, result):
    return mlflow.MlflowClient(f"sqlite:///{project}/mlflow/mlflow.db")


def row_of(result, task, model):
    return result.leaderboard.set_index(["task", "model"]).loc[task, model]


def trained_by(capsys, *arguments, **options):
    """The models that a comparison really trains."""
    capsys.readouterr()
    recolab.compare(*arguments, **options)
    lines = [line for line in capsys.readouterr().err.splitlines() if " validation " in line]
    return [line.split()[0] for line in lines if not line.endswith("(cached)")]


def test_baselines_join_and_validation_chooses(result):
    board = pd.read_csv(result.out / "leaderboard.csv")
    assert board.groupby("task")["model"].agg(set).to_dict() == {
        "rating": {"bias", "mf"},
        "ranking": {"popular", "trending", "mf", "caser"},
    }
    best = {board["validation_rmse"].idxmin(), board["validation_ndcg_at_10"].idxmax()}
    assert set(board.index[board["chosen"]]) == best


def test_the_leaderboard_can_be_recomputed_from_the_run_folder(result):
    def joined(task, model):
        test = pd.read_parquet(result.out / task / "split/test.parquet")
        predictions = pd.read_parquet(result.out / task / model / "predictions.parquet")
        return test.merge(predictions, on=["user", "item"], how="left")

    rated, ranked = joined("rating", "mf"), joined("ranking", "mf")
    rmse = np.sqrt(((rated["rating"] - rated["prediction"]) ** 2).mean(skipna=False))
    assert row_of(result, "rating", "mf")["rmse"] == pytest.approx(rmse)
    mf = row_of(result, "ranking", "mf")
    gains = (1 / np.log2(ranked["rank"] + 1)).groupby(ranked["user"])
    ideal = np.cumsum(1 / np.log2(np.arange(10) + 2))[gains.size() - 1]
    assert mf["ndcg_at_10"] == pytest.approx((gains.sum() / ideal).mean())
    assert mf["ndcg_at_10_low"] < mf["ndcg_at_10"] < mf["ndcg_at_10_high"]


def test_the_pipelines_model_is_fits_on_the_rows_before_the_test(result):
    split = result.out / "rating/split"
    known = pd.concat(
        pd.read_parquet(split / f"{part}.parquet") for part in ("train", "validation")
    )
    saved = recolab.load(result.out / "rating/mf/model")
    np.testing.assert_array_equal(
        recolab.fit("mf", known, split="time").predict(known), saved.predict(known)
    )
    assert saved.provenance.held_out


def test_the_report_shows_titles_as_text_and_needs_no_network(result):
    page = result.report.read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page
    assert "Noir, Farce" in page
    assert page.count("<img") == page.count('src="data:image/svg+xml') == 11


def test_mlflow_has_a_flat_run_for_each_model(result, client):
    experiment = client.get_experiment_by_name("log.csv ranking")
    row = row_of(result, "ranking", "caser")
    run = client.get_run(row["run_id"])
    popular = client.get_run(row_of(result, "ranking", "popular")["run_id"])
    assert (run.info.experiment_id, run.info.run_name) == (experiment.experiment_id, "caser")
    assert run.info.status == "FINISHED"
    assert run.data.params["max_epochs"] == "6"
    assert run.data.metrics["ndcg_at_10"] == row["ndcg_at_10"]
    assert {"fit_seconds", "map_at_10"} < set(popular.data.metrics) < set(run.data.metrics)
    curve = client.get_metric_history(row["run_id"], "epoch_validation_ndcg_at_10")
    assert max(point.value for point in curve) == row["validation_ndcg_at_10"]
    assert run.inputs.dataset_inputs[0].dataset.digest == content_hash(Path("log.csv"))
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert run.data.tags["mlflow.source.git.commit"] == commit
    assert "data_docs.html" in {file.path for file in client.list_artifacts(row["run_id"])}
    assert row["run_id"] in result.links["ranking"]
    assert "MLFLOW_TRACKING_URI" not in os.environ


def test_the_logged_model_loads_and_recommends(result, client, monkeypatch):
    uri = f"runs:/{row_of(result, 'ranking', 'caser')['run_id']}/model"
    expected = recolab.load(result.out / "ranking/caser/model").recommend(["u1"], k=3)
    pd.testing.assert_frame_equal(recolab.load(uri).recommend(["u1"], k=3), expected)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    pyfunc = mlflow.pyfunc.load_model(uri)
    lists = pyfunc.predict(pd.DataFrame({"user": ["u1"]}), params={"k": 3})
    pd.testing.assert_frame_equal(lists, expected)
    scores = pyfunc.predict(expected[["user", "item"]])["prediction"]
    np.testing.assert_allclose(scores, expected["score"], atol=1e-5)


def test_only_what_changed_is_trained_again(result, capsys, log):
    quick = {"models": ["mf"], "task": "rating", "out": "elsewhere"}
    log.to_csv("cached.csv", index=False)
    assert trained_by(capsys, "cached.csv", **quick) == ["rating/bias", "rating/mf"]
    assert trained_by(capsys, "cached.csv", k=5, **quick) == []
    assert trained_by(capsys, "cached.csv", settings={"mf": {"n_factors": 8}}, **quick) == [
        "rating/mf"
    ]
    for folder in Path(".recolab/steps").glob("rating-bias-train-*"):
        shutil.rmtree(folder)
    assert trained_by(capsys, "cached.csv", **quick) == ["rating/bias"]
    log.assign(rating=[3, *log["rating"][1:]]).to_csv("cached.csv", index=False)
    assert trained_by(capsys, "cached.csv", **quick) == ["rating/bias", "rating/mf"]


def test_a_cached_model_reaches_a_new_folder_and_a_new_store(client, capsys, monkeypatch):
    def run_ids(**options):
        return list(
            recolab.compare(
                "log.csv", ["popular"], items="items.csv", windows=1, **options
            ).leaderboard["run_id"]
        )

    first = run_ids(out="first")
    assert run_ids(out="second") == first
    assert recolab.load("second/ranking/popular/model").name == "popular"
    client.delete_experiment(client.get_run(first[0]).info.experiment_id)
    assert client.get_run(run_ids(out="second")[0]).info.lifecycle_stage == "active"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///other.db")
    fresh = {mlflow.MlflowClient().get_run(each).info.run_name for each in run_ids(out="second")}
    assert fresh == {"popular", "trending"}
    costs = [
        line.split()[-1] for line in capsys.readouterr().err.splitlines() if " validation " in line
    ]
    assert costs == ["(cached)"] * 8


def test_test_rows_influence_nothing(log):
    test = log.sample(200, random_state=0)
    train = log.drop(test.index)
    results = [
        recolab.compare(train, ["mf"], "rating", test=rows, out=f"given-{number}")
        for number, rows in enumerate([test, test.assign(rating=6 - test["rating"])])
    ]
    honest, flipped = (result.leaderboard for result in results)
    pd.testing.assert_frame_equal(
        *(b[["model", "chosen", "epochs", "validation_rmse"]] for b in (honest, flipped))
    )
    weights = [content_hash(result.out / "rating/mf/model/weights.npz") for result in results]
    assert weights[0] == weights[1]
    assert flipped["rmse"][0] > flipped["rmse"][1]  # the chosen model now loses on test
    assert "leads on the test rows" in results[1].report.read_text()


def test_one_failing_model_does_not_lose_the_others(cli):
    status, out, err = cli(
        "run", "log.csv", "--models", "mf", "--set", "mf.rating.learning_rate=1000", "--out", "part"
    )
    assert status == 1
    assert "FAILED rating/mf: Training diverged" in out
    assert "Traceback" not in err
    board = pd.read_csv("part/leaderboard.csv")
    assert set(board["task"] + "/" + board["model"]) == {
        "rating/bias",
        "ranking/popular",
        "ranking/trending",
        "ranking/mf",
    }
    assert not Path("part/rating/mf").exists()


def test_bad_data_stops_the_run_before_training(cli, log):
    log.assign(rating=["five", *log["rating"][1:]]).to_csv("bad.csv", index=False)
    status, _, err = cli("run", "bad.csv")
    assert status == 2
    for part in ("expect_column_values_to_not_be_null", "1 of 1,800", "line 2", "rating=five"):
        assert part in err
    assert Path(err.rpartition("Every check: ")[2].strip()).is_file()
    assert not Path("runs/bad").exists()


def test_a_model_that_cannot_run_is_skipped_with_its_reason(log):
    result = recolab.compare(log[["user", "item"]], ["popular", "caser", "mf"], out="clicks")
    assert list(result.leaderboard["model"]) == ["popular"]
    assert "no times" in result.skipped["ranking/caser"]
    assert "needs ratings" in result.skipped["ranking/mf"]
    with pytest.raises(recolab.InputError, match="'last' split needs times"):
        recolab.compare(log[["user", "item"]], ["popular"], split="last")


def test_a_slow_default_model_is_skipped_unless_named(monkeypatch):
    monkeypatch.setattr("recolab.pipeline.lineup.LONGEST_DEFAULT_SECONDS", 0)
    result = recolab.compare("log.csv", task="rating", items="items.csv", out="quick")
    assert set(result.skipped) == {
        f"rating/{name}" for name in ("item-knn", "mf", "bpmf", "autorec", "deepfm")
    }
    assert "name it in --models" in result.skipped["rating/deepfm"]


def files_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {file.relative_to(folder).as_posix(): content_hash(file) for file in files}


def test_a_smaller_run_keeps_the_earlier_one_whole_and_the_users_files_in_place():
    recolab.compare("log.csv", ["mf"], "rating", items="items.csv", out="reused")
    earlier = files_in("reused")
    notes = [Path("reused/rating", folder, "notes.txt") for folder in ("bias/model", "mf")]
    for note in notes:
        note.write_text("mine")
    said = str(recolab.compare("log.csv", ["bias"], "rating", items="items.csv", out="reused"))
    assert "is now in reused.earlier-1" in said
    assert files_in("reused.earlier-1") == earlier
    assert list(pd.read_csv("reused/leaderboard.csv")["model"]) == ["bias"]
    assert list(notes[1].parent.iterdir()) == [notes[1]]

    recolab.compare("log.csv", ["bias"], "rating", items="items.csv", out=Path("reused").resolve())
    assert not Path("reused.earlier-2").exists()
    assert [note.read_text() for note in notes] == ["mine", "mine"]


def test_a_damaged_cache_never_reaches_the_run_folder(capsys, log):
    undated(log)[:900].to_csv("damaged.csv", index=False)
    before = set(Path(".recolab").glob("*/*"))
    assert trained_by(capsys, "damaged.csv", ["popular"], "ranking") == ["ranking/popular"]
    model = files_in("runs/damaged/ranking/popular/model")
    for entry in set(Path(".recolab").glob("*/*")) - before:
        for file in [entry] if entry.is_file() else entry.rglob("[!.]*.*"):
            file.write_bytes(file.read_bytes()[:20])
    assert trained_by(capsys, "damaged.csv", ["popular"], "ranking") == ["ranking/popular"]
    assert files_in("runs/damaged/ranking/popular/model") == model


def test_a_frame_may_have_columns_that_parquet_refuses(log):
    odd = pd.concat([log, *[pd.DataFrame({"tags": [["a", 1]] * len(log)})] * 2], axis="columns")
    assert not recolab.compare(odd, ["popular"], out="odd").failed


def test_a_simulated_dataset_stays_simulated():
    result = recolab.compare(recolab.read("demo"), ["popular"], out="read-first")
    assert recolab.load(result.out / "ranking/popular/model").provenance.simulated


def test_a_test_file_that_cannot_tell_models_apart_is_pointed_out(log):
    again = log.head(50).assign(time=1_700_000_000)
    with pytest.raises(recolab.InputError, match="repeats an item that its user has in log"):
        recolab.compare("log.csv", ["popular"], test=again, out="given")
    unknown_users = log.head(50).assign(user="stranger")
    result = recolab.compare("log.csv", ["popular"], test=unknown_users, out="given")
    assert "100% of the ranking test" in str(result)


def test_a_store_that_mlflow_refuses_is_bad_input(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    status, _, err = cli("run", "log.csv", "--models", "popular", "--out", "refused")
    assert status == 2
    assert "MLflow refuses MLFLOW_TRACKING_URI" in err


def test_intervals_and_pictures_reach_the_run_folder_and_a_model_too_large_is_skipped():
    settings = {"ease": {"max_gigabytes": 1e-6}}
    result = recolab.compare(
        "log.csv", ["pmf", "ease"], items="items.csv", settings=settings, out="pmf"
    )
    assert "max_gigabytes is 1e-06" in result.skipped["ranking/ease"]
    rows = pd.read_parquet("pmf/rating/pmf/predictions.parquet")
    truth, row = (
        pd.read_parquet("pmf/rating/split/test.parquet")["rating"],
        row_of(result, "rating", "pmf"),
    )
    assert row["interval_coverage"] == pytest.approx(
        truth.between(rows["low"], rows["high"]).mean()
    )
    assert row["log_likelihood"] == pytest.approx(rows["log_likelihood"].mean())
    page = result.report.read_text()
    assert f"{row['interval_coverage']:.1%}" in page
    assert page.count("<circle") == 40
    assert "Predicted by pmf" in page
    assert "<script>" not in page


def test_short_histories_and_new_items_are_counted(log):
    extra = pd.DataFrame(
        [("one", 100, 1), ("two", 100, 1), ("two", 999, 2), ("again", 100, 1), ("again", 100, 2)],
        columns=["user", "item", "time"],
    )
    rows = pd.concat([log.drop(columns="rating"), extra])
    facts = json.loads(
        (
            recolab.compare(rows, "popular", split="last").out / "ranking/split/split.json"
        ).read_text()
    )
    assert sum(facts["rows"].values()) == len(rows)
    assert (facts["users_evaluated"], facts["users_not_evaluated"]) == (121, 2)
    assert (facts["new_item_targets"], facts["repeat_targets"]) == (1, 1)


def test_the_demo_is_called_simulated_everywhere(cli, client):
    status, out, _ = cli("run", "--models", "popular")
    assert status == 0
    assert "ranking on demo (simulated)" in out
    assert "demo (simulated)" in Path("runs/demo/report.html").read_text()
    assert "demo (simulated)" in Path("runs/demo/validation/data_docs.html").read_text()
    assert client.get_experiment_by_name("demo (simulated) ranking")
    assert "simulated" in cli("recommend", "runs/demo/ranking/popular/model", "--user", 1)[2]
