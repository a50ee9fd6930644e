"""Each fault ends in the right result or a clear message, and nothing finished is lost.

A dead worker is in test_dask, a cancelled deployment in test_up, a moved project in test_promote.
"""

import json
import os
import signal
import threading
from contextlib import ExitStack, chdir
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import recolab
from commands import all_gone, free_ports, run, started, until
from planted import undated
from recolab.flows.temporary import temporary_server
from recolab.models.bpr import BPR

RUN = ("run", "log.csv", "--task=ranking", "--models=ease,bpr", "--set=bpr.epochs=20")
# The command line, with a bpr whose first epoch goes on until the process is stopped.
STUCK_IN_BPR = """
from recolab.cli import main
from recolab.models.bpr import BPR

def train_for_ever(self, train=BPR.train):
    print("Training bpr")
    while True:
        list(train(self))

BPR.train = train_for_ever
main()
"""


@pytest.fixture(autouse=True)
def _log(log, _in_scratch_folder):
    undated(log).to_csv("log.csv", index=False)


def figures(out="runs/log"):
    return pd.read_csv(f"{out}/leaderboard.csv").drop(columns=["fit_seconds", "run_id"])


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, log):
    with chdir(tmp_path_factory.mktemp("undisturbed")):
        undated(log).to_csv("log.csv", index=False)
        recolab.compare("log.csv", ["ease", "bpr"], "ranking", settings={"bpr": {"epochs": 20}})
        return figures()


def statuses():
    client = mlflow.MlflowClient(f"sqlite:///{Path.cwd()}/mlflow/mlflow.db")
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return sorted(found.info.status for found in client.search_runs(experiments))


def reused(err):
    return [line.split()[0] for line in err.splitlines() if line.endswith("(cached)")]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "Ctrl-C"])
def test_a_stopped_run_leaves_nothing_running_and_resumes(cli, undisturbed, fault):
    with started("python", "-c", STUCK_IN_BPR, *RUN) as process:
        until(lambda: "Training bpr" in process.output())
        assert list(Path(".recolab/steps").glob(".partial-*"))
        family = process.children(recursive=True)
        # A terminal signals the whole group, and the kernel kills one process.
        (os.killpg if fault == signal.SIGINT else os.kill)(process.pid, fault)
        assert process.wait(60) != 0
        assert family
        until(lambda: all_gone(family), 30)
        assert "Traceback" not in process.output()
    assert statuses() == ["FINISHED"] * 2
    assert not Path("runs/log/leaderboard.csv").exists()

    status, _, err = cli(*RUN)
    assert (status, reused(err)) == (0, ["ranking/popular", "ranking/ease"])
    pd.testing.assert_frame_equal(figures(), undisturbed)
    assert statuses() == ["FINISHED"] * 3
    assert not list(Path(".recolab").glob("*/.partial-*"))


def test_ctrl_c_is_not_lost_in_a_callback_from_c():
    script = """
import ctypes, signal, time
from recolab.cli import app, main

@app.command()
def train():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    for _ in range(200):
        time.sleep(0.1)

main()
"""
    assert "Traceback" not in run("python", "-c", script, "train", status=130)


def test_a_kill_in_the_midst_of_logging_leaves_no_run_marked_as_running():
    script = """
import os, signal
from recolab.tracking.store import DatasetRecord, RunRecord
from recolab.tracking.store import Store

class Fatal:
    def __str__(self):
        os.kill(os.getpid(), signal.SIGKILL)

data = DatasetRecord("data", "0", "data.csv")
Store().find_or_log(RunRecord("key", "trial", "run", {"p": Fatal()}, {"m": 1}, [], data))
"""
    run("python", "-c", script, status=-signal.SIGKILL)
    assert statuses() == ["KILLED"]


def test_two_runs_at_once_in_one_folder_take_turns(cli, undisturbed, monkeypatch):
    others = []

    def train_once_another_run_waits(self, train=BPR.train):
        if not others:
            other = started("recolab", *RUN, PREFECT_API_URL=temporary_server.api_url)
            others.append(stack.enter_context(other))
            until(lambda: "Waiting for another run" in others[0].output())
        return train(self)

    monkeypatch.setattr(BPR, "train", train_once_another_run_waits)
    with ExitStack() as stack:
        status, out, err = cli(*RUN)
        assert (status, others[0].wait(400)) == (0, 0)
        said = out + err + others[0].output()
    assert said.count("Waiting for another run") == 1
    assert len(reused(said)) == 3
    pd.testing.assert_frame_equal(figures(), undisturbed)
    assert statuses() == ["FINISHED"] * 3


def test_a_full_disk_is_named_and_what_was_finished_is_reused(cli):
    """A limit on a file's size fails a write as a full disk does, and needs no privileges."""
    resource = pytest.importorskip("resource")
    arguments = (
        "run",
        "log.csv",
        "--task=ranking",
        "--set=bpr.n_factors=8000",
        "--set=bpr.epochs=1",
    )
    assert cli(*arguments, "--models=ease")[0] == 0
    before, limits = figures(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1]))  # bpr's weights need more
    try:
        status, _, err = cli(*arguments, "--models=ease,item-knn,bpr")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert "Make room, and run again" in err
    pd.testing.assert_frame_equal(figures(), before)
    assert not list(Path().glob("**/.partial-*"))

    status, _, err = cli(*arguments, "--models=ease,item-knn,bpr")
    assert (status, reused(err)) == (0, ["ranking/popular", "ranking/ease", "ranking/item-knn"])


@pytest.mark.parametrize(("n_cut", "expected"), [(1, 0), (9, 1)], ids=["once", "always"])
def test_a_download_that_is_cut_short_is_tried_again(cli, movielens, monkeypatch, n_cut, expected):
    archive, served = Path(os.environ["RECOLAB_MIRROR"], "ml-100k.zip").read_bytes(), []

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            served.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(archive)))
            self.end_headers()
            self.wfile.write(archive if len(served) > n_cut else archive[: len(archive) // 2])

    with HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("RECOLAB_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("RECOLAB_CACHE", "cache")
        status, _, err = cli("run", "ml-100k", "--models=bias", "--task=rating")
        server.shutdown()
    assert (status, len(served)) == (expected, min(n_cut + 1, 3))
    assert ("not a whole ml-100k archive" in err) == bool(expected)
    assert Path("cache/datasets/ml-100k").exists() != bool(expected)


def test_an_mlflow_server_that_is_down_is_named_before_any_training(cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    status, _, err = cli("run", "log.csv", "--models=ease")
    assert (status, "MLflow's store failed" in err) == (1, True)
    assert not list(Path(".recolab/steps").glob("*-train-*"))


def truncate(folder):
    (folder / "weights.npz").write_bytes((folder / "weights.npz").read_bytes()[:200])


def date_forward(folder):
    facts = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(facts | {"format": 99}))


@pytest.mark.parametrize(("harm", "message"), [(truncate, "damaged"), (date_forward, "Upgrade")])
def test_every_command_names_a_truncated_or_newer_model(cli, project, harm, message):
    harm(folder := Path("runs/log/ranking/ease/model"))
    for command in (
        ("recommend", folder, "--user", "u1"),
        ("score", folder, "--out", "lists.csv"),
        ("serve", folder),
        ("promote", "--model", "ease"),
    ):
        status, _, err = cli(*command)
        assert (status, message in err) == (2, True)
    assert not Path("lists.csv").exists()
