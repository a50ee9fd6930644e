"""Time a comparison from file to report, batch scoring and HTTP serving on simulated ratings.

uv run python benchmarks/large.py --beside       # 25 million rows, also with the earlier release
uv run python benchmarks/large.py --rows 100     # 100 million rows
"""

import argparse
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from latency import measure
from versions import CURRENT, add_option, measured, versions

N_TASTES, N_FACTORS = 40, 8
USERS_IN_A_BLOCK, ROWS_IN_A_BLOCK = 10_000, 1_000_000


class Size(NamedTuple):
    n_rows: int
    n_users: int
    n_items: int
    models: str


SIZES = {
    25: Size(25_000_000, 160_000, 60_000, "mf,ials,bpr"),
    100: Size(100_000_000, 500_000, 60_000, "trending,covisit,ials"),
}


def pairs_of(size: Size, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield distinct pairs, as user * n_items + item, in which each user has two tastes."""
    activity = rng.lognormal(0, 1, size.n_users)
    draws = rng.multinomial(int(1.2 * size.n_rows), activity / activity.sum())
    tastes = rng.integers(N_TASTES, size=(size.n_users, 2))
    for block in np.array_split(np.arange(size.n_users), size.n_users // USERS_IN_A_BLOCK + 1):
        users = block.repeat(draws[block])
        items = (size.n_items * rng.random(len(users)) ** 3).astype(int)
        liked = items - items % N_TASTES + tastes[users, rng.integers(2, size=len(users))]
        items = np.where(rng.random(len(users)) < 0.5, liked, items)
        pairs = np.sort(users * size.n_items + items)
        yield pairs[np.diff(pairs, prepend=-1) > 0]


def write_ratings(path: Path, size: Size) -> None:
    """Write ratings in random order. Only the pairs, of 8 bytes each, are ever held whole."""
    rng = np.random.default_rng(0)
    pairs = np.concatenate(list(pairs_of(size, rng)))
    rng.shuffle(pairs)
    counts = size.n_users, size.n_items
    generosity, quality = (rng.normal(0, 0.4, n) for n in counts)
    tastes, traits = (rng.normal(0, 0.45, (n, N_FACTORS)).astype(np.float32) for n in counts)
    schema = pa.schema({"user": "int64", "item": "int64", "rating": "double", "time": "int64"})
    plainly = pyarrow.csv.WriteOptions(quoting_header="none")
    with pyarrow.csv.CSVWriter(path, schema, write_options=plainly) as file:
        for block in np.array_split(pairs[: size.n_rows], size.n_rows // ROWS_IN_A_BLOCK + 1):
            users, items = np.divmod(block, size.n_items)
            ratings = 3.5 + generosity[users] + quality[items] + rng.normal(0, 0.7, len(block))
            ratings += np.einsum("rf,rf->r", tastes.take(users, 0), traits.take(items, 0))
            ratings = np.clip(np.round(2 * ratings) / 2, 0.5, 5)
            times = rng.integers(1_500_000_000, 1_700_000_000, size=len(block))
            file.write_table(pa.table([users, items, ratings, times], schema=schema))


def compare(log: Path, models: str, environment: dict[str, str], folder: Path) -> None:
    run = ["run", str(log), "--models", models]
    score = ["score", f"runs/{log.stem}/ranking/ials/model", "--out", "lists.parquet"]
    for command in (run, score):
        usage = measured(["-m", "recolab", *command], environment, folder)
        print(f"recolab {' '.join(command)}: {usage}", flush=True)
    board = pd.read_csv(folder / "runs" / log.stem / "leaderboard.csv")
    shown = board.filter(["task", "model", "rmse", "ndcg_at_10", "epochs", "fit_seconds"])
    print(shown.to_string(index=False), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, choices=SIZES, default=25, help="in millions")
    parser.add_argument("--folder", type=Path, help="keep the log here, to use it again")
    add_option(parser)
    arguments = parser.parse_args()
    size = SIZES[arguments.rows]
    kept = nullcontext(arguments.folder) if arguments.folder else TemporaryDirectory()
    with kept as place, versions(arguments.beside) as environments:
        log = Path(place, f"simulated-{arguments.rows}m.csv").resolve()
        if not log.exists():
            log.parent.mkdir(parents=True, exist_ok=True)
            write_ratings(log, size)
        for version, environment in environments.items():
            print(f"{version}:", flush=True)
            with TemporaryDirectory(dir=place) as folder:  # so that no step is cached
                compare(log, size.models, environment, Path(folder))
                for model in size.models.split(",") if version == CURRENT else ():
                    measure(f"{folder}/runs/{log.stem}/ranking/{model}/model")


if __name__ == "__main__":
    main()
