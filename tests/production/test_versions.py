"""How one version of a log is compared with the version that a model learned from."""

from pathlib import Path

import pandas as pd
import pytest

import recolab
from planted import planted_log
from recolab.pipeline.config import Experiment
from recolab.pipeline.plan import Plan
from recolab.pipeline.steps.download import Source
from recolab.production.changes import changes, mismatch, withdrawn_share
from recolab.production.registration import Recipe

LATER = 1_700_000_000


def read(rows, **options):
    return recolab.read(rows, positive="all", **options)


def fitted(rows, task="ranking", **facts):
    """Return a baseline that has learned these rows, and its recipe."""
    dataset = read(rows)
    model = recolab.fit("popular" if task == "ranking" else "bias", dataset, task)
    columns, last_time = list(dataset.interactions), dataset.interactions["time"].max()
    known = {"columns": columns, "last_time": last_time, "validation": None}
    return model, Recipe(config={}, data_version="", **known, **facts)


def losses(dataset, champion, recipe):
    found = changes(dataset, champion, recipe, seed=0)
    return [round(found[name], 2) for name in ("volume", "lost", "rewritten")]


def test_rows_are_lost_even_if_their_pairs_remain(log):
    twice = pd.concat([log, log.assign(time=log["time"] + 10**6)])
    assert losses(read(twice[180:]), *fitted(twice)) == [0.95, 0.05, 0]


def test_copies_that_a_champion_in_format_1_learned_are_no_loss(log):
    twice = pd.concat([log, log]).assign(line=range(2 * len(log)))
    champion = fitted(twice, migrated=True)
    assert losses(read(log), *champion) == [1, 0, 0]
    assert losses(read(log[180:]), *champion) == [0.9, 0.1, 0]


def test_a_returned_purchase_is_no_loss(log):
    bought = log.drop(columns="rating").assign(quantity=1)
    returns = bought[:360].assign(quantity=-1, time=LATER)
    assert losses(read(pd.concat([bought, returns])), *fitted(bought)) == [1, 0, 0]


def test_a_label_that_turned_to_0_is_rewritten_and_not_lost(log):
    clicks = log.drop(columns="rating").assign(clicked=1)
    flipped = clicks.assign(clicked=(clicks.index >= 360).astype(int))
    assert losses(recolab.read(flipped), *fitted(clicks)) == [1, 0, 0.2]


@pytest.mark.parametrize(
    ("version", "share"),
    [
        (lambda good, bad: [good, bad], 1),
        (lambda good, bad: [good, bad[:30]], 0.25),
        (lambda good, bad: [good], 0),
        (lambda good, bad: [good, bad.assign(rating=2)], 0),
        (lambda good, bad: [good, bad.assign(time=LATER + 1)], 0),
    ],
    ids=["there", "partly there", "removed", "corrected", "happened later"],
)
def test_the_share_of_a_withdrawn_versions_rows(log, version, share):
    bad = log.drop_duplicates("user").assign(item=999, rating=5, time=LATER)
    champion, withdrawn = fitted(log)[0], fitted(pd.concat([log, bad]))
    assert withdrawn_share(read(pd.concat(version(log, bad))), champion, *withdrawn) == share


def test_ratings_that_a_withdrawn_version_saw_altered_are_its_rows_too(log):
    altered = log.assign(rating=log["rating"].where(log.index >= 90, 3))
    champion, withdrawn = fitted(log, "rating")[0], fitted(altered, "rating")
    shares = [withdrawn_share(read(rows), champion, *withdrawn) for rows in (altered, log)]
    assert shares == [1, 0]


def dense_log(seed):
    """Each user has two thirds of the items, so any two such logs share most of their pairs."""
    pairs = pd.MultiIndex.from_product([range(60), range(30)], names=["user", "item"])
    return pairs.to_frame(index=False).sample(1200, random_state=seed).assign(time=LATER)


LOG = planted_log()
RUNS = {
    "a newer export": (LOG[:600], LOG, {}, None),
    "a window that has moved on": (LOG[:1200], LOG[400:], {}, None),
    "new headers": (LOG, LOG.rename(columns={"user": "who"}), {"user_col": "who"}, None),
    "a column that is named": (LOG, LOG, {"time_col": "time"}, None),
    "more context": (LOG, LOG, {"context_cols": ["hour"]}, None),
    "the same dense log": (dense_log(0), dense_log(0), {}, None),
    "another dense log": (dense_log(0), dense_log(1), {}, "other data"),
    "other items": (LOG, LOG.assign(item=LOG["item"] + 500), {}, "only 0%"),
    "a small sample": (LOG, LOG[:180], {}, "only 10%"),
    "swapped roles": (LOG, LOG, {"user_col": "item", "item_col": "user"}, "other data"),
    "other ratings": (LOG, LOG.assign(rating=6 - LOG["rating"]), {}, "ratings differ"),
    "no times": (LOG, LOG, {"time_col": "none"}, "it has no time"),
    "other times": (LOG, LOG.assign(z=LATER), {"time_col": "z"}, "time is another column"),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_may_replace_only_a_champion_of_its_own_log(name):
    old, new, options, problem = RUNS[name]
    read(new, **options).save(Path("dataset"))
    Path("summary.json").write_text('{"simulated": false}')
    plan = Plan(Experiment(data=options), Source("log.csv", "log.csv", ""), lambda _: Path())
    found = mismatch(plan, *fitted(old))
    assert problem in found if problem else found is None
