"""Each kernel against a plain NumPy twin."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import expit

import recolab
from commands import run, without_privileges
from recolab.kernels import fm, sgd
from recolab.kernels.bpr import draw_negatives, fit_users, triples_epoch
from recolab.kernels.conjugate import improve_rows
from recolab.kernels.grouping import by_group
from recolab.kernels.item_pairs import co_occurrences, inverse_to_weights
from recolab.kernels.least_squares import gram_of, solve_rows
from recolab.kernels.negatives import unseen_items
from recolab.kernels.neighbours import nearest, weighted_averages
from recolab.kernels.products import (
    block_scores,
    pair_scores,
    residual_sums,
    sparse_product,
    sum_rows,
)
from recolab.kernels.simd import padded
from recolab.kernels.top_k import top_k

F32 = np.float32
WIDTHS = [1, 7, 16, 33]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(rng, *shape):
    return 0.3 * rng.standard_normal(shape, F32)


def sparse(matrix):
    """A dense matrix whose zeros are missing cells, as the kernels take it."""
    rows = csr_array(matrix)
    return rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data.astype(F32)


def holey(rng, n_rows, n_columns):
    """Its rows run from empty to full."""
    observed = rng.random((n_rows, n_columns)) < np.linspace(0, 1, n_rows)[:, None] ** 3
    return normal(rng, n_rows, n_columns) * observed


def test_by_group(rng):
    groups = rng.integers(9, size=200, dtype=np.int32)
    order, starts = by_group(groups, 11)
    assert order.tolist() == np.argsort(groups, kind="stable").tolist()
    assert starts.tolist() == np.searchsorted(groups[order], range(12)).tolist()


@pytest.mark.parametrize("k", [1, 10, 256, 410])
def test_top_k(k, rng):
    scores = rng.integers(50, size=(6, 405)).astype(F32)  # many ties
    scores[:, rng.random(405) < 0.1] = -np.inf
    seen = [rng.permutation(405)[:count] for count in (0, 1, 50, 400, 405, 7)]
    offsets = np.cumsum([0, *map(len, seen)])
    lists = top_k(scores.copy(), offsets, np.concatenate(seen).astype(np.int32), k)
    for row, best in enumerate(lists):
        order = np.argsort(-scores[row], kind="stable")
        expected = order[np.isfinite(scores[row, order]) & ~np.isin(order, seen[row])][:k]
        assert best.tolist() == [*expected, *[-1] * (k - len(expected))]


def test_unseen_items_are_drawn_evenly_and_a_full_history_gives_none():
    seen = np.array([0, 1, 4, 9, *range(10)], np.int32)
    draws = np.tile((np.arange(6) + 0.5) / 6, (2, 1))
    items = unseen_items(np.array([0, 4, 14]), seen, 10, np.array([0, 1], np.int32), draws)
    assert items.tolist() == [[2, 3, 5, 6, 7, 8], [-1] * 6]


def test_unseen_items(rng):
    has, users = holey(rng, 40, 50)[:-1] != 0, np.arange(39, dtype=np.int32)
    draws = rng.random((39, 30))
    for own, draw, items in zip(
        has, draws, unseen_items(*sparse(has)[:2], 50, users, draws), strict=True
    ):
        unseen = np.flatnonzero(~own)
        assert items.tolist() == unseen[(draw * len(unseen)).astype(int)].tolist()


def test_products(rng):
    left, right, table = holey(rng, 9, 20), holey(rng, 20, 7), normal(rng, 20, 19)
    assert_allclose(sparse_product(sparse(left), sparse(right), 7), left @ right, atol=1e-5)
    assert_allclose(sum_rows(sparse(left), table), left @ table, atol=1e-5)
    bias = normal(rng, 20)
    assert_allclose(residual_sums(sparse(left), bias), left.sum(1) - (left != 0) @ bias, atol=1e-5)
    u, i = rng.integers(20, size=(2, 50), dtype=np.int32)
    scores = pair_scores(padded(table), bias, padded(2 * table), -bias, u, i)
    assert_allclose(scores, np.vecdot(table[u], 2 * table[i]) + bias[u] - bias[i], atol=1e-5)


@pytest.mark.parametrize(("n_users", "n_items", "width"), [(1, 64, 1), (4, 31, 16), (11, 2100, 33)])
def test_block_scores(n_users, n_items, width, rng):
    p, b, q, c = (normal(rng, n, *more) for n in (n_users, n_items) for more in ([width], []))
    assert_allclose(block_scores(padded(p), b, padded(q), c), p @ q.T + b[:, None] + c, atol=1e-5)


@pytest.mark.parametrize("width", WIDTHS)
def test_solve_rows_and_its_draws(width, rng):
    pulls, q, root = holey(rng, 12, 150), normal(rng, 150, width), normal(rng, width, width)
    offsets, items, values = sparse(pulls)
    precision, shift, ridges = root @ root.T, normal(rng, width), 0.5 + rng.random(12, F32)
    noise = normal(rng, 12, width)
    x = padded(noise)
    bias = normal(rng, 150)
    solve_rows(
        offsets,
        items,
        abs(values),
        np.sign(values) + bias[items],
        padded(q),
        bias,
        padded(precision),
        shift,
        ridges,
        x,
    )
    for user, pull in enumerate(pulls):
        matrix = precision + ridges[user] * np.eye(width) + q.T * abs(pull) @ q
        draw = np.linalg.solve(np.linalg.cholesky(matrix).T, noise[user])
        assert_allclose(
            x[user, :width], np.linalg.solve(matrix, shift + pull @ q) + draw, atol=1e-4
        )
    assert not x[:, width:].any()
    assert_allclose(gram_of(padded(q))[:width, :width], q.T @ q, atol=1e-4)


@pytest.mark.parametrize("width", WIDTHS)
def test_conjugate_gradient(width, rng):
    has, q, start = abs(holey(rng, 24, 50)), normal(rng, 50, width), normal(rng, 24, width)
    has[1:3] = np.tri(2, 50)
    x, ridges, spectrum = padded(start), 0.5 + rng.random(24, F32), 3 * rng.random(width, F32)
    losses = improve_rows(sparse(has), padded(q), padded(spectrum[None])[0], ridges, 2, x)
    assert {0, 1, 2, 50} <= set(np.count_nonzero(has, axis=1))
    for user, plain in enumerate(start.astype(float)):
        diagonal, wanted = spectrum + ridges[user], has[user] @ q
        matrix = np.diag(diagonal) + (has[user] * q.T) @ q
        if np.count_nonzero(has[user]) <= 2:
            best = np.linalg.solve(matrix, wanted)
        else:  # two steps reach the best point in the plane of the first two directions
            residual = wanted - matrix @ plain
            first = residual / diagonal
            basis = np.linalg.qr(np.column_stack([first, matrix @ first / diagonal])).Q
            best = plain + basis @ np.linalg.solve(basis.T @ matrix @ basis, basis.T @ residual)
        assert_allclose(x[user, :width], best, atol=1e-4)
        assert losses[user] == pytest.approx(best @ matrix @ best - 2 * best @ wanted, abs=1e-3)


def assert_disjoint(rows_of_workers, *columns):
    """What makes blocks safe to run at once."""
    members = [set(np.concatenate([c[rows] for c in columns])) - {-1} for rows in rows_of_workers]
    assert sum(map(len, members)) == len(set().union(*members))


@pytest.mark.parametrize("width", WIDTHS)
def test_an_sgd_epoch_is_the_textbook_update_in_block_order(width, rng):
    n = sgd.GROUPS
    users, items = rng.integers(40, size=(2, 600), dtype=np.int32)
    blocks = n * sgd.group_of(users, 40, n) + sgd.group_of(items, 40, n)
    order, starts = sgd.shuffled_blocks(blocks, n * n, rng)
    users, items, ratings = users[order], items[order], normal(rng, 600)
    weights = [
        padded(normal(rng, 40, width)),
        normal(rng, 40),
        padded(normal(rng, 40, width)),
        normal(rng, 40),
    ]
    p, b, q, c = (array.astype(float) for array in weights)
    diagonals, rate, penalty = rng.permutation(n), F32(0.05), F32(0.1)

    loss = sgd.sgd_epoch(users, items, ratings, starts, diagonals, *weights, rate, rate, penalty)

    errors = []
    for diagonal in diagonals:
        blocks = [group * n + (group + diagonal) % n for group in range(n)]
        rows_of = [np.arange(starts[block], starts[block + 1]) for block in blocks]
        assert_disjoint(rows_of, users)
        assert_disjoint(rows_of, items)
        for row in np.concatenate(rows_of):
            u, i = users[row], items[row]
            errors.append(e := ratings[row] - b[u] - c[i] - p[u] @ q[i])
            b[u] += rate * (e - penalty * b[u])
            c[i] += rate * (e - penalty * c[i])
            p[u], q[i] = (
                p[u] + rate * (e * q[i] - penalty * p[u]),
                q[i] + rate * (e * p[u] - penalty * q[i]),
            )
    assert len(errors) == 600
    assert loss == pytest.approx(np.mean(np.square(errors)), rel=1e-4)
    for fast, plain in zip(weights, (p, b, q, c), strict=True):
        assert_allclose(fast, plain, atol=1e-4)


def negatives_for(has, skips, share, turn, n_workers=2, seed=1):
    offsets, items, _ = sparse(has)
    bounds = [
        np.arange(n + 1) * size // n
        for size, n in zip(has.shape, (n_workers, 2 * n_workers), strict=True)
    ]
    negatives = np.empty_like(items)
    places = np.arange(len(items))
    draw_negatives(
        offsets, items, *sparse(skips)[:2], share, *bounds, turn, np.uint64(seed), places, negatives
    )
    return negatives


def test_negatives_are_unseen_even_and_as_often_skipped_as_asked():
    has, skips = np.zeros((2, 3000, 12), bool)
    has[:, [0, 7]] = skips[:, [1, 8]] = has[0] = True
    for share, chance in ((0, 0.1), (0.5, 0.32)):  # 0.5 + 0.5 / 6, of the 11 / 12 that are kept
        negatives = negatives_for(has, skips, share, turn=1, n_workers=1)
        assert (negatives[:12] == -1).all()
        counts = np.bincount(negatives[12:][negatives[12:] >= 0]) / len(negatives)
        assert counts[[0, 7]].tolist() == [0, 0]
        assert_allclose(counts[[1, 8]], chance, atol=0.02)
        assert_allclose(np.delete(counts, [0, 1, 7, 8]), (1 - 2 * chance) / 8, atol=0.015)


def push(lead, margin):
    return float(lead < margin) if margin else expit(-lead)


@pytest.mark.parametrize(("margin", "turn"), [(0, 1), (0.5, 3)])
def test_an_epoch_of_triples(margin, turn, rng):
    has = holey(rng, 20, 40) != 0
    users, items = (axis.astype(np.int32) for axis in has.nonzero())
    order, starts = sgd.shuffled_blocks(4 * (users // 10) + items // 10, 8, rng)
    users, items, negatives = (
        users[order],
        items[order],
        negatives_for(has, 0 * has, 0.0, turn)[order],
    )
    weights = [padded(normal(rng, 20, 19)), padded(normal(rng, 40, 19)), normal(rng, 40)]
    p, q, c = (array.astype(float) for array in weights)
    rounds, rate, penalty = rng.permutation(4), F32(0.1), F32(0.05)

    loss = triples_epoch(
        users, items, negatives, starts, rounds, *weights, rate, penalty, F32(margin)
    )

    deficit = 0
    for number in rounds:
        blocks = [4 * worker + (2 * worker + number) % 4 for worker in range(2)]
        rows_of = [np.arange(starts[block], starts[block + 1]) for block in blocks]
        assert_disjoint(rows_of, users)
        assert_disjoint(rows_of, items, negatives)
        for row in (row for row in np.concatenate(rows_of) if negatives[row] >= 0):
            u, i, j = users[row], items[row], negatives[row]
            lead = c[i] - c[j] + p[u] @ (q[i] - q[j])
            deficit, g, before = deficit + max(-lead, 0), push(lead, margin), p[u].copy()
            p[u] += rate * (g * (q[i] - q[j]) - penalty * p[u])
            for item, sign in ((i, 1), (j, -1)):
                q[item] += rate * (sign * g * before - penalty * q[item])
                c[item] += rate * (sign * g - penalty * c[item])
    assert loss == pytest.approx(deficit / len(users), rel=1e-3)
    for fast, plain in zip(weights, (p, q, c), strict=True):
        assert_allclose(fast, plain, atol=1e-4)


def test_fit_users(rng):
    q, c, p = padded(normal(rng, 9, 5)), normal(rng, 9), padded(np.zeros((3, 5)))
    negatives = rng.integers(3, 9, size=(3, 30), dtype=np.int32)
    negatives[2] = -1
    fit_users(
        np.array([0, 3, 3, 4]),
        np.array([0, 1, 2, 0], np.int32),
        negatives,
        p,
        q,
        c,
        F32(0.2),
        F32(0.1),
        F32(0),
    )
    plain = np.zeros(16)
    for n, j in enumerate(negatives[0]):
        gap = q[n % 3] - q[j]
        plain += 0.2 * (1 - n / 30) * (push(c[n % 3] - c[j] + plain @ gap, 0) * gap - 0.1 * plain)
    assert_allclose(p, [plain, 0 * plain, 0 * plain], atol=1e-5)


@pytest.mark.parametrize("loss", [fm.SQUARED, fm.LOGISTIC, fm.PAIRWISE])
def test_a_machines_batches_against_the_sum_over_all_pairs(loss, rng):
    n_rows = fm.BATCH + 10
    features = np.array([rng.permutation(300)[:4] for _ in range(n_rows)], np.int32)
    values = 3 * normal(rng, n_rows, 4)
    targets = normal(rng, n_rows) if loss == fm.SQUARED else np.tile(F32([1, -1]), n_rows // 2)
    weights, factors, rates = (
        normal(rng, 300),
        padded(normal(rng, 300, 18)),
        0.01 * rng.random(300, F32),
    )
    values[::5, 0], penalties = 0, 0.2 * rng.random(300, F32)
    w, v, offsets = weights.astype(float), factors.astype(float), normal(rng, n_rows)

    summed = fm.machine_epoch(
        features, values, targets, offsets, loss, weights, factors, rates, penalties
    )

    costs = []
    for rows in np.split(np.arange(n_rows), [fm.BATCH]):
        x, y = values[rows], targets[rows]
        terms = v[features[rows]] * x[..., None]
        scores = np.vecdot(w[features[rows]], x) + np.triu(terms @ terms.mT, 1).sum(axis=(1, 2))
        scores += offsets[rows]
        lead = y * (scores - (scores[np.arange(len(rows)) ^ 1] if loss == fm.PAIRWISE else 0))
        slopes = y - scores if loss == fm.SQUARED else y * expit(-lead)
        costs += list(slopes**2 if loss == fm.SQUARED else np.logaddexp(0, -lead))
        for (slot, n), j in np.ndenumerate(features[rows].T):
            g, shrink = slopes[n] * x[n, slot], penalties[j] * x[n, slot] ** 2
            w[j] += rates[j] * (g - shrink * w[j])
            v[j] += rates[j] * (g * (terms[n].sum(axis=0) - x[n, slot] * v[j]) - shrink * v[j])
    assert summed == pytest.approx(sum(costs), rel=1e-4)
    assert_allclose(weights, w, atol=1e-4)
    assert_allclose(factors, v, atol=1e-4)


@pytest.mark.parametrize("pearson", [False, True])
def test_nearest(pearson, rng):
    rows = holey(rng, 90, 30)
    rows[:9] = 0  # the first few meet so few that they take the sparse path
    rows = np.hstack([rows, np.vstack([normal(rng, 3, 2), np.zeros((87, 2))])])
    has, norms = (rows != 0).astype(float), np.linalg.norm(rows.astype(float), axis=1)
    everyone = np.arange(90, dtype=np.int32)
    found, values = nearest(
        sparse(rows), everyone, sparse(rows.T), F32(norms), pearson, F32(3), F32(1), 12
    )
    overlap, squares = np.maximum(has @ has.T - 1, 0), rows**2 @ has.T
    lengths = np.sqrt(squares * squares.T) if pearson else np.outer(norms, norms)
    similarity = rows @ rows.T / np.maximum(lengths, 1e-12) * overlap / (overlap + 3)
    np.fill_diagonal(similarity, 0)
    best = np.argsort(-similarity, axis=1)[:, :12]
    expected = np.take_along_axis(similarity, best, axis=1)
    assert_allclose(values, np.maximum(expected, 0), atol=1e-5)
    assert found.tolist() == np.where(expected > 0, best, -1).tolist()


def test_weighted_averages(rng):
    columns, similarities = holey(rng, 8, 25), abs(holey(rng, 25, 25))
    offsets, anchors = 25 * np.arange(9), np.tile(np.arange(25, dtype=np.int32), 8)
    averages = weighted_averages(
        sparse(similarities), sparse(columns), 25, offsets, anchors, 3, 0.1
    )
    for (column, anchor), average in np.ndenumerate(averages.reshape(8, 25)):
        used = np.flatnonzero(similarities[anchor] * columns[column])[:3]
        weights = similarities[anchor, used]
        assert average == pytest.approx(
            weights @ columns[column, used] / (weights.sum() + 0.1), abs=1e-5
        )


def test_item_pairs(rng):
    has = abs(holey(rng, 30, 70))
    assert_allclose(co_occurrences(sparse(has.T), sparse(has)), np.tril(has.T @ has), rtol=1e-6)
    inverse = np.linalg.inv(has.T @ has + np.eye(70))
    weights = np.tril(inverse).astype(F32)
    inverse_to_weights(weights)
    assert_allclose(weights, np.eye(70) - inverse / np.diag(inverse), atol=1e-5)


THREADS_AND_FORKS = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
import recolab

def fit_and_list(_):
    return recolab.fit("ease", "log.csv").recommend(users).to_dict()

def list_again(_):
    return model.recommend(users).to_dict()

model = recolab.fit("ease", "log.csv")
users = list(model.users.ids)
expected = list_again(0)
with ThreadPoolExecutor(4) as threads:
    assert all(lists == expected for lists in threads.map(list_again, range(60)))
with multiprocessing.get_context("fork").Pool(2) as pool:
    for job in (list_again, fit_and_list):
        assert pool.map_async(job, range(2)).get(240) == [expected] * 2
"""


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threads_and_forked_processes_get_the_same_lists(log, layer):
    log.to_csv("log.csv", index=False)
    run("python", "-c", THREADS_AND_FORKS, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2")


def test_a_kernel_runs_with_nowhere_to_keep_its_code_and_notices_an_edit_to_another_file():
    package = Path(recolab.__file__).parent
    shutil.copytree(package, "site/recolab", ignore=shutil.ignore_patterns("__pycache__"))
    script = """
import numpy as np
from recolab.kernels.grouping import by_group
print(by_group(np.array([1, 0]), 2)[0], len(by_group.stats.cache_hits))
"""
    site = str(Path("site").resolve())
    places = dict.fromkeys(("PYTHONPATH", "HOME", "XDG_CACHE_HOME"), site)

    def order_and_cache_hits():
        return run(*without_privileges("python", "-c", script), NUMBA_CACHE_DIR="", **places)

    run("chmod", "-R", "a-w", site)
    assert order_and_cache_hits() == "[1 0] 0\n"
    assert not list(Path(site).rglob("*.nbi"))
    run("chmod", "-R", "u+w", site)
    assert [order_and_cache_hits() for _ in range(2)] == ["[1 0] 0\n", "[1 0] 1\n"]
    with Path(site, "recolab/kernels/simd.py").open("a") as file:
        file.write("LANES = 8\n")
    assert order_and_cache_hits() == "[1 0] 0\n"
