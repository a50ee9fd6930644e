"""The target policy of an evaluation gives a probability to each item in each row of the log."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data import propensities
from recolab.data.ids import IdMap
from recolab.data.parsing.columns import listing, some_of
from recolab.data.request_features import read_context
from recolab.errors import InputError
from recolab.exploration.estimation.log import Log
from recolab.exploration.estimation.tables import Given, Sheet
from recolab.exploration.policies.base import LONGEST_SLATE, AnyPolicy, Turn
from recolab.models.queries import BLOCK_CELLS
from recolab.ranking.trained import TrainedModel
from recolab.types import Array, Bools, Floats, Ints

ROUNDING = 0.01  # how far the sum of a table's probabilities may be from 1
MAX_SCORE = 4  # in standard deviations
NOTABLE_SHARE = 0.05

# Indices of log rows, then the policy's probabilities and its model's scores as rows x items.
Block = tuple[Ints, Floats, Floats | float]


class Target(ABC):
    """A policy to evaluate. Its own items are numbered first, followed by the log's others."""

    def __init__(self, log: Log, own_items: IdMap) -> None:
        self.log, self.items = log, own_items.extended(log.items)
        self.logged = self.items.find(log.items)
        if (self.logged >= len(own_items)).all():
            raise InputError(
                f"The policy has none of the log's items. The log's ids include "
                f"{some_of(log.items.unique()[:3])}, and the policy's include "
                f"{some_of(map(str, own_items.ids[:3]))}."
            )
        self.scores = np.zeros(len(log))  # the model's score for each row's logged item
        self.warnings: list[str] = []

    @abstractmethod
    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        """Yield blocks that together cover every row of the log once."""

    def _chunks(self, rows: Ints) -> list[Ints]:
        return np.array_split(rows, 1 + len(rows) * len(self.items) // BLOCK_CELLS)


class Fixed(Target):
    """A policy that gives every user the same probabilities."""

    def __init__(self, log: Log, table: pd.DataFrame) -> None:
        """`table` is items x positions, or has a single column that applies to every position."""
        super().__init__(log, IdMap(table.index))
        self.probs = np.pad(table.to_numpy().T, ((0, 0), (0, len(self.items) - len(table))))

    @classmethod
    def uniform(cls, log: Log) -> "Fixed":
        items = log.items.unique()
        return cls(log, pd.DataFrame(1 / len(items), items, [0]))

    @classmethod
    def read(cls, log: Log, source: Given) -> "Fixed":
        sheet = Sheet.open(source, "the policy", ("item", "probability"), ("position",))
        probs = propensities.parse_probabilities(sheet["probability"], sheet.name)
        sheet.require("probability", probs.between(0, 1), "is from 0 to 1")
        rows = pd.DataFrame({"item": sheet.ids("item"), "position": sheet.positions(), "p": probs})
        once = "comes once in a position" if "position" in sheet else "comes once"
        sheet.require("item", ~rows.duplicated(["item", "position"], keep=False), once)
        table = rows.pivot(index="item", columns="position", values="p").fillna(0)
        if "position" in sheet:
            if not log.has_positions and table.shape[1] > 1:
                raise InputError(f"{sheet.name} has positions, but the log has none.")
            table = table.reindex(columns=range(log.positions.max() + 1), fill_value=0)
        for position in np.unique(log.positions) if "position" in sheet else [0]:
            if abs((total := table[position].sum()) - 1) > ROUNDING + 1e-9:
                where = f" in position {position + 1}" if "position" in sheet else ""
                raise InputError(f"{sheet.name}: probabilities{where} add up to {total:g}, not 1.")
        return cls(log, (table / table.sum()).fillna(0))

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        for rows in self._chunks(np.arange(len(self.log))):
            yield rows, self.probs[self.log.positions[rows] % len(self.probs)], 0


class Modelled(Target):
    """A trained model with a rule, which chooses for each row's user as `serve` would."""

    def __init__(self, log: Log, model: TrainedModel, rule: AnyPolicy, logged_items: bool) -> None:
        super().__init__(log, model.items)
        if (length := log.positions.max() + 1) > LONGEST_SLATE:
            raise InputError(f"The log has {length} positions, and the limit is {LONGEST_SLATE}.")
        if not log.has_positions and log.slates.max() + 1 < len(log):
            raise InputError(
                f"{log.table.name} has slates of several items, but no position column, which a "
                "model's probabilities depend on. Name it with --position-col. "
                f"{listing(log.table.columns)}"
            )
        self.model, self.rule, self.k = model, rule, int(length)
        self.allowed = np.isin(np.arange(len(model.items)), self.logged) if logged_items else None
        self.users = np.full(len(log), -1) if log.users is None else model.users.find(log.users)
        cells = log.table.cells.rename(columns=lambda name: name.removeprefix("context."))
        cells = cells.loc[:, ~cells.columns.duplicated(keep="last")]
        encoder = model.catalogue.features.encoders["context"]
        self.context, self.warnings = read_context(cells, len(log), encoder)
        if not log.has_positions:
            self.warnings.append(
                "The log has no positions, so every row is taken to be the only item on its slate. "
                "If that is wrong, name the position column with --position-col."
            )
        self._score_and_check_log()

    def _score_and_check_log(self) -> None:
        fell_back, excluded = np.zeros((2, len(self.log)), bool)
        for rows, requests, turn, fallback in self._turns():
            self.scores[rows] = self._standard_scores(turn)[requests, self.logged[rows]]
            fell_back[rows] = fallback[requests]
            excluded[rows] = self._padded(~turn.allowed)[requests, self.logged[rows]]
        if (share := fell_back.mean()) > NOTABLE_SHARE:
            self.warnings.append(
                f"The model does not know the user of {share:.0%} of the rows, so the policy uses "
                "the fallback's scores for them."
            )
        if (share := excluded @ self.log.clicks / max(self.log.clicks.sum(), 1)) > NOTABLE_SHARE:
            self.warnings.append(
                f"{share:.0%} of the clicks are on items that the model counts as seen by that "
                "user, and never lists. If it was trained on this log, the estimates are biased: "
                "use a log from after its training."
            )

    def _turns(self) -> Iterator[tuple[Ints, Ints, Turn, Bools]]:
        """Yield log rows, each row's request, the turn and its fallback mask, block by block."""
        # Rows with the same user and context share one request.
        parts = [] if self.context is None else [self.context.codes, self.context.values]
        keys = pd.DataFrame(np.column_stack([self.users, *parts]))
        requests = np.asarray(keys.groupby(list(keys.columns)).ngroup(), np.int64)
        order = np.argsort(requests, kind="stable")
        starts = np.flatnonzero(np.diff(requests[order], prepend=-1, append=-1))
        size = max(1, BLOCK_CELLS // (self.k * len(self.items)))
        for first in range(0, len(starts) - 1, size):
            bounds = starts[first : first + size + 1]
            rows, leads = order[bounds[0] : bounds[-1]], order[bounds[:-1]]
            context = None if self.context is None else self.context.take(leads)
            queries = self.model.scorer.queries(self.users[leads], context)
            queries = self.model.ruled(replace(queries, allowed=self.allowed))
            turn, fallback = Turn.of(self.model.scorer, self.users[leads], queries)
            yield rows, requests[rows] - first, turn, fallback

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        for rows, requests, turn, _ in self._turns():
            probs = self._padded(self.rule.probabilities(turn, self.k, rng))
            scores = self._standard_scores(turn)
            for run in self._chunks(np.arange(len(rows))):
                own = requests[run]
                yield rows[run], probs[own, self.log.positions[rows[run]]], scores[own]

    def _standard_scores(self, turn: Turn) -> Floats:
        return self._padded(np.clip(turn.standard_scores, -MAX_SCORE, MAX_SCORE))

    def _padded(self, values: Array) -> Array:
        """Pad the last axis with zeros for the logged items that the model does not know."""
        more = len(self.items) - values.shape[-1]
        return np.pad(values, [*[(0, 0)] * (values.ndim - 1), (0, more)])
