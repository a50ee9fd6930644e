"""Measure the latency of a top 10 over HTTP, with one client that sends requests in sequence.

uv run python benchmarks/latency.py MODEL       # a saved model
uv run python benchmarks/latency.py --beside    # models of a simulated shop with a million items

A model of the shop is given the index that promotion would give it, and the lists that come over
HTTP are compared with its exact ones.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from simulated_shop import described, shop
from versions import CURRENT, add_option, measured, versions

import recolab

HOST = "127.0.0.1"
REQUESTS, COMPARED, K = 3000, 500, 10
ROWS_FOR_AN_ITEM, ITEMS_FOR_A_USER = 3, 2
# Each model's name, its settings, and the column of the items that it reads.
CASES: dict[str, tuple[str, dict[str, Any], str | None]] = {
    "ials": ("ials", {"n_factors": 64, "epochs": 6}, None),
    "covisit": ("covisit", {}, None),
    "graph": ("graph", {}, None),
    "titles": ("content", {"method": "tf-idf"}, "title"),
    "vectors": ("content", {"method": "vectors", "whitened": False}, "embedding"),
}
# What the earlier release has of those, in its own settings.
EARLIER_SETTINGS: dict[str, dict[str, Any]] = {"ials": CASES["ials"][1], "titles": {}}


def measure(
    model: str, environment: Mapping[str, str] = os.environ, n_requests: int = REQUESTS
) -> dict[Any, list[Any]]:
    """Print the latency for random known users, and return the lists that were personal."""
    ids = json.loads(Path(model, "ids.json").read_bytes())["users"]
    users = [ids[n] for n in np.random.default_rng(0).integers(len(ids), size=n_requests)]
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "recolab", "serve", model, "--port", str(port)]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            if not any("Serving" in line for line in server.stderr or ()):
                sys.exit("recolab serve did not start.")
            with closing(HTTPConnection(HOST, port)) as connection:
                _ask(connection, users[0])  # this waits for the server's loop to start
                times, replies = zip(*(_ask(connection, user) for user in users), strict=True)
        finally:
            server.terminate()
    median, slow = 1000 * np.quantile(times, [0.5, 0.99])
    own = {user: reply for user, reply in zip(users, replies, strict=True) if not reply["fallback"]}
    latency = f"median {median:.2f} ms, 99th percentile {slow:.2f} ms"
    print(f"{model}: {latency}; {len(own):,} of {len(set(users)):,} lists are personal", flush=True)
    return {user: [listed["item"] for listed in reply["items"]] for user, reply in own.items()}


def _ask(connection: HTTPConnection, user: object) -> tuple[float, Any]:
    body, started = json.dumps({"user": user, "k": K}).encode(), time.perf_counter()
    connection.request("POST", "/recommend", body, {"Content-Type": "application/json"})
    reply = json.load(connection.getresponse())
    if len(reply["items"]) != K:
        sys.exit(f"User {user} got a short list.")
    return time.perf_counter() - started, reply


def recall(model: str, served: dict[Any, list[Any]]) -> float:
    """Return the share of the exact lists that was served."""
    indexed, users = recolab.load(model), list(served)[:COMPARED]
    exact = indexed.over(indexed.catalogue).recommend(users, K).groupby("user")["item"].agg(set)
    return float(np.mean([len(exact[user] & set(served[user])) / K for user in users]))


def fit(case: str, n_items: int, folder: str, is_current: bool) -> None:
    name, settings, column = CASES[case]
    rows = shop(ROWS_FOR_AN_ITEM * n_items, n_items // ITEMS_FOR_A_USER, n_items)
    items: pd.DataFrame | None = described(n_items, column) if column else None
    data = recolab.read(rows[["user", "item"]], order="file", items=items)
    if not is_current:
        recolab.fit(name, data, **EARLIER_SETTINGS[case]).save(folder)
        return
    model, started = recolab.fit(name, data, **settings), time.process_time()
    (model := model.indexed()).save(folder)
    if model.index:
        print(f"{model.index} It took {time.process_time() - started:.0f} CPU s to build and save.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--cases", default=",".join(CASES), help="by default, %(default)s")
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=REQUESTS)
    parser.add_argument("--keep", help="a folder in which the models are kept, and found again")
    add_option(parser)
    arguments = parser.parse_args()
    if arguments.model:
        measure(arguments.model, n_requests=arguments.requests)
        return
    with versions(arguments.beside) as environments, TemporaryDirectory() as scratch:
        for case in arguments.cases.split(","):
            for version, environment in environments.items():
                if not (is_current := version == CURRENT) and case not in EARLIER_SETTINGS:
                    continue
                folder = str(Path(arguments.keep or scratch, f"{case}, {version}").resolve())
                if not Path(folder).exists():
                    call = f"import latency; latency.fit{case, arguments.items, folder, is_current}"
                    print(measured(["-c", call], environment, Path(__file__).parent).output, end="")
                served = measure(folder, environment, arguments.requests)
                if is_current:
                    print(f"  They hold {recall(folder, served):.1%} of the exact top {K}.")


if __name__ == "__main__":
    main()
