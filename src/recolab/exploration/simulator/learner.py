"""The recommender inside the loop, which is retrained on everything that its policy has shown."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from recolab.data.dataset import Dataset
from recolab.data.options import EVERY_RATING
from recolab.errors import InputError
from recolab.evaluation.protocol import Protocol
from recolab.exploration.policies.base import Feedback, Turn
from recolab.models import registry
from recolab.models.abilities import traits_of
from recolab.models.config import Config, EpochConfig
from recolab.training.trainer import Training
from recolab.types import Floats, Ints, Task

# These are far below the usual defaults, as the model is trained hundreds of times on little data.
SMALL_MODEL = {"n_factors": 7, "epochs": 20}
PRIOR_VIEWS = 2


def task_of(model: str) -> Task:
    return "rating" if "rating" in registry.model_class(model).configs else "ranking"


def configure(model: str, settings: Mapping[str, Any]) -> Config:
    task = task_of(model)
    if registry.skip_reason(model, task, registry.Situation(True, False, False, False, True)):
        raise InputError(
            f"{model} needs attributes or an order of events, which are not simulated."
        )
    known = registry.model_class(model).configs[task].model_fields
    quick = {name: value for name, value in SMALL_MODEL.items() if name in known}
    config = registry.configure(model, task, {**quick, **settings})
    if traits_of(registry.model_class(model), config).uses_propensities:
        raise InputError(f"{model} cannot use propensities here: it learns from pooled clicks.")
    return config


class Learner:
    """A rating model learns each pair's click rate; any other learns which pairs were clicked."""

    def __init__(self, model: str, config: Config, n_users: int, n_items: int) -> None:
        self.model, self.config = model, config
        self.clicks, self.views = np.zeros((2, n_users, n_items))

    def retrain(self, batches: Sequence[Feedback], seed: int) -> Turn:
        """Add the feedback, retrain, and return a turn that scores every item for every user."""
        for users, items, clicks, examination in (feedback.rows for feedback in batches):
            np.add.at(self.clicks, (users, items), clicks)
            np.add.at(self.views, (users, items), examination)
        everyone, everything = map(np.arange, self.views.shape)
        if (rows := self._rows()).empty:
            return Turn(everyone, np.zeros(self.views.shape, np.float32))
        dataset = Dataset(rows, positive=EVERY_RATING)
        protocol = Protocol(task_of(self.model), allow_seen=True)
        training = Training(self.model, self.config, dataset, protocol, seed)
        epochs = self.config.planned_epochs if isinstance(self.config, EpochConfig) else None
        recommender = training.fit(rows, epochs).knowing("item", pd.Series(everything))
        columns = recommender.items.find(pd.Series(everything))
        queries = recommender.scorer.queries(recommender.users.find(pd.Series(everyone)))
        turn, _ = Turn.of(recommender.scorer, everyone, queries)

        def posterior(users: Ints, items: Ints, rng: Generator) -> Floats:
            return recommender.scorer.drawn_scores(queries.take(users), columns[items], rng)

        return Turn(everyone, turn.scores[:, columns], posterior)

    def _rows(self) -> pd.DataFrame:
        rates = task_of(self.model) == "rating"
        users, items = np.nonzero(self.views if rates else self.clicks)
        rows = pd.DataFrame({"user": users, "item": items})
        if not rates:
            return rows.assign(weight=self.clicks[users, items])
        # Shrink towards the overall click rate, so that one view counts for less than twenty.
        usual = PRIOR_VIEWS * self.clicks.sum() / self.views.sum()
        shrunk = (self.clicks + usual) / (self.views + PRIOR_VIEWS)
        return rows.assign(rating=shrunk[users, items])
