import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import frame
from recolab import FallbackWarning, InputError
from recolab.models import registry
from recolab.storage import FORMAT


@pytest.fixture
def popular():
    return recolab.fit(
        "popular", frame(*((7, i) for i in range(1, 5)), *((8, i) for i in range(5)))
    )


def test_a_list_runs_out_rather_than_repeat_a_seen_item(popular):
    lists = popular.recommend([8, "7"], k=10)
    assert lists[["user", "item", "rank"]].to_numpy().tolist() == [[7, 0, 1]]
    assert list(popular.recommend([])) == ["user", "item", "rank", "score", "fallback"]


def test_an_unknown_user_gets_a_marked_fallback(popular):
    assert list(popular.recommend(["007", 7], k=1)["fallback"]) == [True, False]


def test_unknown_candidates_are_left_out_aloud(popular):
    with pytest.warns(FallbackWarning, match="has not seen: 99"):
        assert list(popular.recommend("new", candidates=["2", 99])["item"]) == [2]


def test_a_history_adds_to_a_known_users_past(popular):
    lists = popular.recommend(history=frame((7, 0), (9, 0), (9, 1)))
    assert set(map(tuple, lists[["user", "item"]].to_numpy())) == {(9, 2), (9, 3), (9, 4)}


def test_an_unknown_pair_is_rated_by_the_baseline_and_marked(log):
    model, baseline = recolab.fit("mf", log, epochs=5), recolab.fit("bias", log)
    pairs = frame(("u1", 100), ("u1", "new"), ("new", 100), ("new", "new"))
    with pytest.warns(FallbackWarning, match="3 of 4"):
        ours, theirs = model.predict(pairs), baseline.predict(pairs)
    assert list(model.is_fallback(pairs)) == list(ours == theirs) == [False, True, True, True]
    assert ours[3] == pytest.approx(log["rating"].mean())


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.recommend(),
        lambda model: model.recommend([7], k=0),
        lambda model: model.recommend([7], k=2.5),
        lambda model: model.recommend(history=[1, 2]),
        lambda model: model.recommend(frame((7, 0))),
        lambda model: recolab.read([(7, 0)]),
        lambda model: recolab.fit(frame((7, 0)), "popular"),
        lambda model: model.recommend([7], history=frame((7, 0))),
        lambda model: model.predict(pd.DataFrame({"user": [7]})),
    ],
)
def test_a_wrong_call_is_refused(popular, call):
    with pytest.raises(InputError):
        call(popular)


def test_a_home_folder_is_spelled_with_a_tilde(popular, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    popular.save("~/model")
    assert recolab.load(tmp_path / "home/model").name == "popular"


def test_saving_replaces_a_model_but_nothing_else(popular):
    popular.save("model")
    popular.save("model")
    Path("model/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="something other than a saved model"):
        popular.save("model")
    assert Path("model/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["model.json", "ids.json", "history.npz", "weights.npz"])
def test_a_truncated_model_is_refused(popular, name):
    popular.save("model")
    Path("model", name).write_bytes(Path("model", name).read_bytes()[:30])
    with pytest.raises(InputError, match="damaged"):
        recolab.load("model")


def test_a_newer_format_is_refused(popular):
    popular.save("model")
    Path("model/model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade recolab"):
        recolab.load("model")


SAVED = Path(__file__).parent / "saved_models"


def test_every_kind_of_model_has_a_saved_example():
    kinds = {f"{n}-{task}" for n in registry.MODELS for task in registry.model_class(n).configs}
    assert kinds <= {folder.name for folder in SAVED.glob(f"format-{FORMAT}-demo/*")}


@pytest.mark.parametrize(
    "folder", sorted(SAVED.glob("format-*/*-*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
@pytest.mark.filterwarnings("ignore:Where no context was given")
def test_a_model_saved_by_an_earlier_release_gives_the_same_lists(folder):
    expected = json.loads((folder.parent / "lists.json").read_text())[folder.name]
    lists = recolab.load(folder).recommend([expected.get("user", "u0")], k=5)
    assert list(lists["item"]) == expected["item"]
    np.testing.assert_allclose(lists["score"], expected["score"], atol=1e-4)


def test_each_user_may_have_their_own_candidates_and_exclusions(log):
    model, users = recolab.fit("ease", log, allow_seen=True), ["u1", "u2", "u1", "nobody"]
    table = pd.DataFrame({"user": ["u1", "u1", "nobody"], "item": [100, 101, 102]})
    by_user = table.groupby("user")["item"].agg(list)
    for sets in (table, by_user, by_user.to_dict()):
        only = model.recommend(users, candidates=sets, exclude=[101])
        assert only[["user", "item"]].to_numpy().tolist() == [["u1", 100]] * 2 + [["nobody", 102]]
        rest = model.recommend(users, k=60, exclude=sets)
        assert rest["user"].value_counts().to_dict() == {"u1": 116, "u2": 60, "nobody": 59}
        assert rest.merge(table).empty
    with pytest.raises(recolab.InputError, match="a dict by user"):
        model.recommend(["u1", "u2"], exclude=[[100], [101]])
