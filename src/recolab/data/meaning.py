"""What a table of interactions means: its columns' roles, its values, and its unusable rows."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import pandas as pd

from recolab.data import propensities, values
from recolab.data.columns import some_of
from recolab.data.context import FLAG, context_of_log, stored_as
from recolab.data.dataset import Dataset
from recolab.data.formats.table import Table
from recolab.data.measures import REQUIREMENTS, Measures
from recolab.data.options import DataOptions
from recolab.data.roles import roles_of
from recolab.data.selection import filtered, with_enough_rows
from recolab.data.set_aside import SetAside
from recolab.errors import InputError

EXAMPLES = 3
LISTED_UNUSED = 8

Cells = TypeVar("Cells", pd.Series, pd.DataFrame)


@dataclass(frozen=True, eq=False)
class Reading:
    """A dataset whose rows keep their table's index, and hold a null for an unreadable value."""

    dataset: Dataset
    table: Table
    roles: dict[str, str]
    options: DataOptions
    set_aside: SetAside
    unrated: pd.Index  # the rows whose null rating is no fault
    choices: tuple[str, ...]  # the notes on which rows count

    def show(self, rows: pd.Index, more_columns: Sequence[str] = ()) -> list[str]:
        columns = [column for role, column in self.roles.items() if role != "title"]
        return self.table.show(rows[:EXAMPLES], [*columns, *more_columns])

    @property
    def usable_requirement(self) -> str:
        return (
            f"at most {self.options.max_set_aside:.0%} of the rows are unusable (--max-set-aside)"
        )

    @property
    def fewest_usable(self) -> int:
        among = self.set_aside.among
        return among - int(self.options.max_set_aside * among + 1e-6)

    def checked(self) -> Dataset:
        """The dataset, with the cheap checks that need no Great Expectations."""
        rows = self.dataset.interactions
        if len(rows) < self.fewest_usable:
            finding = f"{self.set_aside} are"
            raise self._refusal(self.usable_requirement, finding, self.set_aside.reasons.index)
        for role in REQUIREMENTS.keys() & set(rows):
            unread = rows.index[rows[role].isna()]
            if len(unread := unread.difference(self.unrated) if role == "rating" else unread):
                finding = f"{len(unread):,} of {len(rows):,} rows fail"
                raise self._refusal(REQUIREMENTS[role], finding, unread)
        enough = with_enough_rows(rows, self.options, self.dataset.name)
        return replace(
            self.dataset,
            interactions=enough.rows.reset_index(drop=True),
            notes=(*self.dataset.notes, *enough.notes),
            set_aside=self.set_aside.rows,
        )

    def _refusal(self, requirement: str, finding: str, rows: pd.Index) -> InputError:
        headline = f"{self.dataset.name}: expected that {requirement}, but {finding}:"
        return InputError("\n  ".join([headline, *self.show(rows)]))


def interpret(table: Table, options: DataOptions) -> Reading:
    unset = {key: value for key, value in table.implied.items() if getattr(options, key) is None}
    options = options.model_copy(update=unset)
    if table.cells.empty:
        raise InputError(f"{table.name} has no rows. Export it again.")
    roles, positive = roles_of(table, options)
    selection = filtered(table, roles["item"], options)
    cells = {role: selection.rows[column] for role, column in roles.items()}
    if table.typed or any(column.dtype == object for column in cells.values()):
        cells = {role: values.plain_cells(column) for role, column in cells.items()}
    parsed = Measures(cells, options, table.name)
    if positive:
        parsed.label_by(positive, positive.holds(selection.rows, options, table.name))
        parsed.notes += positive.doubts(table, options)
    set_aside = SetAside.of(table, parsed.faults())
    usable = selection.rows.index.difference(set_aside.reasons.index)
    if usable.empty:
        raise InputError(
            f"{table.name}: no row can be used. Set aside {set_aside}. Check the columns: "
            + ", ".join(f"{c!r} is the {r}" for r, c in roles.items())
            + "."
        )

    def kept(cells: Cells) -> Cells:
        return cells.loc[usable] if len(set_aside) else cells

    ids: list[str] = [role for role in ("user", "item", "basket") if role in cells]
    with ThreadPoolExecutor() as pool:  # Arrow numbers each column on a core of its own
        parsed_ids = pool.map(lambda role: values.parse_ids(kept(cells[role]), table.typed), ids)
    columns = dict(zip(ids, parsed_ids, strict=True))
    columns |= {role: kept(column) for role, column in parsed.columns.items()}
    rows = pd.DataFrame(
        {r: columns[r] for r in ("user", "item", *REQUIREMENTS, "basket") if r in columns}
    )
    taken = roles | ({"label": positive.column} if positive else {})
    wanted = kept(selection.rows) if options.context_cols else selection.rows
    context = context_of_log(wanted, rows.get("time"), taken, options, table.name)
    rows = rows.assign(**{stored_as(name): column for name, column in context.columns.items()})
    free = [c for c in table.columns if c not in (*taken.values(), *context.kinds)]
    among = table.columns if options.propensity_col else free
    observed = propensities.column_of(among, options.propensity_col, table.name)
    if observed and "propensity" not in rows:  # judged only by a model that asks for it
        rows["propensity"] = propensities.parse_chances(kept(selection.rows[observed]), table.name)
    described = roles | ({"propensity": observed} if observed else {})
    choices = [*selection.notes, *parsed.notes, *([f"Set aside {set_aside}."] if set_aside else [])]
    choices += context.notes("Context", FLAG)
    dataset = Dataset(
        rows,
        items=_titles(rows["item"], kept(cells["title"])) if "title" in cells else None,
        name=table.name,
        file_order=options.order == "file",
        simulated=table.cells.attrs.get("simulated", False),
        rating_range=options.rating_range,
        weighting=options.weighting,
        notes=(*_how_it_was_read(table, described, context.kinds, parsed.time_form), *choices),
        negatives=options.negatives,
        positive=positive.by_role(roles) if positive else options.positive,
        kinds={"context": context.kinds},
    )
    unrated = parsed.unrated.intersection(usable)
    return Reading(dataset, table, roles, options, set_aside, unrated, tuple(choices))


def _how_it_was_read(
    table: Table, roles: dict[str, str], context: Iterable[str], time_form: str
) -> list[str]:
    notes = [f"{table.name} was read as {table.form}."] if table.form else []
    notes += table.notes
    if not table.has_header:
        notes.append("It has no header, so its columns were taken by position.")
    shown = repr if table.has_header else str
    notes.append("Columns: " + ", ".join(f"{shown(c)} is the {r}" for r, c in roles.items()) + ".")
    if unused := [
        shown(column) for column in table.columns if column not in (*roles.values(), *context)
    ]:
        notes.append(f"Not used: {some_of(unused, LISTED_UNUSED)}.")
    if time_form:
        notes.append(f"Times were read {time_form}.")
    elif unused and "time" not in roles:
        notes.append("No column was taken for the time (--time-col).")
    return notes


def _titles(items: pd.Series, titles: pd.Series) -> pd.DataFrame | None:
    """Each item's most frequent title. A column that changes with each row, as a review's title
    does, holds none.
    """
    counts = pd.DataFrame({"item": items, "title": titles.astype("str")}).value_counts()
    best = counts[~counts.index.get_level_values("item").duplicated()]
    return best.index.to_frame(index=False) if 2 * best.sum() > counts.sum() else None
