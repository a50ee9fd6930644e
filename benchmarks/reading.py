"""Measure the time and peak memory of `recolab inspect` on a large simulated CSV file.

uv run python benchmarks/reading.py [ROWS] [--beside]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from versions import add_option, measured, versions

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=10_000_000)
    add_option(parser)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, versions(arguments.beside) as environments:
        write_files(Path(folder), arguments.rows)
        for name, label in FILES.items():
            file = Path(folder, name)
            for version, environment in environments.items():
                with TemporaryDirectory(dir=folder) as place:  # so that no step is cached
                    usage = measured(["-m", "recolab", "inspect", str(file)], environment, place)
                print(
                    f"{label}, {file.stat().st_size / 1e6:.0f} MB, {version}: {usage}", flush=True
                )


if __name__ == "__main__":
    main()
