"""Tuning, folds and repeats, through the real flow and a real MLflow store."""

import json
import shlex
import shutil
from contextlib import chdir
from datetime import date
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recolab
from recolab.evaluation import significance
from recolab.pipeline.config import Experiment
from recolab.pipeline.lineage import command
from recolab.yaml_text import as_yaml

QUICK = {"models": ["mf"], "task": "rating", "settings": {"mf": {"n_factors": 4}}}


@pytest.fixture(scope="module")
def project(tmp_path_factory, log):
    folder = tmp_path_factory.mktemp("tuning")
    log.to_csv(folder / "log.csv", index=False)
    return folder


@pytest.fixture(autouse=True)
def _in_project(project, monkeypatch):
    monkeypatch.chdir(project)


@pytest.fixture(scope="module")
def tuned(project):
    with chdir(project):
        return recolab.compare("log.csv", tune=7, out="tuned", **QUICK)


def search_of(out, model="mf"):
    saved = json.loads(Path(out, "rating", model, "tuning.json").read_text())
    return [trial | {"seconds": None} for trial in saved["trials"]], saved["best"]


def figures(board):
    return board.drop(columns=["fit_seconds", "run_id"])


def test_each_model_gets_the_budget_and_its_best_trial_and_keeps_what_was_set(tuned):
    for model, row in tuned.leaderboard.set_index("model").iterrows():
        trials, best = search_of("tuned", model)
        scores = [trial["selection"]["validation"]["rmse"] for trial in trials]
        assert (len(trials), row["validation_rmse"]) == (7, min(scores))
        assert min(scores) < scores[0]
        assert recolab.load(f"tuned/rating/{model}/model").settings.items() >= (
            trials[best]["settings"].items()
        )
    assert recolab.load("tuned/rating/mf/model").settings["n_factors"] == 4


def test_the_pasted_settings_give_the_same_leaderboard(tuned, cli):
    options = "--config tuned/tuned.yaml --models mf --task rating --out pasted"
    assert cli("run", "log.csv", *options.split())[0] == 0
    assert_frame_equal(
        *(figures(pd.read_csv(f"{out}/leaderboard.csv")) for out in ("pasted", "tuned"))
    )


def test_a_close_call_is_tested_with_more_seeds_which_move_no_score(monkeypatch, tmp_path, log):
    monkeypatch.chdir(tmp_path)  # the project's cache may hold the extra seeds of other runs
    log.to_csv("log.csv", index=False)

    def board():
        options = {"models": ["mf"], "task": "rating", "settings": QUICK["settings"]}
        options["split"] = "random"  # on which the lead is far beyond its interval
        return recolab.compare("log.csv", out="close", **options).leaderboard.set_index("model")

    monkeypatch.setitem(significance.SEED_SHARES, "rating", 0)
    plain = board()
    assert not list(Path(".recolab").glob("steps/*-reseed-*/*"))
    monkeypatch.setitem(significance.SEED_SHARES, "rating", 10)
    close = board()
    assert len(list(Path(".recolab").glob("steps/rating-mf-reseed-*/users.parquet"))) == 2
    assert_frame_equal(close[["rmse", "lead", "chosen"]], plain[["rmse", "lead", "chosen"]])
    assert close.loc["bias", "lead_low"] < plain.loc["bias", "lead_low"]


def test_trials_are_in_an_experiment_of_their_own(tuned, project):
    client = mlflow.MlflowClient(f"sqlite:///{project}/mlflow/mlflow.db")

    def runs(name):
        return client.search_runs([client.get_experiment_by_name(name).experiment_id])

    assert {run.info.run_name for run in runs("log.csv rating")} == {"bias", "mf"}
    logged = {run.info.run_name: run.data for run in runs("log.csv rating tuning")}
    assert set(logged) == {f"{model} trial {n}" for model in ("bias", "mf") for n in range(1, 8)}
    trials, best = search_of("tuned")
    rate = str(trials[best]["settings"]["learning_rate"])
    assert logged[f"mf trial {best + 1}"].params["learning_rate"] == rate
    assert client.get_run(tuned.leaderboard["run_id"][0]).data.params["learning_rate"] == rate
    assert not any("rmse" in data.metrics for data in logged.values())


def test_a_search_that_was_cut_short_goes_on_to_the_same_end(tuned, capsys):
    steps = Path(".recolab/steps")
    latest = sorted(steps.glob("rating-mf-trial-*"), key=lambda path: path.stat().st_mtime_ns)[4:]
    for folder in [*latest, *steps.glob("rating-mf-train-*")]:
        shutil.rmtree(folder)
    capsys.readouterr()
    recolab.compare("log.csv", tune=7, out="resumed", **QUICK)
    trials = [line for line in capsys.readouterr().err.splitlines() if " trial " in line]
    assert [line.split()[2] for line in trials if "(cached)" not in line] == ["5", "6", "7"]
    assert search_of("resumed") == search_of("tuned")


def test_test_rows_have_no_say_in_a_search(log):
    test = log.sample(200, random_state=0)
    for out, rows in (("honest", test), ("flipped", test.assign(rating=6 - test["rating"]))):
        recolab.compare(log.drop(test.index), "bias", "rating", test=rows, tune=7, out=out)
    assert search_of("honest", "bias") == search_of("flipped", "bias")


def test_tuned_settings_outlive_a_run_that_uses_them_and_never_replace_the_users_own(tuned):
    shutil.copytree("tuned", "again")
    recolab.compare("log.csv", out="again", **QUICK)
    assert [path.name for path in Path("again").rglob("tun*")] == ["tuned.yaml"]
    Path("mine").mkdir()
    Path("mine/tuned.yaml").write_text("mine")
    with pytest.raises(recolab.InputError, match=r"has its own tuned\.yaml"):
        recolab.compare("log.csv", tune=2, out="mine", **QUICK)


def test_folds_and_repeats_can_be_recomputed_from_the_run_folder(log):
    result = recolab.compare("log.csv", split="kfold", folds=3, repeats=2, out="folds", **QUICK)
    folds, task = ["", "fold-2", "fold-3"], Path("folds/rating")
    tests = [pd.read_parquet(task / "split" / fold / "test.parquet") for fold in folds]
    assert sorted(pd.concat(tests)["position"]) == list(range(len(log)))

    def squares(repeat):
        names = ("-".join(filter(None, (fold, repeat))) for fold in folds)
        predicted = pd.concat(
            pd.read_parquet(task / "mf" / n / "predictions.parquet") for n in names
        )
        return np.square(pd.concat(tests)["rating"] - predicted["prediction"]).mean()

    by_seed, row = np.array([squares(""), squares("repeat-2")]), result.leaderboard.iloc[0]
    assert row["rmse"] == pytest.approx(by_seed.mean() ** 0.5)
    assert 0 < row["rmse_seed_sd"] == pytest.approx(np.std(by_seed**0.5, ddof=1), 1e-3)
    assert json.loads((task / "mf/metrics.json").read_text())["rmse"] == row["rmse"]
    assert list(result.leaderboard["standing"]) == ["chosen", "worse"]
    assert not list((task / "bias").glob("*repeat*"))  # it is deterministic
    recolab.compare("log.csv", out="folds", **QUICK)
    assert not list(task.rglob("*fold-*"))


def test_a_rerun_on_a_later_day_has_that_date_and_replaces_itself(monkeypatch, cli):
    class Later(date):
        @classmethod
        def today(cls):
            return date(2099, 3, 1)

    recolab.compare("log.csv", ["item-knn"], out="dated/my run")
    monkeypatch.setattr("recolab.pipeline.steps.report.date", Later)
    result = recolab.compare("log.csv", ["item-knn"], out="dated/my run")
    assert list(Path("dated").iterdir()) == [result.out]
    assert "1 March 2099" in result.report.read_text()
    first, second, *_ = str(result).splitlines()
    assert first.endswith("as of 1 March 2099")
    assert second == f"  Recommendation: {result.verdicts['ranking']['Recommendation']}"
    for task, verdict in result.verdicts.items():
        assert cli(*shlex.split(verdict["Next step"].split("`")[1])[1:])[0] == 0
        champion = recolab.load(f"models:/log-{task}@champion")
        assert champion.name in verdict["Recommendation"].partition(". ")[0]


def test_a_blend_is_skipped_in_the_task_that_a_member_does_not_do():
    settings = {"blend": {"members": ["ease", "item-knn"]}}
    result = recolab.compare("log.csv", ["blend"], settings=settings, out="blend")
    assert result.skipped == {"rating/blend": "its member ease does not do rating"}
    assert list(result.leaderboard["model"]) == ["blend", "trending", "popular"]


ODD_CONFIGS = [
    {"dataset": "my log's $HOME.csv", "models": ["mf", "blend"], "tune": 3, "allow_seen": True},
    {"split": "kfold", "folds": 3, "data": {"where": ["a>1", "b=x y"], "rating_range": [-1, 5]}},
    {"data": {"header": False, "separator": "tab", "user_col": 2}, "out": "a b", "test": "t.csv"},
    {"settings": {"neumf": {"ranking": {"layers": [8, 4], "regularization": 1e-6}}}},
    {"settings": {"blend": {"members": ["mf"], "member_settings": {"mf": {"biases": False}}}}},
    {"models": {"rating": ["mf"]}, "name": "Café"},
]


@pytest.mark.parametrize("config", ODD_CONFIGS)
def test_the_reports_command_asks_for_the_same_comparison(config, cli, monkeypatch, tmp_path):
    def stop(experiment):
        asked.append(experiment)
        raise recolab.InputError("That is far enough.")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recolab.pipeline.inspection.refuse_bad_input", stop)
    asked, experiment = [], Experiment.check(config, "test")
    line, params = command(experiment)
    Path("params.yaml").write_text(params or as_yaml({"seed": 1}))
    cli(*shlex.split(line)[1:])
    assert asked == [experiment]
