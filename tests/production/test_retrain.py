import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import planted_orders, planted_showings, planted_tables
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import deciding_metric
from recolab.pipeline.split_options import SplitOptions
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.split import Parts
from recolab.production.challenge import pick_winner
from recolab.production.promotion import promote
from recolab.production.unseen import split_unseen
from recolab.tracking.registry import Registry

CHAMPION = "models:/shop@champion"


@pytest.fixture
def retrain(cli, project):
    def run(rows, *arguments, status=0):
        rows.to_csv("log.csv", index=False)
        ended, _, err = cli("retrain", *arguments)
        assert ended == status, err
        return err

    return run


def champion_number(name="shop"):
    return Registry().champion(name).number


def test_a_customer_who_came_today_has_a_personal_list_tomorrow(retrain, days):
    assert recolab.load(CHAMPION).recommend(["u125"])["fallback"].all()
    assert "has not changed" in retrain(days[0])
    said = retrain(days[1], "--models", "ease")
    assert "has not seen 220 of the rows" in said
    champion, n_positives = recolab.load(CHAMPION), (days[1]["rating"] >= 3).sum()
    assert (champion_number(), champion.name, len(champion.model.data)) == (2, "ease", n_positives)
    assert not champion.recommend(["u125"])["fallback"].any()
    assert "has not changed" in retrain(days[1])
    assert not list(Path(".recolab").glob("retrain-*"))


def test_so_does_one_who_came_alone(retrain, days):
    said = retrain(pd.concat([days[0], days[1][days[1]["user"] == "u125"]]))
    assert "too few to test on" in said
    assert not recolab.load(CHAMPION).recommend(["u125"])["fallback"].any()


def accepting(refusal):
    return re.search(r"pass (--limit) (\S+)", refusal).groups()


def test_small_untested_steps_add_up_until_the_user_accepts_them(retrain, days):
    def with_new_users(count):
        new_users = days[1]["user"].isin([f"u{120 + number}" for number in range(count)])
        return pd.concat([days[0], days[1][new_users]])

    assert "is version 2" in retrain(with_new_users(4))
    refusal = retrain(with_new_users(8), status=2)
    assert accepting(refusal) == ("--limit", "max_untested=0.07")
    assert "is version 3" in retrain(with_new_users(8), *accepting(refusal))
    assert "is version 4" in retrain(with_new_users(9))


def test_a_rolling_window_can_be_accepted_for_good(retrain, days):
    step = days[1].groupby("user").cumcount()
    without_one, without_two = days[1][step != 5], days[1][~step.isin([5, 6])]  # of the positives
    refusal = retrain(without_one, status=2)
    assert accepting(refusal) == ("--limit", "max_lost=0.12")
    retrain(without_one, "--models", "ease", *accepting(refusal), "--save-limits")
    limits = "max_new_items=0.9,min_volume=0.8"
    assert "is version 3" in retrain(without_two, "--limit", limits)


def test_a_flood_of_low_ratings_is_a_shift_though_none_is_a_positive(retrain, days):
    flood = days[1].assign(rating=days[1]["rating"].where(days[1].index.isin(days[0].index), 1))
    assert "max_new_rating_shift" in retrain(flood, status=2)


def test_a_refusal_tells_how_to_go_on_from_a_champion_in_format_1(cli, retrain, days):
    recolab.compare("log.csv", ["ease"], "ranking", positive="all")
    assert cli("promote", "--name", "shop", "--model", "ease")[0] == 0
    models = Registry()
    recipe = json.loads((version := models.champion("shop")).recipe)
    recipe["config"]["data"]["positive"] = None
    models.set_recipe(version, json.dumps(recipe | {"format": 1}))
    said = retrain(days[1].drop(columns="rating"), status=2)
    assert "`recolab promote --name shop`" in said
    assert "is version 3" in retrain(days[1].assign(quantity=2), "--models", "ease")
    assert json.loads(models.champion("shop").recipe)["config"]["data"]["positive"] == "all"


def test_another_model_takes_over_with_a_clear_win(cli, retrain, days):
    cli("promote", "--model", "popular", "--name", "shop")
    assert "clearly beats the champion" in retrain(days[1], "--models", "ease")
    assert recolab.load(CHAMPION).name == "ease"


def test_other_settings_that_are_only_as_good_do_not(retrain, days):
    chosen_again = {"half_life": None}
    settings = recolab.load(CHAMPION).settings | chosen_again
    said = retrain(days[1], "--models", "ease", "--set", "ease.regularization=30")
    assert "ease with other settings" in said
    assert (champion_number(), recolab.load(CHAMPION).settings | chosen_again) == (2, settings)


def test_a_challenger_that_fails_does_not_keep_the_champion_stale(retrain, days):
    assert "mf failed" in retrain(days[1], "--set", "mf.learning_rate=1000")
    assert champion_number() == 2


def test_a_rollback_holds_while_its_rows_are_there(cli, retrain, days):
    retrain(days[1], "--models", "ease")
    cli("promote", "--rollback")
    assert "was rolled back" in retrain(days[1])
    next_day = pd.concat([days[1], days[1][:1].assign(user="new", time=1_700_000_000)])
    refusal = retrain(next_day, status=2)
    assert (champion_number(), accepting(refusal)) == (1, ("--limit", "max_withdrawn=1"))
    assert "is version 3" in retrain(next_day, "--models", "ease", *accepting(refusal))


def test_a_new_promotion_ends_the_hold_of_a_rollback(cli, project):
    cli("promote", "--model", "popular", "--name", "shop")
    cli("promote", "--rollback")
    assert Registry().versions("shop")[2].withdrawn
    cli("promote", "--model", "ease", "--name", "shop")
    assert not Registry().versions("shop")[2].withdrawn


def shuffled(rows, column, among):
    values = rows[column].to_numpy(copy=True)
    values[among] = np.random.default_rng(0).permutation(values[among])
    return rows.assign(**{column: values})


def with_noise(rows, old):
    later = rows.assign(time=rows["time"] + 10**6)
    return pd.concat([rows, shuffled(later, "item", slice(None))])


def with_bots(rows, n_people):
    """Five bots make 300 rows, and some people one row each."""
    bots = pd.DataFrame({"user": np.arange(300) % 5, "item": 100 + np.arange(300) // 5})
    people = pd.DataFrame({"user": 5 + np.arange(n_people), "item": 100})
    new = pd.concat([bots, people]).astype({"user": str})
    return pd.concat([rows, new.assign(rating=4, time=1_700_000_000 + np.arange(len(new)))])


SPOILED = {
    "max_untested": lambda rows, old: with_bots(rows[old], 0),
    "too few users to test on": lambda rows, old: with_bots(rows[old], 30),
    "min_volume": lambda rows, old: rows[: len(rows) // 2],
    "max_new_users": lambda rows, old: rows.assign(user="id-" + rows["user"]),
    "max_new_items": lambda rows, old: rows.assign(item=rows["item"] + 1000),
    "max_rating_shift": lambda rows, old: rows.assign(rating=2 * rows["rating"]),
    "max_new_rating_shift": lambda rows, old: rows.assign(rating=rows["rating"].where(old, 1)),
    "max_rewritten": lambda rows, old: shuffled(rows, "rating", old),
    "max_lost": lambda rows, old: rows[60:],
    "max_copies": lambda rows, old: pd.concat([rows, rows[old]]).assign(event=range(3630)),
    "max_decline": with_noise,
    "it lacks rating": lambda rows, old: rows.rename(columns={"rating": "zzz"}),
    "it lacks time": lambda rows, old: rows.drop(columns="time"),
    "it has label": lambda rows, old: rows.assign(clicked=rows.index % 2),
    "keeps the data options": lambda rows, old: rows.rename(columns={"user": "zzz"}),
    "failed validation": lambda rows, old: rows.assign(rating=rows["rating"].where(old, "n/k")),
}


@pytest.mark.parametrize("cause", SPOILED)
def test_bad_data_never_replaces_a_champion(retrain, days, cause):
    old = days[1].index.isin(days[0].index)
    said = retrain(SPOILED[cause](days[1], old), status=2)
    assert cause in said
    assert "shop version 1 stays the champion" in said
    assert list(Registry().versions("shop")) == [1]


@pytest.fixture(scope="module")
def with_attributes(_promoted, tmp_path_factory):
    """A project in which `content` has taken over as the champion of `shop`."""
    folder = shutil.copytree(_promoted, tmp_path_factory.mktemp("attributes") / "project")
    with chdir(folder):
        planted_tables()["items"].to_csv("items.csv", index=False)
        recolab.compare("log.csv", ["content"], "ranking", items="items.csv")
        promote(None, None, "content", "shop")
    return folder


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda items: items[::8], "max_changed_items"),
        (lambda items: shuffled(items, "item", slice(None)), "max_changed_items"),
        (lambda items: items.drop(columns="shelf"), "it lacks the items' shelf"),
        (lambda items: items.assign(size=items["size"].where(items.index > 5, 0)), None),
    ],
)
def test_nor_does_a_bad_table_of_attributes(cli, with_attributes, monkeypatch, spoil, cause):
    monkeypatch.chdir(shutil.copytree(with_attributes, "project"))
    spoil(planted_tables()["items"]).to_csv("items.csv", index=False)
    status, _, said = cli("retrain")
    assert (status, (cause or "is version 3") in said) == (2 if cause else 0, True), said
    assert champion_number() == (2 if cause else 3)


def test_test_rows_that_join_the_log_count_once(cli, retrain, days):
    days[1].drop(days[0].index).to_csv("test.csv", index=False)
    recolab.compare("log.csv", ["ease"], "ranking", test="test.csv")
    cli("promote", "--name", "shop")
    assert "ease on 1,950 rows" in retrain(days[1])


def test_the_data_may_move(cli, project, days):
    Path("log.csv").rename("moved.csv")
    assert "has not changed" in cli("retrain", "--data", "moved.csv")[2]
    days[1].to_csv("moved.csv", index=False)
    assert "is version 2" in cli("retrain", "--models", "ease")[2]


def test_a_refit_that_is_clearly_worse_is_not_promoted(cli, retrain, days):
    recolab.compare("log.csv", ["user-knn"], "rating")
    cli("promote", "--model", "user-knn")
    spoiled = shuffled(days[1], "rating", days[1].index.isin(days[0].index))
    arguments = ("log-rating", "--limit", "max_rewritten=1,max_decline=9")
    assert "The refit is clearly worse" in retrain(spoiled, *arguments)
    assert "already won" in retrain(spoiled, *arguments)
    assert list(Registry().versions("log-rating")) == [1]


def orders():
    rows = planted_orders()
    return rows[rows["Invoice"] < 400], rows, "repeat", "ranking"


def sliding_window():
    old, rows, *model = orders()
    return old, rows[rows["Invoice"] >= 200], *model


def showings():
    rows = planted_showings().drop(columns="time")
    return rows[:3000], rows, "popular", "click"


@pytest.mark.parametrize("logs", [orders, sliding_window, showings])
def test_the_test_rows_are_seen_by_none_even_where_pairs_repeat(logs, tmp_path):
    old, new, model, task = logs()
    old, new = (
        recolab.read(rows.assign(n=rows.index), order="file", context_cols="n:number")
        for rows in (old, new)
    )
    recolab.fit(model, old, task).save("champion")
    new.save(tmp_path / "dataset")
    last_time = old.interactions["time"].max() if "time" in old.interactions else None
    champion, options = Source("champion", "champion", ""), SplitOptions(split="time")
    split_unseen(tmp_path, tmp_path, champion, last_time, options, seed=0)
    parts, seen = Parts.load(tmp_path), set(old.interactions["n"])
    assert not set(parts.test["n"]) & (seen | set(parts.known["n"]))
    assert len(parts.test) == pytest.approx(len(set(new.interactions["n"]) - seen) / 2, rel=0.1)
    assert len(parts.test) + len(parts.known) == len(new.interactions)


@pytest.mark.parametrize(
    ("champion", "refit", "challenger", "winner"),
    [
        (0.5, 0.5, None, "refit"),
        (0.5, 0.499, None, "refit"),
        (0.5, 0.4, None, "champion"),
        (0.4, 0.5, 0.501, "refit"),  # fresher rows, and not a better model
        (0.5, 0.4, 0.501, "champion"),
        (0.5, 0.5, 0.6, "challenger"),
        (0.5, 0.4, 0.6, "challenger"),
    ],
)
@pytest.mark.parametrize("metric", [deciding_metric("ranking"), deciding_metric("rating")])
def test_the_promotion_rule(champion, refit, challenger, winner, metric):
    rng = np.random.default_rng(0)

    def estimate(score):
        noise = rng.normal(0, 0.1, 200)
        mean = 1 - score if metric.name == "rmse" else score
        return Estimate.mean_of(mean + noise - noise.mean(), np.arange(200))

    scores = {"champion": champion, "refit": refit, "challenger": challenger}
    decision = pick_winner({name: estimate(s) for name, s in scores.items() if s}, metric)
    assert decision.winner == winner
    assert ({f"rival_{metric}", "rival_lead"} <= set(decision.evidence)) == bool(challenger)
