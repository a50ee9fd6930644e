"""An approximate index of a large catalogue, for a model whose score is an inner product.

The items that can score highest are always scanned exactly, which settles many queries. faiss
groups the rest into cells by k-means, with one byte for each factor, and a query reads only the
cells that point its way. What it finds there is scored exactly. So a list may miss an item, but it
never has a wrong score.
"""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from recolab.kernels.compilation import openmp_threads
from recolab.models.abilities import item_table_of
from recolab.models.base import AnyModel
from recolab.models.queries import Queries
from recolab.models.search import BATCH, Best, ItemTable
from recolab.ranking.lists import is_blank, model_lists
from recolab.ranking.scorer import Scorer
from recolab.types import Floats, Ints

FEWEST_ITEMS, EXACT_ITEMS = 100_000, 2**14
K = 10  # the length of the lists whose recall is measured
# Cells are probed until one sample of users has the second recall, so that another has the first.
LEAST_RECALL, WANTED_RECALL = 0.95, 0.975
SAMPLED_USERS = 500
FEWEST_PROBES, MOST_PROBED_SHARE = 8, 0.25  # beyond this share, an exact scan is not much slower
TRAINING_ITEMS = 40  # for each cell


@dataclass(frozen=True)
class IndexFacts:
    """What was measured when a model's index was built."""

    recall: float  # the share of the exact top 10 that single requests get
    n_probes: int
    n_exact: int

    @property
    def is_used(self) -> bool:
        return self.recall >= LEAST_RECALL

    def __str__(self) -> str:
        found = f"finds {self.recall:.1%} of the exact top {K}"
        if self.is_used:
            return f"Single requests use an approximate index, which {found}."
        return f"Its lists are exact, since an approximate index {found}, which is too little."


@dataclass
class CellIndex:
    cells: Any  # faiss's inverted file
    n_items: int
    n_exact: int

    @classmethod
    def of(cls, table: ItemTable, seed: int) -> Self:
        import faiss

        items = table.order[EXACT_ITEMS:]
        n_cells = max(min(round(2 * math.sqrt(len(items))), len(items) // TRAINING_ITEMS), 1)
        width, metric = table.vectors.shape[1] + 1, faiss.METRIC_INNER_PRODUCT
        cells: Any = faiss.index_factory(_whole(width), f"IVF{n_cells},SQ8", metric)
        cells.by_residual = False  # the centres have length 1, and so would swamp a short vector
        sample = np.random.default_rng(seed).permutation(items)[: TRAINING_ITEMS * n_cells]
        with _threads(openmp_threads()):
            cells.train(_joined(table.vectors[sample], table.bias[sample]))
            for part in np.array_split(items, len(items) // len(sample) + 1):
                cells.add_with_ids(_joined(table.vectors[part], table.bias[part]), part)
        return cls(cells, len(table), EXACT_ITEMS)

    def search(self, queries: Floats, count: int) -> Ints:
        with _threads(openmp_threads() if len(queries) >= BATCH else 1):
            items = self.cells.search(_joined(queries, 1), count)[1]
        return np.where(items < self.n_items, items, -1).astype(np.int32)

    def serialized(self) -> bytes:
        import faiss

        return bytes(faiss.serialize_index(self.cells))

    @classmethod
    def read(
        cls, path: Path, sha256: str, table: ItemTable, facts: IndexFacts, mapped: bool
    ) -> Self:
        """Open the file, which faiss parses only if it is the one that was saved."""
        import faiss

        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise ValueError("it is not the file that was saved")
        cells: Any = faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC if mapped else 0)
        if cells.ntotal + facts.n_exact != len(table):
            raise ValueError("it belongs to another model")
        cells.nprobe = facts.n_probes
        return cls(cells, len(table), facts.n_exact)


def suits_an_index(model: AnyModel) -> bool:
    return model.data.n_scored_items >= FEWEST_ITEMS and item_table_of(model) is not None


def add_index(scorer: Scorer) -> IndexFacts:
    """Index the catalogue and measure the recall. The model keeps the index if that is enough."""
    table, data = item_table_of(scorer.model), scorer.data
    assert table is not None
    users = np.arange(min(2 * SAMPLED_USERS, data.n_users))  # numbered by hash, so a sample
    tuning, testing = (scorer.queries(users[n % len(users) :: 2]) for n in (0, 1))
    tuning_lists, testing_lists = (model_lists(scorer, each, K) for each in (tuning, testing))
    table.index = index = CellIndex.of(table, scorer.model.seed)
    cells = index.cells
    cells.nprobe, most = FEWEST_PROBES, int(MOST_PROBED_SHARE * cells.nlist)
    while cells.nprobe < most and _recall(scorer, tuning, tuning_lists) < WANTED_RECALL:
        cells.nprobe = min(cells.nprobe * 3 // 2, most)
    facts = IndexFacts(_recall(scorer, testing, testing_lists), cells.nprobe, index.n_exact)
    table.index = index if facts.is_used else None
    return facts


def _recall(scorer: Scorer, queries: Queries, exact: Best) -> float:
    """Return the share of the exact lists that is found. An item that ties with the last counts."""
    found = Best.empty(*exact.items.shape)
    for rows, few in queries.batches(BATCH - 1):  # more at once would be scanned deeper
        found.put(rows, model_lists(scorer, few, K))
    hits = (found.items[:, :, None] == exact.items[:, None]).any(axis=2)
    hits |= found.scores >= exact.scores[:, -1:]
    is_personal = ~is_blank(exact.scores).all(axis=1)
    return round(float(hits[is_personal].mean()), 4) if is_personal.any() else 0.0


def _whole(width: int) -> int:
    """Round a width up to one that faiss's vector instructions take."""
    return -(-width // 16) * 16


def _joined(vectors: Floats, last: Floats | float) -> Floats:
    """Add a column: an item's bias, or a query's 1."""
    width = vectors.shape[1]
    joined = np.zeros((len(vectors), _whole(width + 1)), np.float32)
    joined[:, :width], joined[:, width] = vectors, last
    return joined


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Set the threads of faiss's own copy of OpenMP, which like any other hangs after a fork."""
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(count)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)
