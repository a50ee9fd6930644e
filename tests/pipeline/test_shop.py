"""A simulated shop, whose customers order their own staples again and again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import planted_orders

ORDERS = planted_orders()


def test_a_shop_is_evaluated_on_whole_last_baskets_and_told_of_repeats(cli):
    ORDERS.to_csv("orders.csv", index=False)
    flags = ["--exclude-items", "POST", "--split", "last-basket", "--no-allow-seen"]
    status, out, err = cli("run", "orders.csv", "--models", "ease", *flags)
    assert status == 0
    parts = {
        part: pd.read_parquet(f"runs/orders/ranking/split/{part}.parquet")
        for part in ("train", "validation", "test")
    }
    known = pd.concat([parts["train"], parts["validation"]])
    assert set(parts["test"]["basket"]) == set(ORDERS.groupby("Customer ID")["Invoice"].max())
    assert not set(parts["test"]["basket"]) & set(known["basket"])
    assert "POST" not in {*known["item"], *parts["test"]["item"]}

    repeats = len(parts["test"].merge(known[["user", "item"]].drop_duplicates()))
    facts = json.loads(Path("runs/orders/ranking/split/split.json").read_text())
    assert facts["repeat_targets"] == repeats > 0
    for text in (out + err, Path("runs/orders/report.html").read_text()):
        assert "--allow-seen" in text
        assert "is the weight" in text
    assert not Path("runs/orders/ranking/repeat").exists()


def test_with_seen_items_allowed_repeat_runs_and_saved_models_keep_the_rule():
    result = recolab.compare(ORDERS, ["ease"], split="last-basket", exclude_items="POST", k=3)
    board = result.leaderboard.set_index("model")
    assert set(board.index) == {"popular", "trending", "repeat", "ease"}
    assert board.loc["repeat", "repeat_recall_at_3"] > 0.9 > board.loc["popular", "recall_at_3"]

    test = pd.read_parquet(result.out / "ranking/split/test.parquet")
    known = pd.concat(
        pd.read_parquet(result.out / f"ranking/split/{part}.parquet")
        for part in ("train", "validation")
    )
    lists = pd.read_parquet(result.out / "ranking/ease/predictions.parquet")
    scored = test.merge(lists, how="left", on=["user", "item"]).merge(
        known[["user", "item"]].drop_duplicates(), how="left", indicator=True
    )
    for kind, origin in (("new", "left_only"), ("repeat", "both")):
        rows = scored[scored["_merge"] == origin]
        recall = rows["rank"].notna().groupby(rows["user"]).mean().mean()
        assert board.loc["ease", f"{kind}_recall_at_3"] == pytest.approx(recall)

    served = recolab.load(result.out / "ranking/ease/model").recommend(lists["user"].unique(), k=3)
    assert list(served["item"]) == list(lists["item"])
    assert len(served.merge(known, on=["user", "item"])) > 0


@pytest.mark.parametrize("name", ["ease", "ials", "svd", "item-knn", "user-knn"])
def test_weights_count_as_the_option_says(name):
    def scores(rows, **options):
        settings = {"epochs": 2} if name == "ials" else {}
        model = recolab.fit(name, recolab.read(rows, **options), **settings)
        return model.recommend([0, 1], k=5)["score"].to_numpy()

    events = scores(ORDERS.drop(columns="Quantity"), weighting="binary")
    np.testing.assert_array_equal(scores(ORDERS, weighting="binary"), events)
    logged, raw = scores(ORDERS), scores(ORDERS, weighting="raw")
    assert not np.allclose(logged, events)
    assert not np.allclose(logged, raw)
