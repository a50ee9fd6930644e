import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from recolab.exploration.policies.registry import POLICIES
from recolab.exploration.simulator.environments import complete_ratings, raters
from recolab.tracking.store import Store

SMALL = ("--rounds", 4, "--users", 60, "--seeds", 2)


def test_a_simulation_leaves_a_report_runs_and_a_log_and_is_reused(cli):
    status, said, progress = cli("simulate", *SMALL, "--set", "epsilon-greedy.epsilon=0.5")
    out = Path("runs/simulate-demo")
    assert (status, "cached" in progress) == (0, False)
    assert f"Report  {out / 'report.html'}" in said
    rounds, summary = pd.read_csv(out / "rounds.csv"), pd.read_csv(out / "summary.csv")
    assert (set(summary["policy"]), len(rounds)) == (set(POLICIES), 8 * 2 * 4)
    assert (rounds[rounds["round"] == 1].groupby("seed")["reward"].nunique() == 1).all()
    page = (out / "report.html").read_text()
    assert (page.count("data:image/svg+xml"), "<strong>simulated</strong>" in page) == (6, True)

    client, row = Store().client, summary.set_index("policy").loc["ucb"]
    assert client.get_run(row["run_id"]).data.metrics["reward"] == pytest.approx(row["reward"])
    curve = [point.value for point in client.get_metric_history(row["run_id"], "round_regret")]
    own = rounds[rounds["policy"] == "ucb"].groupby("round")["regret"].mean()
    assert curve == pytest.approx(list(own))

    facts = json.loads((out / "simulation.json").read_text())
    dr = recolab.estimate(out / "log.csv", "uniform").estimates.iloc[-1]
    assert dr["low"] < facts["uniform_click_rate"] < dr["high"]

    status, _, progress = cli(*shlex.split(facts["command"])[1:])
    assert (status, progress.count("(cached)")) == (0, 8)
    pd.testing.assert_frame_equal(pd.read_csv(out / "summary.csv"), summary)


@pytest.fixture
def ratings():
    rng = np.random.default_rng(0)
    pairs = pd.MultiIndex.from_product([range(50), [f"=joke {n}" for n in range(12)]])
    return pairs.to_frame(False, ["user", "item"]).assign(rating=rng.integers(-10, 11, 600))[1:]


def test_complete_ratings_are_a_world(ratings):
    table = complete_ratings(recolab.read(ratings))
    assert table.shape == (49, 12)
    assert table.loc[1, "=joke 0"] == (ratings["rating"][12] + 10) / 20
    env = raters(table, 200, np.random.default_rng(0))
    assert env.appeal == pytest.approx(table.loc[env.user_ids].to_numpy())
    ratings.to_csv("<b>.csv", index=False)
    result = recolab.simulate("<b>.csv", policies="epsilon-greedy", model="ease", rounds=3, seeds=2)
    assert set(result.summary["policy"]) == {"greedy", "epsilon-greedy"}
    assert "<b>" not in result.report.read_text()
    assert pd.read_csv(result.out / "log.csv")["item"].str.startswith("'=joke").all()
    assert str(result.out / "log.csv") in repr(result)
    framed = recolab.simulate(ratings, policies="greedy", model="ease", rounds=3, seeds=2)
    assert framed.summary["reward"][0] == result.summary.set_index("policy")["reward"]["greedy"]


def test_jester_has_its_complete_raters(mirror):
    assert complete_ratings(recolab.read("jester")).shape == (14_116, 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policies", "ucb,tompson"], "Did you mean 'thompson'"),
        (["--model", "caser"], "an order of events"),
        (["--set", "softmax.temp=1"], "no setting 'temp'"),
        (["--set", "ials.epochs=1"], "ials, which is not in this simulation"),
        (["--set", "ucb.pool=5"], "no model here"),
        (["--model", "mf", "--set", "mf.propensity_weights=true"], "pooled clicks"),
        (["--seeds", 1], "seeds is 1"),
        (["--out", "."], "has its own report.html"),
        (["gone.csv"], "is missing"),
        (["few.csv"], "20 users who rated every item"),
    ],
)
def test_a_mistake_is_named(cli, ratings, options, message):
    Path("report.html").write_text("mine")
    ratings[:100].to_csv("few.csv", index=False)
    status, _, error = cli("simulate", *options)
    assert status == 2
    assert message in error
    assert Path("report.html").read_text() == "mine"
