"""Recognising and parsing vectors, such as embeddings, and reducing them by PCA."""

import re
from typing import Any

import numpy as np
import pandas as pd

from recolab.types import Floats

MOST_COMPONENTS = 32  # each costs a model as much as a column does
POWER_STEPS = 3
ROWS_SAMPLED, ROWS_FITTED = 200, 5000
PUNCTUATION = str.maketrans(dict.fromkeys("[](){},;|", " "))
# Text is a list, and not one number such as 1,234.5, if it has one of these.
LIST_MARKS = re.compile(r"[\[({|]|\..*\.", re.DOTALL)


def vector_of(cell: Any) -> Floats | None:
    """Parse a list, or a text such as [0.1, 0.2] or 0.1|0.2. A vector of zeros is missing."""
    try:
        if isinstance(cell, str):
            cell = np.array(cell.translate(PUNCTUATION).split(), float)
        with np.errstate(over="ignore"):
            vector = np.asarray(cell).astype(np.float32, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        return None
    return vector if vector.ndim == 1 and np.isfinite(vector).all() and vector.any() else None


def parse_vectors(column: pd.Series) -> pd.Series:
    return pd.Series(list(map(vector_of, column)), column.index, object, column.name)


def holds_vectors(column: pd.Series) -> bool:
    """Return whether nine in ten cells are lists of numbers of one length, and not of ids."""
    if column.dtype.kind != "O":
        return False
    column = column.dropna()
    cells = column.iloc[:: 1 + len(column) // ROWS_SAMPLED]
    cells = cells[[not _is_blank(cell) for cell in cells]]
    marked = cells[[not isinstance(cell, str) or bool(LIST_MARKS.search(cell)) for cell in cells]]
    if (vectors := parse_vectors(marked).dropna()).empty:
        return False
    matrix = _of_usual_length(vectors)
    is_measured = (matrix % 1).any() or (matrix.shape[1] > 2 and np.isin(matrix, (0, 1)).all())
    return bool(is_measured and matrix.shape[1] > 1 and len(matrix) >= 0.9 * len(cells))


def principal_axes(vectors: pd.Series) -> tuple[Floats, Floats]:
    """Return the centre, and the axes along which the standardised vectors vary most.

    They are scaled so that a typical vector's projection has a length of 1.
    """
    matrix = _of_usual_length(vectors.iloc[:: 1 + len(vectors) // ROWS_FITTED]).astype(np.float64)
    centre, spreads = matrix.mean(axis=0), matrix.std(axis=0)
    spreads[spreads == 0] = np.inf
    standard = (matrix - centre) / spreads
    if not standard.any():
        return centre, np.empty((0, len(centre)))
    # A randomised SVD: a few products find the leading axes, however long the vectors are.
    basis = np.random.default_rng(0).standard_normal((len(centre), 2 * MOST_COMPONENTS))
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(standard.T @ (standard @ basis)).Q
    _, sizes, turns = np.linalg.svd(standard @ basis, full_matrices=False)
    sizes = sizes[sizes > 1e-6 * sizes[0]][:MOST_COMPONENTS]
    axes = turns[: len(sizes)] @ basis.T
    axes *= np.sign(axes @ np.sqrt(np.arange(1, len(centre) + 1)))[:, None]  # SVD's signs may vary
    return centre, axes / spreads * np.sqrt(len(matrix)) / np.linalg.norm(sizes)


def centred(vectors: pd.Series, centre: Floats) -> Floats:
    """Centre each vector. A missing one, or one of another length, gives zeros."""
    fits = np.array([np.shape(vector) == centre.shape for vector in vectors], bool)
    rows = np.zeros((len(vectors), len(centre)), np.float32)
    if fits.any():
        rows[fits] = np.stack(list(vectors[fits])) - centre
    return rows


def _is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(re.fullmatch(r"[\W0]*", cell))
    return pd.api.types.is_list_like(cell) and all(np.ndim(n) == 0 and n == 0 for n in cell)


def _of_usual_length(vectors: pd.Series) -> Floats:
    lengths = vectors.map(len)
    return np.stack(list(vectors[lengths == lengths.mode().iloc[0]]))
