"""The backtest's scenarios, end to end. `by_hand` uses nothing of recolab's but its saved files."""

import json
from collections import Counter, defaultdict
from math import log2
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import planted_funnel, planted_shop, planted_visits
from recolab.pipeline.config import Experiment
from recolab.pipeline.inspection import inspected

K, CUTOFF, END = 4, pd.Timestamp("2024-03-25"), pd.Timestamp("2024-04-04")
SHOP = planted_shop()
WINDOWS = {"cutoff": "2024-03-25", "horizon": "10d"}


def requests_by_hand(scenario, out):
    """Return each request's key, owner, the items that it had, and the spend on each target."""
    had, orders = defaultdict(set), defaultdict(list)
    for row in SHOP.sort_values("time").itertuples():
        if row.time < CUTOFF:
            had[row.user].add(row.item)
        elif row.time < END:
            orders[row.order_id].append(row)
    spends = {key: {r.item: r.quantity * r.price for r in rows} for key, rows in orders.items()}
    if scenario in ("for-you", "related"):
        wanted = defaultdict(Counter)
        for key, spend in spends.items():
            for owner in spend if scenario == "related" else [orders[key][0].user]:
                wanted[owner].update({item: s for item, s in spend.items() if item != owner})
        return [(owner, owner, had[owner], spend) for owner, spend in wanted.items()]
    carts = {}
    if scenario == "cart":
        lines = pd.read_parquet(out / "ranking/split/carts.parquet").groupby("request")["item"]
        asked = pd.read_parquet(out / "ranking/popular/predictions.parquet").groupby("request")
        carts = {asked["basket"].first()[request]: set(items) for request, items in lines}
        assert all(cart < set(spends[key]) for key, cart in carts.items())
        assert all(len(carts[key]) == len(spend) // 2 for key, spend in spends.items())
    requests = []
    for key, spend in spends.items():
        user = orders[key][0].user
        rest = {item: s for item, s in spend.items() if item not in carts.get(key, ())}
        if had[user] or scenario == "cart":
            requests.append((key, user, set(had[user]), rest))
        had[user] |= set(spend)
    return requests


def by_hand(requests, lists):
    figures, spent = defaultdict(list), Counter()
    for key, owner, _, wanted in (request for request in requests if request[3]):
        ranks = [rank for rank, item in enumerate(lists[key], start=1) if item in wanted]
        ideal = sum(1 / log2(rank + 1) for rank in range(1, min(K, len(wanted)) + 1))
        figures["ndcg"].append(sum(1 / log2(rank + 1) for rank in ranks) / ideal)
        figures["recall"].append(len(ranks) / len(wanted))
        figures["precision"].append(len(ranks) / K)
        figures["hit_rate"].append(bool(ranks))
        figures["mrr"].append(1 / ranks[0] if ranks else 0)
        figures["map"].append(sum(n / r for n, r in enumerate(ranks, start=1)) / len(wanted))
        spent[owner] += sum(wanted.get(item, 0) for item in lists[key])
    return {name: mean(values) for name, values in (figures | {"revenue": spent.values()}).items()}


def saved_lists(path, scenario):
    table = pd.read_parquet(path).sort_values("rank")
    key = {"for-you": "user", "related": "item"}.get(scenario, "basket")
    return table.groupby(key)["similar" if scenario == "related" else "item"].agg(list).to_dict()


@pytest.mark.filterwarnings("ignore:Left out 1 item")  # the bestseller that came after training
@pytest.mark.parametrize("scenario", ["for-you", "next-item", "cart", "related"])
def test_every_figure_follows_from_the_saved_lists(scenario):
    options = WINDOWS | {"scenario": scenario, "value_col": "price", "k": K, "windows": 1}
    result = recolab.compare(SHOP, ["ease"], **options)
    requests, past = requests_by_hand(scenario, result.out), SHOP[SHOP["time"] < CUTOFF]
    buyers = past.groupby("item")["user"].nunique()

    def only(are_repeats):
        return [
            (key, owner, had, {i: s for i, s in wanted.items() if (i in had) == are_repeats})
            for key, owner, had, wanted in requests
        ]

    for row in result.leaderboard.to_dict("records"):
        folder = result.out / "ranking" / row["model"]
        lists = saved_lists(folder / "predictions.parquet", scenario)
        assert set(lists) == {request[0] for request in requests}
        listed = [item for items in lists.values() for item in items]
        expected = by_hand(requests, lists) | {
            "coverage": len(set(listed)) / len(buyers),
            "novelty": mean(-log2(buyers[item] / past["user"].nunique()) for item in listed),
        }
        if scenario != "related":
            new_alone = saved_lists(folder / "discovery.parquet", scenario)
            assert not any(had & set(new_alone.get(key, ())) for key, _, had, _ in requests)
            for kind, own in {
                "new": by_hand(only(False), lists),
                "repeat": by_hand(only(True), lists),
                "discovery": by_hand(only(False), new_alone),
            }.items():
                expected |= {f"{kind}_{name}": own[name] for name in ("ndcg", "recall")}
        assert {name: row[f"{name}_at_{K}"] for name in expected} == pytest.approx(expected)

    # The saved model gives the lists that were judged.
    model = recolab.load(result.out / "ranking/ease/model")
    lists = saved_lists(result.out / "ranking/ease/predictions.parquet", scenario)
    assert model.scenario == scenario
    for key, owner, _, wanted in requests[-5:]:
        if scenario == "related":
            served = model.similar([key], K)["similar"]
        elif scenario == "for-you":
            served = model.recommend([key], K)["item"]
        else:
            own = SHOP.query("user == @owner and time >= @CUTOFF and order_id <= @key")
            own = own[(own["order_id"] < key) | ~own["item"].isin(list(wanted))]
            asking = {"history": own} if len(own) else {"users": [owner]}
            served = model.recommend(k=K, **asking)["item"]
            assert not set(served) & set(own["item"][own["order_id"] == key])
        assert list(served) == lists[key]


def steps_of(rows, models, **options):
    """Run a comparison's steps, without the flow around them."""
    rows.to_csv("log.csv", index=False)
    config = {"dataset": "log.csv", "models": models, **options}
    plan, _ = inspected(Experiment.check(config, "the test"))
    for step in plan.splits(*plan.tasks):
        step.run_unless_done()
    for entry in plan.entries:
        for step in (*plan.trainings(entry), *plan.evaluations(entry)):
            step.run_unless_done()
    return plan


def facts_of(plan, task="ranking"):
    return json.loads((plan.split(task).folder / "split.json").read_text())


def scores_of(plan, metric="ndcg_at_10"):
    files = {e.model: plan.evaluations(e)[-1].folder / "metrics.json" for e in plan.entries}
    return {model: json.loads(file.read_text())[metric] for model, file in files.items()}


def test_rows_after_the_cutoff_change_no_model_and_no_choice():
    shop = SHOP.assign(title=SHOP["item"].str.upper())
    past, future = shop[shop["time"] < CUTOFF], shop[shop["time"] >= CUTOFF]
    other = future.assign(item="new" + future["item"], user=future["user"] // 2, title="New")
    returns = past[::3].assign(
        time=END, quantity=-past["quantity"], order_id=past["order_id"] + 500
    )

    def learned(rows):
        trees = {"n_trees": 10, "n_leaves": 8, "learning_rate": 0.3}  # which leaves none to tune
        settings = {"blend": {"members": members}, "ranker": trees}
        plan = steps_of(
            rows, ["ials", "blend", "ranker"], cutoff="2024-03-25", tune=2, settings=settings
        )
        found = {"split": {key: facts_of(plan)[key] for key in decisions}}
        for entry in plan.entries:
            folder = plan.train(entry).folder
            found[entry] = json.loads((folder / "training.json").read_text()) | {"fit_seconds": 0}
            for file in (folder / "model").iterdir():
                arrays = np.load(file) if file.suffix == ".npz" else {"": file.read_text()}
                found[entry][file.name] = {n: np.asarray(a).tobytes() for n, a in arrays.items()}
        return found, scores_of(plan)

    members, decisions = ["ease", "repeat"], ("allow_seen", "scenario", "fallback_half_life")
    (before, scores), (after, other_scores) = map(
        learned, (shop, pd.concat([past, other, returns]))
    )
    for name, own in before.items():
        assert [part for part in own if own[part] != after[name][part]] == [], name
    assert scores != other_scores


def test_a_shop_is_backtested_with_its_repeats_and_recent_baselines():
    plan = steps_of(SHOP, ["ease"])
    facts, scores = facts_of(plan), scores_of(plan)
    assert (facts["name"], facts["scenario"], facts["allow_seen"]) == ("time", "for-you", True)
    assert scores["repeat"] > scores["trending"] > scores["popular"]
    *validation, test = facts["backtest"]["timeline"]
    assert [w["end"] for w in validation] == [w["start"] for w in (*validation[1:], test)]
    training = json.loads((plan.train(plan.entries[-1]).folder / "training.json").read_text())
    assert len(training["windows"]) == len(validation) > 1
    assert training["validation"]["ndcg_at_10"] == pytest.approx(mean(training["windows"]))

    discovery = steps_of(SHOP, ["ease"], allow_seen=False)
    assert list(scores_of(discovery)) == ["popular", "trending", "ease"]


def test_a_window_that_outlasts_the_log_is_said_to_end_with_it():
    facts = facts_of(steps_of(SHOP, ["popular"], cutoff="2024-04-05", horizon="14d"))
    assert facts["backtest"]["timeline"][-1]["end"] == "2024-04-10T00:00:00"


def test_anonymous_sessions_are_asked_for_their_next_item():
    visits = planted_visits()
    for rows, options, split in (
        (visits, {}, "time"),
        (visits.drop(columns="time"), {"data": {"order": "file"}}, "new-users"),
    ):
        plan = steps_of(rows, ["item-knn"], k=3, **options)
        facts, scores = facts_of(plan), scores_of(plan, "hit_rate_at_3")
        assert (facts["name"], facts["scenario"]) == (split, "next-item")
        assert facts["requests"] == facts["rows"]["test"] - len(
            pd.read_parquet(plan.split("ranking").folder / "test.parquet").groupby("user")
        )
        assert scores["item-knn"] > 0.8 > 0.3 > scores["popular"]


def test_views_are_learned_from_and_only_purchases_are_scored_or_seen():
    plan = steps_of(funnel := planted_funnel(), ["ease"], k=5)
    assert not facts_of(plan)["allow_seen"]
    assert scores_of(plan, "recall_at_5")["repeat"] > 0.95
    model = recolab.load(
        plan.train(next(e for e in plan.entries if e.model == "repeat")).folder / "model"
    )
    own = funnel[(funnel["user"] == 0) & (funnel["time"] < facts_of(plan)["backtest"]["cutoff"])]
    bought = set(own["item"][own["event"] == "purchase"])
    assert set(model.recommend([0], 200)["item"]) == set(funnel["item"]) - bought
    history = pd.DataFrame({"item": [1, 2, 3], "event": ["View", "purchase", "complaint"]})
    with pytest.warns(recolab.FallbackWarning, match="1 event"):
        listed = list(model.recommend(history=history, k=200)["item"])
    assert listed[0] == 1
    assert 2 not in listed


def test_a_function_is_never_shown_the_answer_to_the_request_that_it_is_asked():
    Path("mine.py").write_text(
        "def following(train, users, k, history):\n"
        "    last = history.drop_duplicates('user', keep='last')\n"
        "    return last.assign(item=(last['item'] + 1) % 40, rank=1)\n"
        "def echo(train, users, k, history):\n"
        "    return history.drop_duplicates(['user', 'item']).assign(score=1)\n"
    )
    plan = steps_of(planted_visits(), ["mine.py:following", "mine.py:echo"], allow_seen=True)
    scores = scores_of(plan)
    assert (scores["following"], scores["echo"]) == (1, 0)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (SHOP.assign(time="2024-01-01"), {}, "too short for a backtest.*--split random"),
        (SHOP[SHOP["user"] < 3], {}, "too thin for a backtest.*--split last-basket"),
        (SHOP, {"windows": 12, "horizon": "10d"}, "too short.*only 8 of 12 validation windows"),
        (SHOP, {"cutoff": "2031-01-01"}, "is outside log.csv, which runs from 2024-01-01"),
        (SHOP, {"cutoff": "tomorrow"}, "Write it as 2024-05-31"),
        (SHOP, {"horizon": "7d", "split": "last"}, "need --split time"),
        (SHOP.drop(columns="time"), {"horizon": "7d"}, "needs times"),
        (SHOP, {"scenario": "cart", "split": "last"}, "leaves part of its answers in training"),
        (SHOP.drop_duplicates("order_id"), {"scenario": "cart"}, "two or more different items"),
        (SHOP, {"metric": "revenue"}, "--value-col"),
    ],
)
def test_what_cannot_be_backtested_is_refused_with_its_cure(rows, options, message):
    with pytest.raises(recolab.InputError, match=message):
        steps_of(rows, ["popular"], **options)
