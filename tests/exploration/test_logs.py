"""Test `recolab estimate` on files, and on the slates that `recolab serve` logs."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from commands import ask, client_of, free_ports, started, until
from planted import planted_tables
from recolab.exploration.slate_log import SlateLog

HEADER = "item,position,click,propensity\n"
ROWS = "a,1,1,0.25\nb,1,0,0.75\nb,2,1,0.5\na,2,0,0.5\n" * 5
POLICY = "item,probability\na,0.6\nb,0.4\n"
IPS = (0.6 / 0.25 + 0.4 / 0.5) / 4


@pytest.fixture
def estimate(cli):
    def run(log=HEADER + ROWS, policy=POLICY, *options):
        Path("log.csv").write_text(log)
        Path("policy.csv").write_text(policy)
        return cli("estimate", "log.csv", "--policy", "policy.csv", *options)

    return run


def written(out="runs/estimate-log"):
    return pd.read_csv(Path(out, "estimates.csv"), index_col="estimator")


def test_it_writes_the_estimates_and_reports_the_effective_size(estimate):
    status, said, _ = estimate()
    table = written()
    assert (status, list(table.index)) == (0, ["ips", "snips", "dm", "dr"])
    assert list(table) == ["value", "low", "high"]
    assert table.loc["ips", "value"] == pytest.approx(IPS)
    assert ((table["low"] < table["value"]) & (table["value"] < table["high"])).all()
    assert "Effective sample size: 15 rows" in said
    assert json.loads(Path("runs/estimate-log/estimate.json").read_text())["recolab_format"] == 1
    assert estimate()[0] == 0


@pytest.mark.parametrize(
    ("log", "policy"),
    [
        ((HEADER + ROWS).replace(",", ";").replace(".", ","), POLICY),
        ("Test of May\n\nItem ID,Slot,Clicked,Propensity Score\n\n" + ROWS, POLICY),
        (HEADER + ROWS + HEADER + ROWS, POLICY),
        (HEADER + ROWS.replace("a,1,1", "a,1,TRUE").replace("0.25", "25%"), POLICY),
        (
            HEADER + ROWS.replace(",1,1,", ",0,1,").replace(",1,0,", ",0,0,").replace(",2,", ",1,"),
            POLICY,
        ),
        (HEADER + ROWS, "Item\tProbability\na\t60 %\nb\t40 %\nc\t0\n"),
        (HEADER + ROWS, "position,item,probability\n1,a,0.6\n1,b,0.4\n2,a,0.6\n2,b,0.4\n"),
    ],
)
def test_a_file_as_people_write_it_gives_the_same_value(estimate, log, policy):
    assert estimate(log, policy)[0] == 0
    assert written().loc["ips", "value"] == pytest.approx(IPS)


def test_a_table_may_differ_by_position(estimate):
    estimate(policy="position,item,probability\n1,a,1\n2,b,1\n")
    assert written().loc["ips", "value"] == pytest.approx((1 / 0.25 + 1 / 0.5) / 4)


@pytest.mark.parametrize("value", ["0", "-0.1", "1.01", "", "nan", "inf", "high", "1e-320"])
def test_a_propensity_outside_its_range_is_refused(estimate, value):
    status, _, error = estimate(f"{HEADER}{ROWS}a,1,0,{value}\n")
    assert status == 2
    assert "every propensity is" in error
    assert "line 22" in error
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("log", "policy", "options", "message"),
    [
        (HEADER + ROWS + "a,1,2,0.5\n", POLICY, [], "every click is 0 or 1"),
        (HEADER + ROWS + ",1,0,0.5\n", POLICY, [], "every item is given"),
        (HEADER + ROWS + "a,left,0,0.5\n", POLICY, [], "every position is a whole number"),
        (HEADER.replace("propensity", "p") + ROWS, POLICY, [], "name it with --propensity-col"),
        (HEADER.replace("click", "c") + ROWS, POLICY, [], "--clicks"),
        (HEADER, POLICY, [], "has no rows"),
        (HEADER + ROWS, POLICY.replace("0.4", "0.2"), [], "add up to 0.8, not 1"),
        (HEADER + ROWS, POLICY + "a,0\n", [], "every item comes once"),
        (HEADER + ROWS, POLICY + "c,-0.1\n", [], "every probability is from 0 to 1"),
        (HEADER + ROWS, "item,probability\nA,1\nB,0\n", [], "none of the log's items"),
        (HEADER + ROWS, "position,item,probability\n1,a,1\n", [], "in position 2"),
        (HEADER + ROWS, POLICY, ["--explore", "softmax"], "for a model"),
        (HEADER + ROWS, POLICY, ["--explore", "ucb"], "learns as it goes"),
        (HEADER + ROWS, POLICY, ["--temperature", "1"], "--temperature needs --explore"),
        (HEADER + ROWS, POLICY, ["--policy", "softmax"], "--policy MODEL --explore softmax"),
        (HEADER + ROWS, POLICY, ["--context-cols", "click"], "'click' is the click"),
        (HEADER + ROWS, POLICY, ["--context-cols", "hour"], "Its columns are: item, position"),
        (HEADER.replace("position", "slate") + ROWS, POLICY, [], "item comes once in a slate"),
        (HEADER + ROWS, POLICY, ["--slate-col", "item"], "--slate-col none"),
        (HEADER + ROWS, POLICY, ["--out", "log.csv"], "is a file"),
    ],
)
def test_a_mistake_is_named(estimate, log, policy, options, message):
    status, _, error = estimate(log, policy, *options)
    assert status == 2
    assert message in error


@pytest.mark.parametrize("other", ["A", "a.", "\uff41"])
def test_an_item_that_is_spelled_two_ways_is_named(estimate, other):
    assert "look-alikes" not in estimate()[1]
    assert f"'a' and {other!a}" in estimate(f"{HEADER}{ROWS}{other},1,0,0.5\n")[1]
    assert f"{other!a} and 'a'" in estimate(policy=POLICY.replace("a,", f"{other},"))[1]
    slates = pd.read_csv("log.csv").rename_axis("slate").drop(columns="click")
    clicks = pd.DataFrame({"slate": [0, 4], "item": ["a", other]})
    assert f"'a' and {other!a}" in recolab.estimate(slates, "uniform", clicks=clicks).warnings[0]


def test_a_terminal_that_cannot_spell_an_id_still_gets_the_result(estimate, monkeypatch):
    estimate(policy=POLICY.replace("b,", "\xeb,"))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "recolab", "estimate", "log.csv", "--policy", "policy.csv"]
    assert b"(\\xeb)" in subprocess.check_output(command)


def test_slates_of_format_1_are_read():
    line = (
        '{"slate": "sN", "time": "2026-01-02T03:04:05.678+00:00", "user": 7, "position": 1, '
        '"item": 42, "propensity": 0.5, "recolab_format": 1, "model": "m", "policy": "softmax", '
        '"temperature": 0.3, "context": {"device": "phone"}}\n'
    )
    Path("slates.jsonl").write_text("".join(line.replace("N", str(n)) for n in range(10)))
    clicks = pd.DataFrame({"slate": ["s3"], "item": [42]})
    result = recolab.estimate("slates.jsonl", "uniform", clicks=clicks)
    assert result.estimates["value"][0] == pytest.approx(1 / 0.5 / 10)


def test_a_users_own_file_is_not_replaced(estimate):
    Path("estimates.csv").write_text("mine")
    assert "has its own estimates.csv" in estimate(HEADER + ROWS, POLICY, "--out", ".")[2]
    assert Path("estimates.csv").read_text() == "mine"


def test_the_open_bandit_dataset_is_read_as_it_is(cli, mirror):
    if not (archive := Path(mirror, "samples/open-bandit.zip")).is_file():
        pytest.skip("the mirror has no Open Bandit sample")
    status, said, _ = cli(
        "estimate", archive, "--part", "random/all/*", "--policy", "uniform", "--out", "o"
    )
    assert (status, "user_feature_3" in said) == (0, True)
    assert written("o").loc["ips", "value"] == pytest.approx(38 / 10_000)


@pytest.fixture(scope="module")
def saved(log, tmp_path_factory):
    data = recolab.read(log, **planted_tables(), context_cols="hour")
    recolab.fit("fm", data, "ranking", epochs=20).save(
        folder := tmp_path_factory.mktemp("m") / "fm"
    )
    return folder


def test_a_model_is_not_evaluated_as_if_every_row_were_on_top(saved):
    model = recolab.load(saved)
    slates = recolab.policy("softmax", model).choose(["u1"] * 20, 3, context={"hour": 3})
    log = slates.assign(click=[1, 0, 0] * 20, hour=3).rename(columns={"position": "n"})
    with pytest.raises(recolab.InputError, match="--position-col"):
        recolab.estimate(log, model, "softmax")
    named = recolab.estimate(log, model, "softmax", position_col="n")
    assert (named.mean_weight, "no positions" in repr(named)) == (pytest.approx(1), False)
    unnamed = repr(recolab.estimate(log.drop(columns="slate"), model, "softmax"))
    assert "The log has no positions" in unnamed
    assert "Not used: 'n'" in unnamed


def exploring(folder, rule, **settings):
    return client_of(folder, policy=rule, settings=settings, log=SlateLog(Path("slates.jsonl")))


@pytest.mark.parametrize(
    ("rule", "settings"),
    [("softmax", {"temperature": 0.7, "pool": 9}), ("epsilon-greedy", {"epsilon": 0.5})],
)
def test_served_slates_with_their_clicks_are_a_log(saved, rule, settings):
    client, clicks = exploring(saved, rule, **settings), []
    for number in range(60):
        user = f"u{number % 7}" if number % 10 else "=unknown"
        body = {"user": user, "k": 3, "context": {"hour": 3 + number % 2 * 17}}
        reply = client.post("/recommend", json=body).json()
        clicks += [(reply["slate"], listed["item"]) for listed in reply["items"][: number % 2]]
    rows = pd.read_json("slates.jsonl", lines=True, precise_float=True)
    assert set(rows["recolab_format"]) == {2}
    assert list(rows["propensity"][-3:]) == [listed["propensity"] for listed in reply["items"]]
    pd.DataFrame([*clicks, ("lost", 101)], columns=["slate", "item"]).to_csv("clicks.csv")
    result = recolab.estimate("slates.jsonl", saved, rule, clicks="clicks.csv", **settings)
    # The policy that made the log has a weight of 1 in every row.
    assert (result.rows, result.clicks) == (180, 30)
    assert (result.mean_weight, result.effective_sample_size) == pytest.approx((1, 180), rel=1e-4)
    assert "1 more match no slate" in " ".join(result.notes)


def test_exploring_keeps_to_the_request(saved, log):
    client = exploring(saved, "epsilon-greedy", epsilon=1)
    unseen = sorted(set(log["item"]) - set(log["item"][log["user"] == "u1"]))[:3]
    body = {"user": "u1", "candidates": unseen, "exclude": unseen[:1]}
    items = client.post("/recommend", json=body).json()["items"]
    assert sorted((one["item"], one["propensity"]) for one in items) == [
        (i, 0.5) for i in unseen[1:]
    ]
    assert client.post("/recommend", json={"user": "u1", "candidates": []}).json()["items"] == []
    assert client.post("/recommend", json={"user": "u1", "k": 51}).json()["field"] == "k"
    assert len(Path("slates.jsonl").read_text().splitlines()) == 2


def test_a_full_disk_costs_no_list_and_leaves_no_half_slate(saved):
    client, body = exploring(saved, "softmax"), {"user": "u1"}
    client.post("/recommend", json=body)
    before, limits = Path("slates.jsonl").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 50, limits[1]))
    try:
        reply = client.post("/recommend", json=body).json()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (len(reply["items"]), reply["slate"]) == (10, None)
    assert client.get("/health").json()["status"] == "not logging"
    assert Path("slates.jsonl").read_bytes() == before
    assert client.post("/recommend", json=body).json()["slate"]
    assert client.get("/health").json()["status"] == "ok"


def test_the_command_explores_and_adds_to_its_log(log):
    recolab.fit("bpmf", log, epochs=30).save("model")
    for _ in range(2):
        (port,) = free_ports(1)
        with started(
            "recolab", "serve", "model", "--port", port, "--explore", "thompson-bpmf"
        ) as server:
            assert until(lambda port=port: ask(port, "/health"))["policy"] == "thompson-bpmf"
            for _ in range(10):
                ask(port, "/recommend", {"user": "u1", "k": 4})
            server.send_signal(signal.SIGINT)
            server.wait(30)
    rows = pd.read_json("slates.jsonl", lines=True)
    assert (len(rows), rows["slate"].nunique()) == (80, 20)
    assert len(np.unique(rows["item"].to_numpy().reshape(20, 4), axis=0)) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--epsilon", "0.2"], "--epsilon needs --explore"),
        (["--explore", "softmax", "--epsilon", "0.2"], "no setting 'epsilon'"),
        (["--explore", "thompson-bpmf"], "needs a bpmf model"),
        (["--log", "slates.csv"], "ends in .jsonl"),
        (["--log", "mine.jsonl"], "something other than slates"),
    ],
)
def test_serve_names_a_mistake_before_it_listens(cli, saved, options, message):
    Path("mine.jsonl").write_text('{"user": 1}\n')
    status, _, error = cli("serve", saved, *options)
    assert status == 2
    assert message in error
