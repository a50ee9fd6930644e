"""The policy whose value is asked for: its chance of each item, in each row of the log."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data import propensities
from recolab.data.ids import IdMap
from recolab.data.parsing.columns import some_of
from recolab.data.request_features import read_context
from recolab.errors import InputError
from recolab.exploration.estimation.log import Log
from recolab.exploration.estimation.tables import Given, LogOptions, Sheet
from recolab.exploration.policies.base import LONGEST_SLATE, AnyPolicy, Turn
from recolab.models.queries import BLOCK_CELLS
from recolab.ranking.trained import TrainedModel
from recolab.types import Array, Bools, Floats, Ints

ROUNDING = 0.01  # how far from 1 a table's probabilities may add up
FARTHEST_SCORE = 4  # in standard deviations
NOTABLE_SHARE = 0.05

# Some rows of the log; then, as rows x items, the policy's chances and its model's scores.
Block = tuple[Ints, Floats, Floats | float]


class Target(ABC):
    """Its own items are numbered first, and then the others that the log has."""

    def __init__(self, log: Log, own_items: IdMap) -> None:
        self.log, self.items = log, own_items.extended(log.items)
        self.logged = self.items.find(log.items)
        if (self.logged >= len(own_items)).all():
            raise InputError(
                f"The policy has none of the log's items. The log's are such as "
                f"{some_of(log.items.unique()[:3])}, and the policy's such as "
                f"{some_of(map(str, own_items.ids[:3]))}."
            )
        self.scores = np.zeros(len(log))  # its model's, of each row's own item
        self.warnings: list[str] = []

    @abstractmethod
    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        """Every row once."""

    def _runs(self, rows: Ints) -> list[Ints]:
        return np.array_split(rows, 1 + len(rows) * len(self.items) // BLOCK_CELLS)


class Fixed(Target):
    """The same chances for every user."""

    def __init__(self, log: Log, table: pd.DataFrame) -> None:
        """`table` is items x places, or has one column for them all."""
        super().__init__(log, IdMap(table.index))
        self.chances = np.pad(table.to_numpy().T, ((0, 0), (0, len(self.items) - len(table))))

    @classmethod
    def uniform(cls, log: Log) -> "Fixed":
        items = log.items.unique()
        return cls(log, pd.DataFrame(1 / len(items), items, [0]))

    @classmethod
    def read(cls, log: Log, source: Given) -> "Fixed":
        sheet = Sheet.open(
            source, "the policy", ("item", "probability"), ("position",), LogOptions()
        )
        chances = propensities.parse_chances(sheet["probability"], sheet.name)
        sheet.require("probability", chances.between(0, 1), "is from 0 to 1")
        rows = pd.DataFrame({"item": sheet.ids("item"), "place": sheet.places(), "chance": chances})
        once = "comes once" + " in a position" * ("position" in sheet)
        sheet.require("item", ~rows.duplicated(["item", "place"], keep=False), once)
        table = rows.pivot(index="item", columns="place", values="chance").fillna(0)
        if "position" in sheet:
            if not log.has_places and table.shape[1] > 1:
                raise InputError(f"{sheet.name} has positions, and the log has none.")
            table = table.reindex(columns=range(log.places.max() + 1), fill_value=0)
        for place in np.unique(log.places) if "position" in sheet else [0]:
            if abs((total := table[place].sum()) - 1) > ROUNDING + 1e-9:
                where = f" in place {place + 1} of a slate" * ("position" in sheet)
                raise InputError(
                    f"{sheet.name}: the probabilities{where} add up to {total:g}, not 1."
                )
        return cls(log, (table / table.sum()).fillna(0))

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        for rows in self._runs(np.arange(len(self.log))):
            yield rows, self.chances[self.log.places[rows] % len(self.chances)], 0


class Modelled(Target):
    """A trained model with a rule, which answers each row's user as `serve` would."""

    def __init__(self, log: Log, model: TrainedModel, rule: AnyPolicy, logged_items: bool) -> None:
        super().__init__(log, model.items)
        if (length := log.places.max() + 1) > LONGEST_SLATE:
            raise InputError(f"The log has {length} positions, and the limit is {LONGEST_SLATE}.")
        if not log.has_places and log.slates.max() + 1 < len(log):
            raise InputError(
                f"{log.table.name} has slates of several items, but no position column, which a "
                "model's chances depend on. Name it with --position-col. Its columns are: "
                f"{some_of(log.table.columns)}."
            )
        self.model, self.rule, self.k = model, rule, int(length)
        self.allowed = np.isin(np.arange(len(model.items)), self.logged) if logged_items else None
        self.users = np.full(len(log), -1) if log.users is None else model.users.find(log.users)
        cells = log.table.cells.rename(columns=lambda name: name.removeprefix("context."))
        cells = cells.loc[:, ~cells.columns.duplicated(keep="last")]
        encoder = model.catalogue.features.encoders["context"]
        self.context, doubts = read_context(cells, len(log), encoder)
        self.warnings += doubts
        if not log.has_places:
            self.warnings.append(
                "The log has no positions, so every row is taken to be the only item on its slate. "
                "If not, name their column with --position-col."
            )
        self._look_over_the_log()

    def _look_over_the_log(self) -> None:
        fell_back, barred = np.zeros((2, len(self.log)), bool)
        for rows, askers, turn, fallback in self._turns():
            self.scores[rows] = self._standard_scores(turn)[askers, self.logged[rows]]
            fell_back[rows] = fallback[askers]
            barred[rows] = self._widened(~turn.allowed)[askers, self.logged[rows]]
        if (share := fell_back.mean()) > NOTABLE_SHARE:
            self.warnings.append(
                f"The model does not know the user of {share:.0%} of the rows, so there the policy "
                "is that of its fallback."
            )
        if (share := barred @ self.log.clicks / max(self.log.clicks.sum(), 1)) > NOTABLE_SHARE:
            self.warnings.append(
                f"{share:.0%} of the clicks are on items that the model counts as seen by that "
                "user, and never lists. If it was trained on this log, the estimates are biased: "
                "use a log from after its training."
            )

    def _turns(self) -> Iterator[tuple[Ints, Ints, Turn, Bools]]:
        """Rows, and the asker of each in a turn. Rows with one user and context share an asker."""
        parts = [] if self.context is None else [self.context.codes, self.context.values]
        keys = pd.DataFrame(np.column_stack([self.users, *parts]))
        askers = np.asarray(keys.groupby(list(keys.columns)).ngroup(), np.int64)
        order = np.argsort(askers, kind="stable")
        starts = np.flatnonzero(np.diff(askers[order], prepend=-1, append=-1))
        size = max(1, BLOCK_CELLS // (self.k * len(self.items)))
        for first in range(0, len(starts) - 1, size):
            bounds = starts[first : first + size + 1]
            rows, leads = order[bounds[0] : bounds[-1]], order[bounds[:-1]]
            context = None if self.context is None else self.context.take(leads)
            queries = self.model.scorer.queries(self.users[leads], context)
            queries = replace(queries, allowed=self.allowed)
            turn, fallback = Turn.of(self.model.scorer, self.users[leads], queries)
            yield rows, askers[rows] - first, turn, fallback

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        for rows, askers, turn, _ in self._turns():
            chances = self._widened(self.rule.chances(turn, self.k, rng))
            scores = self._standard_scores(turn)
            for run in self._runs(np.arange(len(rows))):
                own = askers[run]
                yield rows[run], chances[own, self.log.places[rows[run]]], scores[own]

    def _standard_scores(self, turn: Turn) -> Floats:
        return self._widened(np.clip(turn.standard_scores, -FARTHEST_SCORE, FARTHEST_SCORE))

    def _widened(self, values: Array) -> Array:
        """With 0 for the log's items that the model lacks."""
        more = len(self.items) - values.shape[-1]
        return np.pad(values, [*[(0, 0)] * (values.ndim - 1), (0, more)])
