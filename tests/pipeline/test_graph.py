"""The flows' graphs, as a real Prefect server gives them to its UI."""

import json
from pathlib import Path

import recolab
from flow_runs import artifacts, drawn
from planted import undated
from recolab.flows.artifacts import move_links
from recolab.flows.local import locally
from recolab.flows.temporary import temporary_server
from recolab.ports import Ports


def test_a_comparison_is_one_graph_and_shows_what_was_cached(log):
    (log := undated(log)).to_csv("log.csv", index=False)
    result = recolab.compare("log.csv", ["ease"], "ranking", tune=2)
    parents, states = drawn("report")
    assert parents == {
        "download": set(),
        "validate": {"download"},
        "split ranking": {"validate"},
        "train ranking/popular": {"split ranking"},
        "evaluate ranking/popular": {"train ranking/popular"},
        "track ranking/popular": {"evaluate ranking/popular"},
        "trial ranking/ease 1": {"split ranking"},
        "trial ranking/ease 2": {"trial ranking/ease 1"},
        "train ranking/ease": {"trial ranking/ease 2"},
        "evaluate ranking/ease": {"train ranking/ease"},
        "track ranking/ease": {"evaluate ranking/ease"},
        "report": {"track ranking/popular", "track ranking/ease"},
    }
    assert set(states.values()) == {"Completed"}

    best = result.leaderboard.iloc[0]
    assert json.loads(artifacts()["leaderboard-ranking"])[0] == {
        "model": "ease",
        "test ndcg_at_10": f"{best['ndcg_at_10']:.4f}",
        "95% interval": f"{best['ndcg_at_10_low']:.4f} to {best['ndcg_at_10_high']:.4f}",
        "standing": "chosen",
        "validation": f"{best['validation_ndcg_at_10']:.4f}",
        "fit": f"{best['fit_seconds']:.1f} s",
    }

    # Another spelling of the same rows is validated, and nothing is split or trained again.
    log.to_csv("log.csv", index=False, sep=";")
    recolab.compare("log.csv", ["ease"], "ranking", tune=2)
    again, states = drawn("report")
    assert again == parents
    assert {name.split()[0] for name, state in states.items() if state == "Cached"} == {
        "split",
        "trial",
        "train",
        "evaluate",
    }
    recolab.compare("log.csv", ["popular"], "ranking")
    assert drawn("report")[1]["validate"] == "Cached"

    before = artifacts()["links"]
    with locally():
        move_links(Ports(), Ports(prefect=5000, mlflow=5001))
    assert artifacts()["links"] == before.replace(":5000/", ":5001/").replace(":4200/", ":5000/")
    assert artifacts()["links"] != before


def test_a_failed_validation_is_that_task_failing_with_its_page(cli, log):
    log.assign(rating=["five", *log["rating"][1:]]).to_csv("bad.csv", index=False)
    temporary_server.provide()  # with none up, the data is refused before any flow
    assert cli("run", "bad.csv")[0] == 2
    assert drawn("validate")[1] == {"download": "Completed", "validate": "Failed"}
    (page,) = Path(".prefect/pages").glob("*/data_docs.html")
    assert f"/recolab/{page.parent.name}/data_docs.html" in artifacts()["data-docs"]


def test_a_retraining_is_one_graph(cli, log):
    (log := undated(log))[:-250].to_csv("log.csv", index=False)
    recolab.compare("log.csv", ["popular"], "ranking")
    assert cli("promote")[0] == 0
    log.to_csv("log.csv", index=False)
    assert cli("retrain", "--models=ease", "--limit=max_new_users=1")[0] == 0
    check, holder = "validate against the last version", "train ranking/popular refitted"
    assert drawn("register")[0] == {
        "download": set(),
        "validate": {"download"},
        "split ranking": {"validate"},
        check: {"split ranking"},
        holder: {"split ranking", check},
        "train ranking/ease": {"split ranking", check},
        "judge": {holder, "train ranking/ease"},
        "refit ranking/ease": {"validate", "judge"},
        "register": {"judge", "refit ranking/ease"},
    }


def test_a_simulation_is_one_graph():
    recolab.simulate(policies=["ucb"], rounds=2, users=20, seeds=2)
    assert drawn("report")[0] == {
        "download": set(),
        "simulate greedy": {"download"},
        "simulate ucb": {"download"},
        "track greedy": {"simulate greedy"},
        "track ucb": {"simulate ucb"},
        "report": {"track greedy", "track ucb"},
    }
