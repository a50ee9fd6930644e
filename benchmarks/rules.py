"""Measure what filters and reasons add to a request, on a simulated shop of 60,000 items.

uv run python benchmarks/rules.py [--models ials,ranker]

One client asks `recolab serve` for each kind of list in turn, so all kinds meet the same machine.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from contextlib import chdir, closing
from http.client import HTTPConnection
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from simulated_shop import shop
from throughput import HOST, N_ITEMS, N_ROWS, N_USERS, serving

import recolab

N_REQUESTS = 500
MODELS = "trending,covisit,item-knn,graph,ials,bpr,ranker"
SETTINGS: dict[str, dict[str, Any]] = {"bpr": {"epochs": 10}, "ials": {"epochs": 3}}
FILTER = ["in_stock=1", "price<20"]
KINDS: dict[str, Callable[[int], dict[str, Any]]] = {
    "plain": lambda _: {},
    "filters and reasons": lambda _: {"filter": FILTER, "explain": True},
    "with max_per too": lambda _: {"filter": FILTER, "explain": True, "max_per": {"brand": 2}},
    "a new price each time": lambda n: {
        "filter": ["in_stock=1", f"price<{20 + n / 100}"],
        "explain": True,
    },
}


def catalogue() -> pd.DataFrame:
    rng = np.random.default_rng(2)
    return pd.DataFrame(
        {
            "item": np.arange(N_ITEMS),
            "brand": [f"brand{n}" for n in rng.zipf(1.3, N_ITEMS) % 500],
            "price": rng.lognormal(3, 1, N_ITEMS).round(2),
            "in_stock": (rng.random(N_ITEMS) < 0.6).astype(int),
        }
    )


def medians(port: int) -> dict[str, float]:
    rng, times = np.random.default_rng(0), {kind: list[float]() for kind in KINDS}
    with closing(HTTPConnection(HOST, port)) as connection:
        for number in range(N_REQUESTS):
            for kind, fields in KINDS.items():
                body = json.dumps({"user": int(rng.integers(N_USERS))} | fields(number)).encode()
                started = time.perf_counter()
                connection.request("POST", "/recommend", body, {"Content-Type": "application/json"})
                reply = connection.getresponse().read()
                times[kind].append(time.perf_counter() - started)
                if len(json.loads(reply)["items"]) != 10:
                    raise SystemExit(f"A list is short: {reply!r}")
    return {kind: 1000 * float(np.median(own)) for kind, own in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=MODELS)
    names = parser.parse_args().models.split(",")
    with TemporaryDirectory() as folder, chdir(folder):
        data = recolab.read(shop(N_ROWS, N_USERS, N_ITEMS))
        catalogue().to_csv("catalogue.csv", index=False)
        for name in names:
            recolab.fit(name, data, "ranking", **SETTINGS.get(name, {})).save("model")
            with serving(["--items=catalogue.csv"], os.environ) as (port, _):
                found = medians(port)
            cells = (
                f"{kind} {ms:.2f} ms ({ms / found['plain']:.2f}x)" for kind, ms in found.items()
            )
            print(f"{name:10}{'; '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
