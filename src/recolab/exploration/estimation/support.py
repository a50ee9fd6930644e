"""Whether a log can speak for a policy."""

import numpy as np
import pandas as pd

from recolab.data.parsing.columns import some_of
from recolab.data.propensities import LEAST_EFFECTIVE_SHARE, effective_size
from recolab.exploration.estimation.estimators import Terms, variance
from recolab.exploration.estimation.targets import Target

NOTABLE_SHARE = 0.01
FEWEST = 30  # effective clicks, or slates
LISTED = 5


def lookalikes(target: Target) -> list[str]:
    """Ids are kept as they are written, so a table that spells one otherwise moves the estimate."""
    ids = pd.Series([*map(str, target.items.ids), *target.log.stray_items]).drop_duplicates()
    folded = ids.str.normalize("NFKC").str.casefold().str.strip(" .")
    if not (twins := folded[folded.duplicated()].unique()).size:
        return []
    example = " and ".join(map(ascii, ids[folded == twins[0]][:2]))
    return [
        f"{len(twins):,} item(s) have look-alikes that count as other items, such as {example}. "
        "If they are one, spell it one way in every table."
    ]


def doubts(target: Target, terms: Terms) -> list[str]:
    log, weights, found = target.log, terms.weights, []
    if not weights.any():
        return [
            "The log shows nothing that the policy would. Only dm has a value, and it is a guess."
        ]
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
            "and the others guess."
        )
    mean = weights.mean()
    if abs(mean - 1) > max(3 * variance(weights - mean, log.units) ** 0.5, 2 * NOTABLE_SHARE):
        cause = "the log lacks support for some of the policy's choices, or " * bool(mean < 1)
        found.append(
            f"The mean weight is {mean:.3g}, and should be near 1: {cause}the propensities are not "
            "the true chances. Trust none of the intervals."
        )
    if (size := effective_size(weights)) < LEAST_EFFECTIVE_SHARE * len(log):
        found.append(
            f"The effective sample size is only {size / len(log):.2%} of the rows: the policy is "
            "far from the one that made the log."
        )
    if (worth := effective_size(np.bincount(log.units, weights).astype(float))) < FEWEST:
        found.append(
            f"The log is worth only {worth:.0f} independent slate(s) or user(s) for this policy. "
            "Trust neither the values, which can even leave the range 0 to 1, nor the intervals."
        )
    if (clicks := effective_size(weights * log.clicks)) < FEWEST:
        found.append(
            f"The estimates rest on the worth of {clicks:.0f} click(s), too few to support a fine "
            "comparison. Log more, or explore more."
        )
    return found
