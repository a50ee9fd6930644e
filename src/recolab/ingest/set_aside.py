"""The rows that cannot be used, with the reason for each."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from recolab.data.parsing.table import Table
from recolab.files import write_text

# A spreadsheet runs text with such a start as a formula. A plain negative number is safe.
FORMULA = r"^(?![-+]?[\d.,]+$)(?=[-+=@\t\r])"


def inert(text: pd.Series) -> pd.Series:
    """Put a quote before any text that a spreadsheet would run as a formula."""
    return text.astype("str").str.replace(FORMULA, "'", regex=True)


@dataclass(frozen=True, eq=False)
class SetAside:
    table: Table
    reasons: pd.Series  # indexed by the table's rows that were set aside
    among: int  # how many rows were looked at

    @classmethod
    def of(cls, table: Table, faults: dict[str, pd.Series]) -> "SetAside":
        """Collect the rows that have a fault. A row with several is counted under the first."""
        found = [pd.Series(reason, has.index[has], "str") for reason, has in faults.items()]
        reasons = pd.concat(found)
        among = len(next(iter(faults.values())))
        return cls(table, reasons[~reasons.index.duplicated()].sort_index(), among)

    def __len__(self) -> int:
        return len(self.reasons)

    def __str__(self) -> str:
        counts = ", ".join(f"{why}: {n:,}" for why, n in self.reasons.value_counts().items())
        return f"{len(self):,} of {self.among:,} rows ({len(self) / self.among:.1%}; {counts})"

    def show(self, count: int) -> list[str]:
        """Return the places and reasons of the first rows, without any of their values."""
        reasons = self.reasons.head(count)
        return list(self.table.where(reasons.index) + ": " + reasons)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The rows as they were written, each after its place in the file and its reason."""
        index = self.reasons.index
        why = pd.DataFrame({"place": self.table.where(index), "reason": self.reasons})
        return pd.concat(
            [why, self.table.written(self.table.cells.loc[index])], axis=1
        ).reset_index(drop=True)

    def write(self, path: Path) -> None:
        rows = self.rows.set_axis(range(self.rows.shape[1]), axis="columns").apply(inert)
        header = list(inert(pd.Series(self.rows.columns)))
        # Without the byte-order mark, Excel would not take it for UTF-8.
        write_text(path, "\ufeff" + rows.to_csv(index=False, header=header, lineterminator="\n"))
