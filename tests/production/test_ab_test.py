"""The live check: the split of users, the slate log, and `recolab monitor`."""

import gzip
import json
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import recolab
from commands import client_of, started, until
from planted import planted_catalogue
from recolab.data.rules import Rules
from recolab.exploration.slate_log import SlateLog, entries, files_of
from recolab.flows.local import locally
from recolab.flows.monitor import monitor
from recolab.monitoring.sequential import is_mismatch
from recolab.monitoring.standing import Standing
from recolab.monitoring.traffic import Traffic
from recolab.serving.service import Trial
from recolab.tracking import location

LOG = Path("slates.jsonl")
ITEMS = [{"item": item, "propensity": 1.0} for item in range(3)]


@pytest.fixture(scope="module")
def models(log, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("arms"), recolab.read(log, items=planted_catalogue(log))
    for name in ("popular", "ease"):
        recolab.fit(name, data, "ranking").save(folder / name)
    return str(folder / "popular"), str(folder / "ease")


def under_test(control, challenger, share=0.5, **options):
    trial = Trial(str(challenger), share, "may")
    return client_of(control, trial=trial, log=SlateLog(LOG, 200_000), **options)


def test_the_split_is_stable_fair_and_new_for_each_test():
    users = range(20_000)

    def challengers(share, name):
        trial = Trial("", share, name)
        return {user for user in users if trial.arm_of(user) == "challenger"}

    tenth, half = challengers(0.1, "may"), challengers(0.5, "may")
    assert len(tenth) == pytest.approx(2000, abs=130)
    assert tenth < half
    assert len(tenth & challengers(0.5, "june")) == pytest.approx(len(tenth) / 2, abs=70)
    trial = Trial("", 0.1, "may")
    assert {trial.arm_of(spelled(user)) for user in tenth for spelled in (str, float)} == {
        "challenger"
    }
    script = "from recolab.serving.service import Trial; t = Trial('', 0.1, 'may')\n"
    script += "print(*(n for n in range(20_000) if t.arm_of(n) == 'challenger'))"
    assert set(map(int, subprocess.check_output([sys.executable, "-c", script]).split())) == tenth


def test_a_planted_winner_is_found_from_served_slates_and_their_feedback(cli, models):
    client, rng, clicks = under_test(*models), np.random.default_rng(0), []
    for user in range(500):
        reply = client.post("/recommend", json={"user": user, "history": [101], "k": 3}).json()
        assert reply["model"] == models[reply["arm"] == "challenger"]
        if rng.random() < {"control": 0.15, "challenger": 0.5}[reply["arm"]]:
            click = {"slate": reply["slate"], "item": str(reply["items"][1]["item"])}
            for more in ({}, {"value": 5}, {"value": 20}, {}):  # these count once, with 20
                assert client.post("/feedback", json=click | more).status_code == 200
            clicks.append(reply["arm"])
    client.post("/feedback", json=click | {"item": "not shown"})
    assert client.post("/recommend", json={"history": []}).json()["arm"] is None
    assert client.post("/feedback", json=click | {"slate": "7"}).json()["field"] == "slate"
    assert len(files_of(LOG)) > 2

    status, said, _ = cli("monitor", LOG, "--out", "live", "--track")
    arms = pd.read_csv("live/arms.csv", index_col="arm")
    assert (status, arms["users"].sum()) == (0, 500)
    counts = pd.Series(clicks).value_counts()[arms.index]
    assert list(arms["click_rate"]) == pytest.approx(list(counts / arms["users"]))
    assert list(arms["value"]) == list(20 * counts)
    for text in (said, Path("live/report.html").read_text()):
        assert "The challenger is ahead in click rate and value per user." in text
        assert "1 click(s) match no logged slate" in text

    with locally():
        monitor(out=Path("live"))  # the log is the same, so this adds no run
        client.post("/recommend", json={"user": 500})
        monitor(out=Path("live"))
    store = mlflow.MlflowClient(location.tracking_uri())
    runs = store.search_runs([store.get_experiment_by_name("live tests").experiment_id])
    assert (len(runs), list(Path().glob("live.earlier*"))) == (2, [])
    assert runs[-1].data.metrics["challenger_click_rate"] == arms["click_rate"]["challenger"]
    assert "report.html" in [file.path for file in store.list_artifacts(runs[0].info.run_id)]

    estimated = recolab.estimate(LOG, "uniform")
    assert (estimated.rows, estimated.clicks) == (500 * 3 + 20, len(clicks))


@pytest.mark.parametrize("arm", ["control", "challenger"])
def test_a_table_of_lists_can_be_either_arm(models, arm):
    users = [f"u{number}" for number in range(30)]
    rows = [(u, item, rank) for u in users for rank, item in ((2, 104), (1, 107), (3, 100), (4, 9))]
    pd.DataFrame(rows, columns=["Customer", "SKU", "Position"]).to_csv("theirs.csv", index=False)
    pair = ("theirs.csv", models[1]) if arm == "control" else (models[1], "theirs.csv")
    client = under_test(*pair)

    def asked(users, **body):
        replies = (client.post("/recommend", json={"user": u} | body).json() for u in users)
        return next(reply for reply in replies if reply["arm"] == arm)

    reply = asked(users, k=5, explain=True)
    assert (reply["model"], reply["fallback"]) == ("theirs.csv", False)
    assert [entry["item"] for entry in reply["items"]][:4] == [107, 104, 100, 9]
    assert [entry["fallback"] for entry in reply["items"]] == [False] * 4 + [True]
    assert asked(range(30))["fallback"]
    client = under_test(*pair, rules=Rules.of("in_stock=1"))
    assert [entry["item"] for entry in asked(users, k=5)["items"] if entry["score"]] == [107, 104]
    pairs = {"pairs": [{"user": "u1", "item": 101}]}
    assert client.post("/predict", json=pairs).json()["model"] == models[1]


def test_a_log_needs_no_test_and_no_exploring(cli, models):
    client = client_of(models[1], log=SlateLog(LOG))
    reply = client.post("/recommend", json={"user": "u1", "max_per": {"brand": 1}}).json()
    assert [entry["propensity"] for entry in reply["items"]] == [1] * 5
    status, said, _ = cli("monitor")
    assert (status, "no A/B test" in said) == (0, True)
    exploring = client_of(models[1], policy="softmax", log=SlateLog(LOG))
    refused = exploring.post("/recommend", json={"user": "u1", "max_per": {"brand": 1}})
    assert refused.json()["field"] == "max_per"
    silent = client_of(models[1]).post("/feedback", json={"slate": reply["slate"], "item": 1})
    assert "--log" in silent.json()["error"]


def test_a_tests_name_stays_text_on_the_page(cli, models):
    trial = Trial(models[1], 0.5, "<script>alert(1)</script>")
    client_of(models[0], trial=trial, log=SlateLog(LOG)).post("/recommend", json={"user": 1})
    assert cli("monitor")[0] == 0
    assert "<script>" not in Path("runs/monitor-slates/report.html").read_text()


def logged():
    return [lines[0]["slate"] for lines in entries(LOG)]


def test_a_slate_that_is_cut_at_any_byte_is_neither_read_nor_kept():
    first = (log := SlateLog(LOG)).add_slate(1, ITEMS, {})
    whole = LOG.read_bytes()
    log.add_slate(2, ITEMS, {})
    for start, both in ((0, whole), (len(whole), LOG.read_bytes())):
        for end in range(start, len(both) - 1, 7):
            LOG.write_bytes(both[:end])
            assert logged() == [first][: bool(start)]
            last = SlateLog(LOG).add_slate(3, ITEMS, {})
            slates = [json.loads(line)["slate"] for line in LOG.read_text().splitlines()]
            assert slates == [first] * 3 * bool(start) + [last] * 3


WRITER = """
from pathlib import Path
from recolab.exploration.slate_log import SlateLog
log = SlateLog(Path("slates.jsonl"), 20_000)
while True:
    print(log.add_slate(1, [{"item": n, "propensity": 1} for n in range(10)], {}), flush=True)
"""


def test_no_slate_is_lost_or_doubled_by_rotations_kills_or_reading_meanwhile():
    confirmed, rng = set(), random.Random(0)
    for _ in range(3):
        with ExitStack() as stack:
            writers = [stack.enter_context(started(sys.executable, "-c", WRITER)) for _ in "ab"]
            for writer in writers:
                until(writer.output)
            for writer in writers:
                before = set(writer.output().split("\n")[:-1])
                assert before <= set(logged())
                time.sleep(rng.random() / 20)
                writer.kill()
                writer.wait()
                confirmed |= set(writer.output().split("\n")[:-1])
    confirmed.add(SlateLog(LOG).add_slate(1, ITEMS, {}))
    lines = pd.concat(pd.read_json(file, lines=True) for file in files_of(LOG))
    assert confirmed <= set(lines["slate"])
    assert (lines.groupby("slate")["length"].transform("size") == lines["length"]).all()
    assert len(files_of(LOG)) > 3
    oldest, every = files_of(LOG)[0], logged()
    Path(f"{oldest}.gz").write_bytes(gzip.compress(oldest.read_bytes()))
    oldest.unlink()
    assert logged() == every == list(lines["slate"].unique())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "There is no slate log"),
        ("", "has no slate"),
        ("user,item\n1,2\n", "has no slate"),
        ("WHOLE{}\nWHOLE", "line 4 is not a slate"),
        ('{"slate": "s", "time": 1, "item": 1, "recolab_format": 3}\n', "Upgrade recolab"),
    ],
)
def test_monitor_names_a_bad_log(cli, text, message):
    SlateLog(whole := Path("whole.jsonl")).add_slate(1, ITEMS, {})
    if text is not None:
        LOG.write_text(text.replace("WHOLE", whole.read_text()))
    status, _, error = cli("monitor", LOG)
    assert (status, message in error) == (2, True)


def a_month(seed, lift=1.0, share=0.5, n_users=2000, n_days=30):
    """Simulate users who differ widely in how often they visit, click and spend."""
    rng = np.random.default_rng(seed)
    users = np.arange(n_users).repeat(rng.poisson(rng.lognormal(0.5, 1, n_users)))
    is_challenger = (rng.random(n_users) < share)[users]
    chances = rng.beta(1, 8, n_users)[users] * np.where(is_challenger, lift, 1)
    clicks = rng.random(len(users)) < chances
    days = pd.to_timedelta(n_days * rng.random(len(users)), "D")
    slates = pd.DataFrame(
        {
            "user": users.astype(str),
            "time": pd.Timestamp("2026-05-01", tz="UTC") + days,
            "arm": np.where(is_challenger, "challenger", "control"),
            "clicks": clicks.astype(int),
            "value": clicks * rng.lognormal(2, 1.2, len(users)),
        }
    ).assign(model="m", fallback=0.0, milliseconds=1.0)
    return Standing(Traffic(slates.sort_values("time"), "may", share, []))


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_equal_arms_that_are_checked_daily_are_rarely_called_different(share):
    histories = [a_month(seed, share=share).history for seed in range(100)]
    assert {len(history) for history in histories} == {2 * 30}
    assert sum(own["outcome"].isin(["control", "challenger"]).any() for own in histories) <= 5


@pytest.mark.parametrize(("lift", "winner"), [(1.6, "challenger"), (0.5, "control")])
def test_a_planted_winner_is_found_and_its_interval_covers_the_truth(lift, winner):
    leads = [a_month(seed, lift).leads["click_rate"] for seed in range(20)]
    assert sum(own.outcome == winner for own in leads) >= 18
    assert all(own.low < (lift - 1) / 9 < own.high for own in leads)


def test_the_days_that_are_needed_would_end_the_test():
    standing = a_month(1, lift=1.15, n_days=7)
    lead, days = standing.leads["click_rate"], standing.days_needed("click_rate")
    assert f"about {days} more days are needed" in standing.findings[0]
    widths = [lead.half_width(1 + more / standing.days) for more in (days - 1, days)]
    assert widths[0] > abs(lead.lead) > widths[1]


def test_an_arm_that_loses_users_voids_the_test():
    traffic = a_month(0, lift=2).traffic
    slates = traffic.slates.query("arm == 'control' or user < '3'")
    standing = Standing(Traffic(slates, "may", 0.5, []))
    assert standing.headline == "Do not trust this test."
    assert "sample ratio mismatch" in standing.findings[0]
    daily = np.random.default_rng(0).binomial(100, 0.1, (300, 30)).cumsum(axis=1)
    alarms = [any(is_mismatch(100 * d - n, n, 0.1) for d, n in enumerate(own, 1)) for own in daily]
    assert sum(alarms) <= 1
