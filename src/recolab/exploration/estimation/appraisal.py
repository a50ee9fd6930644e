"""The estimates of one policy on one log, with all that should be said of them."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data.propensities import effective_size
from recolab.exploration.estimation.estimators import Terms, estimates
from recolab.exploration.estimation.support import doubts, lookalikes
from recolab.exploration.estimation.targets import Target
from recolab.exploration.folders import Layout
from recolab.files import write_text

LAYOUT = Layout("estimate.json", ("estimates.csv",))
MEANINGS = {
    "ips": "inverse propensity scoring",
    "snips": "self-normalised IPS",
    "dm": "direct method, whose interval leaves out its bias",
    "dr": "doubly robust: the one to quote",
}


@dataclass(frozen=True, repr=False)
class Appraisal:
    """What `recolab.estimate` returns."""

    estimates: pd.DataFrame
    rows: int
    clicks: int
    effective_sample_size: float
    mean_weight: float
    warnings: list[str]
    notes: list[str]

    @classmethod
    def of(cls, target: Target, seed: int, notes: list[str]) -> "Appraisal":
        log, terms = target.log, Terms.of(target, np.random.default_rng(seed))
        return cls(
            estimates(log, terms),
            len(log),
            int(log.clicks.sum()),
            effective_size(terms.weights),
            float(terms.weights.mean()),
            [*target.warnings, *lookalikes(target), *doubts(target, terms)],
            [*log.notes, *notes],
        )

    def __repr__(self) -> str:
        lines = [
            *self.notes,
            f"The log has {self.rows:,} rows and {self.clicks:,} clicks: a click rate of "
            f"{self.clicks / self.rows:.5f}.",
            f"Effective sample size: {self.effective_sample_size:,.0f} rows.",
            "",
            "The policy's click rate, with 95% intervals:",
            *(
                f"  {name:<6}{value:8.5f}  ({low:.5f} to {high:.5f})  {MEANINGS[name]}"
                for name, value, low, high in self.estimates.dropna().to_numpy()
            ),
        ]
        return "\n".join([*lines, *(f"\nWarning: {warning}" for warning in self.warnings)])

    def save(self, out: Path) -> None:
        facts = asdict(self)
        LAYOUT.open(out, {name: facts[name] for name in facts if name != "estimates"})
        write_text(out / "estimates.csv", self.estimates.to_csv(index=False, lineterminator="\n"))
