"""The second stage: LightGBM's boosted trees, which give a candidate's odds of being chosen."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from recolab.ensembles.ranker.habits import Features
from recolab.errors import RecolabError
from recolab.kernels.compilation import openmp_threads
from recolab.kernels.trees import ROWS_AT_ONCE, add_leaves
from recolab.types import Array, Bools, Floats, Ints

PARAMETERS = {
    "objective": "binary",
    "feature_fraction": 0.5,
    "lambda_l2": 10,
    "max_bin": 63,
    "bin_construct_sample_cnt": 20_000,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
MISSING_LEFT, KNOWS_MISSING = 2, 8  # bits of a node's `decision_type`
LARGEST = np.finfo(np.float32).max
ZERO = np.float32(1e-35)  # LightGBM reads a value of up to this size as 0


@dataclass(frozen=True)
class Examples:
    """Candidates, of which some were then chosen."""

    features: Floats
    names: tuple[str, ...]  # of the features
    chosen: Bools
    weights: Floats
    n_labels: int  # the requests that they come from

    def thinned(self) -> "Examples":
        """Keep every other one of those that were not chosen."""
        kept = self.chosen | (np.cumsum(~self.chosen) % 2 == 0)
        rows = {name: getattr(self, name)[kept] for name in ("features", "chosen", "weights")}
        return replace(self, **rows)


@dataclass(frozen=True)
class Trees:
    text: str  # in LightGBM's format
    names: tuple[str, ...]  # of the features, in the order of its columns

    @classmethod
    def grow(cls, parts: Sequence[Examples], parameters: Mapping[str, Any]) -> "Trees":
        examples = lightgbm().Dataset(
            [part.features for part in parts],
            np.concatenate([part.chosen for part in parts]),
            weight=np.concatenate([part.weights for part in parts]),
        )
        settings = PARAMETERS | dict(parameters) | {"num_threads": openmp_threads()}
        return cls(lightgbm().train(settings, examples).model_to_string(), parts[0].names)

    @classmethod
    def restored(cls, arrays: Mapping[str, Array]) -> "Trees":
        return cls(arrays["text"].item().decode(), tuple(arrays["features"].tolist()))

    def arrays(self) -> dict[str, Array]:
        return {"text": np.array(self.text.encode()), "features": np.array(self.names)}

    def probabilities(self, features: Features, wanted: Bools) -> Floats:
        columns = as_columns(features, self.names, wanted)
        sums = np.zeros(columns.shape[1])
        add_leaves(columns, *self._nodes, np.empty(ROWS_AT_ONCE, np.int32), sums)
        return np.asarray(1 / (1 + np.exp(-sums)), np.float32)

    @property
    def importances(self) -> dict[str, float]:
        """Return each feature's share of the loss that the splits removed, the largest first."""
        gains = lightgbm().Booster(model_str=self.text).feature_importance("gain")
        used = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
        return {self.names[n]: float(gains[n] / gains.sum()) for n in used}

    @cached_property
    def _nodes(self) -> tuple[Ints, Ints, Floats, Bools, Ints, Floats]:
        """Return all the trees' nodes and leaves, as `add_leaves` takes them."""

        def read(field: str, kind: type) -> list[Array]:
            lines = re.findall(rf"^{field}=(.*)$", self.text, re.MULTILINE)
            # A tree of one leaf gets a node, of which both children are that leaf.
            stand_in = "-1" if field.endswith("child") else "0"
            return [np.array((line or stand_in).split(), kind) for line in lines]

        features, leaves = read("split_feature", np.int32), read("leaf_value", float)
        starts, firsts = (np.cumsum([0, *map(len, each)]) for each in (features, leaves))
        trees = np.repeat(np.arange(len(features)), np.diff(starts))[:, None]
        sides = [np.concatenate(read(f"{side}_child", int)) for side in ("left", "right")]
        children = np.column_stack(sides)
        children += np.where(children < 0, -firsts[trees], starts[trees])
        exact, kinds = (
            np.concatenate(read("threshold", float)),
            np.concatenate(read("decision_type", int)),
        )
        # Features have 32 bits, so rounding a threshold down sends each the same way.
        nearest = exact.clip(-LARGEST, LARGEST).astype(np.float32)
        is_high = (nearest > exact) | (nearest == -ZERO)
        thresholds = np.where(is_high, np.nextafter(nearest, -LARGEST), nearest)
        # Where a feature was never missing in training, LightGBM reads NaN as 0.
        missing_right = np.where(kinds & KNOWS_MISSING, kinds & MISSING_LEFT == 0, exact < 0)
        nodes = np.concatenate(features), thresholds, missing_right, children.astype(np.int32)
        return starts, *nodes, np.concatenate(leaves)


def as_columns(features: Features, names: Sequence[str], wanted: Bools) -> Floats:
    """Return a row for each name, and a column for each wanted place of the pools."""
    places, counts = np.flatnonzero(wanted), wanted.sum(axis=1)
    columns = np.empty((len(names), len(places)), np.float32)
    for column, name in zip(columns, names, strict=True):
        values = features[name].reshape(-1)
        column[:] = values[places] if len(values) == wanted.size else values.repeat(counts)
    return columns


def lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise RecolabError(
            f"ranker needs LightGBM, which could not load its OpenMP library ({error}). Install "
            "that with `brew install libomp` on macOS, or `apt-get install libgomp1` on Debian."
        ) from None
    return lightgbm
