"""The default models follow the log's kind and size."""

import pytest

from recolab.pipeline.config import Experiment
from recolab.pipeline.lineup import Lineup

LOG = {
    "tasks": ["ranking"],
    "n_users": 5000,
    "n_items": 2000,
    "n_rows": 100_000,
    "n_described_items": 0,
    **dict.fromkeys(["has_ratings", "has_order", "has_dates", "has_values", "has_events"], False),
    **dict.fromkeys(["has_attributes", "has_context", "is_anonymous"], False),
}
CLASSIC = {"covisit", "ease", "graph", "content", "ranker"}


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, {"ease", "ranker"}),
        ({"has_order": True}, {"covisit", "ease", "ranker"}),
        ({"has_attributes": True}, {"ease", "content", "ranker"}),
        ({"n_items": 40_000}, {"graph", "ranker"}),
        ({"n_items": 10**6, "n_users": 10**6, "n_rows": 10**8}, set()),
    ],
)
def test_the_default_models_follow_the_log(facts, expected):
    experiment = Experiment.check({"dataset": "log.csv"}, "the test")
    lineup = Lineup(experiment, {}, "log", LOG | facts, lambda task: ("for-you", False))
    assert {entry.model for entry in lineup.entries("ranking")} & CLASSIC == expected
    assert ("ranking/graph" in lineup.skipped) == (not expected)


@pytest.mark.parametrize(
    ("options", "has_ablation"),
    [
        ({}, False),
        ({"models": ["neumf"]}, True),
        ({"settings": {"neumf": {"ablation": True}}}, True),
        ({"data": {"context_cols": ["hour"]}}, True),
    ],
)
def test_by_default_one_network_has_an_ablation_unless_there_is_a_context(options, has_ablation):
    experiment = Experiment.check(options, "options")
    assert experiment.model_settings("neumf", "ranking").ablation == has_ablation
    assert experiment.model_settings("deepfm", "ranking").ablation
