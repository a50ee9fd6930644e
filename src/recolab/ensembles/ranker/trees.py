"""The second stage: LightGBM's boosted trees, which give a candidate's odds of being chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from recolab.ensembles.ranker.habits import Features
from recolab.errors import RecolabError
from recolab.kernels.compilation import openmp_threads
from recolab.types import Array, Bools, Floats

if TYPE_CHECKING:
    from lightgbm import Booster

PARAMETERS = {
    "objective": "binary",
    "feature_fraction": 0.5,
    "lambda_l2": 10,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True)
class Examples:
    """Candidates, of which some were then chosen."""

    features: Floats
    names: tuple[str, ...]  # of the features
    chosen: Bools
    weights: Floats
    n_labels: int  # the requests that they come from


@dataclass(frozen=True)
class Trees:
    text: str  # in LightGBM's format
    names: tuple[str, ...]  # of the features, in the order of its columns

    @classmethod
    def grow(
        cls, parts: Sequence[Examples], parameters: Mapping[str, Any]
    ) -> "Trees":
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
        table = as_table(features, self.names, wanted)
        return np.asarray(self._booster.predict(table, num_threads=openmp_threads()), np.float32)

    @property
    def importances(self) -> dict[str, float]:
        """Return each feature's share of the loss that the splits removed, the largest first."""
        gains = self._booster.feature_importance("gain")
        used = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
        return {self.names[n]: float(gains[n] / gains.sum()) for n in used}

    @cached_property
    def _booster(self) -> "Booster":
        booster: Booster = lightgbm().Booster(model_str=self.text)
        return booster


def as_table(features: Features, names: Sequence[str], wanted: Bools) -> Floats:
    """Return a row for each wanted place of the pools, and a column for each name."""
    columns = np.empty((len(names), np.count_nonzero(wanted)), np.float32)
    for column, name in zip(columns, names, strict=True):
        column[:] = np.broadcast_to(features[name], wanted.shape)[wanted]
    return np.ascontiguousarray(columns.T)


def lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise RecolabError(
            f"ranker needs LightGBM, which could not load its OpenMP library ({error}). Install "
            "that with `brew install libomp` on macOS, or `apt-get install libgomp1` on Debian."
        ) from None
    return lightgbm
