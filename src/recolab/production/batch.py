"""Write every user's list to a file, holding one shard of users in memory at a time.

A model of the related scenario has a list for every item instead.
"""

import shutil
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recolab.data.ids import id_key
from recolab.data.parsing.features import flat
from recolab.data.rules import Rules
from recolab.errors import FallbackWarning, InputError
from recolab.files import replacing
from recolab.ingest.set_aside import inert
from recolab.metrics.registry import LARGEST_K
from recolab.pipeline.steps.download import Source
from recolab.recommender import Recommender
from recolab.report.wording import roughly
from recolab.training.progress import progress_bar

SUFFIXES = (".parquet", ".csv")
OF_USERS, OF_ITEMS, SCORES = ["user", "item"], ["item", "similar"], ["rank", "score", "fallback"]
REASONS = ["because", "reason"]
MOST_ROWS, MOST_USERS = 500_000, 10_000  # in a shard


def check(out: Path, k: int) -> None:
    if not 1 <= k <= LARGEST_K:
        raise InputError(f"k is {k}, and must be from 1 to {LARGEST_K:,}.")
    if out.suffix.lower() not in SUFFIXES or out.is_dir():
        raise InputError(f"--out {out}: name a file that ends in {' or '.join(SUFFIXES)}.")
    if (
        out.exists()
        and out.stat().st_size
        and _header(out)
        not in [i + SCORES + r for i in (OF_USERS, OF_ITEMS) for r in ([], REASONS)]
    ):
        raise InputError(f"--out {out} holds something other than lists. Choose a new file.")


def prepared(recommender: Recommender, items: Path | None, rules: Rules) -> Recommender:
    """Return the model with the catalogue as it is now, and with these rules beside its own."""
    model = recommender.with_catalogue(items) if items else recommender
    return model.with_rules(rules) if rules or items else model


def _header(path: Path) -> list[str]:
    try:
        if path.suffix.lower() == ".parquet":
            return list(pq.read_schema(path).names)
        return list(pd.read_csv(path, nrows=0).columns)
    except ValueError:
        return []


def _askers(recommender: Recommender) -> pd.Index:
    numbering = recommender.items if recommender.scenario == "related" else recommender.users
    ids: pd.Index = numbering.ids
    return ids


def shards(recommender: Recommender, k: int) -> list[tuple[int, int]]:
    """Return the range of user numbers in each shard, as its start and stop."""
    size = min(MOST_ROWS // k, MOST_USERS)
    return [(first, first + size) for first in range(0, len(_askers(recommender)), size)]


def lists(recommender: Recommender, k: int, explain: bool, users: tuple[int, int]) -> pd.DataFrame:
    # `write_lists` reports the fallbacks once, at the end.
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        ask = recommender.similar if recommender.scenario == "related" else recommender.recommend
        table = ask(_askers(recommender)[slice(*users)], k, explain=explain)
    if not explain:
        return table
    because = [[id_key(item) for item in own] for own in table["because"]]
    return table.drop(columns="contributions").assign(because=pd.Series(because, dtype=object))


def every_list(recommender: Recommender, k: int, explain: bool) -> Iterator[pd.DataFrame]:
    n_lists, started = len(_askers(recommender)), time.monotonic()
    with progress_bar("lists") as progress:
        for users in shards(recommender, k):
            yield lists(recommender, k, explain, users)
            done = min(users[1], n_lists)
            left = (time.monotonic() - started) * (n_lists - done) / done
            progress(f"{roughly(left)} left", done, n_lists)


def write_lists(
    out: Path, recommender: Recommender, tables: Iterable[pd.DataFrame], explain: bool
) -> str:
    """Write the shards' lists to one file, and return a summary for the user."""
    schema, n_rows, n_fallbacks = _schema(recommender, explain), 0, 0
    with replacing(out) as draft, _writer(draft, out.suffix.lower(), schema) as write:
        for table in tables:
            write(table)
            n_rows += len(table)
            n_fallbacks += int(table["fallback"].sum())
    lines = [
        f"Wrote {out}: {n_rows:,} rows for {len(_askers(recommender)):,} {schema.names[0]}s, of "
        f"which {n_fallbacks:,} come from the fallback.",
        *(f"Note: {note}" for note in recommender.notes),
    ]
    lines += (f"Note: {note}" for note in recommender.inventory.narrowing(recommender.rules).notes)
    if "context" in recommender.features:
        lines.append("Note: These lists are for the usual context.")
    return "\n".join(lines)


def _schema(recommender: Recommender, explain: bool) -> pa.Schema:
    """Take the id types from the whole catalogue, since one shard's ids may all be numbers."""
    names = OF_ITEMS if recommender.scenario == "related" else OF_USERS
    ids = dict(zip(names, (_askers(recommender), recommender.items.ids), strict=True))
    types = {name: pa.array(flat(index.to_series())).type for name, index in ids.items()}
    types |= {"rank": pa.int64(), "score": pa.float32(), "fallback": pa.bool_()}
    if explain:  # text is cast to the items' type
        types |= {"because": pa.list_(types[names[1]]), "reason": pa.string()}
    return pa.schema(types)


@contextmanager
def _writer(path: Path, suffix: str, schema: pa.Schema) -> Iterator[Callable[[pd.DataFrame], Any]]:
    if suffix == ".parquet":
        with pq.ParquetWriter(path, schema) as parquet:
            yield lambda table: parquet.write_table(pa.table(_with_ids(table, flat)).cast(schema))
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(schema.names) + "\n")
        yield lambda table: _as_csv(table).to_csv(
            file, header=False, index=False, lineterminator="\n"
        )


def _as_csv(table: pd.DataFrame) -> pd.DataFrame:
    if "because" in table:
        table = table.assign(because=inert(table["because"].map("|".join)))
    return _with_ids(table, inert)


def _with_ids(table: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    return table.assign(**{name: change(table[name]) for name in table.columns[:2]})


# Dask's workers run the steps below.


def copy_model(out: Path, model: Source) -> None:
    shutil.copytree(model.path, out / "model")


def score_shard(out: Path, model: Path, k: int, explain: bool, users: tuple[int, int]) -> None:
    table = lists(Recommender.load(model / "model", mapped=True), k, explain, users)
    _with_ids(table, flat).to_parquet(out / "lists.parquet", index=False)
