"""Measure `recolab serve` under 32 clients, with one worker and with two.

uv run python benchmarks/throughput.py [--beside [COMMIT]]

The model is `bpr` on a simulated shop of 60,000 items. The clients share the server's cores, so
they are bare sockets in one thread. One more asks for /health ten times a second.
"""

import argparse
import asyncio
import json
import random
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from simulated_shop import shop
from versions import CURRENT, add_option, measured, versions

HOST, CLIENTS, SECONDS = "127.0.0.1", 32, 10
N_ROWS, N_USERS, N_ITEMS = 1_000_000, 20_000, 60_000
FIT = "import recolab; recolab.fit('bpr', 'orders.parquet', epochs=10).save('model')"


@contextmanager
def serving(
    options: list[str], environment: Mapping[str, str]
) -> Iterator[tuple[int, psutil.Popen]]:
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "recolab", "serve", "model", f"--port={port}", *options]
    n_starting = 2 if "--workers=2" in options else 1
    with psutil.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                if not (n_starting := n_starting - ("startup complete" in line)):
                    break
            yield port, server
        finally:
            server.terminate()


async def client(port: int, route: str, end: float, pause: float = 0) -> list[float]:
    """Ask again and again on one connection, and return each request's seconds."""
    reader, writer = await asyncio.open_connection(HOST, port)
    times = []
    while (started := time.perf_counter()) < end:
        body = json.dumps({"user": random.randrange(N_USERS)})
        head = f"Host: test\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        writer.write(f"{route} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        reply = await reader.readuntil(b"\r\n\r\n")
        if b" 200 " not in reply:
            sys.exit(reply.decode())
        await reader.readexactly(int(reply.partition(b"content-length: ")[2].split()[0]))
        times.append(time.perf_counter() - started)
        if pause:
            await asyncio.sleep(pause)
    writer.close()
    return times


async def load(port: int, n_clients: int) -> str:
    end = time.perf_counter() + SECONDS
    asking = (client(port, "POST /recommend", end) for _ in range(n_clients))
    health, *lists = await asyncio.gather(client(port, "GET /health", end, 0.1), *asking)
    times = 1000 * np.concatenate(lists)
    return (
        f"{len(times) / SECONDS:5.0f} requests a second, median {np.median(times):.1f} ms; /health "
        f"median {1000 * np.median(health):.1f} ms, slowest {1000 * max(health):.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_option(parser)
    with (
        versions(parser.parse_args().beside) as environments,
        TemporaryDirectory() as folder,
        chdir(folder),
    ):
        shop(N_ROWS, N_USERS, N_ITEMS)[["user", "item"]].to_parquet("orders.parquet")
        measured(["-c", FIT], next(iter(environments.values())))  # which every version can load
        for version, environment in environments.items():
            cases = [([], CLIENTS), (["--workers=2"], CLIENTS), (["--explore=softmax"], 1)]
            for options, n_clients in cases:
                if version == CURRENT or options != ["--workers=2"]:
                    with serving(options, environment) as (port, server):
                        figures = asyncio.run(load(port, n_clients))
                        family = [server, *server.children()]
                        memory = sum(process.memory_full_info().pss for process in family)
                    label = f"{version:15}{' '.join(options):18}{n_clients:3} clients:"
                    print(f"{label}{figures}; {memory / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
