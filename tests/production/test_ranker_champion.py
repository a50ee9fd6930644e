"""The ranker is one model to its user, from the comparison to serving and retraining."""

import html

import pandas as pd

import recolab
from commands import client_of
from planted import planted_shop
from recolab.files import read_json
from recolab.production.promotion import promote

CHAMPION = "models:/shop@champion"


def test_it_is_compared_reported_promoted_served_and_retrained(cli):
    shop = planted_shop(n_customers=200)
    shop[shop["time"] < shop["time"].max() - pd.Timedelta(days=7)].to_csv("log.csv", index=False)
    settings = {"ranker": {"n_trees": 30, "learning_rate": 0.2, "n_candidates": 20}}
    result = recolab.compare("log.csv", ["ranker"], settings=settings)
    assert result.leaderboard["model"][0] == "ranker"

    found = read_json(result.out / "ranking/ranker/training.json")["findings"]
    page = html.unescape(result.report.read_text()).partition("Inside the ranker")[2]
    assert "So the ranker uses the trees." in page
    assert f"{found['reach']:.1%}" in page.partition("candidates</strong>")[2][:60]
    assert f"<td>{next(iter(found['importances']))}</td>" in page

    promote(None, None, "ranker", "shop")
    champion = recolab.load(CHAMPION)
    with client_of(CHAMPION) as client:
        served = client.post("/recommend", json={"user": 3, "history": ["product4"]}).json()
    asked = champion.recommend(history=pd.DataFrame({"user": [3], "item": ["product4"]}))
    assert [row["item"] for row in served["items"]] == list(asked["item"])

    shop.to_csv("log.csv", index=False)
    assert "is version 2" in cli("retrain", "--models", "ranker")[2]
    retrained = recolab.load(CHAMPION)
    assert (retrained.name, len(retrained.model.data)) == ("ranker", len(shop))
    assert retrained.model.trees not in (None, champion.model.trees)
