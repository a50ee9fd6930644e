"""Measure the time and peak memory of `recolab inspect` on a large simulated CSV file.

uv run python benchmarks/reading.py [ROWS]
"""

import os
import subprocess
import sys
import time
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

FILES = {
    "numbers.csv": "Numbers for ids, and seconds for times",
    "text.csv": "Text for ids, and ISO 8601 for times",
}


def write_files(folder: Path, n_rows: int) -> None:
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "user": rng.integers(n_rows // 100, size=n_rows),
            "item": (50_000 * rng.random(n_rows) ** 3).astype(int),
            "rating": rng.integers(1, 11, size=n_rows) / 2,
            "time": rng.integers(1_500_000_000, 1_700_000_000, size=n_rows),
        }
    )
    rows.to_csv(folder / "numbers.csv", index=False)
    rows.assign(
        user="customer-" + rows["user"].astype("str"),
        item="SKU" + rows["item"].astype("str"),
        time=pd.to_datetime(rows["time"], unit="s"),
    ).to_csv(folder / "text.csv", index=False)


def main(n_rows: int = 10_000_000) -> None:
    with TemporaryDirectory() as folder:
        # Write them in a separate process, since a child's peak memory starts at its parent's.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_files, (Path(folder), n_rows))
        for name, label in FILES.items():
            started = time.perf_counter()
            command = [sys.executable, "-m", "recolab", "inspect", name]
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"recolab inspect failed on {name}.")
            seconds, size = time.perf_counter() - started, Path(folder, name).stat().st_size
            peak = usage.ru_maxrss * 1024 / 1e9
            print(f"{label:42}{size / 1e6:5.0f} MB {seconds:6.1f} s {peak:5.1f} GB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
