"""Measure the latency of a top 10 over HTTP, with one client that sends requests in sequence.

uv run python benchmarks/latency.py MODEL
"""

import json
import socket
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection

import numpy as np

import recolab

HOST = "127.0.0.1"
REQUESTS = 3000


def measure(model: str) -> None:
    ids = recolab.load(model).users.ids.tolist()
    users = [ids[n] for n in np.random.default_rng(0).integers(len(ids), size=REQUESTS)]
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "recolab", "serve", model, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            if not any("Serving" in line for line in server.stderr or ()):
                sys.exit("recolab serve did not start.")
            with closing(HTTPConnection(HOST, port)) as connection:
                _ask(connection, users[0])  # this waits for the server's loop to start
                times = [_ask(connection, user) for user in users]
        finally:
            server.terminate()
    median, slow = 1000 * np.quantile(times, [0.5, 0.99])
    print(f"{model}: median {median:.2f} ms, 99th percentile {slow:.2f} ms", flush=True)


def _ask(connection: HTTPConnection, user: object) -> float:
    body, started = json.dumps({"user": user, "k": 10}).encode(), time.perf_counter()
    connection.request("POST", "/recommend", body, {"Content-Type": "application/json"})
    reply = json.load(connection.getresponse())
    if len(reply["items"]) != 10 or reply["fallback"]:
        sys.exit(f"User {user} got no personal list.")
    return time.perf_counter() - started


if __name__ == "__main__":
    measure(sys.argv[1])
