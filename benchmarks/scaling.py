"""Measure how the time from fit to everyone's lists grows on a shop that is ten times as large.

uv run python benchmarks/scaling.py [--models a,b] [--rows 100000] [--beside]

Each model has its defaults, and runs in a fresh process on the simulated shop, after a small run
that compiles its kernels. The time is the processor's. It should grow at most fifteen times.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from simulated_shop import described, shop
from versions import CURRENT, add_option, measured, versions

import recolab
from recolab.models import registry

USERS_FOR_A_ROW, ITEMS_FOR_A_ROW = 0.4, 0.2
WARM_UP_ROWS, GROWTH, MOST_GROWTH = 25_000, 10, 15
# `ease` is the one default that is left out: a comparison skips it on a catalogue of this size.
MODELS = ["trending", "repeat", *(name for name in registry.DEFAULTS["ranking"] if name != "ease")]


def seconds(name: str, n_rows: int) -> tuple[float, float]:
    """Return the time of a fit, and of a top 10 for every user."""
    n_items = round(ITEMS_FOR_A_ROW * n_rows)
    rows = shop(n_rows, round(USERS_FOR_A_ROW * n_rows), n_items)
    items = described(n_items, "title") if registry.traits(name).needs_attributes else None
    data, users = recolab.read(rows, items=items), rows["user"].unique()
    started = time.process_time()
    model = recolab.fit(name, data, "ranking")
    fitted = time.process_time()
    model.recommend(users)
    return fitted - started, time.process_time() - fitted


def report(name: str, n_rows: int) -> None:
    """Print the times at both sizes, as one line of JSON. A model that is unknown has none."""
    if name not in registry.MODELS:
        print("null")
        return
    seconds(name, WARM_UP_ROWS)
    print(json.dumps([seconds(name, n_rows), seconds(name, GROWTH * n_rows)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=lambda text: text.split(","), default=MODELS)
    parser.add_argument("--rows", type=int, default=100_000, help="of the smaller shop")
    add_option(parser)
    arguments, misses = parser.parse_args(), []
    print(f"{'':25}{'fit + lists, seconds':>34}")
    with versions(arguments.beside) as environments:
        for name in arguments.models:
            for version, environment in environments.items():
                call = f"import scaling; scaling.report{name, arguments.rows}"
                usage = measured(["-c", call], environment, Path(__file__).parent)
                if not (times := json.loads(usage.output.splitlines()[-1])):
                    continue
                small, large = (f"{fit:.2f} + {lists:.2f}" for fit, lists in times)
                growth, peak = sum(times[1]) / sum(times[0]), usage.peak_bytes / 1e9
                figures = f"{small:>15} to {large:>15}{growth:7.1f}x{peak:6.1f} GB"
                print(f"{name:10}{version:15}{figures}", flush=True)
                if version == CURRENT and growth > MOST_GROWTH:
                    misses.append(name)
    if misses:
        sys.exit(f"These grow more than {MOST_GROWTH} times: {', '.join(misses)}.")


if __name__ == "__main__":
    main()
