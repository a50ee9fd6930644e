"""The contract suite: what every model must do, in each of its tasks. It needs pytest.

    from recolab.testing import ModelContract

    class TestMine(ModelContract):
        name = "mine"

The tests train on `planted_log`, where users and items fall into clubs that a model should find.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recolab
from recolab.data.splits import hold_out, labelled, untimed_split
from recolab.evaluation.protocol import Protocol
from recolab.models import abilities, registry
from recolab.models.config import EpochConfig
from recolab.models.iterative import IterativeModel
from recolab.recommender import Recommender
from recolab.training.answers import evaluation_of, result_of
from recolab.types import TASKS, Task

DEGENERATE_LOGS = {  # rows of user, item and rating
    "one row": [(0, 0, 3)],
    "everyone has everything": [(u, i, (u + i) % 3) for u in range(4) for i in range(3)],
    "all ratings are 0": [(u, (u + i) % 30, 0) for u in range(30) for i in range(3)],
    "nothing in common": [(n, n, n % 5) for n in range(30)],
}


def planted_log(
    n_users: int = 120, n_clubs: int = 4, club_size: int = 15, seed: int = 0
) -> pd.DataFrame:
    """Simulate users who dislike five items of other clubs, then love ten of their own in order."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(n_users):
        club = user % n_clubs
        own = club * club_size + (rng.integers(club_size) + np.arange(10)) % club_size
        others = [item for item in range(n_clubs * club_size) if item // club_size != club]
        visited = [(item, 1) for item in rng.choice(others, 5, replace=False)]
        visited += [(item, 4) for item in own]
        for step, (item, rating) in enumerate(visited):
            time = 1_600_000_000 + 3600 * step + user
            rows.append((f"u{user}", 100 + int(item), rating + int(rng.integers(2)), time))
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"])


def planted_tables(
    users: Iterable[int] = range(120),
    items: Iterable[int] = range(100, 160),
    n_clubs: int = 4,
    club_size: int = 15,
) -> dict[str, pd.DataFrame]:
    """Return attributes for `planted_log`. `hobby` and `shelf` tell the club; `size` does not."""
    names = np.array(["chess", "opera", "rugby", "sushi"])
    people, ids = np.array(users), np.array(items)
    hobbies, shelves = names[people % n_clubs], names[(ids - 100) // club_size % n_clubs]
    return {
        "users": pd.DataFrame({"user": [f"u{u}" for u in people], "hobby": hobbies}),
        "items": pd.DataFrame({"item": ids, "shelf": shelves, "size": ids % 7}),
    }


class ModelContract:
    """Subclass this in a test file, with a class name that starts with Test, and set `name`."""

    name: ClassVar[str]  # as the model is registered
    settings: ClassVar[Mapping[str, Any]] = {}  # those under a task's name apply only to that task
    epochs: ClassVar[int] = 60  # for a model that would otherwise stop early
    is_baseline: ClassVar[bool] = False  # it need not beat the task's baseline
    weak_tasks: ClassVar[tuple[Task, ...]] = ()  # where it finds the clubs only faintly
    predicts_next_item: ClassVar[bool] = False  # it must also learn the order within a club
    has_similarities: ClassVar[bool | None] = None  # of its own; None accepts either
    takes_degenerate_logs: ClassVar[bool] = True  # such as a log of one row

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "task" in metafunc.fixturenames:
            metafunc.parametrize("task", registry.model_class(self.name).configs, scope="class")

    @classmethod
    def settings_for(cls, task: Task) -> dict[str, Any]:
        shared = {key: value for key, value in cls.settings.items() if key not in TASKS}
        return {**shared, **cls.settings.get(task, {})}

    @classmethod
    def fit(cls, task: Task, rows: pd.DataFrame, **changes: Any) -> Recommender:
        model, settings = registry.model_class(cls.name), cls.settings_for(task) | changes
        if issubclass(model.configs[task], EpochConfig):
            settings.setdefault("epochs", cls.epochs)
        if not model.traits.needs_attributes:
            return recolab.fit(cls.name, rows, task, **settings)
        items = planted_tables(items=rows["item"].unique())["items"]
        items = items[["item", "shelf"]].assign(odd=items["item"] % 2)
        return recolab.fit(cls.name, recolab.read(rows, items=items), task, **settings)

    @pytest.fixture(scope="class")
    @classmethod
    def trained(cls, task: Task) -> Recommender:
        return cls.fit(task, _split(task)[0])

    def test_block_scores_equal_pair_scores(self, trained: Recommender) -> None:
        queries = trained.scorer.queries(np.array([5, 0, 17], np.int32))
        block = abilities.all_scores(trained.model, queries)
        rows, items = (axis.ravel() for axis in np.indices(block.shape))
        pairs = abilities.pair_scores(trained.model, queries, rows, items)
        np.testing.assert_allclose(block.ravel(), pairs, atol=1e-4)

    def test_a_batch_equals_its_single_calls(self, trained: Recommender) -> None:
        users = ["u3", "unknown", "u8"]
        singles = pd.concat([trained.recommend([user]) for user in users], ignore_index=True)
        assert_frame_equal(trained.recommend(users), singles, atol=1e-4)

    def test_lists_are_ranked_and_follow_the_rule_on_seen_items(self, trained: Recommender) -> None:
        train, lists = _split(trained.task)[0], trained.recommend(["u1"], k=1000)
        seen = set() if trained.allow_seen else set(train["item"][train["user"] == "u1"])
        assert sorted(lists["item"]) == sorted(set(train["item"]) - seen)
        assert list(lists["rank"]) == list(range(1, len(lists) + 1))
        assert lists["score"].is_monotonic_decreasing

    def test_a_seed_repeats(self, trained: Recommender) -> None:
        train, test = _split(trained.task)
        again = self.fit(trained.task, train).predict(test)
        np.testing.assert_array_equal(again, trained.predict(test), "Seed it with self.seed.")

    def test_saving_round_trips(self, trained: Recommender, tmp_path: Path) -> None:
        trained.save(tmp_path / "model")
        loaded, test = recolab.load(tmp_path / "model"), _split(trained.task)[1]
        np.testing.assert_array_equal(loaded.predict(test), trained.predict(test))
        assert_frame_equal(loaded.recommend(["u1", "u2"]), trained.recommend(["u1", "u2"]))

    def test_a_new_user_gets_what_the_model_declares(self, trained: Recommender) -> None:
        traits = trained.model.traits
        personal = trained.task in traits.serves_histories
        lists = trained.recommend(history=pd.DataFrame({"item": range(101, 106)}), k=3)
        assert list(lists["fallback"]) == [not personal] * 3, lists
        assert list(lists["item"].between(101, 105)) == [traits.needs_seen] * 3, lists
        if self.predicts_next_item:
            assert lists["item"][0] == 106, f"106 comes after 101 to 105:\n{lists}"
        elif personal and trained.task not in self.weak_tasks:
            assert lists["item"].between(100, 114).all(), f"The club is 100 to 114:\n{lists}"
        assert trained.recommend(history=pd.DataFrame({"item": []}))["fallback"].all()

    def test_a_known_history_gets_a_like_list_under_a_new_id(self, trained: Recommender) -> None:
        if trained.task not in trained.model.traits.serves_histories:
            pytest.skip("it does not serve histories")
        train, users = _split(trained.task)[0], [f"u{number}" for number in range(20)]
        history = train[train["user"].isin(users)].assign(user=lambda rows: "new " + rows["user"])
        folded, known = trained.recommend(history=history, k=5), trained.recommend(users, 5)
        shared = folded.merge(known.assign(user="new " + known["user"]), on=["user", "item"])
        assert len(shared) >= 0.7 * len(known), f"Only {len(shared)} of {len(known)} are the same."
        one = trained.recommend(history=history[history["user"] == "new u7"], k=5)
        among_others = folded[folded["user"] == "new u7"].reset_index(drop=True)
        assert_frame_equal(one, among_others, atol=1e-4)

    def test_similar_items_are_of_the_same_club(self, trained: Recommender) -> None:
        table = trained.similar([*range(100, 160), "new"], k=3)
        known, new = table[table["item"] != "new"], table[table["item"] == "new"]
        assert list(known["rank"]) == [1, 2, 3] * 60
        assert (known["item"] != known["similar"]).all()
        share = ((known["item"] - 100) // 15 == (known["similar"] - 100) // 15).mean()
        assert share > 0.9, f"Only {share:.0%} of the similar items are of the same club."
        has_own = abilities.similarities(trained.model, np.arange(1)) is not None
        assert self.has_similarities in (None, has_own)
        assert not known["fallback"].any()
        assert list(new["fallback"]) == [True] * 3

    def test_it_beats_the_baseline(self, trained: Recommender) -> None:
        if self.is_baseline:
            pytest.skip("it is a baseline")
        ours, baseline = _metric(trained), _baseline_metric(trained.task)
        figures = f"It scores {ours:.3f}, and the baseline {baseline:.3f}."
        weak = trained.task in self.weak_tasks
        if trained.task == "ranking":
            assert ours > (1.1 if weak else 2) * baseline, figures
        else:
            assert ours < (0.9 if weak else _LOSS_RATIOS[trained.task]) * baseline, figures

    def test_divergence_is_a_named_failure(self, task: Task) -> None:
        model = registry.model_class(self.name)
        if not (
            issubclass(model, IterativeModel)
            and "learning_rate" in model.configs[task].model_fields
        ):
            pytest.skip("it does not train in epochs with a learning rate")
        with pytest.raises(recolab.TrainingError, match="Lower learning_rate"):
            self.fit(task, planted_log(), learning_rate=1000, epochs=3)

    @pytest.mark.parametrize("log", DEGENERATE_LOGS)
    def test_it_copes_with_a_degenerate_log(self, task: Task, log: str) -> None:
        traits = registry.traits(self.name)
        needs = traits.needs_attributes, traits.needs_order, traits.needs_dates
        if not self.takes_degenerate_logs or any(needs):
            pytest.skip("it needs more than these logs have")
        rows = pd.DataFrame(DEGENERATE_LOGS[log], columns=["user", "item", "rating"])
        if task == "click":
            data = recolab.read(rows.assign(label=1), rating_col="rating")
        else:
            data = recolab.read(rows, rating_col="rating", positive="all")
        model = recolab.fit(self.name, data, task, **self.settings_for(task))
        assert np.isfinite(model.predict(rows)).all()
        lists = model.recommend(rows["user"].unique(), k=2)
        if model.allow_seen:
            assert len(lists) == rows["user"].nunique() * min(2, rows["item"].nunique())
        else:
            assert len(lists) == (60 if rows["item"].nunique() == 30 else 0)
        assert np.isfinite(model.recommend(history=rows[["item"]].head(1))["score"]).all()
        assert np.isfinite(model.similar(0)["score"]).all()


_METRICS = {"rating": "rmse", "ranking": "ndcg_at_10", "click": "log_loss"}
_LOSS_RATIOS = {"rating": 0.8, "click": 0.6}  # the most that a model may have of the baseline's


@cache
def _split(task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
    data = recolab.read(planted_log())
    rows = data.rows_for(task, seed=0)
    train, test = hold_out(rows, untimed_split(task, data, rows), task, np.random.default_rng(0))
    if task == "click":
        train, test = labelled([train, test], data, task, "random", seed=0)
    return train, test


def _metric(model: Recommender) -> float:
    train, test = _split(model.task)
    result = result_of(model, evaluation_of(test, train, Protocol(model.task)), train)
    return result.estimates[_METRICS[model.task]].value


@cache
def _baseline_metric(task: Task) -> float:
    return _metric(recolab.fit(registry.BASELINES[task], _split(task)[0], task))
