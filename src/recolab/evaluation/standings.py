"""Each model against the one that validation chose, on the test rows."""

from typing import Any

import numpy as np

from recolab.evaluation.metric_names import merit
from recolab.metrics.difference import LEVEL, Difference, difference, holm
from recolab.metrics.estimate import Estimate

CHOSEN, BETTER, LEVEL_WITH, WORSE = "chosen", "better", "no clear difference", "worse"


def lead(own: Estimate, other: Estimate, metric: str) -> Difference:
    """Above 0 is better, whichever way the metric runs."""
    found = difference(own, other)
    return found if merit(metric, 1) > 0 else -found


def columns(name: str, found: Difference) -> dict[str, float]:
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def standings(estimates: list[Estimate], metric: str) -> list[dict[str, Any]]:
    """The leaderboard's columns for each model. The chosen one is first."""
    chosen, *others = estimates
    leads = [lead(other, chosen, metric) for other in others]
    rows = [columns("lead", Difference(0, 0, 0, 1)) | _tested(np.nan, np.nan, CHOSEN)]
    for found, p in zip(leads, holm([found.p for found in leads]), strict=True):
        standing = LEVEL_WITH if p >= LEVEL else BETTER if found.value > 0 else WORSE
        rows.append(columns("lead", found) | _tested(found.p, p, standing))
    return rows


def _tested(p: float, corrected: float, standing: str) -> dict[str, Any]:
    return {"p_value": p, "p_holm": corrected, "standing": standing}
