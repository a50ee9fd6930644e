"""A real scheduler, two workers in folders of their own, and an MLflow server, all on loopback."""

import os
import shutil
import signal
from contextlib import ExitStack, chdir, suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import distributed
import mlflow
import pandas as pd
import pytest

import recolab
from commands import all_gone, free_ports, started, until
from flow_runs import drawn
from recolab.pipeline.exchange import Exchange, Job
from recolab.pipeline.step import Step
from recolab.production import batch

TOLERANCE = 1e-4
OPTIONS = {
    "models": ["ease", "bpr", "autorec"],
    "task": "ranking",
    "tune": 2,
    "repeats": 2,
    "settings": {"autorec": {"max_epochs": 4}, "bpr": {"max_epochs": 20}},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    scheduler_port, mlflow_port = free_ports(2)
    address, host = f"tcp://127.0.0.1:{scheduler_port}", ("--host", "127.0.0.1")
    quiet = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack:

        def start(name, *command, **variables):
            folder = tmp_path_factory.mktemp(name)
            return stack.enter_context(started(*command, cwd=folder, **variables))

        start("scheduler", "dask", "scheduler", *host, "--port", scheduler_port, *quiet)
        alone = ("--nthreads", 1, "--no-nanny", "--local-directory", ".")
        workers = [start("worker", "dask", "worker", address, *host, *quiet, *alone) for _ in "ab"]
        store = ("--backend-store-uri", "sqlite:///store.db", "--workers", 1)
        command = ("mlflow", "server", *host, "--port", mlflow_port, *store)
        server = start("mlflow", *command, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
        client = stack.enter_context(distributed.Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        until(lambda: "Application startup complete" in server.output())
        yield {
            "options": {"dask": address, "storage": tmp_path_factory.mktemp("bucket").as_uri()},
            "mlflow": f"http://127.0.0.1:{mlflow_port}",
            "client": client,
            "workers": workers,
        }


def figures(result):
    return result.leaderboard.drop(columns=["fit_seconds", "run_id"])


def test_workers_that_inherit_our_defaults_run_no_profiler(cluster):
    profiles = cluster["client"].run(
        lambda dask_worker: "profile" in dask_worker.periodic_callbacks
    )
    assert set(profiles.values()) == {False}


def test_a_cluster_gives_the_local_numbers(cluster, log, monkeypatch, tmp_path):
    (tmp_path / "here").mkdir()
    with chdir("here"):
        local = recolab.compare(log, **OPTIONS)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", cluster["mlflow"])
    remote = recolab.compare(log, **OPTIONS, **cluster["options"])
    assert not remote.failed
    pd.testing.assert_frame_equal(figures(remote), figures(local), atol=TOLERANCE, rtol=0)
    for worker in cluster["workers"]:
        assert list(Path(worker.cwd()).glob("**/recolab/*"))
        assert not Path(worker.cwd(), ".recolab").exists()
    run_id = remote.leaderboard["run_id"][0]
    assert mlflow.MlflowClient(cluster["mlflow"]).get_run(run_id).info.status == "FINISHED"
    assert not list(Path(cluster["options"]["storage"].removeprefix("file://")).iterdir())
    assert "tcp://" not in remote.report.read_text() + (remote.out / "run.json").read_text()

    parents, _ = drawn("report")
    assert parents["trial ranking/ease 1"] == {"split ranking"}
    assert parents["evaluate ranking/ease"] == {"train ranking/ease"}
    assert parents["track ranking/ease"] == {"evaluate ranking/ease"}

    # A step that is cached does not wait for an input that has to be made again.
    (trained,) = Path(".recolab/steps").glob("ranking-ease-train-*")
    shutil.rmtree(trained)
    recolab.compare(log, **OPTIONS | {"models": ["ease"]}, **cluster["options"])
    parents, states = drawn("report")
    assert parents["evaluate ranking/ease"] == {"split ranking"}
    assert [states[f"{step} ranking/ease"] for step in ("train", "evaluate")] == [
        "Completed",
        "Cached",
    ]


def test_a_team_promotes_retrains_and_scores_through_its_servers(cluster, cli, days, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", cluster["mlflow"])
    monkeypatch.setattr(batch, "MOST_USERS", 40)
    flags = [f"--{name}={value}" for name, value in cluster["options"].items()]
    days[0].to_csv("log.csv", index=False)
    status, out, _ = cli(
        "run", "log.csv", "--models=ease,bpr", "--set=bpr.learning_rate=1e9", *flags
    )
    assert (status, "FAILED ranking/bpr: Training diverged" in out) == (1, True)
    assert cli("promote")[0] == 0
    days[1].to_csv("log.csv", index=False)
    assert "is version 2" in cli("retrain", *flags)[2]
    assert cli("score", "models:/log-ranking@champion", "--out", "a.parquet", *flags)[0] == 0
    assert cli("score", "models:/log-ranking@champion", "--out", "b.parquet")[0] == 0
    pd.testing.assert_frame_equal(*map(pd.read_parquet, ("a.parquet", "b.parquet")), atol=TOLERANCE)
    assert not Path("mlflow").exists()


@pytest.mark.parametrize("source", ["parts", "parts/2*.csv"])
def test_a_worker_reads_a_folder_of_parts_and_this_process_does_not(
    cluster, log, monkeypatch, source
):
    Path("parts").mkdir()
    log[::2].to_csv("parts/2023.csv", index=False)
    log[1::2].to_csv("parts/2024.csv", index=False, sep=";")
    here = recolab.compare(source, ["popular"], "ranking", out="here")
    shutil.rmtree(".recolab")
    monkeypatch.setattr(
        "recolab.pipeline.steps.validate.read_source", Mock(side_effect=SystemError)
    )
    there = recolab.compare(source, ["popular"], "ranking", **cluster["options"])
    assert there.dataset == here.dataset
    pd.testing.assert_frame_equal(figures(there), figures(here))
    assert drawn("report")[0]["split ranking"] == {"validate"}


def test_a_worker_dies_in_training_and_the_other_gives_the_same_numbers(cluster, cli, log):
    log.to_csv("log.csv", index=False)
    flags = [f"--{name}={value}" for name, value in cluster["options"].items()]
    client, last_life = cluster["client"], Path("life").resolve()

    def die_once_in_training():
        """Of the workers that run this, the first to train bpr for an epoch is killed."""
        from recolab.models.bpr import BPR

        def train_or_die(self, train=BPR.train):
            for loss in train(self):
                with suppress(FileNotFoundError):
                    last_life.unlink()
                    os.kill(os.getpid(), signal.SIGKILL)
                yield loss

        BPR.train = train_or_die

    last_life.touch()
    client.run(die_once_in_training)
    assert cli("run", "log.csv", "--models=bpr", "--set=bpr.epochs=20", *flags)[0] == 0
    assert len(client.nthreads()) == 1
    Path("here").mkdir()
    with chdir("here"):
        local = recolab.compare("../log.csv", ["bpr"], settings={"bpr": {"epochs": 20}})
    survived = pd.read_csv("runs/log/leaderboard.csv")["ndcg_at_10"]
    assert list(survived) == pytest.approx(list(local.leaderboard["ndcg_at_10"]), abs=TOLERANCE)


def test_a_local_cluster_starts_on_loopback_and_leaves_no_process(log):
    log.to_csv("log.csv", index=False)
    with started("recolab", "run", "log.csv", "--models=ease", "--dask=local") as run:
        until(lambda: "Dask has" in run.output())
        family = run.children(recursive=True)
        connections = [c for process in (run, *family) for c in process.net_connections()]
        assert {c.laddr.ip for c in connections if c.status == "LISTEN"} == {"127.0.0.1"}
        assert run.wait(300) == 0
        assert "Traceback" not in run.output()
        until(lambda: all_gone(family), 30)


def test_a_scheduler_that_is_down_is_named(cli, log, monkeypatch):
    monkeypatch.setattr("recolab.flows.cluster.CONNECT_SECONDS", 1)
    log.to_csv("log.csv", index=False)
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    status, _, err = cli("run", "log.csv", "--models=ease", "--dask", address)
    assert (status, f"No Dask scheduler answers at {address}" in err) == (2, True)


def test_a_worker_refuses_other_code_and_storage_that_it_does_not_share(tmp_path):
    given = Step("model", batch.copy_model, {}, lambda step: tmp_path)
    job = Job.of(Step("score", batch.score_shard, {"model": given}, lambda step: tmp_path))
    with pytest.raises(recolab.InputError, match="--storage URL"):
        job.run(Exchange(str(tmp_path / "another disk")), tmp_path / "scratch")
    with pytest.raises(recolab.RecolabError, match="other versions"):
        replace(job, code="of last month").run(Exchange.open(None), tmp_path / "scratch")
