"""What every registered model must do, in each of its tasks."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recolab
from planted import evaluated, frame, planted_tables
from recolab.data.splits import default_split, hold_out, labelled
from recolab.models import registry
from recolab.models.abilities import pair_scores

EVERY = [(name, task) for name in registry.MODELS for task in registry.model_class(name).configs]


CLASSIC_MEMBERS = {"rating": ["bfm", "item-knn"], "ranking": ["ease", "ials"]}


def has(name, task, setting):
    return setting in registry.model_class(name).configs[task].model_fields


def fits_its_fill(recommender):
    """Most of what SVD sees of ratings is the fill, so the clubs show only faintly."""
    return (recommender.name, recommender.task) == ("svd", "rating")


def fit(name, task, rows, **settings):
    if has(name, task, "epochs"):
        settings.setdefault("epochs", 15 if name in ("deepfm", "neumf", "caser", "sasrec") else 60)
    if name == "blend":
        settings["members"] = CLASSIC_MEMBERS[task]
    return recolab.fit(name, described(name, rows), task=task, **settings)


def described(name, rows):
    if not registry.traits(name).needs_attributes:
        return rows
    items = planted_tables(items=rows["item"].unique())["items"]
    return recolab.read(rows, items=items[["item", "shelf"]].assign(odd=items["item"] % 2))


@pytest.fixture(scope="module", params=EVERY, ids="-".join)
def trained(request, log):
    name, task = request.param
    data = recolab.read(log)
    rows = data.rows_for(task, seed=0)
    train, test = hold_out(rows, default_split(task, data, rows), task, np.random.default_rng(0))
    if task == "click":
        train, test = labelled([train, test], data, task, "random", seed=0)
    return fit(name, task, train), train, test


def test_block_scores_equal_pair_scores(trained):
    recommender = trained[0]
    queries = recommender.scorer.queries(np.array([5, 0, 17], np.int32))
    block = recommender.model.score(queries)
    rows, items = (axis.ravel() for axis in np.indices(block.shape))
    pairs = pair_scores(recommender.model, queries, rows, items)
    np.testing.assert_allclose(block.ravel(), pairs, atol=1e-4)


def test_a_batch_equals_its_single_calls(trained):
    recommender, users = trained[0], ["u3", "stranger", "u8"]
    singles = pd.concat([recommender.recommend([user]) for user in users], ignore_index=True)
    assert_frame_equal(recommender.recommend(users), singles, atol=1e-4)


def test_lists_are_ranked_and_follow_the_rule_on_seen_items(trained):
    recommender, train, _ = trained
    lists = recommender.recommend(["u1"], k=1000)
    unseen = set(train["item"]) - set(train.loc[train["user"] == "u1", "item"])
    listable = set(train["item"]) if recommender.allow_seen else unseen
    assert sorted(lists["item"]) == sorted(listable)
    assert list(lists["rank"]) == list(range(1, len(listable) + 1))
    assert lists["score"].is_monotonic_decreasing


def test_a_seed_repeats(trained):
    recommender, train, test = trained
    again = fit(recommender.name, recommender.task, train)
    np.testing.assert_array_equal(again.predict(test), recommender.predict(test))


def test_saving_round_trips(trained):
    recommender, _, test = trained
    recommender.save("model")
    loaded = recolab.load("model")
    np.testing.assert_array_equal(loaded.predict(test), recommender.predict(test))
    assert_frame_equal(loaded.recommend(["u1", "u2"]), recommender.recommend(["u1", "u2"]))


def test_a_new_user_gets_what_the_model_declares(trained):
    recommender = trained[0]
    personal = recommender.task in recommender.model.traits.serves_histories
    lists = recommender.recommend(history=pd.DataFrame({"item": range(101, 106)}), k=3)
    assert list(lists["fallback"]) == [not personal] * 3
    assert list(lists["item"].between(101, 105)) == [recommender.name == "repeat"] * 3
    if recommender.name in ("caser", "sasrec"):
        assert lists["item"][0] == 106  # the next in the club's order
    elif personal and not fits_its_fill(recommender):
        assert lists["item"].between(100, 114).all()  # the same club
    assert recommender.recommend(history=pd.DataFrame({"item": []}))["fallback"].all()


def test_a_known_users_history_is_folded_in_under_another_name(trained):
    recommender, train, _ = trained
    if recommender.task not in recommender.model.traits.serves_histories:
        pytest.skip("it cannot")
    users = [f"u{number}" for number in range(20)]
    history = train[train["user"].isin(users)].assign(user=lambda rows: "new " + rows["user"])
    folded, known = recommender.recommend(history=history, k=5), recommender.recommend(users, 5)
    shared = folded.merge(known.assign(user="new " + known["user"]), on=["user", "item"])
    assert len(shared) >= 0.7 * len(known)
    one = recommender.recommend(history=history[history["user"] == "new u7"], k=5)
    assert_frame_equal(one, folded[folded["user"] == "new u7"].reset_index(drop=True), atol=1e-4)


def test_similar_items_are_of_the_same_club(trained):
    recommender = trained[0]
    table = recommender.similar([*range(100, 160), "new"], k=3)
    known, new = table[table["item"] != "new"], table[table["item"] == "new"]
    assert list(known["rank"]) == [1, 2, 3] * 60
    assert (known["item"] != known["similar"]).all()
    assert ((known["item"] - 100) // 15 == (known["similar"] - 100) // 15).mean() > 0.9
    no_notion = ("popular", "repeat", "bias", "user-knn", "caser", "sasrec")
    assert set(known["fallback"]) == {recommender.name in no_notion}
    assert list(new["fallback"]) == [True] * 3


def test_it_finds_the_planted_clubs(trained):
    recommender, train, test = trained
    task = recommender.task
    if recommender.name in (*registry.BASELINES.values(), "repeat"):
        pytest.skip("a baseline")
    ours, baseline = (
        evaluated(model, train, test).estimates
        for model in (recommender, recolab.fit(registry.BASELINES[task], train, task=task))
    )
    if task == "rating":
        assert (
            ours["rmse"].value
            < (0.9 if fits_its_fill(recommender) else 0.8) * baseline["rmse"].value
        )
    elif task == "click":
        assert ours["log_loss"].value < 0.6 * baseline["log_loss"].value
    else:
        assert ours["ndcg_at_10"].value > 2 * baseline["ndcg_at_10"].value


@pytest.mark.parametrize(("name", "task"), [e for e in EVERY if has(*e, "learning_rate")])
def test_divergence_is_a_named_failure(name, task, log):
    with pytest.raises(recolab.TrainingError, match="Lower learning_rate"):
        fit(name, task, log, learning_rate=1000, epochs=3)


ODD_LOGS = {
    "one row": frame((0, 0, 3)),
    "everyone has everything": frame(*((u, i, (u + i) % 3) for u in range(4) for i in range(3))),
    "all ratings are 0": frame(*((u, (u + i) % 30, 0) for u in range(30) for i in range(3))),
    "nothing in common": frame(*((n, n, n % 5) for n in range(30))),
}


@pytest.mark.parametrize(
    ("name", "task"), [e for e in EVERY if not has(*e, "weight_decay") and e[0] != "content"]
)
@pytest.mark.parametrize("rows", ODD_LOGS.values(), ids=ODD_LOGS)
def test_a_classic_model_copes_with_a_degenerate_log(name, task, rows):
    settings = {"members": CLASSIC_MEMBERS[task]} if name == "blend" else {}
    data = rows.assign(label=1) if task == "click" else rows
    data = recolab.read(data, rating_col="rating", positive=None if task == "click" else "all")
    recommender = recolab.fit(name, data, task=task, **settings)
    assert np.isfinite(recommender.predict(rows)).all()
    lists = recommender.recommend(rows["user"].unique(), k=2)
    if recommender.allow_seen:
        assert len(lists) == rows["user"].nunique() * min(2, rows["item"].nunique())
    else:
        assert len(lists) == (60 if rows["item"].nunique() == 30 else 0)
    assert np.isfinite(recommender.recommend(history=rows[["item"]].head(1))["score"]).all()
    assert np.isfinite(recommender.similar(0)["score"]).all()
