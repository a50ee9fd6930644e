"""How the users, the items or the context enter a network: as ids, as features, or as both.

Features come as a table, and each pair has the number of its row. So a network processes an item's
features once, however many pairs the item is in.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recolab.data.encoding import Encoder
from recolab.models.neural.base import Batch, Tensor
from recolab.types import Role


@dataclass(frozen=True)
class FeatureInputs:
    """The symbolic inputs of one role."""

    role: Role
    encoder: Encoder
    inputs: Batch

    @classmethod
    def of(cls, role: Role, encoder: Encoder) -> "FeatureInputs":
        import keras

        types = {} if role == "context" else {"ids": "int32"}
        if encoder:
            if role != "context":
                types["shown"] = "float32"
            types |= {"rows": "int32", "codes": "int32", "values": "float32"}
        inputs = {
            f"{role}_{part}": keras.Input(
                (encoder.n_slots if part in ("codes", "values") else None,),
                dtype=dtype,
                name=f"{role}_{part}",
            )
            for part, dtype in types.items()
        }
        return cls(role, encoder, inputs)

    def __getitem__(self, part: str) -> Tensor:
        return self.inputs[f"{self.role}_{part}"]

    def id_vectors(self, embedding: Any) -> Tensor:
        """Return the ids' embeddings, with 0 for an id that is hidden or unknown."""
        vectors = embedding(self["ids"])
        return vectors * self["shown"][..., None] if self.encoder else vectors

    def field_vectors(self, embedding: Any) -> Tensor:
        """Return a vector for each row and column of the table: its features' weighted sum."""
        from keras import layers, ops

        def pooled(values: Tensor, vectors: Tensor) -> Tensor:
            weighted, columns = vectors * values[..., None], self.encoder.slots.values()
            return ops.stack([ops.sum(weighted[:, slots], axis=1) for slots in columns], axis=1)

        # This is one layer, since each layer adds to the compilation time.
        return layers.Lambda(lambda pair: pooled(*pair))([self["values"], embedding(self["codes"])])

    def for_pairs(self, of_table: Tensor) -> Tensor:
        from keras import ops

        return ops.take(of_table, self["rows"], axis=0)


def as_table(role: Role, batch: Batch) -> Batch:
    """Flatten the features that come with each pair into a table with a row for each pair."""
    from keras import ops

    codes, values = batch[f"{role}_codes"], batch[f"{role}_values"]
    *pairs, n_slots = codes.shape
    return {
        f"{role}_rows": ops.reshape(ops.arange(int(np.prod(pairs)), dtype="int32"), pairs),
        f"{role}_codes": ops.reshape(codes, (-1, n_slots)),
        f"{role}_values": ops.reshape(values, (-1, n_slots)),
    }
