"""Short item embeddings, for the policies that need to know which items are similar."""

import numpy as np

from recolab.types import Floats

WIDTH = 16


def compact(vectors: Floats) -> Floats:
    """Project the vectors onto their top principal components, and scale them to unit length."""
    centred = vectors - vectors.mean(axis=0, dtype=np.float64)
    if centred.shape[1] > len(centred):
        strengths, directions = np.linalg.eigh(centred @ centred.T)
        short = directions[:, -WIDTH:] * np.sqrt(np.maximum(strengths[-WIDTH:], 0))
    else:
        short = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -WIDTH:]
    return np.asarray(short / np.maximum(np.linalg.norm(short, axis=1, keepdims=True), 1e-12))
