"""Attributes that were worked out from the log are left out, and honest ones stay."""

import numpy as np
import pandas as pd
import pytest

import recolab
from recolab.data.options import DataOptions
from recolab.ingest.attributes import with_attributes


def simulated(role, n_ids):
    """Return a log in which each id's quality and appeal show, and those two."""
    rng, partner = np.random.default_rng(0), {"user": "item", "item": "user"}[role]
    quality, appeal = rng.normal(size=n_ids), rng.lognormal(0, 0.7, n_ids)
    ids = rng.choice(n_ids, 25 * n_ids, p=appeal / appeal.sum())
    noise = rng.normal(size=(2, len(ids)))
    log = {
        role: ids,
        partner: rng.integers(0, 80, len(ids)),
        "rating": np.clip(np.round(3 + quality[ids] + noise[0]), 1, 5),
        "weight": rng.integers(1, 9, len(ids)),
        "label": (quality[ids] + noise[1] > 0.5).astype(int),
    }
    honest = {"quality": 3 + quality, "stars": np.round(3 + quality), "appeal": appeal}
    return pd.DataFrame(log), pd.DataFrame(honest).rename_axis(role), partner


@pytest.mark.parametrize("role", ["user", "item"])
@pytest.mark.parametrize("n_ids", [12, 200])
def test_only_the_logs_own_figures_are_left_out(role, n_ids):
    log, honest, partner = simulated(role, n_ids)
    groups = log.groupby(role)
    figures = {
        "ctr": groups["label"].mean().round(2),
        "percent": groups["label"].mean().map("{:.0%}".format),
        "positives": groups["label"].sum(),
        "average": groups["rating"].mean().round(1),
        "standardised": (groups["rating"].mean() - 3) / 0.7,
        "sold": groups["weight"].sum(),
        "log_rows": np.log1p(groups.size()).round(3),
        "share": groups.size() / len(log),
        "reach_number": groups[partner].nunique(),
    }
    data = recolab.read(log, **{f"{role}s": honest.assign(**figures)})
    assert list(data.kinds[role]) == list(data.feature_tables[role]) == list(honest)
    assert f"'ctr' is left out: it reproduces each {role}'s mean label" in " ".join(data.notes)


def test_a_figure_is_found_on_any_scale_and_after_rows_were_left_out():
    log, honest, _ = simulated("item", 200)
    groups = log.groupby("item")
    items = honest.assign(rank=groups.size().rank(), cube=groups["rating"].mean() ** 3)
    assert list(recolab.read(log, items=items, where="user>3").kinds["item"]) == list(honest)


def test_a_figure_of_the_training_and_test_files_together_is_left_out():
    log, honest, _ = simulated("item", 20)
    items = honest.assign(average=log.groupby("item")["rating"].mean())
    train, test = recolab.read(log[:300]), recolab.read(log[300:])
    assert list(with_attributes(train, None, items, DataOptions(), test).kinds["item"]) == list(
        honest
    )


def test_a_figure_that_is_named_is_learned_from():
    log, _, _ = simulated("item", 20)
    items = log.groupby("item").agg(ctr=("label", "mean"))
    assert recolab.read(log, items=items).kinds["item"] == {}
    assert recolab.read(log, items=items, item_features="ctr").kinds["item"] == {"ctr": "number"}
