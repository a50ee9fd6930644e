"""Who is the champion tomorrow. Staying fresh is the rule, and anything else has to be proved."""

from dataclasses import dataclass, field
from typing import Literal

from recolab.evaluation.significance import columns, lead
from recolab.metrics.difference import LEVEL, Difference
from recolab.metrics.estimate import Estimate

Side = Literal["champion", "refit", "rival"]


@dataclass(frozen=True)
class Ruling:
    winner: Side
    reason: str
    evidence: dict[str, float] = field(default_factory=dict)


def rule(estimates: dict[Side, Estimate], metric: str, rival_name: str = "") -> Ruling:
    """The refit has the champion's settings. A rival has to beat both it and the champion: fresher
    rows alone would give it a win over the champion.
    """
    evidence = {f"{side}_{metric}": estimate.value for side, estimate in estimates.items()}
    labels = {"champion": "champion", "refit": "refit", "rival": rival_name}
    each = ", ".join(f"{labels[side]} {estimate.value:.4f}" for side, estimate in estimates.items())
    scores = f"Their {metric} on the held-out rows: {each}."
    fresh = lead(estimates["refit"], estimates["champion"], metric)
    evidence |= columns("refit_lead", fresh)
    if rival := estimates.get("rival"):
        leads = [lead(rival, estimates[side], metric) for side in ("refit", "champion")]
        evidence |= columns("rival_lead", leads[0])
        if all(map(_is_clear_win, leads)):
            reason = f"{rival_name} clearly beats the champion and its refit. {scores}"
            return Ruling("rival", reason, evidence)
    if _is_clear_win(-fresh):
        return Ruling(
            "champion", f"The refit is clearly worse than the champion. {scores}", evidence
        )
    reason = "The refit is not clearly worse than the champion."
    reason += f" {rival_name} has no clear win." * bool(rival)
    return Ruling("refit", f"{reason} {scores}", evidence)


def _is_clear_win(found: Difference) -> bool:
    return found.value > 0 and found.p < LEVEL
