"""A model with the ids of its users and items, which is what gets saved, evaluated and served."""

import hashlib
import math
import os
import warnings
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from recolab import storage
from recolab.data.catalogue import Catalogue
from recolab.data.context import days_of
from recolab.data.event_types import EventTypes
from recolab.data.histories import Histories
from recolab.data.ids import IdMap
from recolab.data.inventory import SOURCE, Column, Columns, Inventory, columns_of
from recolab.data.parsing.columns import plain
from recolab.data.request_features import known_columns
from recolab.data.rules import Rules
from recolab.data.side_tables import titles_of
from recolab.data.training_data import TrainingData
from recolab.errors import FallbackWarning, InputError
from recolab.models import registry
from recolab.models.abilities import item_table_of
from recolab.models.base import AnyModel
from recolab.models.popular import Popular, Trending
from recolab.models.queries import Queries
from recolab.ranking.index import CellIndex, IndexFacts, add_index, suits_an_index
from recolab.ranking.lists import Lists
from recolab.ranking.scorer import LAST_PLACE, Scorer, SeenRule
from recolab.types import Array, Floats, Ints, Kind, Role, Scenario, Task

INTERVAL_LEVEL = 0.9


@dataclass(frozen=True)
class Provenance:
    epochs: int | None = None
    simulated: bool = False  # it learned from simulated data
    held_out: bool = False  # a comparison kept test rows from it
    anonymous: bool = False  # its users were sessions or orders
    fallback_half_life: float | None = None  # in days; with none, the fallback is `popular`

    @property
    def notes(self) -> list[str]:
        """What anyone who uses the model's lists should know."""
        notes = ["This model was trained on simulated data."] if self.simulated else []
        if self.held_out:
            notes.append(
                "This model has not seen its run's test rows; `recolab promote` refits on all."
            )
        return notes


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    name: str
    model: AnyModel
    users: IdMap
    items: IdMap
    rule: SeenRule = field(default_factory=SeenRule)
    id_headers: dict[Role, str] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)  # by id key
    provenance: Provenance = Provenance()
    popularity: dict[str, Array] | None = None  # what the fallback counted
    index: IndexFacts | None = None  # if it has one, or if one was tried and fell short
    index_problem: str | None = None  # why the index that it was saved with is not used
    item_columns: Columns = field(default_factory=dict)  # of the items' table, for the rules
    rules: Rules = field(default_factory=Rules)  # every list is held to them

    @classmethod
    def of(cls, other: "TrainedModel") -> Self:
        return cls(**{name: getattr(other, name) for name in cls.__dataclass_fields__})

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model, self.rule, self.popularity)

    @property
    def catalogue(self) -> Catalogue:
        ids: dict[Role, IdMap] = {"user": self.users, "item": self.items}
        return Catalogue(ids, self.model.data.features, self.id_headers)

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.items, self.id_headers.get("item", "item"), self.item_columns)

    def ruled(self, queries: Queries, more: Rules | None = None) -> Queries:
        """Hold these queries' lists to the model's rules, and to any `more`."""
        if not (rules := self.rules + more if more else self.rules):
            return queries
        allowed, caps, _ = self.inventory.narrowing(rules)
        return replace(queries if allowed is None else queries.among(allowed), caps=caps)

    def with_rules(self, rules: Rules) -> Self:
        """Return this model with more rules, having checked that its items' table can test them."""
        ruled = replace(self, rules=self.rules + rules)
        ruled.inventory.narrowing(ruled.rules)
        return ruled

    def restocked(self, table: pd.DataFrame) -> Self:
        """Take the whole catalogue as it is now, indexed by id. Its columns replace older ones.

        New items join the model. Known ones keep the attributes that it was trained on.
        """
        model, encoder = self, self.catalogue.features.encoders["item"]
        if ((listed := self.items.find(table.index.to_series())) < 0).all():
            raise InputError(
                f"The model knows none of the catalogue's ids, such as {table.index[0]}. Its own "
                f"are such as {self.items.ids[0]}."
            )
        if len(new := table[listed < 0]):
            attributes = known_columns(new, encoder, SOURCE)[0]
            model = self.over(self.catalogue.extended("item", attributes))._with_index_of(self)
        given = set(map(plain, table.columns))
        columns = {
            n: own.only(listed) for n, own in self.item_columns.items() if plain(n) not in given
        }
        columns |= columns_of(table, model.items)
        return replace(model, item_columns=columns, titles=self.titles | titles_of(table))

    def _with_index_of(self, former: "TrainedModel") -> Self:
        """An index still fits where the model scores the same items."""
        if not (former.index and (old := item_table_of(former.model)) and old.index):
            return self
        if (new := item_table_of(self.model)) and len(new) == len(old):
            new.index = old.index
            return replace(self, index=former.index)
        problem = "The catalogue has items that the index lacks, so lists are exact and slower."
        return replace(self, index_problem=problem)

    @property
    def fallback_name(self) -> str:
        """Say whether the fallback, or a model that only counts, favours recent events."""
        fades = self.provenance.fallback_half_life is not None
        if isinstance(self.model, Popular):
            fades = isinstance(self.model, Trending) and self.model.half_life < math.inf
        return "trending" if fades else "popular"

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model.config.model_dump(mode="json"))

    @property
    def allow_seen(self) -> bool:
        return self.rule.allow_seen

    @property
    def scenario(self) -> Scenario:
        """Where its lists are shown, as its comparison judged it."""
        return self.rule.scenario

    @property
    def features(self) -> dict[Role, dict[str, Kind]]:
        """The columns that the model learned from, and their feature types."""
        features = self.model.data.features
        return {role: features.encoders[role].kinds for role in features.roles}

    @property
    def notes(self) -> list[str]:
        """What anyone who uses the model's lists should know."""
        about_index = self.index_problem or self.index
        notes = self.provenance.notes + ([str(about_index)] if about_index else [])
        return notes + ([f"Its lists follow these rules: {self.rules}."] if self.rules else [])

    def indexed(self) -> Self:
        """Return this model with an approximate index, if its catalogue is large enough for one."""
        if self.scenario == "related" or not suits_an_index(self.model):  # `similar` is exact
            return self
        own = self.over(self.catalogue)  # the index is kept by the model, which must not be shared
        return replace(own, index=add_index(own.scorer))

    def knowing(self, role: Role, ids: pd.Series) -> Self:
        """Return this model with all these ids in its catalogue."""
        if (self.catalogue.ids[role].find(ids) >= 0).all():
            return self
        return self.over(self.catalogue.with_ids(role, ids))

    def over(self, catalogue: Catalogue) -> Self:
        """Return the same learned model, over a catalogue that has changed. It has no index."""
        old = self.model
        data = replace(old.data, features=catalogue.features)
        model = type(old)(old.config, old.task, data, old.seed)
        model.restore(old.arrays())
        users, items = catalogue.ids["user"], catalogue.ids["item"]
        return replace(self, model=model, users=users, items=items, index=None, index_problem=None)

    def numbered(self, pairs: pd.DataFrame) -> tuple[Ints, Ints]:
        if not isinstance(pairs, pd.DataFrame) or not {"user", "item"} <= set(pairs.columns):
            raise InputError("Pairs are a DataFrame with the columns user and item.")
        return self.users.find(pairs["user"]), self.items.find(pairs["item"])

    def days(self, pairs: pd.DataFrame) -> Floats | None:
        """Return each pair's day, or None for a model that takes no time."""
        return days_of(pairs) if self.model.traits.uses_days else None

    def table(self, requests: pd.DataFrame, lists: Lists) -> pd.DataFrame:
        """Return the lists with ids, each row under the index and the columns of its request."""
        rows, places = np.nonzero(lists.items >= 0)
        scores = lists.scores[rows, places]
        return requests.iloc[rows].assign(
            item=self.items.ids[lists.items[rows, places]].infer_objects(),
            rank=places + 1,
            score=scores,
            fallback=lists.fallback[rows] | (scores == LAST_PLACE),
        )

    def save(self, folder: str | Path) -> None:
        ids, encoded = self.catalogue.saved()
        history = self.scorer.as_read(self.model.data).arrays() | encoded
        history |= {storage.FALLBACK + n: a for n, a in self.scorer.popular.arrays().items()}
        if self.rule.disliked is not None:
            history |= self.rule.disliked.arrays("disliked_")
        description = {
            "name": self.name,
            "task": self.task,
            "settings": self.settings,
            "seed": self.model.seed,
            "weighting": self.model.data.weighting,
            "allow_seen": self.allow_seen,
            "positive": self.rule.positive,
            "scenario": self.scenario,
            "events": asdict(self.model.data.event_types),
            "n_trained_items": self.model.data.n_items,
            "provenance": asdict(self.provenance),
            "rules": self.rules.facts,
        }
        index = None
        if self.index:
            description["index"] = asdict(self.index)
            if (table := item_table_of(self.model)) and isinstance(table.index, CellIndex):
                index = table.index.serialized()
                description["index_sha256"] = hashlib.sha256(index).hexdigest()
        ids["titles"] = self.titles
        ids["item_columns"] = {name: own.values for name, own in self.item_columns.items()}
        history |= {f"column_{n}": own.codes for n, own in enumerate(self.item_columns.values())}
        contents = storage.Contents(description, ids, history, self.model.arrays())
        storage.write(Path(folder).expanduser(), contents, index)

    @classmethod
    def load(cls, folder: str | Path, mapped: bool = False) -> Self:
        """Read a saved model. With `mapped`, processes that load one folder share its arrays.

        The folder may then be deleted or saved over, but its files must not be rewritten in place.
        """
        mapped = mapped and os.name == "posix"  # elsewhere, a mapped file cannot be deleted
        contents = storage.read(Path(folder), mapped)
        facts, ids, history = contents.description, contents.ids, contents.history
        name, task, n_items = facts["name"], facts["task"], facts["n_trained_items"]
        config = registry.configure(name, task, facts["settings"])
        catalogue, rows = Catalogue.restored(ids, history), Histories.of_arrays(history, n_items)
        data = TrainingData(
            **rows.fields,
            features=catalogue.features,
            weighting=facts["weighting"],
            event_types=EventTypes(**facts["events"]),
        )
        model = registry.model_class(name)(config, task, data, facts["seed"])
        model.restore(contents.weights)
        disliked = None
        if "disliked_items" in history:
            disliked = Histories.of_arrays(history, n_items, "disliked_")
        trained = cls(
            name,
            model,
            catalogue.ids["user"],
            catalogue.ids["item"],
            SeenRule(facts["allow_seen"], disliked, facts["positive"], facts["scenario"]),
            catalogue.id_headers,
            ids["titles"],
            Provenance(**facts["provenance"]),
            popularity={
                key.removeprefix(storage.FALLBACK): array
                for key, array in history.items()
                if key.startswith(storage.FALLBACK)
            },
            item_columns={
                name: Column(history[f"column_{n}"], values)
                for n, (name, values) in enumerate(ids.get("item_columns", {}).items())
            },
            rules=Rules.of(**facts.get("rules", {})),
        )
        return (
            trained._with_saved_index(Path(folder), facts, mapped) if "index" in facts else trained
        )

    def _with_saved_index(self, folder: Path, facts: dict[str, Any], mapped: bool) -> Self:
        index, path = IndexFacts(**facts["index"]), folder / storage.INDEX
        if index.is_used and (table := item_table_of(self.model)):
            try:
                table.index = CellIndex.read(path, facts["index_sha256"], table, index, mapped)
            except (OSError, ValueError, RuntimeError, ImportError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                problem = (
                    f"The model's {storage.INDEX} cannot be used ({why}), so its lists are exact "
                    "and slower. Copy or promote the model again."
                )
                warnings.warn(problem, FallbackWarning, stacklevel=3)
                return replace(self, index_problem=problem)
        return replace(self, index=index)
