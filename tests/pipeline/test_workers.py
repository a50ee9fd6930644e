"""Real worker processes, and the time budget, which stops them."""

import os
import signal
import sys
import time
from contextlib import chdir, closing
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest

import recolab
from commands import all_gone, started, until
from flow_runs import drawn
from planted import undated
from recolab.flows.temporary import temporary_server
from recolab.models.abilities import Cost
from recolab.pipeline.config import Experiment
from recolab.pipeline.workers import OutOfTimeError, Worker
from recolab.training.progress import progress_bar

ENDLESS = {"epochs": 10**6}


@pytest.fixture(autouse=True)
def _with_workers(monkeypatch, log, _in_scratch_folder):
    monkeypatch.setenv("RECOLAB_WORKERS", "2")
    undated(log).to_csv("log.csv", index=False)


def workers_of(process):
    children = process.children(recursive=True)
    alive = (child for child in children if child.status() != "zombie")
    return [child for child in alive if "recolab.pipeline.workers" in child.cmdline()]


def test_a_worker_relays_progress_and_errors_and_outlives_its_death(monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path, Path("as notebooks add it")])

    def call(work, **how):
        worker.start(work, threads=1)
        worker.finish(**how)

    chatty = "print('not a reply')\nwith progress_bar('mf') as show: show('fitting', 1, 3)"
    with closing(Worker()) as worker:
        seen = []
        call(
            partial(exec, chatty, {"progress_bar": progress_bar}),
            progress=lambda *p: seen.append(p),
        )
        assert seen == [("fitting", 1, 3)]
        with pytest.raises(FileNotFoundError, match="missing"):
            call(Path("missing").read_text)
        with pytest.raises(recolab.RecolabError, match="out of memory"):
            call(partial(signal.raise_signal, signal.SIGKILL))
        with pytest.raises(OutOfTimeError):
            call(partial(time.sleep, 600), deadline=time.monotonic() + 0.1)
        call(Path("idle").touch)
        (idle,) = workers_of(psutil.Process())
        idle.kill()
        idle.wait(30)
        call(Path("alive").touch)
    assert Path("alive").exists()
    assert not workers_of(psutil.Process())


def test_workers_give_the_numbers_and_the_graph_of_one_process(monkeypatch):
    def bestsellers(train, users, k):
        calls.append(os.getpid())
        top = train["item"].value_counts().index[:30]
        lists = pd.DataFrame({"item": top, "rank": range(1, 31)})
        return pd.DataFrame({"user": users}).merge(lists, how="cross")

    def run(folder):
        Path(folder).mkdir()
        models = ["ease", "bpr", "ials", bestsellers]
        settings = {"bpr": {"max_epochs": 10}, "ials": {"regularization": 1e30}}
        with chdir(folder):
            result = recolab.compare("../log.csv", models, "ranking", repeats=2, settings=settings)
        figures = result.leaderboard.drop(columns=["fit_seconds", "run_id"])
        return figures, result.failed, drawn("report")

    calls = []
    figures, failed, graph = run("side by side")
    assert not workers_of(psutil.Process())
    monkeypatch.setenv("RECOLAB_WORKERS", "0")
    expected = run("alone")
    pd.testing.assert_frame_equal(figures, expected[0], check_exact=True)
    assert (failed, graph) == expected[1:]
    assert list(failed) == ["ranking/ials"]
    assert set(calls) == {os.getpid()}


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "Ctrl-C"])
def test_a_stopped_run_takes_its_busy_workers_with_it(fault):
    command = "recolab", "run", "log.csv", "--task=ranking", "--models=bpr"
    server = {"PREFECT_API_URL": temporary_server.provide()}
    with started(*command, f"--set=bpr.epochs={ENDLESS['epochs']}", **server) as process:
        until(lambda: "ranking/popular " in process.output())
        family = workers_of(process)
        assert family
        (os.killpg if fault == signal.SIGINT else os.kill)(process.pid, fault)
        assert process.wait(60) != 0
        until(lambda: all_gone(family), 30)
        assert "Traceback" not in process.output()


def test_a_budget_stops_a_model_that_overruns_and_reports_the_rest(monkeypatch):
    recolab.compare("log.csv", ["ease"], "ranking")
    # Its estimate is wrong, so it is started.
    monkeypatch.setattr("recolab.pipeline.lineup.cost_of", lambda *_: Cost())
    monkeypatch.setattr("recolab.flows.compare.deadline", lambda *_: time.monotonic() + 3)
    options = {"settings": {"bpr": ENDLESS}, "time_budget": "10m"}
    result = recolab.compare("log.csv", ["bpr", "ease"], "ranking", **options)
    assert set(result.leaderboard["model"]) == {"popular", "ease"}
    assert (result.failed, list(result.skipped)) == ({}, ["ranking/bpr"])
    assert "stopped when the time budget ran out" in result.skipped["ranking/bpr"]
    for text in (str(result), result.report.read_text()):
        assert "The time budget left bpr out of ranking" in text


def test_the_smallest_budget_still_gives_the_baseline_and_the_incumbent(cli, monkeypatch):
    monkeypatch.setenv("RECOLAB_WORKERS", "0")
    flags = "--task=ranking", "--models=bpr,ials", "--incumbent=ease", "--time-budget=1s"
    status, out, _ = cli("run", "log.csv", *flags)
    assert status == 0
    assert set(pd.read_csv("runs/log/leaderboard.csv")["model"]) == {"popular", "ease"}
    assert "left bpr and ials out of ranking" in out
    assert not list(Path(".recolab/steps").glob("ranking-bpr-*"))


@pytest.mark.parametrize(
    ("given", "seconds"), [("10m", 600), ("10 M", 600), ("2 minutes", 120), ("1.5h", 5400)]
)
def test_a_budget_as_people_write_it(given, seconds):
    assert Experiment.check({"time_budget": given}, "options").budget_seconds == seconds


@pytest.mark.parametrize("options", [{"time_budget": bad} for bad in (10, "soon", "0m", "-5m", "")])
def test_a_budget_without_a_unit_or_a_length_is_refused(options):
    with pytest.raises(recolab.InputError, match="90s, 10m"):
        Experiment.check(options, "options")
