"""The numbering and the features of every user and item that a model knows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from recolab.data.context import stored_as
from recolab.data.dataset import Dataset
from recolab.data.descriptions import Descriptions
from recolab.data.encoding import Encoded, Encoder, Field
from recolab.data.ids import IdMap
from recolab.types import ROLES, Array, Ints, Role

OPTIONAL_KEYS = ("spaced", "axes", "written_as")  # of a saved field


@dataclass(frozen=True)
class Features:
    """Encoded features, with a row for each user and each item, those with interactions first.

    While a model trains, the context has a row for each training row.
    """

    tables: dict[Role, Encoded]
    encoders: dict[Role, Encoder] = field(default_factory=lambda: dict.fromkeys(ROLES, Encoder()))
    descriptions: Descriptions = field(default_factory=Descriptions)  # of the items, in full

    @property
    def roles(self) -> list[Role]:
        """Return the roles that have features."""
        return [role for role in ROLES if self.encoders[role]]

    def only(self, roles: Collection[Role]) -> "Features":
        """Keep the features of only these roles."""
        others = [role for role in ROLES if role not in roles]
        tables = {role: Encoded.blank(len(self.tables[role])) for role in others}
        encoders = self.encoders | dict.fromkeys(others, Encoder())
        descriptions = self.descriptions if "item" in roles else Descriptions()
        return Features(self.tables | tables, encoders, descriptions)

    def having(self, role: Role, table: Encoded, encoder: Encoder | None = None) -> "Features":
        encoders = self.encoders | {role: encoder or self.encoders[role]}
        return replace(self, tables=self.tables | {role: table}, encoders=encoders)


@dataclass(frozen=True)
class Catalogue:
    ids: dict[Role, IdMap]
    features: Features
    id_headers: dict[Role, str] = field(default_factory=dict)  # the tables' id columns

    @classmethod
    def of(cls, users: IdMap, items: IdMap) -> "Catalogue":
        tables = dict(zip(ROLES, map(Encoded.blank, (len(users), len(items), 0)), strict=True))
        return cls({"user": users, "item": items}, Features(tables))

    def described(self, dataset: Dataset, learns: bool, in_full: bool) -> "Catalogue":
        """Add the dataset's attribute tables, and encode them if the model `learns` from them.

        With `in_full`, the items' whole descriptions are kept too.
        """
        catalogue = self
        for role, table in dataset.feature_tables.items():
            if learns:
                # Only the users and items of the training rows may shape an encoder.
                trained = table[self.ids[role].find(table.index.to_series()) >= 0]
                encoder = Encoder.fit(trained, dataset.kinds[role])
                blank = Encoded.blank(len(self.ids[role]), encoder.n_slots)
                features = catalogue.features.having(role, blank, encoder)
                if role == "item" and in_full:
                    features = replace(features, descriptions=Descriptions.blank(encoder))
                catalogue = replace(catalogue, features=features)
            catalogue = catalogue.extended(role, table)
        headers = {role: str(t.index.name or role) for role, t in dataset.feature_tables.items()}
        return replace(catalogue, id_headers=headers)

    def in_context(self, dataset: Dataset, rows: pd.DataFrame, order: Ints) -> "Catalogue":
        """Add the encoded context of the training rows, in this order."""
        kinds = dataset.kinds.get("context", {})
        table = pd.DataFrame({name: rows[stored_as(name)] for name in kinds}, rows.index)
        encoder = Encoder.fit(table, kinds)
        encoded = encoder.encode(table).take(order)
        return replace(self, features=self.features.having("context", encoded, encoder))

    def extended(self, role: Role, table: pd.DataFrame) -> "Catalogue":
        """Add the rows of a table that is indexed by id. A known id takes the table's values."""
        ids = self.ids[role].extended(table.index.to_series())
        rows = ids.find(table.index.to_series())
        encoder, encoded = self.features.encoders[role], self.features.tables[role].padded(len(ids))
        new = encoder.encode(table, encoded.take(rows))
        encoded.codes[rows], encoded.values[rows] = new.codes, new.values
        features = self.features.having(role, encoded)
        if role == "item":
            descriptions = features.descriptions.extended(encoder, table, rows, len(ids))
            features = replace(features, descriptions=descriptions)
        return replace(self, ids=self.ids | {role: ids}, features=features)

    def with_ids(self, role: Role, ids: pd.Series) -> "Catalogue":
        """Add the new ones among these ids, with no attributes."""
        return self.extended(role, pd.DataFrame(index=pd.Index(ids.drop_duplicates())))

    def saved(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the catalogue as JSON values and arrays."""
        encoders, arrays = dict[Role, Any](), self.features.descriptions.arrays()
        for role in self.features.roles:
            encoders[role] = list(map(_saved, self.features.encoders[role].fields))
            if role in self.ids:
                table = self.features.tables[role]
                arrays |= {f"{role}_codes": table.codes, f"{role}_values": table.values}
        ids = {f"{role}s": numbering.ids.tolist() for role, numbering in self.ids.items()}
        return ids | {"encoders": encoders, "id_headers": self.id_headers}, arrays

    @classmethod
    def restored(cls, facts: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Catalogue":
        bare = cls.of(IdMap(facts["users"]), IdMap(facts["items"]))
        features = bare.features
        for role, fields in facts["encoders"].items():
            table = features.tables[role]
            if role in bare.ids:
                table = Encoded(arrays[f"{role}_codes"], arrays[f"{role}_values"])
            features = features.having(role, table, Encoder(tuple(Field(**f) for f in fields)))
        descriptions = Descriptions.of_arrays(arrays, features.encoders["item"])
        features = replace(features, descriptions=descriptions)
        return replace(bare, features=features, id_headers=facts["id_headers"])


def _saved(one: Field) -> dict[str, Any]:
    """Return a field as JSON values, with an optional key only where it is used."""
    return {key: value for key, value in vars(one).items() if value or key not in OPTIONAL_KEYS}
