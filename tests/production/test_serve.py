import json
import shutil
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from io import StringIO
from pathlib import Path
from threading import Event, Thread

import pandas as pd
import pytest
import uvicorn
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

import recolab
from commands import all_gone, ask, client_of, free_ports, run, started, until
from planted import REPOSITORY, planted_tables
from recolab.exploration.slate_log import SlateLog
from recolab.serving.app import create_app
from recolab.serving.current import Current
from recolab.serving.messages import LARGEST_BODY
from recolab.serving.service import Service
from recolab.tracking.registry import Registry

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def model(log):
    data = recolab.read(log, **planted_tables(), context_cols="hour")
    return recolab.fit("fm", data, "ranking", epochs=20)


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("served") / "model")
    return client_of(folder)


def assert_lists(reply, expected, column="item"):
    items = pd.DataFrame(reply.json()["items"])
    assert list(items["item"]) == list(expected[column])
    assert list(items["score"]) == pytest.approx(list(expected["score"]), abs=1e-5)
    assert list(items["fallback"]) == list(expected["fallback"])


def test_each_way_of_asking_gives_what_python_gives(client, model):
    def post(**body):
        return client.post("/recommend", json=body | {"k": 4, "context": {"hour": 20}})

    options = {"k": 4, "context": {"hour": 20}}
    assert_lists(post(user="u3"), model.recommend(["u3"], **options))
    history = pd.DataFrame({"item": [101, 102]})
    assert_lists(post(history=[101, {"item": "102"}]), model.recommend(history=history, **options))
    continued = model.recommend(history=history.assign(user="u3"), **options)
    assert_lists(post(user="u3", history=[101, 102.0]), continued)
    extended = model.extend(users=pd.DataFrame({"user": ["new"], "hobby": ["opera"]}))
    assert_lists(post(attributes={"Hobby": "opera"}), extended.recommend(["new"], **options))
    some = post(user="u3", candidates=[115, 116, "117", "gone"], exclude=[116, "gone too"])
    assert_lists(some, model.recommend(["u3"], candidates=[115, 117], **options))
    assert "gone" in some.json()["notes"][0]
    assert post(user="u3", candidates=[]).json()["items"] == []
    similar = client.post("/similar", json={"item": 101, "k": 3})
    assert_lists(similar, model.similar([101], 3), "similar")


def test_one_request_gives_one_list_in_python_on_the_command_line_and_over_http(cli, log):
    (model := recolab.fit("ease", log)).save("model")
    history, candidates = [101, 102], list(range(100, 125))
    asked = {"history": pd.DataFrame({"item": history}), "candidates": candidates, "k": 5}
    exclude = model.recommend(**asked)["item"][:2].tolist()
    expected = model.recommend(**asked, exclude=exclude)
    assert len(expected) == 5
    assert set(expected["item"]) <= set(candidates) - {*history, *exclude}

    request = {"history": history, "candidates": candidates, "exclude": exclude}
    assert_lists(client_of("model").post("/recommend", json=request | {"k": 5}), expected)
    flags = [f"--{name}={','.join(map(str, ids))}" for name, ids in request.items()]
    printed = pd.read_csv(StringIO(cli("recommend", "model", *flags, "-k", 5)[1]), sep=r"\s+")
    pd.testing.assert_frame_equal(
        printed, expected[["rank", "item", "score", "fallback"]], check_dtype=False, atol=1e-4
    )


def test_the_command_line_checks_k_and_takes_no_candidates_to_mean_none(cli, log):
    recolab.fit("popular", log).save("model")
    status, _, err = cli("recommend", "model", "--user", "u3", "-k", 0)
    assert (status, "k is 0" in err) == (2, True)
    assert "No candidate is left" in cli("recommend", "model", "--user=u3", "--candidates=")[1]


@pytest.mark.parametrize("context", [None, {"time": "2020-01-01"}])
def test_predict_builds_no_dataframe_for_a_model_without_context_or_days(log, monkeypatch, context):
    recolab.fit("ease", log).save("model")
    client, pairs = client_of("model"), [{"user": "u3", "item": 101}]
    monkeypatch.setattr(pd.DataFrame, "__init__", lambda *_, **__: pytest.fail("It built one."))
    assert client.post("/predict", json={"pairs": pairs, "context": context}).status_code == 200


@pytest.mark.filterwarnings("ignore::recolab.FallbackWarning")
def test_a_fallback_is_marked(client, model):
    reply = client.post("/recommend", json={"user": "unknown"}).json()
    assert reply["fallback"]
    assert [item["fallback"] for item in reply["items"]] == [True] * 10
    assert "usual" in reply["notes"][0]
    pairs = [{"user": "u3", "item": 101}, {"user": "unknown", "item": 101}]
    predicted = pd.DataFrame(client.post("/predict", json={"pairs": pairs}).json()["predictions"])
    assert list(predicted["prediction"]) == pytest.approx(model.predict(pd.DataFrame(pairs)))
    assert list(predicted["fallback"]) == [False, True]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/recommend", '{"user": "u3", "k": 0}', "k"),
        ("/recommend", '{"user": "u3", "k": 1001}', "k"),
        ("/recommend", '{"user": "u3", "k": true}', "k"),
        ("/recommend", '{"user": NaN}', "user"),
        ("/recommend", '{"user": "\\ud800"}', "user"),
        ("/recommend", '{"user": ["u3"]}', "user"),
        ("/recommend", '{"usr": "u3"}', "usr"),
        ("/recommend", '{"history": [101, {"item": 102, "rating": "high"}]}', "history.1.rating"),
        ("/recommend", '{"history": "101"}', "history"),
        ("/recommend", '{"user": "u3", "context": {"weather": "rain"}}', "context"),
        ("/recommend", '{"attributes": {"height": 2}}', "attributes"),
        ("/recommend", '{"attributes": {"hobby": {}}}', "attributes.hobby"),
        ("/recommend", '{"user": "u3", "exclude": [null]}', "exclude.0"),
        ("/recommend", "{}", "body"),
        ("/recommend", "[]", "body"),
        ("/recommend", '{"user": ', "body"),
        ("/recommend", "[" * 100_000, "body"),
        ("/predict", '{"pairs": [{"user": "u3"}]}', "pairs.0.item"),
        ("/similar", "{}", "item"),
        ("/nowhere", "{}", "path"),
    ],
    ids=lambda value: value[:50],
)
def test_a_bad_request_names_the_field(client, path, body, field):
    reply = client.post(path, content=body, headers=JSON)
    assert 400 <= reply.status_code < 500
    assert reply.json()["field"] == field


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.just(101),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["item", "rating", "hour", "time", "hobby"]), inner)
    ),
    max_leaves=4,
)
FIELDS = st.sampled_from(
    [
        "user",
        "history",
        "attributes",
        "context",
        "candidates",
        "exclude",
        "filter",
        "max_per",
        "explain",
        "scenario",
    ]
)


@given(st.lists(st.dictionaries(FIELDS, VALUES, max_size=1), min_size=10, max_size=10))
def test_no_request_is_a_server_error(client, bodies):
    for body in bodies:
        reply = client.post("/recommend", content=json.dumps({"user": "u3"} | body), headers=JSON)
        assert reply.status_code in (200, 422)


def test_a_body_past_the_limit_is_refused_whether_or_not_it_states_its_length(client):
    body = json.dumps({"user": "u" * LARGEST_BODY}).encode()
    for content in (body, iter([body[:9], body[9:]])):
        reply = client.post("/recommend", content=content, headers=JSON)
        assert (reply.status_code, reply.json()["field"]) == (413, "body")


def test_the_page_of_docs_needs_no_other_host(client):
    assert "://" not in client.get("/").text
    assert set(client.get("/openapi.json").json()["paths"]) == {
        "/recommend",
        "/predict",
        "/similar",
        "/feedback",
        "/health",
        "/metrics",
    }


@pytest.mark.parametrize(
    "folder", sorted(REPOSITORY.glob("tests/saved_models/format-2-demo/*-*")), ids=lambda f: f.name
)
def test_every_kind_of_model_is_served(folder):
    expected = json.loads((folder.parent / "lists.json").read_text())[folder.name]
    reply = client_of(folder).post("/recommend", json={"user": expected["user"], "k": 5}).json()
    assert [item["item"] for item in reply["items"]] == expected["item"]


def test_a_slate_is_not_logged_if_its_client_left_while_it_was_chosen(log):
    recolab.fit("popular", log).save("model")
    current = Current(Service(["model"], policy="softmax", log=SlateLog(Path("slates.jsonl"))))
    choosing, left, choose = Event(), Event(), current.model().recommend

    def slowly(request):
        choosing.set()
        left.wait(60)
        return choose(request)

    current.model().recommend = slowly
    server = uvicorn.Server(uvicorn.Config(create_app(current), loop="asyncio", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := Thread(target=server.run, args=([listener],))).start()
        try:
            body = '{"user": "u1"}'
            head = f"Host: test\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            with socket.create_connection(listener.getsockname()) as impatient:
                impatient.sendall(f"POST /recommend HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
                assert choosing.wait(60)
            left.set()
            reply = ask(listener.getsockname()[1], "/recommend", {"user": "u2"})
        finally:
            server.should_exit = True
            thread.join()
    assert set(pd.read_json("slates.jsonl", lines=True)["slate"]) == {reply["slate"]}


def test_health_answers_while_the_model_is_busy_and_a_full_queue_answers_503(log):
    recolab.fit("popular", log).save("model")
    current, busy, release = Current(Service(["model"], queue=2)), Event(), Event()

    answer = current.model().recommend

    def slowly(request):
        busy.set()
        release.wait(60)
        return answer(request)

    current.model().recommend = slowly
    with (
        TestClient(create_app(current)) as client,
        ThreadPoolExecutor(5) as pool,
    ):
        asked = [pool.submit(client.post, "/recommend", json={"user": "u1"}) for _ in range(5)]
        until(lambda: busy.is_set() and sum(each.done() for each in asked) == 2)
        refused = next(each.result() for each in asked if each.done())
        assert (refused.json()["field"], refused.headers["Retry-After"]) == ("queue", "1")
        assert client.get("/health").json()["status"] == "ok"
        release.set()
        assert sorted(each.result().status_code for each in asked) == [200, 200, 200, 503, 503]
        assert client.post("/recommend", json={"user": "u1"}).status_code == 200


def test_workers_log_whole_slates_replace_one_that_dies_and_end_with_the_server(log):
    recolab.fit("bpr", log, n_factors=512, epochs=2).save("model")
    (port,) = free_ports(1)

    def workers():
        return [child for child in server.children() if "spawn_main" in " ".join(child.cmdline())]

    def n_clients(worker):
        return sum(each.status == "ESTABLISHED" for each in worker.net_connections())

    def have_started(count):
        return server.output().count("Application startup complete") == count

    command = ["recolab", "serve", "model", "--port", port, "--workers=2", "--explore=softmax"]
    with started(*command) as server, ThreadPoolExecutor(8) as pool:
        until(lambda: have_started(2))
        assert "Cannot listen" in run(*map(str, command), status=2)
        with ExitStack() as burst:
            for _ in range(40):
                burst.enter_context(socket.create_connection(("127.0.0.1", port)))
            until(lambda: sum(map(n_clients, workers())) == 40)
            assert min(map(n_clients, workers())) >= 5
        (victim := workers()[0]).kill()
        until(lambda: all_gone([victim]))
        replies = list(pool.map(lambda _: ask(port, "/recommend", {"user": "u3"}), range(40)))
        until(lambda: have_started(3))
        family = workers()
        assert len(family) == 2
        mapped = [{m.path for m in w.memory_maps() if m.path.endswith(".npz")} for w in family]
        assert mapped[0] == mapped[1] != set()
        server.kill()
        until(lambda: all_gone(family), 30)
    logged = pd.read_json("slates.jsonl", lines=True).groupby("slate")["item"].agg(list)
    assert logged.to_dict() == {r["slate"]: [i["item"] for i in r["items"]] for r in replies}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_new_champion_takes_over_and_no_request_is_dropped(cli, project, workers):
    (port,), done = free_ports(1), Event()

    def keep_asking():
        answered = []
        while not done.is_set():
            reply = ask(port, "/recommend", {"user": "u3"})
            assert len(reply["items"]) == 10
            answered.append(reply["model"])
        return answered

    def serves(**facts):
        until(lambda: facts.items() <= ask(port, "/health").items())

    command = ["recolab", "serve", "models:/shop@champion", "--port", port, "--refresh", 0.2]
    with started(*command, "--workers", workers) as server, ThreadPoolExecutor() as pool:
        serves(name="ease")
        listening = [c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"]
        assert listening == ["127.0.0.1"] * (workers if sys.platform == "linux" else 1)
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            cli("promote", "--model", "mf", "--name", "shop")
            serves(name="mf", status="ok")
            # A damaged version is not taken up, until it is mended.
            location = Registry().client.get_model_version_download_uri("shop", "1")
            weights = Path(location.removeprefix("file://"), "artifacts/model/weights.npz")
            shutil.move(weights, "weights.npz")
            cli("promote", "--rollback")
            serves(name="mf", status="stale")
            shutil.move("weights.npz", weights)
            serves(name="ease", status="ok")
        finally:
            done.set()
        for asker in askers:
            assert set(asker.result()) == {"models:/shop/1", "models:/shop/2"}
        assert not [mapped for mapped in server.memory_maps() if "tensorflow" in mapped.path]
        server.send_signal(signal.SIGINT)
        server.wait(30)
        assert "Traceback" not in server.output()
