"""Read the slates of one test from the slate log, each with the feedback that it got."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data.ids import id_key
from recolab.errors import InputError
from recolab.exploration.slate_log import entries, files_of, is_slate_log
from recolab.schema import suggest

FIELDS = ("time", "arm", "experiment", "share", "model", "scenario", "fallback", "milliseconds")
REPEATED = ("arm", "experiment", "model", "scenario")


@dataclass(frozen=True)
class Traffic:
    slates: pd.DataFrame  # by time: `FIELDS`, and user, clicks and value
    experiment: str | None  # None if the log has no test, and every slate is then the control's
    share: float | None
    notes: list[str]


def read_traffic(path: Path, experiment: str | None = None) -> Traffic:
    if not files_of(path):
        raise InputError(f"There is no slate log {path}. `recolab serve --log` writes one.")
    if not is_slate_log(path):
        raise InputError(f"{path} has no slate that `recolab serve` wrote.")
    slates, notes = _slates(path)
    tested = slates.dropna(subset="arm")
    if experiment and experiment not in (names := list(tested["experiment"].unique())):
        raise InputError(f"{path} has no test {experiment!r}. {suggest(experiment, names)}")
    if tested.empty:
        return Traffic(slates.assign(arm="control"), None, None, notes)
    experiment = experiment or tested["experiment"].iloc[-1]
    own = tested[tested["experiment"] == experiment]
    is_current = own["share"] == (share := float(own["share"].iloc[-1]))
    if n_earlier := (~is_current).sum():
        notes.append(
            f"{n_earlier:,} slates from when the share was not {share:g} are left out. Mixing "
            "them in would credit one arm with the traffic of other days."
        )
    if n_outside := len(slates) - len(own):
        notes.append(
            f"{n_outside:,} slate(s) are not part of this test: they had no user, or were for "
            "another scenario or another test."
        )
    return Traffic(own[is_current], experiment, share, notes)


def _slates(path: Path) -> tuple[pd.DataFrame, list[str]]:
    rows: list[tuple[object, ...]] = []
    shown: dict[str, tuple[int, tuple[str, ...]]] = {}  # each slate's row, and its items
    values: dict[tuple[str, str], float] = {}
    for lines in entries(path):
        if "feedback" in (first := lines[0]):
            key = first["slate"], id_key(first["item"])
            values[key] = values.get(key, 0) if first["value"] is None else first["value"]
            continue
        shown[first["slate"]] = len(rows), tuple(sys.intern(id_key(n["item"])) for n in lines)
        first |= {name: sys.intern(first[name]) for name in REPEATED if first.get(name)}
        user = first["slate"] if first["user"] is None else id_key(first["user"])
        rows.append((user, *map(first.get, FIELDS)))
    if not rows:
        raise InputError(f"{path} has no slate yet.")
    clicks, earned, n_unmatched = np.zeros(len(rows), int), np.zeros(len(rows)), 0
    for (slate, item), value in values.items():
        row, items = shown.get(slate, (0, ()))
        if item in items:
            clicks[row] += 1
            earned[row] += value
        else:
            n_unmatched += 1
    slates = pd.DataFrame(rows, columns=["user", *FIELDS]).assign(clicks=clicks, value=earned)
    slates = slates.astype({"fallback": float, "milliseconds": float})
    slates["time"] = pd.to_datetime(slates["time"], utc=True, format="ISO8601")
    notes = [f"{n_unmatched:,} click(s) match no logged slate and item."] if n_unmatched else []
    return slates.sort_values("time", kind="stable"), notes
