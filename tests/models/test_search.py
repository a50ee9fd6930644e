"""The searches of a large catalogue, against whole rows of scores."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import recolab
from recolab.data.histories import Histories
from recolab.errors import FallbackWarning
from recolab.models import abilities, registry, search, sums
from recolab.models.search import Best, ItemTable, Search
from recolab.ranking import index
from recolab.ranking.lists import every_score, top_lists
from recolab.recommender import Recommender

N_USERS, N_ITEMS = 2500, 1500
MODELS = {
    "popular": {},
    "repeat": {"half_life": 20},
    "covisit": {},
    "item-knn": {"half_life": 50},
    "user-knn": {"half_life": "inf"},
    "graph": {"half_life": "inf"},
    "ials": {"n_factors": 20, "epochs": 3, "half_life": "inf"},
    "bpr": {"n_factors": 8, "epochs": 3},
    "tf-idf": {"method": "tf-idf"},
    "vectors": {"method": "vectors", "whitened": False},
}


@pytest.fixture(autouse=True)
def _every_catalogue_is_large(monkeypatch):
    monkeypatch.setattr(search, "SMALL_CATALOGUE", 0)
    monkeypatch.setattr(sums, "SHORTEST_RANKED", 0)
    monkeypatch.setattr(sums, "HEAVY_SHARE", 0.5)
    monkeypatch.setattr(index, "FEWEST_ITEMS", N_ITEMS)
    monkeypatch.setattr(index, "EXACT_ITEMS", 50)
    monkeypatch.setattr(index, "SAMPLED_USERS", 100)
    monkeypatch.setattr(index, "MOST_PROBED_SHARE", 1)


def fitted(name):
    """Train on a shop with a long tail, in which many scores tie."""
    rng, items = np.random.default_rng(0), np.arange(N_ITEMS)
    chosen = np.append(items, (N_ITEMS ** rng.random(4000)).astype(int))
    days = pd.to_timedelta(rng.integers(100, size=len(chosen)), "D") + pd.Timestamp("2024")
    rows = pd.DataFrame({"user": rng.integers(N_USERS, size=len(chosen)), "item": chosen})
    rows, table = rows.assign(time=days), pd.DataFrame({"item": items})
    if name == "tf-idf":
        table["title"] = [f"w{a} w{b} w{c}" for a, b, c in rng.integers(300, size=(N_ITEMS, 3))]
    elif name == "vectors":
        table["embedding"] = list(rng.standard_normal((N_ITEMS, 8)))
    else:
        return recolab.fit(name, rows, **MODELS[name])
    return recolab.fit("content", recolab.read(rows, items=table), **MODELS[name])


def filtered(queries):
    """Yield the queries alone, and then with each kind of filter."""
    rng, n = np.random.default_rng(0), len(queries)
    yield queries
    yield queries.excluding(np.arange(n).repeat(300), rng.integers(N_ITEMS, size=300 * n))
    for share in (0.9, 0.2, 0.003):
        yield replace(queries, allowed=rng.random(N_ITEMS) < share)


@pytest.mark.parametrize("name", MODELS)
def test_a_search_gives_the_lists_and_the_pairs_of_whole_rows(name):
    scorer = fitted(name).scorer
    everyone = scorer.queries(np.arange(-1, 300))
    assert (scorer.shortcut(everyone.take(np.arange(1, 300)), 10).items >= 0).all()
    for queries in [*filtered(everyone), everyone.take(np.array([7]))]:
        lists, (scores, fallback) = top_lists(scorer, queries, 10), every_score(scorer, queries)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :10]
        best = np.take_along_axis(scores, order, axis=1)
        assert_array_equal(lists.fallback, fallback)
        assert_allclose(lists.scores, best, rtol=1e-4, atol=1e-6)
        own = np.where(lists.items < 0, -np.inf, np.take_along_axis(scores, lists.items, axis=1))
        assert_allclose(own, best, rtol=1e-4, atol=1e-6)
        if name not in ("ials", "bpr", "tf-idf", "vectors"):  # whose rounding differs
            assert_array_equal(lists.items, np.where(best > -np.inf, order, -1))
    known, rng = everyone.take(np.arange(1, 41)), np.random.default_rng(0)
    rows, items = rng.integers(40, size=20_000), rng.integers(N_ITEMS, size=20_000)
    pairs = abilities.pair_scores(scorer.model, known, rows, items)
    assert_allclose(pairs, scorer.block(known)[rows, items], atol=1e-5)


def test_the_formed_filter_of_graph_is_its_one_step(monkeypatch):
    formed, users = fitted("graph").scorer, np.arange(50)
    scores = formed.block(formed.queries(users))
    monkeypatch.setattr(search, "SMALL_CATALOGUE", N_ITEMS)
    plain = fitted("graph").scorer
    assert_allclose(scores, plain.block(plain.queries(users)), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("n_queries", [1, 300])
@pytest.mark.parametrize("bias", [0, 1])
def test_the_lower_item_wins_a_tie_of_inner_products(n_queries, bias):
    rng = np.random.default_rng(0)
    vectors = rng.integers(-2, 3, (3001, 3)) * rng.choice([1, 1, 1, 2, 4], (3001, 1))
    biases, queries = bias * rng.integers(-9, 3, 3001), rng.integers(1, 3, (n_queries, 3))
    barred = Histories.empty(n_queries, len(vectors))
    found = Search(25, barred).by_products(queries, ItemTable(vectors, biases))
    expected = Best.of_rows((queries @ vectors.T + biases).astype(np.float32), barred, 25)
    assert_array_equal(found, expected)


def test_vectors_that_are_not_finite_are_an_error():
    model = fitted("bpr")
    model.model.items.factors[5] = np.nan
    model.model.forget_derived()
    with pytest.raises(recolab.TrainingError, match="diverged"):
        model.recommend(model.users.ids[:2])


def shared_with_the_exact_lists(model, **filters):
    users, exact = model.users.ids[1000:1030], model.over(model.catalogue)
    found, wanted = (each.recommend(users, **filters) for each in (model, exact))
    assert len(found) == len(wanted)
    both = found.merge(wanted, on=["user", "item"])
    assert_allclose(both["score_x"], both["score_y"], atol=1e-5)
    return len(both) / len(wanted)


def test_an_index_that_reads_every_cell_finds_the_exact_lists():
    rng, barred = np.random.default_rng(0), Histories.empty(20, N_ITEMS)
    table = ItemTable(rng.standard_normal((N_ITEMS, 16)) / 100, rng.standard_normal(N_ITEMS) / 50)
    exact = Search(10, barred).by_products(queries := rng.standard_normal((20, 16)), table)
    table.index = index.CellIndex.of(table, seed=0)
    table.index.cells.nprobe = table.index.cells.nlist
    assert_array_equal(Search(10, barred).by_products(queries, table).items, exact.items)


def test_an_index_has_the_recall_that_it_reports_and_filters_fill_the_list():
    fitted("vectors").indexed().save("model")
    model = Recommender.load("model", mapped=True)
    assert json.loads(Path("model/model.json").read_text())["index"]["recall"] >= 0.95
    assert f"{model.index.recall:.1%} of the exact top 10" in model.notes[0]
    assert shared_with_the_exact_lists(model) == pytest.approx(model.index.recall, abs=0.04)
    model.model.item_table.index.cells.nprobe = 1
    assert shared_with_the_exact_lists(model) < 0.95  # so the lists do come from the index
    assert shared_with_the_exact_lists(model, candidates=range(40)) == 1
    liked = model.over(model.catalogue).recommend(model.users.ids[1000:1030], 500)
    assert shared_with_the_exact_lists(model, exclude=liked) > 0.9


def test_an_index_that_falls_short_is_reported_and_not_used(monkeypatch):
    monkeypatch.setattr(index, "FEWEST_PROBES", 1)
    monkeypatch.setattr(index, "MOST_PROBED_SHARE", 0)
    fitted("vectors").indexed().save("model")
    model = recolab.load("model")
    assert model.index.recall < 0.95
    assert model.notes[0].startswith("Its lists are exact")
    assert not Path("model/index.faiss").exists()
    assert shared_with_the_exact_lists(model) == 1


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"IwSq" * 99)])
def test_a_missing_or_damaged_index_gives_a_warning_and_exact_lists(damage):
    fitted("vectors").indexed().save("model")
    damage(Path("model/index.faiss"))
    with pytest.warns(FallbackWarning, match=r"index\.faiss cannot be used .* lists are exact"):
        model = recolab.load("model")
    assert "cannot be used" in model.notes[0]
    assert shared_with_the_exact_lists(model) == 1


def test_a_small_catalogue_or_a_sparse_model_gets_no_index(monkeypatch):
    assert fitted("covisit").indexed().index is None
    monkeypatch.setattr(index, "FEWEST_ITEMS", N_ITEMS + 1)
    assert fitted("bpr").indexed().index is None


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads Linux's memory map")
def test_a_mapped_model_uses_its_files_in_place_and_outlives_its_folder():
    (model := fitted("ials").indexed()).save("model")
    mapped, users = Recommender.load("model", mapped=True), model.users.ids[:20]
    address = mapped.model.item_table.vectors.ctypes.data
    files = {
        line.split()[-1]: span
        for line in Path("/proc/self/maps").read_text().splitlines()
        if address in (span := range(*(int(end, 16) for end in line.split()[0].split("-"))))
    }
    assert list(files) == [str(Path("model/weights.npz").resolve())]
    fitted("popular").save("model")
    shutil.rmtree("model")
    assert_frame_equal(mapped.recommend(users), model.recommend(users))


def test_a_changed_byte_of_a_mapped_array_is_refused():
    fitted("ials").save("model")
    content = bytearray((path := Path("model/weights.npz")).read_bytes())
    content[-50_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(recolab.InputError, match="damaged"):
        Recommender.load("model", mapped=True)


@pytest.mark.parametrize("name", registry.MODELS)
def test_every_model_estimates_a_cost_that_grows_with_the_data(name):
    kind = registry.model_class(name)
    for task, config in kind.configs.items():
        small, large = (
            abilities.cost_of(kind, config(), task, abilities.Shape(5 * n, n, 100 * n))
            for n in (300, 3000)
        )
        assert 0 < small.seconds < large.seconds


@pytest.mark.parametrize("name", ["ials", "bpr", "covisit"])
def test_the_estimated_size_is_near_that_of_the_weights(name):
    model = fitted(name).model
    shape = abilities.Shape(model.data.n_users, model.data.n_items, len(model.data))
    size = sum(array.nbytes for array in model.arrays().values())
    assert 1 / 3 < model.cost(model.config, "ranking", shape).bytes / size < 3
