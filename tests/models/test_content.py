"""`content` by cosines: its formula, its choice of method, and items that come later."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recolab
from recolab import FallbackWarning, InputError
from recolab.models import likeness
from recolab.training.trainer import Training

N_TOPICS, N_TRAINED, N_ITEMS = 30, 240, 270
COLD = list(range(N_TRAINED, N_ITEMS))


def described(ids, seed=0):
    """An item's topic shows in one word of its title, and in its vector."""
    rng, topics = np.random.default_rng(seed), np.asarray(ids) % N_TOPICS
    centres = np.random.default_rng(1).normal(size=(N_TOPICS, 48))
    words = rng.integers(40, size=(len(ids), 6))
    titles = [
        f"topic{t} " + " ".join(f"w{n}" for n in own) for t, own in zip(topics, words, strict=True)
    ]
    vectors = 3 + centres[topics] + rng.normal(0, 0.4, (len(ids), 48))
    shelves = rng.choice(["top", "low"], len(ids))
    return pd.DataFrame({"item": ids, "title": titles, "shelf": shelves, "vector": list(vectors)})


@pytest.fixture(scope="module")
def events():
    users, places = np.divmod(np.arange(120 * 8), 8)
    rows = pd.DataFrame({"user": users, "item": users % N_TOPICS + N_TOPICS * places})
    return rows[(users // N_TOPICS + places) % 4 > 0]


@pytest.fixture(scope="module")
def items():
    return described(range(N_ITEMS))


@pytest.fixture(scope="module")
def data(events, items):
    return recolab.read(events, items=items)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_the_scores_are_discounted_sums_of_cosines(events, items, data):
    terms = (items["title"] + " " + items["shelf"]).str.split().explode()
    counts = pd.crosstab(terms.index, terms.to_numpy()).to_numpy()
    rarity = np.log((1 + N_TRAINED) / (1 + (counts[:N_TRAINED] > 0).sum(axis=0)))
    weighted = (counts > 0) * (1 + np.log(np.maximum(counts, 1))) * rarity
    vectors = np.stack(items["vector"])
    vectors -= vectors[:N_TRAINED].mean(axis=0)
    scatter = unit(vectors[:N_TRAINED]).T @ unit(vectors[:N_TRAINED])
    inverse = np.linalg.inv(scatter + 0.5 * np.trace(scatter) / 48 * np.eye(48))
    expected, history = {}, events.query("user == 7")["item"]
    spaces = {"tf-idf": weighted, "vectors": vectors @ np.linalg.cholesky(inverse), "raw": vectors}
    for method, rows in spaces.items():
        cosines = unit(rows) @ unit(rows).T
        squares = (cosines[:N_TRAINED] ** 2).sum(axis=0) + (np.arange(N_ITEMS) >= N_TRAINED)
        expected[method] = cosines[history].sum(axis=0) / np.sqrt(squares)
    expected["both"] = (expected["tf-idf"] + expected["vectors"]) / 2
    for name, scores in expected.items():
        method = name.replace("raw", "vectors")
        model = recolab.fit("content", data, method=method, whitened=name != "raw")
        np.testing.assert_allclose(model.predict(items[["item"]].assign(user=7)), scores, atol=1e-4)


def test_a_large_catalogues_discounts_are_estimated_closely(data, monkeypatch):
    (space,) = recolab.fit("content", data, method="tf-idf").model._likeness.spaces
    exact = space.squares()
    monkeypatch.setattr(likeness, "MOST_PROBES", 192)
    errors = space.squares() / exact - 1
    assert abs(errors.mean()) < 0.03
    assert 0.01 < errors.std() < 0.15


@pytest.mark.parametrize("method", ["tf-idf", "vectors", "both"])
def test_items_that_come_later_score_as_if_they_had_been_there(method, events, items, data):
    recolab.fit("content", recolab.read(events, items=items[:N_TRAINED]), method=method).save("m")
    recolab.load("m").extend(items=items[N_TRAINED:]).save("m")
    lists = recolab.load("m").recommend(range(N_TOPICS), 1, COLD)
    assert (lists["item"] == COLD).mean() > 0.8
    whole = recolab.fit("content", data, method=method)
    assert_frame_equal(lists, whole.recommend(range(N_TOPICS), 1, COLD), atol=1e-5)


def test_new_items_are_alike_by_a_word_that_training_never_met(events, items):
    data = recolab.read(events, items=items[["item", "title"]])
    model = recolab.fit("content", data, method="tf-idf")
    later = pd.DataFrame({"item": [900, 901, 902], "title": ["w1 zither", "w1 oboe", "w2 zither"]})
    assert list(model.extend(items=later).similar(900, k=1)["similar"]) == [902]


def test_an_item_whose_words_are_all_rare_is_scored(events, items):
    titles = items["title"].mask(items["item"].isin([37, 250]), "zither")
    data = recolab.read(events, items=items[["item"]].assign(title=titles))
    lists = recolab.fit("content", data, method="tf-idf").recommend([7], 1, [250, 251])
    assert lists[["item", "fallback"]].to_numpy().tolist() == [[250, False]]


def test_a_model_that_learns_features_keeps_no_descriptions(data):
    assert not recolab.fit("fm", data, epochs=1).model.data.features.descriptions


def test_a_changed_column_leaves_the_others(data, items):
    model = recolab.fit("content", data, method="both")
    changed = items.assign(title=items["title"].mask(items["item"] == 250, "topic3 w1"))
    pairs = pd.DataFrame({"user": [3, 10], "item": 250})
    with pytest.warns(FallbackWarning, match="not given: shelf, vector"):
        scores = model.extend(items=changed.loc[[250], ["item", "title"]]).predict(pairs)
    np.testing.assert_allclose(scores, model.extend(items=changed).predict(pairs), atol=1e-6)
    assert scores[0] > model.predict(pairs)[0] + 0.3


def test_an_item_with_no_vector_is_scored_by_its_words_alone(data):
    later, pair = described([907]).assign(vector=None), pd.DataFrame({"user": [7], "item": 907})
    models = (
        recolab.fit("content", data, method=m).extend(items=later) for m in ("both", "tf-idf")
    )
    both, words = (model.predict(pair) for model in models)
    assert both == pytest.approx(words)


def test_fit_chooses_the_method_on_held_out_items(events, items, monkeypatch):
    select, held_out = Training.select, []

    def spied(self, held):
        held_out.append(not held.validation["item"].isin(held.train["item"]).any())
        return select(self, held)

    monkeypatch.setattr(Training, "select", spied)
    noise = list(np.random.default_rng(0).normal(size=(N_ITEMS, 8)))
    model = recolab.fit("content", recolab.read(events, items=items.assign(vector=noise)))
    assert model.settings["method"] in ("tf-idf", "ridge")
    assert held_out == [True] * 6


def test_a_fixed_method_needs_no_hold_out(data, monkeypatch):
    monkeypatch.delattr(Training, "hold_outs")
    assert recolab.fit("content", data, method="tf-idf").settings["method"] == "tf-idf"


def test_a_method_that_the_columns_do_not_allow_is_refused(events, items):
    with pytest.raises(InputError, match="They allow tf-idf, ridge"):
        recolab.fit("content", recolab.read(events, items=items[["item", "title"]]), method="both")
