"""Serving and recommending only read the registry."""

from pathlib import Path

import pytest

import recolab
from commands import ask, free_ports, run, started, until, without_privileges

CHAMPION = "models:/shop@champion"


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_read_only_project_serves_its_champion(project, monkeypatch, has_moved):
    expected = list(recolab.load(CHAMPION).recommend(["u3"], k=3)["item"])
    Path("mlflow/mlflow.db.lock").unlink()
    if has_moved:
        monkeypatch.chdir(project := project.rename(project.with_name("mounted")))
    run("chmod", "-R", "a-w", project)
    (port,) = free_ports(1)
    try:
        with started(*without_privileges("recolab", "serve", CHAMPION, "--port", port)) as server:
            until(lambda: "Try it at" in server.output() or server.poll() is not None)
            reply = ask(port, "/recommend", {"user": "u3", "k": 3})
    finally:
        run("chmod", "-R", "u+w", project)
    assert [entry["item"] for entry in reply["items"]] == expected
