"""Score predicted ratings or click probabilities."""

from functools import partial

import numpy as np
import pandas as pd

from recolab.evaluation import segments
from recolab.evaluation.per_user import own_estimates
from recolab.evaluation.protocol import EvaluationResult, Protocol
from recolab.evaluation.segments import item_groups, with_item_effects
from recolab.metrics import click, rating
from recolab.metrics.estimate import Estimate
from recolab.types import Bools


class PairEvaluation:
    """Scores one prediction for each held-out row.

    `predictions` has the same rows in the same order, with the columns prediction and fallback.
    It may also have the low, high and log_likelihood of a predictive distribution.
    """

    def __init__(self, rows: pd.DataFrame, protocol: Protocol) -> None:
        self.protocol, self.rows = protocol, rows
        self.requests = rows.filter(["user", "item", "time", *protocol.context])
        self.truth = rows["rating" if protocol.task == "rating" else "label"].to_numpy(np.float64)
        self.owners, self.user_ids = pd.factorize(rows["user"])

    def estimates(
        self, predictions: pd.DataFrame, counted: Bools | slice = slice(None)
    ) -> dict[str, Estimate]:
        measure = rating.errors if self.protocol.task == "rating" else click.quality
        scores = predictions["prediction"].to_numpy()
        estimates = measure(self.truth[counted], scores[counted], self.owners[counted])
        if (metric := self.protocol.metric).function:
            tables = predictions[counted], self.rows[counted]
            estimates |= own_estimates(metric, *tables, self.user_ids, self.owners[counted])
        return estimates

    def result(
        self, predictions: pd.DataFrame, known: pd.DataFrame, n_items: int
    ) -> EvaluationResult:
        """Add the diagnostics. `known` has the rows that came before the held-out ones."""
        estimates, on = self.estimates(predictions), partial(self.estimates, predictions)
        if self.protocol.new_items:
            groups = item_groups(self.rows["item"])
            estimates = with_item_effects(estimates, groups, lambda group: on(groups != group))
        figures = {"fallback_share": float(predictions["fallback"].mean())}
        tables = {"segments": segments.table(segments.Counts(known), self.rows, on)}
        if self.protocol.task == "click":
            tables["calibration"] = click.calibration(
                self.truth, predictions["prediction"].to_numpy()
            )
        elif "log_likelihood" in predictions:
            columns = (predictions[name].to_numpy() for name in ("low", "high", "log_likelihood"))
            figures |= rating.calibration(self.truth, *columns)
        return EvaluationResult(estimates, figures, tables)
