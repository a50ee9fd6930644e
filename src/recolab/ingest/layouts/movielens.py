"""The three layouts of MovieLens (Harper and Konstan 2015), as tables with recolab's names."""

from io import StringIO
from pathlib import Path

import pandas as pd

RATING_COLUMNS = ["user", "item", "rating", "time"]
GENRES_100K = [
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary",
    "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi",
    "Thriller", "War", "Western",
]  # fmt: skip


def read_100k(folder: Path) -> dict[str, pd.DataFrame]:
    films = _table(folder / "u.item", "|", ["item", "title", "date", "video", "url", *GENRES_100K])
    flags = films[GENRES_100K].astype(bool)
    films["genres"] = ["|".join(flags.columns[row]) for row in flags.to_numpy()]
    return {
        "interactions": _table(folder / "u.data", "\t", RATING_COLUMNS),
        "users": _table(folder / "u.user", "|", ["user", "age", "gender", "occupation", "zip"]),
        "items": _with_year(films),
    }


def read_1m(folder: Path) -> dict[str, pd.DataFrame]:
    return {
        "interactions": _table(folder / "ratings.dat", "::", RATING_COLUMNS),
        "users": _table(folder / "users.dat", "::", ["user", "gender", "age", "occupation", "zip"]),
        "items": _with_year(_table(folder / "movies.dat", "::", ["item", "title", "genres"])),
    }


def read_latest(folder: Path) -> dict[str, pd.DataFrame]:
    films = pd.read_csv(folder / "movies.csv", header=0, names=["item", "title", "genres"])
    return {
        "interactions": pd.read_csv(folder / "ratings.csv", header=0, names=RATING_COLUMNS),
        "items": _with_year(films),
    }


def _table(path: Path, separator: str, columns: list[str]) -> pd.DataFrame:
    # pandas' quick parser takes only one-character separators.
    text = path.read_text(encoding="latin-1").replace(separator, "\t")
    return pd.read_csv(StringIO(text), sep="\t", names=columns, dtype={"zip": str})


def _with_year(films: pd.DataFrame) -> pd.DataFrame:
    year = films["title"].str.extract(r".*\((\d{4})\)", expand=False).astype("Int64")
    return films[["item", "title", "genres"]].assign(year=year)
