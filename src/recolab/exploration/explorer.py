"""A policy as users meet it: around a trained model, and with their own ids."""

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
    """What `recolab.policy` returns."""

    def __init__(self, name: str, model: Recommender, seed: int = 0, **settings: Any) -> None:
        if not isinstance(model, Recommender):
            raise InputError('A policy wraps a trained model, as in policy("softmax", load(path)).')
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"The seed is {seed!r}, and must be a whole number, 0 or more.")
        self.name, self.model = name, model
        self._policy = registry.around(model, name, settings)
        self._rng = np.random.default_rng(seed)
        self._visitors: dict[str, int] = {}  # so that strangers are told apart too
        self._awaited: list[Feedback] = []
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
        """A slate for each user: slate, user, position (from 1), item and propensity."""
        check_length(k)
        model, asking = self.model, as_ids(users)
        queries, notes = Request(asking, context=context, candidates=candidates).queries(model)
        warn(notes)
        keys = id_keys(asking)
        visitors = np.array([self._visitors.setdefault(key, len(self._visitors)) for key in keys])
        slates, chances = np.empty((len(asking), k), np.int32), np.empty((len(asking), k))
        for rows, block in queries.blocks():
            turn, _ = Turn.of(model.scorer, visitors[rows], block)
            slates[rows], chances[rows] = self._policy.choose(turn, k, self._rng)
        if self._policy.learns and len(slates):
            self._awaited.append(
                Feedback(visitors, slates, np.zeros_like(slates, bool), np.ones(k))
            )
        askers, places = np.nonzero(slates >= 0)
        first, self._n_slates = self._n_slates + 1, self._n_slates + len(slates)
        return pd.DataFrame(
            {
                "slate": first + askers,
                "user": model.users.spell(asking).take(askers).reset_index(drop=True),
                "position": places + 1,
                "item": model.items.ids[slates[askers, places]].infer_objects(),
                "propensity": chances[askers, places],
            }
        )

    def learn(self, clicks: pd.DataFrame) -> None:
        """From all the slates since the last call, of which these rows were clicked.

        `clicks` has slate and item. If it has a column such as click, only rows with a 1 count.
        """
        if not isinstance(clicks, pd.DataFrame) or not {"slate", "item"} <= set(clicks.columns):
            raise InputError("Clicks are a DataFrame with the columns slate and item.")
        if not self._policy.learns:
            return
        for column in [name for name in clicks.columns if header_rank(name, "click") is not None]:
            if (labels := parse_labels(clicks[column], "The clicks")).isna().any():
                raise InputError("Every click must be 0 or 1.")
            clicks = clicks[labels == 1]
        n_items, first = len(self.model.items) + 1, self._n_slates + 1
        numbers = pd.to_numeric(clicks["slate"], errors="coerce").to_numpy(float)
        cells, marks = numbers * n_items + self.model.items.find(clicks["item"]), []
        for outcome in reversed(self._awaited):
            first -= len(outcome.slates)
            own = (first + np.arange(len(outcome.slates)))[:, None] * n_items + outcome.slates
            marks.append(np.isin(own, cells) & (outcome.slates >= 0))
        if strays := len(np.unique(cells)) - sum(int(mark.sum()) for mark in marks):
            raise InputError(
                f"{strays:,} of these clicks are on no slate chosen since the last `learn`."
            )
        for outcome, mark in zip(reversed(self._awaited), marks, strict=True):
            outcome.clicks[:] = mark
        self._policy.learn(self._awaited)
        self._awaited = []
