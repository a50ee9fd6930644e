"""What MLflow's pages show of a comparison, and which commit a run names."""

import json
import re
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import recolab
from commands import run
from recolab.files import content_hash
from recolab.tracking.git import Revision, revision
from recolab.tracking.store import DatasetRecord, RunRecord, Store

COMMIT = "mlflow.source.git.commit"
RECORD = RunRecord("key", "bare", "mf", {}, {}, [], DatasetRecord("data", "0", "data.csv"))


def commit():
    run("git", "add", "-A")
    run("git", "commit", "-qm", "x", "--allow-empty")
    return run("git", "rev-parse", "HEAD").strip()


def compared(models, **options):
    return recolab.compare("log.csv", models, task="ranking", split="last", **options)


def by_model(result, client):
    """Return the runs, best first, without the weaker baseline."""
    rows = result.leaderboard.query("model != 'popular'").itertuples()
    return {row.model: client.get_run(row.run_id) for row in rows}


def model_of(logged, client):
    return client.get_logged_model(logged.outputs.model_outputs[0].model_id)


def marks(tags):
    return [tags.get(name) for name in ("chosen", "standing", "rank")]


@pytest.fixture(scope="module")
def first(tmp_path_factory, log):
    """A comparison in a repository whose params.yaml is not committed yet."""
    with chdir(folder := tmp_path_factory.mktemp("first")):
        log.to_csv("log.csv", index=False)
        run("git", "init", "-q")
        Path(".gitignore").write_text("/mlflow\n/runs\n")
        head = commit()
        Path("params.yaml").write_text("dataset: log.csv\n")
        result = compared(["ease"])
        yield folder, head, result, Store().client


@pytest.fixture
def client(first, monkeypatch):
    monkeypatch.chdir(first[0])
    return first[3]


@pytest.fixture
def copy(first, tmp_path, monkeypatch):
    """The client of a copy of that project, which a test may change."""
    monkeypatch.chdir(shutil.copytree(first[0], tmp_path / "copy"))
    return Store().client


def test_a_run_has_its_standing_its_duration_and_the_report(first, client, tmp_path):
    result = first[2]
    ease, trending = by_model(result, client).values()
    assert marks(ease.data.tags) == ["true", "chosen", "1 of 3"]
    assert marks(trending.data.tags) == ["false", "worse", "2 of 3"]
    for logged in (ease, trending):
        milliseconds = logged.info.end_time - logged.info.start_time
        assert milliseconds == round(1000 * logged.data.metrics["fit_seconds"])
        page = client.download_artifacts(logged.info.run_id, "report.html", tmp_path)
        assert Path(page).read_bytes() == result.report.read_bytes()
    view = client.get_experiment(ease.info.experiment_id).tags["mlflow.sharedViewState.leaderboard"]
    state = json.loads(json.loads(view)["state"])
    assert (state["orderByKey"], state["orderByAsc"]) == ("metrics.`validation_ndcg_at_10`", False)
    assert len(client.search_runs([ease.info.experiment_id], state["searchFilter"])) == 3


def test_the_data_is_told_by_its_size_dates_schema_and_profile(first, client):
    ease, digest = by_model(first[2], client)["ease"], content_hash(Path("log.csv"))
    told = [ease.data.params[f"data_{fact}"] for fact in ("rows", "first_date", "last_date")]
    assert told == ["1800", "2020-09-13", "2020-09-14"]
    assert ease.data.params["setup"] == (
        f"split=last, test_fraction=0.1, metric=ndcg_at_10, seed=0, data_version={digest[:8]}"
    )
    data = ease.inputs.dataset_inputs[0].dataset
    assert (data.name, data.digest) == ("1,800 rows, 2020-09-13 to 2020-09-14, log.csv", digest)
    types = {column["name"]: column["type"] for column in json.loads(data.schema)["mlflow_colspec"]}
    assert types == {"user": "string", "item": "long", "rating": "double", "time": "datetime"}
    profile = json.loads(data.profile)
    assert [profile[f"num_{kind}"] for kind in ("rows", "users", "items")] == [1800, 120, 60]


def test_a_logged_model_has_its_name_parameters_metrics_and_dataset(first, client, monkeypatch):
    ease = by_model(first[2], client)["ease"]
    model, data = model_of(ease, client), ease.inputs.dataset_inputs[0].dataset
    assert (model.name, model.params, model.tags["chosen"]) == ("ease", ease.data.params, "true")
    assert {metric.key: metric.value for metric in model.metrics} == ease.data.metrics
    assert {(m.dataset_name, m.dataset_digest) for m in model.metrics} == {(data.name, data.digest)}

    expected = recolab.load(first[2].out / "ranking/ease/model").recommend(["u1"])
    in_run = f"runs:/{ease.info.run_id}"
    for uri in (f"{in_run}/model", f"{in_run}/ease", model.model_uri):
        pd.testing.assert_frame_equal(recolab.load(uri).recommend(["u1"]), expected)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    lists = mlflow.pyfunc.load_model(f"{in_run}/model").predict(pd.DataFrame({"user": ["u1"]}))
    pd.testing.assert_frame_equal(lists, expected)
    weights = Path("mlflow/artifacts", ease.info.run_id, "artifacts/model/artifacts/model")
    assert (weights / "weights.npz").stat().st_nlink == 2  # so they take room once


def test_a_later_comparison_moves_the_marks_and_gives_the_commit(first, copy):
    _, before, result, _ = first
    dirty = f"uncommitted changes on top of {before}"
    tags = by_model(result, copy)["trending"].data.tags
    assert (tags["git_status"], COMMIT in tags) == (dirty, False)
    assert dirty in result.report.read_text()

    head = commit()
    later = compared(["trending"])
    ease, trending = by_model(result, copy).values()
    assert len(copy.search_runs([ease.info.experiment_id])) == 3
    for tags in (trending.data.tags, model_of(trending, copy).tags):
        assert marks(tags) == ["true", "chosen", "1 of 2"]
        assert (tags[COMMIT], "git_status" in tags) == (head, False)
    for tags in (ease.data.tags, model_of(ease, copy).tags):
        assert (marks(tags), tags["git_status"]) == ([None] * 3, dirty)
    assert f"<td>{head}</td>" in later.report.read_text()


def test_other_column_roles_are_another_setup_with_its_own_choice(first, copy):
    (other,) = by_model(compared(["trending"], rating_col="none"), copy).values()
    assert re.fullmatch("split=last, .*, rating_col=none", other.data.params["setup"])
    data = other.inputs.dataset_inputs[0].dataset
    assert (data.name.endswith("rating_col=none"), "rating" in data.schema) == (True, False)
    chosen = copy.search_runs([other.info.experiment_id], "tags.chosen = 'true'")
    assert sorted(logged.info.run_name for logged in chosen) == ["ease", "trending"]


def test_a_deleted_logged_model_does_not_stop_the_marking(first, copy):
    ease, trending = by_model(first[2], copy).values()
    copy.delete_logged_model(model_of(ease, copy).model_id)
    tags, setup = {trending.info.run_id: {"chosen": "true"}}, ease.data.tags["recolab.setup"]
    Store().mark("log.csv ranking", setup, tags, [])
    assert "chosen" not in copy.get_run(ease.info.run_id).data.tags


def test_a_champions_run_has_its_data_and_its_model(copy, cli):
    assert cli("promote")[0] == 0
    logged = copy.get_run(copy.get_model_version_by_alias("log-ranking", "champion").run_id)
    assert (model_of(logged, copy).name, logged.data.params["data_rows"]) == ("ease", "1800")
    assert logged.data.tags["git_status"].startswith("uncommitted changes on top of ")
    assert logged.inputs.dataset_inputs[0].dataset.name.startswith("1,800 rows, 2020-09-13 to ")
    assert recolab.load("models:/log-ranking@champion").name == "ease"


def test_a_simulations_runs_have_their_standings_and_the_report(copy):
    size = {"rounds": 3, "users": 10, "seeds": 2}
    summary = recolab.simulate(policies=["ucb"], model="popular", **size).summary
    for rank, row in enumerate(summary.itertuples(), start=1):
        logged = copy.get_run(row.run_id)
        standing = "baseline" if row.policy == "greedy" else "no clear difference"
        assert marks(logged.data.tags) == [None, standing, f"{rank} of 2"]
        assert logged.data.params["setup"].startswith("model=popular, rounds=3, users=10, k=3, ")
        assert logged.info.end_time > logged.info.start_time
        assert [file.path for file in copy.list_artifacts(row.run_id)] == ["report.html"]


def test_a_true_commit_is_never_overwritten(monkeypatch):
    monkeypatch.setenv("DVC_EXP_NAME", "brave-owl")
    store = Store()
    for state in (Revision("a", True), Revision("b", False), Revision("c", False), None):
        run_id = store.find_or_log(replace(RECORD, revision=state, seconds=28))
    logged = store.client.get_run(run_id)
    assert (logged.data.tags[COMMIT], logged.data.tags["dvc_experiment"]) == ("b", "brave-owl")
    assert logged.info.end_time - logged.info.start_time == 28_000


@pytest.mark.parametrize(
    ("file", "is_described"),
    [
        ("dvc.lock", True),
        ("reports/metrics.json", True),
        ("notes.txt", True),
        ("params.yaml", False),
        ("../code.py", False),
        ("dvc.yaml", False),
        ("more/tables.dvc", False),
        ("data/may.csv", False),
    ],
)
def test_a_commit_describes_a_run_unless_an_input_has_changed(monkeypatch, file, is_described):
    def write(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)

    run("git", "init", "-q")
    Path("project").mkdir()
    monkeypatch.chdir("project")
    for name in ("dvc.lock", "reports/metrics.json", "params.yaml", "../code.py", "data/april.csv"):
        write(name, "old")
    write("data.dvc", f"outs:\n- md5: {content_hash(Path('data'))}\n  path: data\n")
    write(".gitignore", "/data\n")
    head = commit()
    write(file, "new")
    one_file = {"data/april.csv": content_hash(Path("data/april.csv"))}
    for read in ({"data": content_hash(Path("data"))}, one_file):
        assert revision(read) == Revision(head, has_changes=not is_described)


def test_there_is_no_commit_outside_git_before_the_first_or_in_an_ignored_folder():
    assert revision({}) is None
    run("git", "init", "-q")
    assert str(revision({})) == "uncommitted changes, before the first commit"
    Path(".gitignore").write_text("/scratch\n")
    commit()
    Path("scratch").mkdir()
    with chdir("scratch"):
        assert revision({}) is None
