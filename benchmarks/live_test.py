"""Check `recolab monitor`'s error rate and power, on simulated tests that are looked at daily.

uv run python benchmarks/live_test.py [--trials 1000]

Users differ widely in how often they visit and how readily they click, and values are lognormal.
"""

import argparse

import numpy as np
import pandas as pd

from recolab.monitoring.standing import ARMS, Standing
from recolab.monitoring.traffic import Traffic

DAYS, NORMAL_95 = 30, 1.96
CASES = [  # users, the challenger's share, and its click rate as a multiple of the control's
    *((n_users, share, 1.0) for n_users in (500, 20_000) for share in (0.5, 0.1)),
    (20_000, 0.5, 1.1),
    (20_000, 0.5, 1.2),
    (20_000, 0.1, 1.3),
]


def month(seed: int, n_users: int, share: float, lift: float) -> Standing:
    rng = np.random.default_rng(seed)
    users = np.arange(n_users).repeat(rng.poisson(rng.lognormal(0.5, 1, n_users)))
    is_challenger = (rng.random(n_users) < share)[users]
    chances = rng.beta(1, 8, n_users)[users] * np.where(is_challenger, lift, 1)
    clicks = rng.random(len(users)) < chances
    seconds = pd.to_timedelta(rng.integers(DAYS * 86400, size=len(users)), "s")
    slates = pd.DataFrame(
        {
            "user": users.astype(str),
            "time": pd.Timestamp("2024-05-01", tz="UTC") + seconds,
            "arm": np.where(is_challenger, "challenger", "control"),
            "clicks": clicks.astype(int),
            "value": clicks * rng.lognormal(2, 1.2, len(users)),
        }
    )
    return Standing(Traffic(slates.sort_values("time"), "simulated", share, []))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    n_trials = parser.parse_args().trials
    for n_users, share, lift in CASES:
        first_days, winners, n_naive = [], [], 0
        for seed in range(n_trials):
            looks = [list(own.values()) for own in month(seed, n_users, share, lift).looks.values()]
            calls = [
                (day, own.outcome)
                for metric in looks
                for day, own in enumerate(metric, start=1)
                if own.outcome in ARMS
            ]
            if calls:
                first_days.append(min(calls)[0])
                winners.append(min(calls)[1])
            n_naive += any(abs(own.lead) > NORMAL_95 * own.error for m in looks for own in m)
        called = ", ".join(f"{arm} {winners.count(arm) / n_trials:.1%}" for arm in ARMS)
        when = f", on day {np.median(first_days):.0f} at the median" if first_days else ""
        print(
            f"{n_users:6,} users, share {share}, lift {lift}: {called}{when}; "
            f"a fixed 95% interval calls a difference in {n_naive / n_trials:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
