"""The project's own dvc.yaml, run by the real DVC in a scratch repository."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from dvc.repo import Repo

import recolab
from commands import run, trained
from planted import REPOSITORY
from recolab.models import registry
from recolab.pipeline.config import Experiment, read_params
from recolab.pipeline.dvc_file import stages_for
from recolab.pipeline.hashing import PACKAGE, _own_hash, source_files
from recolab.pipeline.inspection import inspected
from recolab.pipeline.lineup import Entry
from recolab.pipeline.plan import Plan
from recolab.pipeline.steps.download import Source
from recolab.yaml_text import as_yaml

MODELS = {"rating": ["bias", "mf"], "ranking": ["popular"]}
FORMAT_1 = Path(__file__).with_name("dvc-1.yaml")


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

    # From here on, the stages run the copy of the source, in which a reader and a model change.
    shutil.copytree(PACKAGE, "src/recolab", ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("ingest/formats/delimited.py", "ingest/layouts/jester.py", "kernels/sgd.py"):
        with Path("src/recolab", file).open("a") as source:
            source.write("EDITED = True\n")
    assert "> recolab stage validate" in run("dvc", "repro", "validate", PYTHONPATH="src")
    stale = set(json.loads(run("dvc", "status", "--json"))) - {"download", "code", "report"}
    assert stale - {"data.dvc"} == {"train_rating@rating-mf"}  # evaluation runs no model


@pytest.mark.usefixtures("_clone")
def test_an_upgraded_project_tunes_and_repeats_on_folds_as_the_flow_does(cli, log):
    Path("data.dvc").unlink()
    Path("data").mkdir()
    log.to_csv("data/log.csv", index=False)
    params = read_params(Path("params.yaml")) | {"dataset": "data", "split": "kfold", "folds": 2}
    params["models"] = {"rating": ["bias", "mf"], "ranking": []}
    released = {key: value for key, value in params.items() if key not in ("tune", "repeats")}
    Path("params.yaml").write_text(as_yaml(released))
    shutil.copy(FORMAT_1, "dvc.yaml")
    assert "Run `recolab upgrade`" in run("dvc", "repro", status=255)
    assert cli("upgrade")[0] == 0
    run("dvc", "repro", "train_rating@rating-mf")
    Path("params.yaml").write_text(as_yaml(params | {"tune": 2, "repeats": 2}))
    assert trained(run("dvc", "repro")) == ["rating bias", "rating mf"]
    effort = {"split": "kfold", "folds": 2, "tune": 2, "repeats": 2}
    recolab.compare("data", params["models"], settings=params["settings"], out="flow", **effort)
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


@pytest.mark.usefixtures("_clone")
def test_an_upgrade_keeps_what_the_user_wrote_and_adds_a_tasks_stages(cli):
    own = {"cmd": "python mail.py", "deps": ["reports/plots"], "params": [{"mail.yaml": ["to"]}]}
    bars = {"bars": {"y": {"reports/plots/ranking.csv": "test"}}}
    old = read_params(FORMAT_1)
    old["stages"]["mail"], old["vars"] = own, [{"to": "team"}]
    old["plots"].append(bars)
    Path("dvc.yaml").write_text(text := as_yaml(old))
    for command in (["download"], ["train", "rating", "mf"], ["report"]):
        status, _, err = cli("stage", *command)
        assert (status, "written by an earlier recolab" in err) == (2, True)
    assert cli("upgrade")[0] == 0
    new = read_params(Path("dvc.yaml"))
    assert (new["stages"]["mail"], new["vars"], new["plots"][-1]) == (own, old["vars"], bars)
    assert new["stages"]["download"]["deps"] == ["data"]
    assert "Wrote" not in cli("upgrade")[1]

    params = read_params(Path("params.yaml")) | {"models": MODELS | {"click": ["popular"]}}
    Path("params.yaml").write_text(as_yaml(params))
    assert "no stages for the click task. Run `recolab upgrade`" in cli("stage", "code")[2]
    assert [cli(*command)[0] for command in (["upgrade"], ["stage", "code"])] == [0, 0]
    assert Path("dvc.yaml.1.bak").read_text() == text


def test_the_repositorys_dvc_yaml_is_the_templates():
    models = read_params(REPOSITORY / "params.yaml")["models"]
    assert (REPOSITORY / "dvc.yaml").read_text() == stages_for(models, pinned=[])


@pytest.mark.usefixtures("_clone")
def test_dvcs_edges_are_the_steps_inputs():
    with Repo() as repository:
        stages = list(repository.index.stages)
    needs = {
        stage.outs[0].def_path: {
            dep.def_path for dep in stage.deps if dep.def_path != "params.yaml"
        }
        for stage in stages
    }
    experiment = Experiment.check(read_params(Path("params.yaml")), "params.yaml")
    plan = Plan(experiment, Source("", "", ""), lambda step: Path("build", step.name))
    entries = [Entry(task, model) for task, models in MODELS.items() for model in models]
    steps = [*plan.splits(*MODELS), *map(plan.train, entries), *map(plan.evaluate, entries)]
    for step in steps:
        inputs = {(given.folder / given.output_folder).as_posix() for given in step.inputs}
        assert needs[step.folder.as_posix()] == inputs | {f"build/code/{step.name}"}


def test_dvc_tracks_every_key_of_the_config():
    stages = read_params(REPOSITORY / "dvc.yaml")["stages"].values()
    tracked = {key.partition(".")[0] for s in stages for key in s.get("do", s).get("params", [])}
    flows_own = {"dask", "storage", "time_budget"}  # where and how long it runs; DVC ignores them
    # The report, which always runs, reads the rest.
    untracked = set(Experiment.model_fields) - tracked - flows_own
    assert untracked == {"version", "name", "out", "incumbent"}


def test_a_step_runs_no_code_that_its_key_leaves_out(log):
    log.assign(hour=log["item"] % 3).to_csv("log.csv", index=False)
    log[["item"]].drop_duplicates().assign(shelf=log["item"] % 4).to_csv("items.csv", index=False)
    data = {"items": "items.csv", "context_cols": ["hour"]}
    options = {"dataset": "log.csv", "data": data, "settings": {"fm": {"max_epochs": 2}}}
    plan, _ = inspected(Experiment.check(options, "test"))
    unkeyed = {PACKAGE / "pipeline" / name for name in ("workspace.py", "hashing.py")}
    for entry in (Entry("rating", "fm"), Entry("ranking", "content")):
        for step in (plan.split(entry.task), plan.train(entry), plan.evaluate(entry)):
            called = set()
            sys.setprofile(lambda frame, *_, called=called: called.add(frame.f_code))
            try:
                step.run()
            finally:
                sys.setprofile(None)
            ran = {Path(code.co_filename) for code in called}
            ran = {file for file in ran if file.is_relative_to(PACKAGE)}
            runner = {PACKAGE / "pipeline" / name for name in ("step.py", "hashing.py")}
            assert ran - runner - source_files(*step.modules) <= unkeyed


def test_a_steps_key_covers_the_code_that_it_runs_and_no_other_models():
    def files(*modules):
        return {path.relative_to(PACKAGE).as_posix() for path in source_files(*modules)}

    caser = files("recolab.pipeline.steps.train", "recolab.models.neural.caser")
    assert {"models/neural/trainer.py", "kernels/negatives.py", "metrics/ranking.py"} < caser
    assert not {"models/mf.py", "models/neural/neumf.py", "report/page.py"} & caser
    assert not any(name.startswith("ingest/") for name in caser)
    assert "ingest/layouts/jester.py" in files("recolab.pipeline.steps.validate")
    blend = registry.modules("blend", registry.configure("blend", "rating", {"members": "mf"}))
    assert "kernels/sgd.py" in files(*blend)
    assert files("recolab.pipeline.steps.split") <= caser  # it trains only the fallback


def test_editing_an_imported_file_changes_the_hash(monkeypatch, tmp_path):
    shutil.copytree(PACKAGE, "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr("recolab.pipeline.hashing.PACKAGE", tmp_path / "copy")
    modules = ("recolab.models.mf", "recolab.models.popular")
    before = [_own_hash.__wrapped__(module) for module in modules]
    with Path("copy/kernels/sgd.py").open("a") as file:
        file.write("GROUPS = 8\n")
    assert [_own_hash.__wrapped__(m) == b for m, b in zip(modules, before, strict=True)] == [
        False,
        True,
    ]
