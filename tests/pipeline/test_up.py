"""`recolab up`, and a real deployment run against it."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

import pandas as pd
import psutil


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def ask(port, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"})
    with urlopen(request, timeout=30) as reply:
        return json.load(reply)


def test_a_deployment_runs_and_ctrl_c_stops_everything(tmp_path, monkeypatch):
    prefect_port, mlflow_port = free_ports()
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    ports = [f"--prefect-port={prefect_port}", f"--mlflow-port={mlflow_port}"]
    up = psutil.Popen(
        [sys.executable, "-m", "recolab", "up", *ports], stdout=subprocess.PIPE, text=True
    )
    try:
        assert any("deployment run 'compare/default' --watch" in line for line in up.stdout)
        family = up.children(recursive=True)
        listening = [c.laddr for p in family for c in p.net_connections() if c.status == "LISTEN"]
        assert {address.ip for address in listening} == {"127.0.0.1"}
        assert {prefect_port, mlflow_port} <= {address.port for address in listening}

        command = [
            "prefect",
            "deployment",
            "run",
            "compare/default",
            "--watch",
            "--watch-interval=1",
        ]
        subprocess.run(
            [sys.executable, "-m", *command, "-p", 'models=["popular"]', "-p", "k=5"],
            env=os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{prefect_port}/api"},
            check=True,
            timeout=240,
        )

        row = pd.read_csv("runs/demo/leaderboard.csv").iloc[0]
        run = ask(mlflow_port, f"/api/2.0/mlflow/runs/get?run_id={row['run_id']}")["run"]
        assert "ndcg_at_5" in {metric["key"] for metric in run["data"]["metrics"]}
        names = {task_run["name"] for task_run in ask(prefect_port, "/api/task_runs/filter", {})}
        assert {"download", "validate", "split ranking", "train ranking/popular"} < names
        assert not ask(prefect_port, "/api/admin/settings")["server"]["analytics_enabled"]
    finally:
        with suppress(psutil.NoSuchProcess):
            up.send_signal(signal.SIGINT)
        output, _ = up.communicate(timeout=90)
    assert f"127.0.0.1:{mlflow_port}/#/compare-runs" in output
    assert up.returncode == 0
    assert [
        process for process in family if process.is_running() and process.status() != "zombie"
    ] == []
    assert Path("mlflow/mlflow.db").exists()


def test_a_busy_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        status, _, err = cli("up", "--prefect-port", busy.getsockname()[1])
    assert status == 2
    assert "--prefect-port" in err
