"""What the rounds of several policies and seeds come to."""

import pandas as pd
from scipy.stats import t

from recolab.exploration.simulator.config import BASELINE

LEVEL = 0.95
LAST_ROUNDS = ("coverage", "concentration", "logged_recall", "true_recall")
LAST_SHARE = 0.2


def with_totals(rounds: pd.DataFrame) -> pd.DataFrame:
    return rounds.assign(cumulative_regret=rounds.groupby(["policy", "seed"])["regret"].cumsum())


def margin(by_seed: pd.DataFrame) -> pd.Series:
    """Half the width of Student's interval for each row's mean. The seeds are the columns."""
    return pd.Series(by_seed.sem(axis=1) * t.ppf((1 + LEVEL) / 2, by_seed.shape[1] - 1))


def standings(rounds: pd.DataFrame) -> pd.DataFrame:
    """A row for each policy, the most rewarding first."""
    runs = rounds.groupby(["policy", "seed"])
    rewards = runs["reward"].mean().unstack()
    # Paired by seed, since worlds differ more than policies do.
    gains = rewards - rewards.loc[BASELINE]
    late = rounds[rounds["round"] > (1 - LAST_SHARE) * rounds["round"].max()]
    table = pd.DataFrame(
        {
            "reward": rewards.mean(axis=1),
            "gain": gains.mean(axis=1),
            "gain_low": gains.mean(axis=1) - margin(gains),
            "gain_high": gains.mean(axis=1) + margin(gains),
            "cumulative_regret": runs["regret"].sum().unstack().mean(axis=1),
            "visit_length": rounds.groupby("policy")["visit_length"].mean(),
        }
    ).join(late.groupby("policy")[list(LAST_ROUNDS)].mean())
    return table.sort_values("reward", ascending=False, kind="stable").reset_index()


def conclusions(table: pd.DataFrame) -> list[str]:
    rows, said = table.set_index("policy"), []
    best, greedy = rows.iloc[0], rows.loc[BASELINE]
    if best.name == BASELINE:
        said.append(f"No policy earned more than {BASELINE}: {best['reward']:.2f} clicks a visit.")
    else:
        doubt = "" if best["gain_low"] > 0 else ", which is no clear difference"
        said.append(
            f"{best.name} earned the most: {best['reward']:.2f} clicks a visit, or "
            f"{best['gain']:.2f} more than {BASELINE} "
            f"({best['gain_low']:+.2f} to {best['gain_high']:+.2f}){doubt}."
        )
    if (regrets := rows["cumulative_regret"].round(1)).min() < regrets[BASELINE]:
        said.append(
            f"{regrets.idxmin()} had the least regret: {regrets.min()}, against "
            f"{regrets[BASELINE]} for {BASELINE}."
        )
    said.append(
        f"Judged on its own log, the model of {BASELINE} lists {greedy['logged_recall']:.0%} of "
        f"what is clicked. In truth, it lists {greedy['true_recall']:.0%} of the best items."
    )
    return said
