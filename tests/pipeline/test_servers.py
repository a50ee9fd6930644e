"""Which Prefect and MLflow servers a run uses, who may call them, and what they are told."""

import os
import sqlite3
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlsplit

import pytest
from prefect.context import SettingsContext
from prefect.settings import Profile, get_current_settings, temporary_settings

import recolab
from commands import answering, ask, free_ports, reply_to, run
from recolab.databases import provide_database
from recolab.environment import bypass_proxies_on_loopback
from recolab.flows.local import locally
from recolab.flows.parameters import redacting_flow
from recolab.flows.progress import announce, explain_errors
from recolab.flows.project import FOLDER_TAG
from recolab.flows.temporary import TemporaryServer, temporary_server
from recolab.ports import becomes_healthy
from recolab.tracking.store import Store

FOREIGN = "https://elsewhere.example"
LOOPBACK = "127.0.0.1,localhost,::1"


@pytest.fixture
def port():
    return urlsplit(temporary_server.provide()).port


@contextmanager
def profile_with(url):
    settings = get_current_settings().copy_with_update({"api.url": url})
    profile = Profile(name="work", settings={"PREFECT_API_URL": url})
    with SettingsContext(profile=profile, settings=settings):
        yield


def test_the_temporary_server_refuses_other_origins(port):
    preflight = {"Access_Control_Request_Method": "POST"}
    count = "/api/flow_runs/count"
    assert reply_to(port, "OPTIONS", count, Origin=FOREIGN, **preflight) == (403, None)
    for origin in (FOREIGN, "null", f"http://127.0.0.1:{port + 1}"):
        assert reply_to(port, "POST", count, Origin=origin) == (403, None)
    socket = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"}
    socket |= {"Sec_WebSocket_Key": "A" * 22 + "==", "Sec_WebSocket_Protocol": "prefect"}
    assert reply_to(port, "GET", "/api/events/out", Origin=FOREIGN, **socket)[0] == 403
    assert reply_to(port, "GET", "/api/events/out", **socket)[0] == 101
    assert reply_to(port, "POST", count, Host=f"elsewhere.example:{port}")[0] == 400
    for own in (f"http://127.0.0.1:{port}", f"http://localhost:{port}"):
        assert reply_to(port, "OPTIONS", count, Origin=own, **preflight) == (200, own)
        assert reply_to(port, "POST", count, Origin=own) == (200, own)


def test_a_flow_gets_the_real_url_and_prefect_stores_no_password(port, capsys):
    @redacting_flow
    def leaky(storage: str) -> None:
        explain_errors()
        announce(f"It has {len(storage)} characters: {storage}")
        raise ValueError(f"Cannot open {storage}")

    with locally(), pytest.raises(recolab.RecolabError, match=r"Cannot open s3://\*\*\*@bucket"):
        leaky("s3://ann:zq 1@bucket")
    assert capsys.readouterr().err.count("It has 20 characters: s3://***@bucket") == 1
    (stored,) = ask(port, "/api/flow_runs/filter", {"flows": {"name": {"any_": ["leaky"]}}})
    assert stored["parameters"] == {"storage": "s3://***@bucket"}
    assert "zq" not in stored["state"]["message"]


def test_each_project_has_its_own_history_behind_a_proxy_and_with_quiet_logs():
    script = """
import contextlib, os, sys
os.environ.pop("PREFECT_SERVER_DATABASE_CONNECTION_URL")
import recolab
from prefect import flow, task
from recolab.flows.local import locally
from recolab.flows.progress import announce

for name in sys.argv[1:]:
    os.mkdir(name)
    with contextlib.chdir(name), locally():
        flow(lambda: task(announce)(f"Hello from {name}"), name=name[0])()
"""
    names, asked = ["a 100%", "b"], []
    with answering(lambda request: (asked.append(request.path), (502, b""))[1]) as proxy:
        proxies = {"http_proxy": f"http://127.0.0.1:{proxy}", "no_proxy": "", "NO_PROXY": ""}
        proxies["ALL_PROXY"] = f"socks://127.0.0.1:{proxy}"
        said = run("python", "-c", script, *names, PREFECT_LOGGING_LEVEL="ERROR", **proxies)
    assert (asked, said.count("Hello from"), "Traceback" in said) == ([], 2, False)
    for name in names:
        with closing(sqlite3.connect(Path(name, ".prefect/recolab.db"))) as database:
            assert database.execute("SELECT name FROM flow").fetchall() == [(name[0],)]


@pytest.mark.parametrize(
    ("given", "lower", "upper"),
    [
        ({}, None, None),
        ({"HTTP_PROXY": "p"}, LOOPBACK, LOOPBACK),
        ({"all_proxy": "p", "NO_PROXY": "a, .b"}, f"a,.b,{LOOPBACK}", f"a,.b,{LOOPBACK}"),
        ({"https_proxy": "p", "no_proxy": "a", "NO_PROXY": "b"}, f"a,{LOOPBACK}", f"b,{LOOPBACK}"),
        ({"http_proxy": "p", "no_proxy": "*"}, "*", None),
    ],
)
def test_loopback_is_added_to_no_proxy(monkeypatch, given, lower, upper):
    monkeypatch.setattr(os, "environ", variables := dict(given))
    for _ in range(2):
        bypass_proxies_on_loopback()
        assert (variables.get("no_proxy"), variables.get("NO_PROXY")) == (lower, upper)


def test_a_profile_s_server_is_named_and_used_unless_it_is_another_project_s(port, capsys):
    url = f"http://localhost:{port}/api"
    flow_id = ask(port, "/api/flows/", {"name": "compare"})["id"]
    deployment = {"name": "default", "flow_id": flow_id, "tags": [f"{FOLDER_TAG}{Path.cwd()}"]}
    deployment_id = ask(port, "/api/deployments/", deployment)["id"]
    with profile_with(url), locally():
        assert get_current_settings().api.url == url
    assert f"profile 'work' names the server at {url}" in capsys.readouterr().err
    Path("other").mkdir()
    with chdir("other"), profile_with(url), locally():
        assert get_current_settings().api.url == temporary_server.api_url != url
    assert f"belongs to the project in {Path.cwd()}" in capsys.readouterr().err
    reply_to(port, "DELETE", f"/api/deployments/{deployment_id}")


@pytest.mark.parametrize("health", [200, 401])
def test_a_server_that_needs_a_login_is_explained(health):
    with (
        answering(lambda r: (health if r.path.endswith("/health") else 401, b"true")) as port,
        profile_with(f"http://ann:zq@127.0.0.1:{port}/api"),
        pytest.raises(recolab.InputError, match=r"\*\*\*@127.*401.*PREFECT_API_AUTH_STRING"),
        locally(),
    ):
        pass


def test_a_demanded_server_that_is_down_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", url := f"http://ann:zq@127.0.0.1:{free_ports(1)[0]}/api")
    with (
        temporary_settings({"api.url": url}),
        pytest.raises(recolab.InputError, match=r"PREFECT_API_URL is http://\*\*\*@127"),
        locally(),
    ):
        pass


def test_the_health_poll_retries_quietly_until_the_server_dies(caplog):
    with answering(lambda request: (200 if request.path == "/health" else 500, b"")) as port:
        assert becomes_healthy(port, "/health")
        assert not becomes_healthy(port, "/broken")
    check_alive = Mock(side_effect=[None, None, recolab.RecolabError("It stopped.")])
    with pytest.raises(recolab.RecolabError, match="It stopped"):
        becomes_healthy(port, "/health", check_alive)
    assert "Retrying" not in caplog.text


def test_a_temporary_server_that_dies_while_starting_is_noticed(monkeypatch):
    Path("damaged.db").write_text("This is not a database. " * 100)
    database = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:///damaged.db"}
    monkeypatch.setattr("recolab.flows.temporary.database_variables", lambda: database)
    with pytest.raises(recolab.RecolabError, match="did not start"):
        TemporaryServer().provide()


def test_an_mlflow_2_server_is_refused_at_once(monkeypatch):
    with answering(lambda r: (200, b"2.22.1" if r.path == "/version" else b"{}")) as port:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        with pytest.raises(recolab.InputError, match=r"runs MLflow 2\.22\.1"):
            Store()


def test_an_empty_database_is_made_once_and_again_if_its_copy_is_damaged(monkeypatch):
    monkeypatch.setenv("RECOLAB_CACHE", "cache")
    made = []

    def create(path):
        made.append(path)
        with closing(sqlite3.connect(path)) as database:
            database.execute("CREATE TABLE runs (id)")

    def times_made_after(name):
        provide_database(Path(name), "mlflow", create)
        with closing(sqlite3.connect(name)) as database:
            assert database.execute("SELECT * FROM runs").fetchall() == []
        return len(made)

    assert [times_made_after(name) for name in "aab"] == [1, 1, 1]
    (template,) = Path("cache/databases").iterdir()
    template.write_bytes(template.read_bytes()[:4096])
    assert [times_made_after(name) for name in "cd"] == [2, 2]
