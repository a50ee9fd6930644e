"""Measure the wall time of whole commands. Run it on a quiet machine.

uv run python benchmarks/whole_runs.py [--beside [COMMIT]] [--cases demo,ml-100k,file]

Each first run starts with every cache empty: no compiled kernel, database, dataset or result.
"""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from simulated_shop import shop
from versions import CURRENT, Usage, add_option, measured, versions

# The default models of release 7b1fae3.
EARLIER_DEFAULTS = """
models:
  rating: [bias, item-knn, mf, bpmf, autorec, deepfm]
  ranking: [popular, mf, ials, ease, content, autorec, deepfm, neumf, caser]
"""
CASES = ("demo", "ml-100k", "file")


def commands(case: str, folder: Path, is_current: bool) -> Iterator[tuple[str, list[str], bool]]:
    """Yield each command's label and arguments, and whether it starts from empty caches."""
    if case == "file":
        shop(100_000, 5000, 2000).to_csv(folder / "orders.csv", index=False)
        shop(100_001, 5000, 2000).to_csv(folder / "more-orders.csv", index=False)
        yield "run FILE --models ease, first run", ["run", "orders.csv", "--models=ease"], True
        yield "run FILE --models ease, compiled", ["run", "more-orders.csv", "--models=ease"], False
        return
    if is_current:
        (folder / "earlier.yaml").write_text(EARLIER_DEFAULTS)
        split = ["--split=last"] if case == "demo" else []  # MovieLens still has its splits
        yield f"run {case}, earlier defaults", ["run", case, "--config=earlier.yaml", *split], True
    if case == "demo" or not is_current:
        yield f"run {case}", ["run", case], True
    if case == "demo":
        yield "run demo, unchanged", ["run"], False
        yield "recommend with mf", ["recommend", "runs/demo/rating/mf/model", "--user=1"], False


def measure(case: str, version: str, environment: Mapping[str, str]) -> Iterator[tuple[str, Usage]]:
    with TemporaryDirectory() as scratch:
        n_fresh = 0
        for label, arguments, is_fresh in commands(case, Path(scratch), version == CURRENT):
            n_fresh += is_fresh
            (folder := Path(scratch, str(n_fresh))).mkdir(exist_ok=True)
            for file in Path(scratch).glob("*.*"):
                (folder / file.name).write_bytes(file.read_bytes())
            caches = ("PREFECT_HOME", "RECOLAB_CACHE", "NUMBA_CACHE_DIR")
            own = {**environment, **{name: str(folder / name) for name in caches}}
            yield label, measured(["-m", "recolab", *arguments], own, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default=",".join(CASES))
    add_option(parser)
    arguments = parser.parse_args()
    with versions(arguments.beside) as environments:
        for case in arguments.cases.split(","):
            for version, environment in environments.items():
                for label, usage in measure(case, version, environment):
                    print(f"{version:15}{label:38}{usage}", flush=True)


if __name__ == "__main__":
    main()
