"""Publishing a run where another one is. The steps run here, without a flow."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import recolab
from recolab.files import content_hash
from recolab.pipeline.config import Experiment
from recolab.pipeline.outcome import Outcome
from recolab.pipeline.plan import Plan
from recolab.pipeline.run_folder import LEADERBOARD, REPORT, publish
from recolab.pipeline.steps.download import download
from recolab.pipeline.workspace import placed_in


@pytest.fixture(scope="module")
def published(tmp_path_factory, log):
    """Return a function that publishes the run with seed 0 or 1."""
    folder = tmp_path_factory.mktemp("steps")
    log.to_csv(source := str(folder / "log.csv"), index=False)

    def run(seed, out, **options):
        experiment = Experiment(dataset=source, task="rating", models=["bias"], seed=seed)
        plan = Plan(experiment, download(source), placed_in(folder))
        plan.validate.run_unless_done()
        (entry,) = plan.entries
        for step in (plan.split("rating"), *plan.trainings(entry), *plan.evaluations(entry)):
            step.run_unless_done()
        facts = {"config": experiment.recorded()}
        pages = dict.fromkeys((LEADERBOARD, REPORT), f"seed {seed}")
        return publish(plan, Path(out), [Outcome(plan, entry)], facts, pages, **options)

    return run


def test_each_other_run_is_kept_under_the_next_number(published):
    kept = [published(seed, "runs/log") for seed in (0, 0, 1, 0)]
    assert kept == [None, None, Path("runs/log.earlier-1"), Path("runs/log.earlier-2")]
    reports = [(folder / REPORT).read_text() for folder in sorted(Path("runs").iterdir())]
    assert reports == ["seed 0", "seed 0", "seed 1"]


def test_a_run_in_the_working_directory_is_kept_inside_it(published):
    Path("mine.txt").write_text("mine")
    published(0, ".")
    assert published(1, ".") == Path("run.earlier-1")
    assert recolab.load("run.earlier-1/rating/bias/model").name == "bias"
    assert list(Path().rglob("mine.txt")) == [Path("mine.txt")]


def test_dvc_replaces_only_its_own_run(published):
    published(0, "out")
    assert published(1, "out", by_dvc=True) == Path("out.earlier-1")
    assert published(0, "out", by_dvc=True) is None
    assert published(1, "out") == Path("out.earlier-2")


def test_a_run_in_format_1_is_kept_whole(published):
    """Its manifest named a saved model by its folder, and left out the report and leaderboard."""
    published(0, "out")
    manifest = json.loads(Path("out/run.json").read_text())
    files = [name for name in manifest["contents"] if "/" in name and "/model/" not in name]
    contents = [*files, "rating/bias/model", "../mine.txt"]
    stored = {"recolab_format": 1, "contents": contents, "config": manifest["config"]}
    Path("out/run.json").write_text(json.dumps(stored))
    Path("mine.txt").write_text("mine")
    before = content_hash(Path("out"))
    assert content_hash(published(0, "out")) == before
    assert Path("mine.txt").exists()


@pytest.mark.parametrize(
    ("interrupted", "earlier"), [("copyfile", "out"), ("copy2", "out"), ("move", "out.earlier-1")]
)
def test_an_interrupted_run_leaves_the_earlier_one_whole(published, interrupted, earlier):
    def press_ctrl_c(*_):
        raise KeyboardInterrupt

    published(0, "out")
    before = content_hash(Path("out"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, interrupted, press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            published(1, "out")
    assert content_hash(Path(earlier)) == before
    assert Path("out", LEADERBOARD).exists() == (earlier == "out")
    published(1, "out")
    assert Path("out", LEADERBOARD).read_text() == "seed 1"
    assert content_hash(Path("out.earlier-1")) == before


def test_an_estimate_keeps_the_one_before_it():
    rows = pd.DataFrame({"item": ["a", "b"] * 10, "click": [1, 0] * 10, "propensity": 0.5})
    only_a = pd.DataFrame({"item": ["a"], "probability": [1.0]})
    for policy in ("uniform", "uniform", only_a):
        recolab.estimate(rows, policy, out="out")
    folders = sorted(Path().glob("out*"))
    assert [pd.read_csv(folder / "estimates.csv")["value"][0] for folder in folders] == [1, 0.5]
