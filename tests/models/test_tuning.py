import numpy as np
import pytest

import recolab
from recolab.data.splits import labelled
from recolab.evaluation.protocol import Protocol
from recolab.metrics.registry import Metric
from recolab.models import registry
from recolab.models.config import Around, Choice
from recolab.training.trainer import Selection, Training
from recolab.training.tuning import best_of, next_trial

EVERY = [(name, task) for name in registry.MODELS for task in registry.model_class(name).configs]


def untrained(name, task, log):
    data, config = recolab.read(log), registry.configure(name, task, {})
    (rows,) = labelled([data.rows_for(task, 0)], data, task, "random", seed=0)
    return Training(name, config, data, Protocol(task), seed=0).untrained(rows).model


def search(model, select, count, free=None):
    ranges, trials = {name: model.config.search[name] for name in free or model.config.search}, []
    for _ in range(count):
        trials.append(next_trial(model, ranges, trials, Metric("rmse", False), select))
    return trials


def bowl(config, watch):
    """A simulated model, whose error is least at a learning rate of 0.03."""
    curve = []
    for epoch in range(1, 41):
        error = np.log(config.learning_rate / 0.03) ** 2 + 1 / epoch
        curve.append({"epoch": epoch, "validation_rmse": error})
        if not watch(epoch, error):
            break
    return Selection(epoch, {"rmse": error}, curve)


@pytest.mark.parametrize(("name", "task"), EVERY)
def test_each_range_is_valid_and_holds_the_default(name, task, log):
    model = untrained(name, task, log)
    assert bool(model.config.search) == (name not in ("popular", "trending", "repeat", "blend"))
    for key, among in model.config.search.items():
        default = getattr(model.config, key)
        if isinstance(among, Around):
            assert default is None
            assert model.penalty > 0
            continue
        ends = among.values if isinstance(among, Choice) else (among.low, among.high)
        assert default in (None, *ends) or among.low < default < among.high
        for end in ends:
            assert getattr(registry.configure(name, task, {key: end}), key) == end


def test_a_search_starts_at_the_defaults_prunes_and_closes_in(log):
    trials = search(untrained("mf", "rating", log), bowl, 25, ["learning_rate"])
    assert trials[0].settings == {}
    assert trials[best_of(trials, Metric("rmse", False))].settings[
        "learning_rate"
    ] == pytest.approx(0.03, 0.1)
    lengths = {(trial.state, len(trial.selection.curve)) for trial in trials}
    assert lengths == {("complete", 40), ("pruned", 20)}  # mf's patience


def test_a_failure_is_a_trial_and_never_the_best(log):
    def select(config, watch):
        if config.learning_rate > 0.01:
            raise recolab.TrainingError("Training diverged.")
        return bowl(config, watch)

    trials = search(untrained("mf", "rating", log), select, 12)
    assert (trials[0].state, trials[0].reason) == ("failed", "Training diverged.")
    assert trials[best_of(trials, Metric("rmse", False))].settings["learning_rate"] <= 0.01
    assert best_of(trials[:1], Metric("rmse", False)) is None


def test_settings_that_come_up_again_are_not_trained_again(log):
    tried = []

    def select(config, watch):
        tried.append(config.similarity)
        return Selection(validation={"rmse": 1})

    trials = search(untrained("item-knn", "rating", log), select, 8, ["similarity"])
    assert len(tried) <= 3
    assert best_of(trials, Metric("rmse", False)) == 0
