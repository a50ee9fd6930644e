"""Significance tests of each model against the one that validation chose, on the test rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recolab.metrics.estimate import LEVEL, Difference, Estimate, difference, holm
from recolab.metrics.registry import Metric
from recolab.types import Task

CHOSEN, BETTER, LEVEL_WITH, WORSE = "chosen", "better", "no clear difference", "worse"
SWITCH, KEEP = "switch", "keep what you have"
# Seed noise cannot explain a lead that exceeds both this many half-widths of its confidence
# interval and this share of the chosen model's score.
SEED_HALF_WIDTHS = 2
SEED_SHARES: dict[Task, float] = {"rating": 0.02, "ranking": 0.15, "click": 0.02}


def lead(own: Estimate, other: Estimate, metric: Metric) -> Difference:
    """Return how much better `own` is than `other`. A positive lead is better for any metric."""
    found = difference(own, other)
    return found if metric.higher_is_better else -found


def columns(name: str, found: Difference) -> dict[str, float]:
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def significance_tests(
    estimates: list[Estimate], metric: Metric, close: Collection[int] = ()
) -> list[dict[str, Any]]:
    """Return each model's significance columns. The chosen model comes first.

    The chosen model's extra seeds count only against the models at the positions in `close`. The
    variance of so few seeds is too uncertain to weigh against a large lead.
    """
    chosen, *others = estimates
    plain = replace(chosen, other_seeds=())
    leads = [
        lead(other, chosen if place in close else plain, metric)
        for place, other in enumerate(others, start=1)
    ]
    tests = [(Difference(0, 0, 0, np.nan), np.nan, CHOSEN)]
    for found, p in zip(leads, holm([found.p for found in leads]), strict=True):
        tests.append((found, p, LEVEL_WITH if p >= LEVEL else BETTER if found.value > 0 else WORSE))
    return [
        columns("lead", found) | {"p_value": found.p, "p_holm": p, "standing": standing}
        for found, p, standing in tests
    ]


def close_calls(estimates: list[Estimate], metric: Metric, task: Task) -> list[int]:
    """Return the positions of the models whose lead is significant, but within seed noise."""
    least = SEED_SHARES[task] * abs(estimates[0].value)
    return [
        place
        for place, row in enumerate(significance_tests(estimates, metric))
        if row["standing"] in (BETTER, WORSE)
        and abs(row["lead"]) < max(least, SEED_HALF_WIDTHS * (row["lead_high"] - row["lead"]))
    ]


def against_incumbent(board: pd.DataFrame) -> tuple[str, str] | None:
    """Return SWITCH, KEEP or LEVEL_WITH, and the challenger: the best other entry on validation.

    `board` is one task's leaderboard. A switch needs both validation and the test to favour it.
    """
    marked = board.get("incumbent", pd.Series(False, board.index))
    if not marked.any() or marked.all():
        return None
    incumbent, challenger = board[marked].iloc[0], board[~marked].iloc[0]
    if incumbent["chosen"]:
        return KEEP if challenger["standing"] == WORSE else LEVEL_WITH, challenger["model"]
    return {WORSE: SWITCH, BETTER: KEEP}.get(incumbent["standing"], LEVEL_WITH), challenger["model"]
