"""Measure the wall time of whole commands, from empty caches. Run it on a quiet machine.

uv run python benchmarks/whole_runs.py
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

COMMANDS = {
    "help": ["--help"],
    "demo, first run": ["run"],
    "demo, unchanged": ["run"],
    "recommend with mf": ["recommend", "runs/demo/rating/mf/model", "--user", "1"],
    "ml-100k": ["run", "ml-100k"],
}


def main() -> None:
    with TemporaryDirectory() as folder:
        caches = ("PREFECT_HOME", "RECOLAB_CACHE", "NUMBA_CACHE_DIR")
        environment = os.environ | {name: f"{folder}/{name}" for name in caches}
        for label, arguments in COMMANDS.items():
            started = time.perf_counter()
            command = [sys.executable, "-m", "recolab", *arguments]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            print(f"{label:20}{time.perf_counter() - started:7.1f} s")


if __name__ == "__main__":
    main()
