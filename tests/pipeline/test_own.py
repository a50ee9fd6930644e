"""The user's own functions, tables and metrics, in real comparisons."""

import json
import re
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import recolab
from commands import run, trained
from planted import REPOSITORY, frame, planted_orders, undated
from recolab.custom.entries import (
    check_inside_project,
    entry_names,
    lists_call,
    own_metric,
    tasks_of,
)
from recolab.custom.functions import Function, reference_to
from recolab.custom.tables import tables_of
from recolab.ingest.lists import read_lists
from recolab.pipeline.hashing import code_hash
from recolab.tracking import location

MINE = """
import pandas as pd
from shelf import STEP

def next_in_club(train, users, k):
    with open("calls.txt", "a") as file:
        file.write(f"{len(train)}\\n")
    last = train.groupby("user")["item"].last().reindex(users) - 100
    items = 100 + last // 15 * 15 + (last + STEP) % 15
    return pd.DataFrame({"item": items, "rank": 1}).reset_index()

def bestsellers(train, users, k):
    counts = train[train["rating"] >= 3].groupby("item").size().rename("score").reset_index()
    return users.to_frame().merge(counts, how="cross")
"""


@pytest.fixture
def _files(log):
    undated(log).to_csv("log.csv", index=False)
    Path("mine.py").write_text(MINE)
    Path("shelf.py").write_text("STEP = 1\n")


def rows(result, task="ranking"):
    return result.leaderboard.query("task == @task").set_index("model")


def part(name, task="ranking"):
    return pd.read_parquet(f"runs/log/{task}/split/{name}.parquet")


@pytest.mark.usefixtures("_files")
def test_a_better_incumbent_is_kept_until_an_edit_makes_it_worse(cli):
    command = ["run", "log.csv", "--task", "ranking", "--incumbent", "mine.py:next_in_club"]
    command += ["--models", "EASE,mine.py:bestsellers"]
    status, output, _ = cli(*command)
    board = pd.read_csv("runs/log/leaderboard.csv").set_index("model")
    assert status == 0
    assert board["incumbent"].to_dict() == {name: name == "next_in_club" for name in board.index}
    assert board.loc["next_in_club", "ndcg_at_10"] == 1
    assert "Against your system: Keep what you have. next_in_club is clearly better" in output
    assert "<h2>Keep what you have</h2>" in Path("runs/log/report.html").read_text()
    # The same scores through the same rules are the same lists, with the same interval.
    same = ["ndcg_at_10", "ndcg_at_10_low", "validation_ndcg_at_10", "coverage_at_10", "lead"]
    assert list(board.loc["bestsellers", same]) == list(board.loc["popular", same])
    assert board.loc["bestsellers", "seen_removed"] > 0
    n_train, n_known = len(part("train")), len(part("train")) + len(part("validation"))
    assert Path("calls.txt").read_text().split() == [str(n_train), str(n_known)]
    logged = MlflowClient(location.tracking_uri()).get_run(board.loc["next_in_club", "run_id"])
    assert (logged.data.tags["incumbent"], logged.data.metrics["ndcg_at_10"]) == ("true", 1)

    status, _, error = cli("promote")
    assert (status, "keep next_in_club" in error) == (2, True)
    assert "your own function" in cli("promote", "--model", "bestsellers")[2]

    cli(*command)
    assert len(Path("calls.txt").read_text().split()) == 2
    Path("shelf.py").write_text("STEP = 6\n")  # the same size, and perhaps in the same second
    output = cli(*command)[1]
    assert "Against your system: Switch to ease. It is clearly better than next_in_club" in output
    assert cli("promote", "runs/log")[0] == 0
    assert recolab.load("models:/log-ranking@champion").name == "ease"


@pytest.mark.usefixtures("_files")
def test_a_dvc_project_carries_the_functions_and_follows_their_edits(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    metric = "def hits(lists, test):\n    return {} * lists.merge(test).groupby('user').size()\n"
    Path("score.py").write_text(metric.format(1))
    flags = "--task ranking --incumbent mine.py:next_in_club --metric score.py:hits"
    flags += " --models popular,mine.py:bestsellers"
    assert cli("init", "shop", "--data", "log.csv", *flags.split())[0] == 0
    monkeypatch.chdir("shop")

    assert "Keep what you have" in run("dvc", "repro")
    by_dvc = pd.read_csv("runs/dvc/leaderboard.csv").drop(columns="fit_seconds")
    assert cli("run", "--config", "params.yaml", "--out", "flow")[0] == 0
    by_flow = pd.read_csv("flow/leaderboard.csv").drop(columns="fit_seconds")
    pd.testing.assert_frame_equal(by_dvc, by_flow)

    Path("score.py").write_text(metric.format(2))
    assert trained(run("dvc", "repro")) == ["ranking popular"]
    own = json.loads(Path("reports/own.json").read_text())
    assert own["ranking-next_in_club"]["hits"] == 2


def test_a_table_is_tested_and_never_chosen(log, cli):
    log.to_csv("log.csv", index=False)
    ease = rows(recolab.compare("log.csv", ["ease"], "ranking")).loc["ease"]
    lists = pd.read_parquet("runs/log/ranking/ease/predictions.parquet").sample(frac=1)
    lists = pd.concat([lists, pd.DataFrame({"user": "u0", "item": [999], "rank": 0})])
    vendor = lists.rename(columns={"user": "Customer ID", "item": "SKU", "rank": "Position"})
    vendor[["Customer ID", "SKU", "Position"]].to_csv("vendor.csv", sep=";", index=False)

    result = recolab.compare("log.csv", ["ease"], "ranking", incumbent="vendor.csv")

    own = rows(result).loc["vendor"]
    assert (own["ndcg_at_10"], own["non_candidates_removed"]) == (ease["ndcg_at_10"], 1)
    assert (own["chosen"], np.isnan(own["validation_ndcg_at_10"])) == (False, True)
    heading, advice = next(iter(result.verdicts["ranking"].items()))
    assert (heading, advice.partition(".")[0]) == ("Recommendation", "Keep what you have for now")
    sentence = result.verdicts["ranking"]["Against your system"]
    assert sentence.startswith("No clear difference between vendor and ease")
    assert cli("promote", "runs/log")[0] == 0


def test_each_broken_function_fails_alone_and_says_why(log):
    def lists(users, items, **columns):
        return users.to_frame().merge(pd.DataFrame({"item": items, **columns}), how="cross")

    def raises(train, users, k):
        return open("missing.csv")  # noqa: PTH123

    def unknown(train, users, k):
        return lists(users, [100, "nothing"], rank=[1, 2])

    def twice(train, users, k):
        return lists(users, [100, 100], rank=[1, 2])

    def unranked(train, users, k):
        return lists(users, [100])

    def a_dict(train, users, k):
        return {}

    def renumbered(train, users, k):
        return pd.DataFrame({"user": range(len(users)), "item": 100, "rank": 1})

    def nested(train, users, k):
        return pd.DataFrame({"user": users, "item": [[100, 101]] * len(users), "rank": 1})

    def one_user(train, users, k, items, history, user_table):
        assert (len(items), len(history), user_table) == (60, 0, None)
        assert list(train.columns) == ["user", "item", "rating", "time"]
        return lists(users[:1], range(100, 160), score=0.5)

    broken = [unknown, twice, unranked, a_dict, renumbered, nested]
    items = pd.DataFrame({"item": range(100, 160), "shelf": np.arange(60) // 15})
    result = recolab.compare(log, [*broken, one_user], "ranking", incumbent=raises, items=items)

    causes = {
        "raises": "raises raised FileNotFoundError in line",
        "unknown": "unknown gave unknown items",
        "twice": "twice gave duplicates",
        "unranked": "unranked has the wrong columns: user, item.",
        "a_dict": "a_dict returned a dict",
        "renumbered": "renumbered has no list for any user of this data",
        "nested": "nested gave several items in one row",
    }
    assert set(result.failed) == {f"ranking/{name}" for name in causes}
    for name, cause in causes.items():
        assert result.failed[f"ranking/{name}"].startswith(cause)
    assert result.verdicts["ranking"]["Against your system"].startswith("There is no verdict")
    own = rows(result).loc["one_user"]
    assert (own["users_left_out"], own["fallback_share"]) == (119, pytest.approx(119 / 120))
    assert any("119 test users had no list" in note for note in result.notes)


def test_a_passed_function_predicts_ratings_and_is_never_cached(log):
    log.to_csv("log.csv", index=False)
    level = {"rating": 9}

    def constant(train, pairs, skipped):
        assert "rating" not in pairs
        return pd.Series(level["rating"], pairs.index).mask(pairs["user"] == skipped)[::-1]

    function = partial(constant, skipped="u1")
    for wanted in (5, 2):  # the first is clipped to the scale
        result = recolab.compare("log.csv", [function], "rating")
        table = pd.read_parquet("runs/log/rating/constant/predictions.parquet")
        assert list(table["fallback"]) == list(part("test", "rating")["user"] == "u1")
        assert set(table.loc[~table["fallback"], "prediction"]) == {wanted}
        errors = table["prediction"] - part("test", "rating")["rating"]
        assert rows(result, "rating").loc["constant", "mae"] == pytest.approx(errors.abs().mean())
        level["rating"] = 2


def test_the_order_of_pairs_does_not_give_sampled_negatives_away(log):
    def every_fifth(train, pairs):
        return np.where(np.arange(len(pairs)) % 5, 0.01, 0.99)

    board = rows(recolab.compare(log[["user", "item"]], [every_fifth], "click"), "click")
    assert board.loc["every_fifth", "auc"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_an_own_metric_stops_training_and_chooses(log, higher_is_better):
    undated(log).to_csv("log.csv", index=False)

    def margin(lists, test, items):
        hits = lists.merge(test[["user", "item"]]).merge(items)
        return hits.groupby("user")["price"].sum()  # which leaves out the users with no hit

    margin.higher_is_better = higher_is_better
    prices = pd.DataFrame({"item": range(100, 160), "price": np.arange(60) % 7})
    result = recolab.compare("log.csv", ["ials"], "ranking", metric=margin, items=prices)

    board = rows(result)
    hits = pd.read_parquet("runs/log/ranking/ials/predictions.parquet").merge(part("test"))
    assert board.loc["ials", "margin"] == pytest.approx(hits.merge(prices)["price"].sum() / 120)
    assert board.loc["ials", "margin_low"] < board.loc["ials", "margin"]
    assert list(board.index) == (["ials", "popular"] if higher_is_better else ["popular", "ials"])
    assert board["standing"].iloc[1] == "worse"
    curve = pd.read_json("runs/log/ranking/ials/training.json", typ="series")["curve"]
    scores = pd.Series([point["validation_margin"] for point in curve])
    best = scores.idxmax() if higher_is_better else scores.idxmin()
    assert board.loc["ials", "epochs"] == best + 1


@pytest.mark.usefixtures("_files")
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--incumbent yours.py:f", "yours.py is missing"),
        ("--incumbent mine.py:next_in_clubs", "Did you mean 'next_in_club'"),
        ("--incumbent mine.py", "as in mine.py:incumbent"),
        ("--incumbent vendor.csv", "vendor.csv is missing"),
        ("--incumbent eas", "Did you mean 'ease'"),
        ("--models log.csv", "can only be the incumbent"),
        ("--incumbent log.csv --split kfold", "for one test"),
        ("--metric bad.py:margin", "bad.py:margin raised ModuleNotFoundError in line 2"),
        ("--incumbent mine.py:bestsellers --task rating", "bestsellers cannot do rating"),
    ],
)
def test_a_mistake_is_refused_before_any_training(cli, flags, message):
    Path("bad.py").write_text("import json\nimport no_such_package\n")
    status, _, error = cli("run", "log.csv", *flags.split())
    assert (status, message in error) == (2, True), error


@pytest.mark.usefixtures("_files")
def test_a_deployment_names_only_the_projects_own_code(tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside") / "mine.py").write_text(MINE)
    Path("link.py").symlink_to(outside)
    check_inside_project(["mine.py:f", "lib/mine.py:f"])
    for file in (outside, "../mine.py", "link.py", ".venv/mine.py", "env/site-packages/mine.py"):
        with pytest.raises(recolab.InputError, match="only the project's own code"):
            check_inside_project([f"{file}:f"])


def test_a_functions_digest_covers_a_package_that_it_imports_late():
    Path("shop/deep").mkdir(parents=True)
    Path("mine.py").write_text("def f():\n    from shop.deep import rule\n    return rule.N\n")
    found = []
    for number in (1, 2):
        Path("shop/deep/rule.py").write_text(f"N = {number}\n")
        found.append(((function := Function.of("mine.py:f")).digest, function()))
    assert found[0][0] != found[1][0]
    assert [value for _, value in found] == [1, 2]


def test_a_file_may_extend_the_path_and_pickle_its_own_functions():
    Path("lib").mkdir()
    Path("mine.py").write_text(
        "import pickle, sys\nsys.path.insert(0, 'lib')\nimport far\n"
        "def n(): return far.N\ndef f(): return pickle.loads(pickle.dumps(n))()\n"
    )
    found = {}
    for number in (1, 2):
        Path("lib/far.py").write_text(f"N = {number}\n")
        function = Function.of("mine.py:f")
        found[function.digest] = function.offering()()
    assert list(found.values()) == [1, 2]
    assert not {"far", "mine"} & set(sys.modules)


def test_a_library_outside_this_environment_is_not_taken_for_the_users_code(monkeypatch):
    Path("target/library-1.0.dist-info").mkdir(parents=True)
    Path("target/library.py").touch()
    Path("mine.py").write_text("import library, pandas\ndef f(): pass\n")
    monkeypatch.syspath_prepend(Path("target").resolve())
    assert [file.name for file in Function.of("mine.py:f").script.files] == ["mine.py"]
    del sys.modules["library"]


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda log, who, length: length, 20),
        (lambda train, users, *, k=3: k, 20),
        (lambda train, users, top_n=3: top_n, 20),
        (lambda train, users, half_life=60: half_life, 60),
        (lambda *arguments: arguments[2], 20),
    ],
)
def test_the_length_goes_only_to_the_parameter_that_means_it(function, wanted):
    function = Function("f", "", passed=function)
    assert tasks_of(function) == ("ranking",)
    ready, length = lists_call(function, 20)
    assert ready("train", "users", *length) == wanted


def test_a_partial_keeps_its_metrics_direction():
    def cost(lists, test, rate):
        return rate

    cost.higher_is_better = False
    with ExitStack() as stack:
        assert not own_metric(reference_to(partial(cost, rate=2), stack)).higher_is_better


def test_a_function_gets_numbers_and_the_logs_kind_of_id():
    Path("items.csv").write_text("SKU;Price;Zip\n1;1,5;007\n2;2,25;008\n3;9;009\n")
    data = recolab.read(frame((1, "1"), (1, "x"), (2, "2")), items="items.csv")
    bought = data.interactions.merge(tables_of(data)["items"])
    assert (bought["Price"].sum(), list(bought["Zip"])) == (3.75, ["007", "008"])


@pytest.mark.parametrize("split", ["new-users", "new-items"])
def test_a_function_meets_a_cold_split_and_the_tuned_winner_is_promoted(log, cli, split):
    def own_items(train, users, k, candidates):
        if candidates is None:
            return train[["user", "item"]].assign(score=1)
        return users.to_frame().merge(candidates.to_frame().assign(score=1), how="cross")

    def hit(lists, test):
        return lists.merge(test[["user", "item"]]).groupby("user").size().astype("Int64") > 0

    log.to_csv("log.csv", index=False)
    items = pd.DataFrame({"item": [*range(100, 160), "A1"], "shelf": np.arange(61) // 15 % 4})
    options = {"split": split, "tune": 1, "metric": hit, "items": items, "k": 61}
    result = recolab.compare("log.csv", ["content"], "ranking", incumbent=own_items, **options)
    own = rows(result).loc["own_items"]
    assert (result.failed, own["fallback_share"], own["hit"]) == ({}, split == "new-users", 1)
    assert cli("promote", "--model", "content")[0] == 0


def test_names_that_are_taken_gain_a_prefix():
    given = ["a.py:popular", "a.py:f", "b.py:f", "x/b.py:f", "ease.csv", "../my lists.csv.gz"]
    names = ["a-popular", "a-f", "b-f", "b-f-2", "table-ease", "my-lists"]
    assert list(entry_names(given).values()) == names


def test_a_table_of_lists_is_read_as_it_was_saved():
    Path("v.csv").write_text("Our lists\n\nUSER ID;Product Id;Score\n007;a;0,5\n;;\n007;b;1,5\n")
    assert read_lists(Path("v.csv")).to_numpy().tolist() == [["007", "a", 0.5], ["007", "b", 1.5]]
    Path("v.csv").write_text("user,item\n1,2\n")
    with pytest.raises(recolab.InputError, match="no column of rank or score"):
        read_lists(Path("v.csv"))


def test_the_documented_function_and_metric_work_as_written(cli):
    page = (REPOSITORY / "docs/own-recommender.md").read_text().partition("## A full model")[0]
    for name, code in re.findall(r"^`(\w+\.py)` [^\n]*:\n\n```python\n(.*?)```", page, re.S | re.M):
        Path(name).write_text(code)
    (orders := planted_orders()).to_csv("orders.csv", index=False)
    products = orders[["SKU"]].drop_duplicates()
    products.assign(price=np.arange(len(products)) + 0.5).to_csv("products.csv", index=False)
    commands = re.findall(r"^recolab (run .*\.py:\w+)$", page, re.M)
    (with_incumbent, with_metric) = (cli(*command.split()) for command in commands)
    assert (with_incumbent[0], "Against your system" in with_incumbent[1]) == (0, True)
    assert (with_metric[0], "Its test Margin is" in with_metric[1]) == (0, True), with_metric


def test_a_steps_key_covers_every_file_of_a_plug_ins_package(monkeypatch):
    Path("site/plug").mkdir(parents=True)
    Path("site/plug/__init__.py").touch()
    monkeypatch.syspath_prepend(Path("site").resolve())
    hashes = set()
    for number in (1, 2, 2):
        Path("site/plug/kernel.py").write_text(f"N = {number}\n")
        hashes.add(code_hash("recolab.pipeline.steps.train", "plug.model"))
    assert len(hashes) == 2
