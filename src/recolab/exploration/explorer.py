"""Wrap a policy around a trained model, and translate between the caller's ids and indices."""

from typing import Any

import numpy as np
import pandas as pd

from recolab.data.ids import as_ids, id_keys
from recolab.data.parsing.values import parse_labels
from recolab.data.request_features import Context
from recolab.errors import InputError
from recolab.exploration.estimation.tables import header_rank
from recolab.exploration.policies import registry
from recolab.exploration.policies.base import Feedback, Turn, check_length
from recolab.ranking.request import ItemSets, Request
from recolab.recommender import Ids, Recommender, warn


class Explorer:
    """A policy over a trained model's catalogue, as `recolab.policy` returns it."""

    def __init__(self, name: str, model: Recommender, seed: int = 0, **settings: Any) -> None:
        if not isinstance(model, Recommender):
            raise InputError('A policy wraps a trained model, as in policy("softmax", load(path)).')
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"The seed is {seed!r}, but it must be a whole number, 0 or more.")
        self.name, self.model = name, model
        self._policy = registry.around(model, name, settings)
        self._rng = np.random.default_rng(seed)
        self._visitors: dict[str, int] = {}  # numbers every user, including unknown ones
        self._pending: dict[int, Feedback] = {}  # keyed by each batch's first slate number
        self._n_slates = 0

    def __repr__(self) -> str:
        return f"<Policy {self.name} around {self.model.name}>"

    def choose(
        self,
        users: Ids,
        k: int = 10,
        candidates: ItemSets | None = None,
        *,
        context: Context | None = None,
    ) -> pd.DataFrame:
        """Return a slate for each user, as rows of slate, user, position, item and propensity."""
        check_length(k)
        model, ids = self.model, as_ids(users)
        queries, notes = Request(ids, context=context, candidates=candidates).queries(model)
        warn(notes)
        keys = id_keys(ids)
        visitors = np.array([self._visitors.setdefault(key, len(self._visitors)) for key in keys])
        slates, propensities = np.empty((len(ids), k), np.int32), np.empty((len(ids), k))
        for rows, block in queries.blocks():
            turn, _ = Turn.of(model.scorer, visitors[rows], block)
            slates[rows], propensities[rows] = self._policy.choose(turn, k, self._rng)
        first, self._n_slates = self._n_slates + 1, self._n_slates + len(slates)
        if self._policy.learns and len(slates):
            clicks = np.zeros_like(slates, bool)  # `learn` fills these in
            self._pending[first] = Feedback(visitors, slates, clicks, np.ones(k))
        requests, positions = np.nonzero(slates >= 0)
        return pd.DataFrame(
            {
                "slate": first + requests,
                "user": model.users.spell(ids).take(requests).reset_index(drop=True),
                "position": positions + 1,
                "item": model.items.ids[slates[requests, positions]].infer_objects(),
                "propensity": propensities[requests, positions],
            }
        )

    def learn(self, clicks: pd.DataFrame) -> None:
        """Learn from every slate chosen since the last call, given the rows that were clicked.

        `clicks` needs the columns slate and item. If it has a click column, only rows with 1 count.
        """
        if not isinstance(clicks, pd.DataFrame) or not {"slate", "item"} <= set(clicks.columns):
            raise InputError("The clicks must be a DataFrame with the columns slate and item.")
        if not self._policy.learns:
            return
        for column in [name for name in clicks.columns if header_rank(name, "click") is not None]:
            if (labels := parse_labels(clicks[column], "The clicks")).isna().any():
                raise InputError("Every click must be 0 or 1.")
            clicks = clicks[labels == 1]
        n_items = len(self.model.items) + 1
        numbers = pd.to_numeric(clicks["slate"], errors="coerce").to_numpy(float)
        cells, marks = numbers * n_items + self.model.items.find(clicks["item"]), []
        for first, feedback in self._pending.items():
            shown = (first + np.arange(len(feedback.slates)))[:, None] * n_items + feedback.slates
            marks.append(np.isin(shown, cells) & (feedback.slates >= 0))
        if unmatched := len(np.unique(cells)) - sum(int(mark.sum()) for mark in marks):
            raise InputError(
                f"{unmatched:,} of these clicks are on no slate chosen since the last `learn`."
            )
        for feedback, mark in zip(self._pending.values(), marks, strict=True):
            feedback.clicks[:] = mark
        self._policy.learn(list(self._pending.values()))
        self._pending = {}
