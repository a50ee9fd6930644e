"""Time the default comparison, and then everyone's lists, on a shop with a long tail.

uv run python benchmarks/large_shop.py [--beside] [--folder KEPT]

The shop is simulated: a million rows, 400,000 customers and 200,000 items.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from simulated_shop import shop
from versions import add_option, measured, versions


def compare(folder: Path, environment: dict[str, str]) -> None:
    folder.mkdir(parents=True)
    shop().to_csv(folder / "shop.csv", index=False)
    usage = measured(["-m", "recolab", "run", "shop.csv"], environment, folder)
    (folder / "output.txt").write_text(usage.output)
    board = pd.read_csv(folder / "runs/shop/leaderboard.csv")
    print(f"recolab run: {usage}")
    print(board[["model", "ndcg_at_10", "epochs", "fit_seconds"]].to_string(index=False))
    print(*(line for line in usage.output.splitlines() if line.startswith("Skipped")), sep="\n")
    score = ["score", f"runs/shop/ranking/{board['model'][0]}/model", "--out", "lists.parquet"]
    usage = measured(["-m", "recolab", *score], environment, folder)
    print(f"recolab {' '.join(score)}: {usage}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="a new folder, in which the runs are kept")
    add_option(parser)
    arguments = parser.parse_args()
    kept = nullcontext(arguments.folder) if arguments.folder else TemporaryDirectory()
    with kept as place, versions(arguments.beside) as environments:
        for version, environment in environments.items():
            print(f"{version}:", flush=True)
            compare(Path(place, version), environment)


if __name__ == "__main__":
    main()
