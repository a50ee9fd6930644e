"""What validation chose is what gets saved, reported, promoted and retrained."""

import numpy as np
import pytest

import recolab
from planted import planted_tables
from recolab.evaluation.protocol import Protocol
from recolab.files import read_json
from recolab.production.promotion import promote
from recolab.production.registration import Recipe
from recolab.tracking.registry import Registry
from recolab.training.ablation import favours_fewer
from recolab.training.trainer import Selection, Training

CHAMPION = "models:/shop@champion"


@pytest.fixture
def validated(monkeypatch):
    """The settings of each training with early stopping."""
    select, configs = Training.select, []

    def spied(self, *arguments):
        configs.append(self.config)
        return select(self, *arguments)

    monkeypatch.setattr(Training, "select", spied)
    return configs


@pytest.mark.parametrize(
    ("lead", "drops_attributes", "expected"),
    [(-0.01, False, False), (0.01, False, True), (0.01, True, False), (0.2, True, True)],
)
def test_only_attributes_are_kept_against_a_lead_within_the_noise(lead, drops_attributes, expected):
    training = Training("fm", None, None, Protocol("ranking"), seed=0)
    full = Selection(validation={"ndcg_at_10": 0.4}, influences=[0.0] * 100)
    fewer = Selection(validation={"ndcg_at_10": 0.4 + lead}, influences=[1.0, -1.0] * 50)
    assert favours_fewer(training, full, fewer, drops_attributes) == expected


def test_features_that_hurt_are_dropped_for_good(days, cli, validated):
    rng = np.random.default_rng(0)
    noise = {f"c{n}": [f"v{v}" for v in rng.integers(150, size=len(days[1]))] for n in range(6)}
    today = days[1].assign(**noise)
    today.loc[days[0].index].to_csv("log.csv", index=False)
    settings = {"fm": {"regularization": 0.001, "feature_prior": 0, "max_epochs": 30}}
    options = {"settings": settings, "context_cols": ",".join(noise), "split": "random"}
    result = recolab.compare("log.csv", ["fm"], "rating", **options)
    row, folder = result.leaderboard.set_index("model").loc["fm"], result.out / "rating/fm"
    assert recolab.load(folder / "model").features == {}
    assert "context" in recolab.load(folder / "with_features/model").features
    assert read_json(folder / "training.json")["chosen"] == {"inputs": "ids"}
    assert row["rmse"] == row["without_features_rmse"] < row["with_features_rmse"]
    assert row["feature_gain"] == pytest.approx(row["rmse"] - row["with_features_rmse"])
    assert "fm is kept on ids alone" in repr(result)
    assert ">Ids alone<" in result.report.read_text()

    promote(None, None, "fm", "shop")
    today.to_csv("log.csv", index=False)
    validated.clear()
    assert "is version 2" in cli("retrain", "--models", "fm")[2]
    assert recolab.load(CHAMPION).settings["inputs"] == "ids"
    assert [config.inputs for config in validated if hasattr(config, "inputs")] == ["ids"]


def test_retraining_chooses_a_variant_again(days, cli, validated):
    days[0].to_csv("log.csv", index=False)
    planted_tables()["items"].to_csv("items.csv", index=False)
    result = recolab.compare("log.csv", ["content"], "ranking", items="items.csv")
    chosen = read_json(result.out / "ranking/content/training.json")["chosen"]
    promote(None, None, "content", "shop")
    assert chosen == {"method": recolab.load(CHAMPION).settings["method"]}

    days[1].to_csv("log.csv", index=False)
    validated.clear()
    assert "is version 2" in cli("retrain", "--models", "content")[2]
    assert [c.method for c in validated if hasattr(c, "method")] == ["ridge", "tf-idf"]
    assert Recipe.of(Registry().champion("shop")).chosen == ["method"]
    assert recolab.load(CHAMPION).settings["method"] in ("ridge", "tf-idf")
