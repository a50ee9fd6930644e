"""A server in a shop: its catalogue changes, it has a key, and it serves several scenarios."""

import json
import os
from dataclasses import replace
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import recolab
from commands import all_gone, ask, client_of, free_ports, started, until
from planted import planted_catalogue, planted_shop
from recolab.data.rules import Rules
from recolab.serving import followed

IN_STOCK = Rules.of("in_stock=1")


@pytest.fixture(scope="module")
def saved(log, tmp_path_factory):
    data = recolab.read(log, items=planted_catalogue(log))
    recolab.fit("ease", data).save(folder := tmp_path_factory.mktemp("live") / "model")
    return folder


@pytest.fixture
def catalogue(log, monkeypatch):
    monkeypatch.setattr(followed, "SETTLING_SECONDS", 0)
    (table := planted_catalogue(log)).to_csv("stock.csv", index=False)
    return table


def listed(client, **body):
    reply = client.post("/recommend", json={"user": "u3", "k": 5} | body).json()
    return [entry["item"] for entry in reply["items"]]


def test_a_changed_catalogue_is_taken_up(saved, catalogue):
    client = client_of(saved, items=Path("stock.csv"), rules=IN_STOCK)
    first, *rest = listed(client)
    catalogue.loc[catalogue["item"] == first, "in_stock"] = 0
    catalogue.loc[len(catalogue)] = [999, "New thing", "Acme", 0.5, 1]
    catalogue[catalogue["item"] != rest[0]].to_csv("stock.csv", index=False, sep=";")
    client.current.refresh()
    assert listed(client)[:3] == rest[1:]
    assert listed(client, filter="price<1") == [999]
    assert listed(client, filter="in_stock=0") == []  # a request cannot loosen the server's rules
    assert client.get("/health").json()["status"] == "ok"


BREAKAGES = {
    "empty": lambda text: "",
    "only a header": lambda text: text.partition("\n")[0] + "\n",
    "cut inside the last line": lambda text: text[:-3],
    "cut after a line": lambda text: "".join(text.splitlines(keepends=True)[:45]),
    "a few other rows": lambda text: "".join(text.splitlines(keepends=True)[::4]),
    "without the rule's column": lambda text: text.replace("in_stock", "available"),
    "with a price that is no number": lambda text: text.replace(",3.5,", ",#DIV/0!,"),
    "with no stock figures": lambda text: text.replace(",1\n", ",\n").replace(",0\n", ",\n"),
    "with other ids": lambda text: text.replace("\n1", "\nSKU-1"),
    "an error page": lambda text: "<html><body>Bad gateway</body></html>\n",
    "binary": lambda text: "\0\1\2" * 100,
    "gone": None,
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_broken_catalogue_leaves_the_last_good_one(saved, catalogue, breakage):
    client = client_of(saved, items=Path("stock.csv"), rules=IN_STOCK)
    before = listed(client, k=100, filter="price>0")
    text = catalogue.assign(in_stock=1 - catalogue["in_stock"]).to_csv(index=False)
    if spoil := BREAKAGES[breakage]:
        Path("stock.csv").write_text(spoil(text))
    else:
        Path("stock.csv").unlink()
    for _ in range(2):
        client.current.refresh()
        health = client.get("/health").json()
        assert (listed(client, k=100), health["status"]) == (before, "stale")
        assert "stock.csv" in health["notes"][-1]
    Path("stock.csv").write_text(text)
    client.current.refresh()
    assert client.get("/health").json()["status"] == "ok"
    assert not set(listed(client)) & set(before)


def test_a_catalogue_that_changes_while_it_is_read_is_not_used(saved, catalogue, monkeypatch):
    client = client_of(saved, items=Path("stock.csv"), rules=IN_STOCK)
    before, read = listed(client), followed.read_catalogue
    catalogue.assign(in_stock=0).to_csv("stock.csv", index=False)

    def interrupted(*arguments):
        table = read(*arguments)
        catalogue.to_csv("stock.csv", index=False, sep="\t")
        return table

    monkeypatch.setattr(followed, "read_catalogue", interrupted)
    client.current.refresh()
    assert listed(client) == before


def test_a_shop_that_is_sold_out_gets_no_list_and_is_told_why(saved, catalogue):
    client = client_of(saved, items=Path("stock.csv"), rules=IN_STOCK)
    reply = client.post("/recommend", json={"history": [], "candidates": [100, 101]}).json()
    assert reply["notes"] == ["Left out 1 candidate(s) that the rules bar."]
    catalogue.assign(in_stock=0).to_csv("stock.csv", index=False)
    client.current.refresh()
    reply = client.post("/recommend", json={"user": "u3"}).json()
    assert (reply["items"], reply["notes"]) == ([], ["No item passes these rules: in_stock=1."])


def samples(text):
    found = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return {(sample.name, *sorted(sample.labels.values())): sample.value for sample in found}


def test_workers_add_up_their_metrics_and_a_new_one_gets_the_last_good_catalogue(saved, catalogue):
    (port,) = free_ports(1)
    options = ["--items=stock.csv", "--filter=in_stock=1", "--workers=2", "--refresh=0.1"]
    with started("recolab", "serve", saved, "--port", port, *options) as server:
        until(lambda: server.output().count("startup complete") == 2)
        first = ask(port, "/recommend", {"user": "u3"})["items"][0]["item"]
        catalogue.loc[catalogue["item"] == first, "in_stock"] = 0
        catalogue.to_csv("draft.csv", index=False)
        Path("draft.csv").replace("stock.csv")
        until(lambda: server.output().count("Now serving") == 2)
        Path("stock.csv").write_text("item,ti")
        until(lambda: server.output().count("Still serving") == 2)
        workers = [own for own in server.children() if "spawn_main" in " ".join(own.cmdline())]
        for worker in workers:
            worker.kill()
        until(lambda: all_gone(workers) and server.output().count("startup complete") == 4)
        for _ in range(20):
            items = ask(port, "/recommend", {"user": "u3"})["items"]
            assert (len(items), first in [entry["item"] for entry in items]) == (10, False)
        with pytest.raises(HTTPError):
            ask(port, "/recommend", {"k": 0})
        until(lambda: server.output().count("Still serving") == 4)
        with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            counted = samples(reply.read().decode())
    assert counted["recolab_requests_total", "/recommend", "200"] == 21
    assert counted["recolab_requests_total", "/recommend", "422"] == 1
    assert counted["recolab_request_seconds_count", "/recommend"] == 22
    assert counted["recolab_healthy",] == 0


def test_what_a_request_gave_in_vain_is_noted(saved, log):
    client, seen = client_of(saved), int(log.query("user == 'u3'")["item"].iloc[0])
    body = {"user": "u3", "candidates": [seen, *listed(client)]}
    (note,) = client.post("/recommend", json=body).json()["notes"]
    assert ("already has" in note, str(seen) in note) == (True, True)
    history = [{"item": 101, "rating": 5}, {"item": 102, "rating": 1}]
    (note,) = client.post("/recommend", json={"history": history}).json()["notes"]
    assert "ratings" in note


def test_the_examples_in_the_docs_are_answered_by_the_model_that_they_name(saved):
    schema = (client := client_of(saved)).get("/openapi.json").json()
    assert "ease" in schema["info"]["title"]
    for name in ("Recommend", "Similar", "Predict"):
        (example,) = schema["components"]["schemas"][name]["examples"]
        reply = client.post(f"/{name.lower()}", json=example)
        assert (reply.status_code, '"fallback": true' in reply.text) == (200, False)


def test_with_a_key_nothing_about_users_is_open(saved):
    client, body = client_of(saved, key="open-sesame"), {"user": "u3"}
    for headers in ({}, {"Authorization": "Bearer open"}, {"X-API-Key": "sésame".encode()}):
        for path in ("/recommend", "/similar", "/predict", "/feedback"):
            reply = client.post(path, json=body, headers=headers)
            assert (reply.status_code, reply.json()["field"]) == (401, "key")
        assert client.get("/metrics", headers=headers).status_code == 401
        assert client.get("/health", headers=headers).json() == {"status": "ok"}
    for headers in ({"Authorization": "bearer open-sesame"}, {"X-API-Key": "open-sesame"}):
        assert client.post("/recommend", json=body, headers=headers).status_code == 200
        assert client.get("/health", headers=headers).json()["name"] == "ease"
    user, _ = client.current.model().example
    assert client.get("/docs").status_code == 200
    assert json.dumps(user) not in client.get("/openapi.json").text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "--behind-proxy"),
        (["--host", "::"], "--behind-proxy"),
        (["--host", ""], "--behind-proxy"),
        (["--host", "0.0.0.0", "--api-key", ""], "API key"),
        # These pass the check of the host, and then fail before anything listens.
        (["--host", "0.0.0.0", "--behind-proxy", "--items", "none.csv"], "no file none.csv"),
        (["--host", "0.0.0.0", "--api-key", "k", "--filter", "colour=red"], "colour"),
        (["--share", "0.1"], "--share needs --challenger"),
        (["--challenger", "other", "--share", "10"], "between 0 and 1"),
        (["--max-per", "brand=1", "--explore", "softmax"], "propensities"),
    ],
)
def test_serve_refuses_before_it_listens(cli, saved, options, message):
    assert "RECOLAB_API_KEY" not in os.environ
    status, _, error = cli("serve", saved, *options)
    assert (status, message in error) == (2, True)


def test_one_server_holds_a_model_for_each_scenario():
    model = recolab.fit("covisit", planted_shop(), "ranking")
    for scenario in ("related", "for-you", "cart"):
        replace(model, rule=replace(model.rule, scenario=scenario)).save(scenario)
    client = client_of("related", "for-you", "cart")

    def answerer(path, **body):
        return client.post(path, json=body).json()

    assert answerer("/recommend", user=1)["model"] == "for-you"
    assert answerer("/similar", item="product1")["model"] == "related"
    in_cart = answerer("/recommend", history=["product1"], scenario="cart")
    expected = recolab.load("cart").recommend(history=pd.DataFrame({"item": ["product1"]}))
    assert [entry["item"] for entry in in_cart["items"]] == list(expected["item"])
    assert answerer("/recommend", user=1, scenario="next-item")["field"] == "scenario"
    assert list(client.get("/health").json()["scenarios"]) == ["related", "for-you", "cart"]
    with pytest.raises(recolab.InputError, match="Two of these models"):
        client_of("cart", "cart")
