"""Summarise a simulation's rounds over seeds, and compare each policy with the baseline."""

import pandas as pd
from scipy.stats import t

from recolab.exploration.simulator.config import BASELINE

LEVEL = 0.95
LAST_ROUNDS = ("coverage", "concentration", "logged_recall", "true_recall")
LAST_SHARE = 0.2


def summarise(rounds: pd.DataFrame) -> pd.DataFrame:
    """Return one row per policy, sorted from the highest reward to the lowest."""
    runs = rounds.groupby(["policy", "seed"])
    rewards = runs["reward"].mean().unstack()
    # Gains are paired by seed, since environments differ more than policies do.
    gains = rewards - rewards.loc[BASELINE]
    gain = gains.mean(axis=1)
    margin = gains.sem(axis=1) * t.ppf((1 + LEVEL) / 2, gains.shape[1] - 1)  # Student's interval
    late = rounds[rounds["round"] > (1 - LAST_SHARE) * rounds["round"].max()]
    table = pd.DataFrame(
        {
            "reward": rewards.mean(axis=1),
            "gain": gain,
            "gain_low": gain - margin,
            "gain_high": gain + margin,
            "cumulative_regret": runs["regret"].sum().unstack().mean(axis=1),
            "visit_length": rounds.groupby("policy")["visit_length"].mean(),
        }
    ).join(late.groupby("policy")[list(LAST_ROUNDS)].mean())
    return table.sort_values("reward", ascending=False, kind="stable").reset_index()


def conclusions(table: pd.DataFrame) -> list[str]:
    rows, said = table.set_index("policy"), []
    best, greedy = rows.iloc[0], rows.loc[BASELINE]
    if best.name == BASELINE:
        said.append(f"No policy beat {BASELINE}'s {best['reward']:.2f} clicks per visit.")
    else:
        caveat = "" if best["gain_low"] > 0 else ", which is no clear difference"
        said.append(
            f"{best.name} earned the most: {best['reward']:.2f} clicks per visit, or "
            f"{best['gain']:.2f} more than {BASELINE} "
            f"({best['gain_low']:+.2f} to {best['gain_high']:+.2f}){caveat}."
        )
    if (regrets := rows["cumulative_regret"].round(1)).min() < regrets[BASELINE]:
        said.append(
            f"{regrets.idxmin()} had the least regret: {regrets.min()}, against "
            f"{regrets[BASELINE]} for {BASELINE}."
        )
    said.append(
        f"On its own log, {BASELINE}'s model lists {greedy['logged_recall']:.0%} of the clicked "
        f"items. It lists {greedy['true_recall']:.0%} of the truly best items."
    )
    return said
