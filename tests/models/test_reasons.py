"""`explain` names the history items that did most for a listed item, or a plain reason."""

import numpy as np
import pandas as pd
import pytest

import recolab
from commands import client_of
from planted import REPOSITORY, planted_shop

pytestmark = pytest.mark.filterwarnings("ignore::recolab.FallbackWarning")
# One of each way in which a model is explained.
KINDS = ("popular", "repeat", "ease", "user-knn", "bpr", "content", "blend", "ranker", "caser")
SAVED = [REPOSITORY / f"tests/saved_models/format-3-demo/{name}-ranking" for name in KINDS]


@pytest.fixture(scope="module")
def shop():
    return recolab.read(planted_shop())


@pytest.mark.parametrize("name", ["ease", "item-knn", "covisit", "graph", "svd", "ials"])
@pytest.mark.parametrize("kind", ["ratings", "orders", "history"])
def test_a_linear_models_contributions_add_up_to_its_score(log, shop, name, kind):
    model = recolab.fit(name, log if kind == "ratings" else shop, "ranking")
    asked = {"users": model.users.ids[:5]}
    if kind == "history":
        asked = {"history": pd.DataFrame({"item": ["product3", "staple1", "product3", "case7"]})}
    lists = model.recommend(**asked, explain="all").query("not fallback")
    assert (lists["score"] > 1e-3).sum() >= 10
    sums = [sum(parts or ()) for parts in lists["contributions"]]
    assert sums == pytest.approx(list(lists["score"]), rel=2e-3, abs=2e-5)
    assert set(lists["reason"].dropna()) <= {"no evidence"}


def test_a_contribution_is_what_the_score_loses_without_that_item(log):
    model = recolab.fit("ease", log.drop(columns=["rating", "time"]))
    history = pd.DataFrame({"item": [101, 102, 103, 131]})
    top = model.recommend(history=history, k=1, explain=True).iloc[0]
    rest = history[history["item"] != top["because"][0]]
    without = model.recommend(history=rest, candidates=[top["item"]])["score"].item()
    assert top["score"] - without == pytest.approx(top["contributions"][0], rel=1e-4)
    assert top["contributions"] == sorted(top["contributions"], reverse=True)


@pytest.mark.parametrize("name", ["ease", "item-knn", "covisit", "ranker"])
def test_a_case_is_listed_because_of_its_product(shop, name):
    model = recolab.fit(name, shop, "ranking")
    history = pd.DataFrame({"item": ["staple1", "product3", "staple2"]})
    listed = model.recommend(history=history, candidates=["case3"], explain=True)
    assert listed["because"][0][0] == "product3"
    extended = model.extend(items=pd.DataFrame({"item": ["unsold"], "title": ["Unsold"]}))
    listed = extended.recommend(history=history, candidates=["unsold", "case3"], explain=True)
    assert listed["reason"][1] == "new item"


def test_plain_reasons(shop):
    model, user = recolab.fit("ease", shop, allow_seen=True), shop.interactions["user"][0]
    assert set(model.recommend(["unknown"], explain=True)["reason"]) <= {"trending", "popular"}
    own = set(shop.interactions.query("user == @user")["item"])
    listed = model.recommend([user], k=60, explain=True)
    assert set(listed["item"][listed["reason"] == "chosen before"]) == own & set(listed["item"])
    trending = recolab.fit("trending", shop, half_life=7).recommend(["unknown"], explain=True)
    assert set(trending["reason"]) == {"trending"}


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: folder.name)
def test_every_model_explains_every_item_and_finds_real_neighbours(folder):
    client = client_of(folder)
    model = client.current.model().trained
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    (asking,), (shown,) = (schemas[name]["examples"] for name in ("Recommend", "Similar"))
    reply = client.post("/recommend", json=asking).json()
    plain = client.post("/recommend", json=asking | {"explain": False}).json()
    assert not reply["fallback"]
    assert [n["item"] for n in reply["items"]] == [n["item"] for n in plain["items"]]
    history = model.scorer.queries(model.users.find([asking["user"]])).histories.items
    for listed in reply["items"]:
        assert bool(listed.get("because")) != bool(listed.get("reason"))
        assert np.isin(model.items.find(listed.get("because", [])), history).all()
    assert not client.post("/similar", json=shown).json()["fallback"]
    assert client.post("/similar", json={"item": "unknown"}).json()["fallback"]
