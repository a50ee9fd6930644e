"""The project's own dvc.yaml, run by the real DVC in a scratch repository."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import recolab
from commands import run, trained
from planted import REPOSITORY
from recolab.models import registry
from recolab.pipeline.code_hash import PACKAGE, code_hash, source_files
from recolab.pipeline.config import Experiment, read_params
from recolab.yaml_text import as_yaml

MODELS = {"rating": ["bias", "mf"], "ranking": ["popular"]}


@pytest.fixture
def _clone(monkeypatch, tmp_path):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / ".dvc/tmp/site"))
    for name in (
        "dvc.yaml",
        "data.dvc",
        ".dvcignore",
        ".gitignore",
        ".dvc/config",
        ".dvc/.gitignore",
    ):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(REPOSITORY / name, name)
    shutil.copytree(PACKAGE, "src/recolab", ignore=shutil.ignore_patterns("__pycache__"))
    params = read_params(REPOSITORY / "params.yaml") | {"models": MODELS}
    Path("params.yaml").write_text(as_yaml(params))
    run("git", "init", "-q")


@pytest.mark.usefixtures("_clone")
def test_the_life_of_a_dvc_project_on_the_demo():
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace("ml-100k", "demo"))
    assert trained(run("dvc", "repro")) == ["rating bias", "rating mf", "ranking popular"]
    assert Path("data.dvc").read_bytes() == (REPOSITORY / "data.dvc").read_bytes()

    by_dvc = pd.read_csv("runs/dvc/leaderboard.csv")
    recolab.compare("demo", MODELS, out="runs/flow")
    by_flow = pd.read_csv("runs/flow/leaderboard.csv")
    # The run ids agree too: the flow finds the MLflow runs that DVC logged.
    pd.testing.assert_frame_equal(
        *(board.drop(columns="fit_seconds") for board in (by_dvc, by_flow))
    )

    run("git", "add", "-A")
    run("git", "commit", "-qm", "baseline")
    assert trained(run("dvc", "repro")) == []
    assert run("git", "status", "--porcelain") == ""

    assert trained(run("dvc", "exp", "run", "-S", "+settings.mf.n_factors=2")) == ["rating mf"]
    assert list(json.loads(run("dvc", "metrics", "diff", "--json"))) == [
        "reports/metrics/rating-mf.json"
    ]
    run("dvc", "plots", "show")
    assert "rating-mf.csv" in Path("dvc_plots/index.html").read_text()


@pytest.mark.usefixtures("_clone")
def test_dvc_tunes_and_repeats_on_folds_as_the_flow_does(log):
    log.to_csv("log.csv", index=False)
    params = read_params(Path("params.yaml")) | {"dataset": "log.csv", "split": "kfold", "folds": 2}
    params["models"] = {"rating": ["bias", "mf"], "ranking": []}
    released = {key: value for key, value in params.items() if key not in ("tune", "repeats")}
    Path("params.yaml").write_text(as_yaml(released))
    run("dvc", "repro", "train_rating@rating-mf")
    Path("params.yaml").write_text(as_yaml(params | {"tune": 2, "repeats": 2}))
    assert trained(run("dvc", "repro")) == ["rating bias", "rating mf"]
    effort = {"split": "kfold", "folds": 2, "tune": 2, "repeats": 2}
    recolab.compare("log.csv", params["models"], settings=params["settings"], out="flow", **effort)
    boards = [pd.read_csv(f"{out}/leaderboard.csv") for out in ("runs/dvc", "flow")]
    pd.testing.assert_frame_equal(*(board.drop(columns="fit_seconds") for board in boards))
    assert Path("runs/dvc/tuned.yaml").read_text() == Path("flow/tuned.yaml").read_text()
    committed = json.loads(Path("reports/metrics/rating-mf.json").read_text())
    assert committed["rmse"] == pytest.approx(boards[0]["rmse"][0], abs=1e-5)


@pytest.mark.usefixtures("_clone", "movielens")
def test_the_pinned_data_is_fetched_with_no_remote_and_guarded():
    run("dvc", "repro", "download")
    pinned = read_params(Path("data.dvc"))["outs"][0]["md5"]
    assert json.loads(Path("build/source.json").read_text())["source"]["digest"] == pinned
    with Path("data/u.data").open("a") as file:
        file.write("1\t999\t5\t881250949\n")
    assert "not the version that data.dvc pins" in run("recolab", "stage", "download", status=2)
    run("dvc", "checkout", "--force", "data.dvc")
    run("recolab", "stage", "download")


def test_dvc_tracks_every_key_of_the_config():
    Experiment.check(read_params(REPOSITORY / "params.yaml"), "params.yaml")
    stages = read_params(REPOSITORY / "dvc.yaml")["stages"].values()
    tracked = {key.partition(".")[0] for s in stages for key in s.get("do", s).get("params", [])}
    # The download stamp holds these. The report, which always runs, reads the rest.
    stamped = {"test", "tune", "repeats", "folds"}
    flows_own = {"dask", "storage"}  # where it runs, which moves no number
    assert set(Experiment.model_fields) - tracked - stamped - flows_own == {
        "version",
        "name",
        "out",
    }


def test_a_steps_key_covers_the_code_that_it_runs_and_no_other_models():
    def files(*modules):
        return {path.relative_to(PACKAGE).as_posix() for path in source_files(*modules)}

    caser = files("recolab.pipeline.steps.train", "recolab.models.neural.caser")
    assert {"models/neural/trainer.py", "kernels/negatives.py", "metrics/ranking.py"} < caser
    assert not {"models/mf.py", "models/neural/neumf.py", "report/page.py"} & caser
    blend = registry.modules("blend", registry.configure("blend", "rating", {"members": "mf"}))
    assert "kernels/sgd.py" in files(*blend)
    assert not any(name.startswith("models") for name in files("recolab.pipeline.steps.split"))


def test_editing_an_imported_file_changes_the_hash(monkeypatch, tmp_path):
    shutil.copytree(PACKAGE, "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr("recolab.pipeline.code_hash.PACKAGE", tmp_path / "copy")
    modules = ("recolab.models.mf", "recolab.models.popular")
    before = [code_hash.__wrapped__(module) for module in modules]
    with Path("copy/kernels/sgd.py").open("a") as file:
        file.write("GROUPS = 8\n")
    assert [code_hash.__wrapped__(m) == b for m, b in zip(modules, before, strict=True)] == [
        False,
        True,
    ]
