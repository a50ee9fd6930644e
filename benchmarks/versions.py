"""Run the same command with this checkout and with an earlier commit, and measure both."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "7b1fae3"
CURRENT = "this checkout"


def add_option(parser: argparse.ArgumentParser) -> None:
    about = f"also measure an earlier commit, by default {RELEASE}"
    parser.add_argument("--beside", nargs="?", const=RELEASE, metavar="COMMIT", help=about)


@contextmanager
def versions(beside: str | None) -> Iterator[dict[str, dict[str, str]]]:
    """Yield, by each version's name, the environment in which Python imports that version."""
    if beside is None:
        yield {CURRENT: dict(os.environ)}
        return
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", beside, "src", "flows"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        Path(folder, "flows").rename(Path(folder, "src", "recolab", "flows"))
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        yield {beside: os.environ | {"PYTHONPATH": f"{folder}/src"}, CURRENT: dict(os.environ)}


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int  # of the command and all its processes together, sampled twice a second
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_bytes / 1e9:.1f} GB"


def measured(
    arguments: Sequence[str], environment: Mapping[str, str], folder: str | Path = "."
) -> Usage:
    """Run Python with these arguments, and stop the benchmark if it fails."""
    started, peak = time.perf_counter(), 0
    with TemporaryFile("w+") as log:
        command = psutil.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=log, stderr=log
        )
        while True:
            with suppress(psutil.TimeoutExpired):
                status = command.wait(0.5)
                break
            with suppress(psutil.Error):
                family = [command, *command.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
        seconds = time.perf_counter() - started
        log.seek(0)
        if status:
            sys.exit(f"{' '.join(arguments)} failed:\n{log.read()}")
        return Usage(seconds, peak, log.read())
