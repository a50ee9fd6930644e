"""The result of an off-policy evaluation: its estimates, diagnostics and warnings."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data.parsing.columns import some_of
from recolab.data.propensities import LEAST_EFFECTIVE_SHARE, effective_size
from recolab.exploration.estimation.estimators import Terms, estimates, variance
from recolab.exploration.estimation.targets import Target
from recolab.exploration.folders import Layout
from recolab.files import write_text

LAYOUT = Layout("estimate.json", ("estimates.csv",))
NOTABLE_SHARE = 0.01
FEWEST = 30  # a smaller effective number of clicks or slates gives a warning
LISTED = 5
DESCRIPTIONS = {
    "ips": "inverse propensity scoring",
    "snips": "self-normalised IPS",
    "dm": "direct method, whose interval ignores its bias",
    "dr": "doubly robust: the recommended estimate",
}


@dataclass(frozen=True, repr=False)
class OffPolicyResult:
    """One policy's estimated click rate on one log, as `recolab.estimate` returns it."""

    estimates: pd.DataFrame
    rows: int
    clicks: int
    effective_sample_size: float
    mean_weight: float
    warnings: list[str]
    notes: list[str]

    @classmethod
    def of(cls, target: Target, seed: int, notes: list[str]) -> "OffPolicyResult":
        log, terms = target.log, Terms.of(target, np.random.default_rng(seed))
        return cls(
            estimates(log, terms),
            len(log),
            int(log.clicks.sum()),
            effective_size(terms.weights),
            float(terms.weights.mean()),
            [*target.warnings, *_spelling_warnings(target), *_support_warnings(target, terms)],
            [*log.notes, *notes],
        )

    def __repr__(self) -> str:
        lines = [
            *self.notes,
            f"The log has {self.rows:,} rows and {self.clicks:,} clicks: a click rate of "
            f"{self.clicks / self.rows:.5f}.",
            f"Effective sample size: {self.effective_sample_size:,.0f} rows.",
            "",
            "The policy's click rate, with 95% confidence intervals:",
            *(
                f"  {name:<6}{value:8.5f}  ({low:.5f} to {high:.5f})  {DESCRIPTIONS[name]}"
                for name, value, low, high in self.estimates.dropna().to_numpy()
            ),
        ]
        return "\n".join([*lines, *(f"\nWarning: {warning}" for warning in self.warnings)])

    def save(self, out: Path) -> None:
        facts = asdict(self)
        LAYOUT.open(out, {name: facts[name] for name in facts if name != "estimates"})
        write_text(out / "estimates.csv", self.estimates.to_csv(index=False, lineterminator="\n"))


def _spelling_warnings(target: Target) -> list[str]:
    """Warn of ids that differ only in spelling, since counting them apart moves the estimate."""
    ids = pd.Series([*map(str, target.items.ids), *target.log.unmatched_items]).drop_duplicates()
    folded = ids.str.normalize("NFKC").str.casefold().str.strip(" .")
    if not (repeated := folded[folded.duplicated()].unique()).size:
        return []
    example = " and ".join(map(ascii, ids[folded == repeated[0]][:2]))
    return [
        f"{len(repeated):,} item(s) have look-alikes that count as other items, such as {example}. "
        "If they are the same item, spell it the same way in every table."
    ]


def _support_warnings(target: Target, terms: Terms) -> list[str]:
    """Warn where the log overlaps too little with the target policy for a reliable estimate."""
    log, weights, found = target.log, terms.weights, []
    if not weights.any():
        return ["The log shows nothing that the policy would, so only dm can offer a guess."]
    if (log.propensities == 1).all() and not np.allclose(weights, 1):
        found.append(
            "Every propensity is 1: the logging policy never explored, so the log can support no "
            "other policy."
        )
    unseen = np.where(np.bincount(target.logged, minlength=len(target.items)), 0, terms.exposure)
    if (share := unseen.sum()) > NOTABLE_SHARE:
        items = target.items.ids[np.argsort(-unseen, kind="stable")[: np.count_nonzero(unseen)]]
        found.append(
            f"The log cannot support {share:.0%} of what the policy shows: it never shows those "
            f"items ({some_of(map(str, items), LISTED)}). ips counts them as never clicked, "
            "and the other estimators guess."
        )
    mean = weights.mean()
    if abs(mean - 1) > max(3 * variance(weights - mean, log.clusters) ** 0.5, 2 * NOTABLE_SHARE):
        cause = "the log lacks support for some of the policy's choices, or " if mean < 1 else ""
        found.append(
            f"The mean weight is {mean:.3g}, and should be near 1: {cause}the propensities are not "
            "the true probabilities. Do not trust the confidence intervals."
        )
    if (size := effective_size(weights)) < LEAST_EFFECTIVE_SHARE * len(log):
        found.append(
            f"The effective sample size is only {size / len(log):.2%} of the rows: the policy is "
            "far from the one that made the log."
        )
    if (clusters := effective_size(np.bincount(log.clusters, weights).astype(float))) < FEWEST:
        found.append(
            f"For this policy, the log is worth only {clusters:.0f} independent slates or users. "
            "Do not trust the estimates, which can even fall outside 0 to 1, or their intervals."
        )
    if (clicks := effective_size(weights * log.clicks)) < FEWEST:
        found.append(
            f"The effective number of clicks is {clicks:.0f}, which is too few for a close "
            "comparison. Log more slates, or explore more."
        )
    return found
