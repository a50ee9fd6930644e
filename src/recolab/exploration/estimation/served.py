"""Turn the slate log of `recolab serve`, with its feedback, into a table of impressions."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from recolab.data.ids import id_key
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.exploration.slate_log import Line, entries, files_of
from recolab.memory import require_memory
from recolab.types import Scenario

MEMORY_PER_BYTE = 4
OF_THE_SERVER = {"context", "length", "recolab_format", "fallback", "milliseconds", "share"}


def served_table(path: Path, scenario: Scenario | None, with_clicks: bool) -> Table:
    require_memory(MEMORY_PER_BYTE * sum(file.stat().st_size for file in files_of(path)), path.name)
    clicked: set[tuple[str, str]] = set()
    shown: dict[str, list[Line]] = defaultdict(list)
    for lines in entries(path):
        if "feedback" in (first := lines[0]):
            clicked.add((first["slate"], id_key(first["item"])))
        elif first["item"] is not None and "similar_to" not in first:
            same = {name: value for name, value in first.items() if name not in OF_THE_SERVER}
            same |= {f"context.{name}": value for name, value in first.get("context", {}).items()}
            own = (
                {name: line[name] for name in ("position", "item", "propensity")} for line in lines
            )
            shown[first.get("scenario", "for-you")] += (same | row for row in own)
    if not shown:
        raise InputError(f"{path.name} has no slate from /recommend.")
    chosen = scenario if scenario in shown else max(shown, key=lambda name: len(shown[name]))
    rows = shown[str(chosen)]
    notes = [f"Only the slates for {chosen} are used."] if len(shown) > 1 else []
    cells = pd.DataFrame(rows, dtype=object)
    if with_clicks:
        if not clicked:
            raise InputError(
                f"{path.name} has no feedback. Send clicks to /feedback, or pass --clicks."
            )
        cells["click"] = [int((row["slate"], id_key(row["item"])) in clicked) for row in rows]
        notes.append(f"Clicks from the log's feedback: {cells['click'].sum():,}.")
    return replace(Table.of_frame(cells, path.name), notes=tuple(notes))
