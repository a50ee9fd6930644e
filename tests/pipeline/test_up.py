"""`recolab up`, and real deployment runs against it."""

import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
import pandas as pd
from playwright.sync_api import sync_playwright

from commands import CHROMIUM, all_gone, ask, free_ports, reply_to, run, started, until

ENDLESS = 'settings={"bpr": {"epochs": 1000000}}'


def in_state(kind):
    return {"flow_runs": {"state": {"type": {"any_": [kind]}}}}


def follow_every_link(flow_run):
    """Click from a flow run's page to each artifact, and on to whatever that links to."""
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page()
        page.set_default_timeout(120_000)
        hosts = set()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))

        def follow(*names):
            for name in names:
                page.get_by_role("link", name=name).first.click()

        def shows(text):
            page.get_by_text(text).filter(visible=True).first.wait_for()

        def open_artifact(key):
            page.goto(f"{flow_run}?tab=Artifacts")
            # The cards move while the graph above them loads, and their descriptions share words.
            card = page.get_by_role("link").filter(has=page.get_by_text(key, exact=True))
            page.goto(card.first.evaluate("link => link.href"))

        open_artifact("leaderboard-ranking")
        page.get_by_role("cell", name="chosen", exact=True).wait_for()
        open_artifact("data-docs")
        follow("Data Docs")
        shows("The data passed validation")
        open_artifact("links")
        follow("The ranking runs in MLflow")
        shows("ndcg_at_5")
        open_artifact("links")
        follow("The report")
        shows("the best on validation")
        assert page.evaluate("window.origin") == "null"  # so it cannot call Prefect's API
        page.get_by_text("expectations were met").evaluate("e => e.parentNode.open = true")
        follow("validation/data_docs.html")
        shows("The data passed validation")
        page.go_back()
        follow("Compare these runs in MLflow")
        shows("ndcg_at_5")
        assert hosts <= {"127.0.0.1", None}


def test_the_deployments_run_and_stop_and_ctrl_c_stops_everything(tmp_path, monkeypatch, log, cli):
    prefect_port, mlflow_port = free_ports(2)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.delenv("PREFECT_SERVER_DATABASE_CONNECTION_URL")
    log[:-30].to_csv("log.csv", index=False)

    def deploy(flow, *parameters, watch=True):
        given = [word for parameter in parameters for word in ("-p", parameter)]
        given += ["--watch", "--watch-interval=1"] if watch else []
        run("prefect", "deployment", "run", f"{flow}/default", *given)

    ports = [f"--prefect-port={prefect_port}", f"--mlflow-port={mlflow_port}"]
    with started("recolab", "up", *ports) as up:
        until(lambda: "deployment run 'compare/default' --watch" in up.output())
        monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{prefect_port}/api")
        family = up.children(recursive=True)
        listening = [c.laddr for p in family for c in p.net_connections() if c.status == "LISTEN"]
        assert {address.ip for address in listening} == {"127.0.0.1"}
        assert {prefect_port, mlflow_port} <= {address.port for address in listening}
        assert Path(".prefect/recolab.db").exists()
        assert not Path("prefect/prefect.db").exists()
        flags = map("--{}-port={}".format, ("prefect", "mlflow"), free_ports(2))
        status, _, err = cli("up", *flags)
        assert (status, "already running in this folder" in err) == (2, True)

        # Neither server acts for a page of another site.
        foreign = {"Origin": "https://elsewhere.example"}
        for port, path in (
            (prefect_port, "/api/flow_runs/count"),
            (mlflow_port, "/api/2.0/mlflow/experiments/search"),
        ):
            assert reply_to(port, "POST", path, **foreign) == (403, None)
            preflight = foreign | {"Access_Control_Request_Method": "POST"}
            assert reply_to(port, "OPTIONS", path, **preflight)[1] is None

        deploy("compare", "dataset=log.csv", 'models=["popular"]', "k=5")
        row = pd.read_csv("runs/log/leaderboard.csv").iloc[0]
        logged = ask(mlflow_port, f"/api/2.0/mlflow/runs/get?run_id={row['run_id']}")["run"]
        assert "ndcg_at_5" in {metric["key"] for metric in logged["data"]["metrics"]}
        names = {task_run["name"] for task_run in ask(prefect_port, "/api/task_runs/filter", {})}
        assert {"download", "validate", "split ranking", "train ranking/popular"} < names
        assert not ask(prefect_port, "/api/admin/settings")["server"]["analytics_enabled"]
        assert f"127.0.0.1:{mlflow_port}/#/compare-runs" in up.output()

        if CHROMIUM:
            (compared,) = ask(prefect_port, "/api/flow_runs/filter", in_state("COMPLETED"))
            follow_every_link(f"http://127.0.0.1:{prefect_port}/v2/runs/flow-run/{compared['id']}")

        # The defaults follow params.yaml, and hold no password.
        def defaults():
            return ask(prefect_port, "/api/deployments/name/compare/default")["parameters"]

        Path("params.yaml").write_text("{dataset: log.csv, storage: 's3://ann:secret@bucket'}")
        assert until(defaults) == {"dataset": "log.csv", "storage": "s3://***@bucket"}
        Path("params.yaml").write_text("k: none")
        until(lambda: "The deployment keeps its defaults." in up.output())
        Path("params.yaml").unlink()
        until(lambda: not defaults(), 30)

        # Retraining is on a schedule, and needs no parameters.
        (schedule,) = ask(prefect_port, "/api/deployments/name/retrain/default")["schedules"]
        assert (schedule["schedule"]["cron"], schedule["active"]) == ("0 3 * * *", True)
        run("recolab", "promote")
        log.to_csv("log.csv", index=False)
        deploy("retrain")
        deploy("score", "model=models:/log-ranking@champion", "out=lists.parquet")
        assert set(pd.read_parquet("lists.parquet")["user"]) == set(log["user"])

        # A cancelled run leaves no process, and nothing marked as running.
        idle = set(up.children(recursive=True))
        said = len(up.output())
        deploy("compare", "dataset=log.csv", 'models=["bpr"]', ENDLESS, watch=False)
        until(lambda: "'track ranking/popular' - Finished" in up.output()[said:])
        busy = set(up.children(recursive=True)) - idle
        (flow_run,) = ask(prefect_port, "/api/flow_runs/filter", in_state("RUNNING"))
        run("prefect", "flow-run", "cancel", flow_run["id"])
        path = f"/api/flow_runs/{flow_run['id']}"
        until(lambda: ask(prefect_port, path)["state_type"] == "CANCELLED")
        assert busy
        until(lambda: all_gone(busy), 60)
        client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow/mlflow.db")
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        assert {found.info.status for found in client.search_runs(experiments)} == {"FINISHED"}

        family = up.children(recursive=True)
        up.send_signal(signal.SIGINT)
        until(lambda: not all(process.is_running() for process in family))
        up.send_signal(signal.SIGTERM)  # a second signal must not strand a server
        assert up.wait(90) == 0
        assert all_gone(family)
    assert Path("mlflow/mlflow.db").exists()


def test_a_busy_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        status, _, err = cli("up", "--prefect-port", busy.getsockname()[1])
    assert status == 2
    assert "--prefect-port" in err


def test_a_wrong_schedule_is_named(cli):
    ports = dict(zip(("prefect", "mlflow"), free_ports(2), strict=True))
    flags = [f"--{name}-port={port}" for name, port in ports.items()]
    status, _, err = cli("up", *flags, "--retrain-cron", "at night")
    assert status == 2
    assert "five fields" in err
