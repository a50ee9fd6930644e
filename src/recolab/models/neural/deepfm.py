"""DeepFM (Guo et al. 2017): a factorisation machine and a perceptron over shared embeddings.

    score   Σ_f w_f + Σ_{f<g} v_fᵀv_g + MLP([v_1, ..., v_F]),  over the fields f of a pair
    loss    rating: squared error;  click: cross-entropy of σ(score);  ranking: the same, with
            negative sampling;  plus λ ‖v_f‖² for each use of an id

The fields are the two ids, and each column of attributes or context. An epoch costs rows x the
perceptron's size. A new user or item is scored without its id, which training hides at random.
"""

from functools import reduce
from typing import NamedTuple

from pydantic import Field

from recolab.models.abilities import Cost, Shape
from recolab.models.neural.base import Tensor
from recolab.models.neural.fields import FeatureInputs
from recolab.models.neural.pairwise import PairConfig, PairModel, Wiring, added, pair_seconds
from recolab.types import SIDES, Role, Task


class DeepFMConfig(PairConfig):
    learning_rate: float = Field(0.006, gt=0)


class DeepFMRatingConfig(DeepFMConfig):
    learning_rate: float = Field(0.01, gt=0)
    weight_decay: float = Field(0.6, ge=0)  # the perceptron overfits ratings within a few epochs
    n_factors: int = Field(64, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    averaging: float = Field(0.85, ge=0, lt=1)
    max_epochs: int = Field(60, ge=1)
    patience: int = Field(10, ge=1)


class Group(NamedTuple):
    """A group of fields in the factorisation machine: their summed vector, and their own score."""

    vector: Tensor
    score: Tensor

    @classmethod
    def of(cls, vectors: Tensor, weights: Tensor) -> "Group":
        from keras import ops

        vector, weight, squares = (
            ops.sum(x, axis=1) for x in (vectors, weights, vectors * vectors)
        )
        return cls(vector, weight + ops.sum(vector * vector - squares, axis=-1, keepdims=True) / 2)

    def joined(self, other: "Group") -> "Group":
        from keras import ops

        crosses = ops.sum(self.vector * other.vector, axis=-1, keepdims=True)
        return Group(self.vector + other.vector, self.score + other.score + crosses)


class DeepFM(PairModel[DeepFMConfig]):
    """A factorisation machine plus a perceptron, over shared embeddings."""

    configs = {"rating": DeepFMRatingConfig, "ranking": DeepFMConfig, "click": DeepFMRatingConfig}
    noise_multiples = {"rating": 0.42, "ranking": 0.08, "click": 0.045}

    def wire(self, inputs_by_role: dict[Role, FeatureInputs]) -> Wiring:
        width = self.config.n_factors
        ids = {
            role: Group(
                self.id_vectors(inputs_by_role[role], role, width),
                self.id_vectors(inputs_by_role[role], f"{role}_weight", 1),
            )
            for role in SIDES
        }
        groups, first_layers = {}, {}
        for role, inputs in inputs_by_role.items():
            members = [ids[role]] if role in ids else []
            # The last number of a feature's embedding is its linear weight w.
            if (fields := self.field_vectors(inputs, role, width + 1)) is not None:
                fields, weights = fields[..., :-1], fields[..., -1:]
                members.append(Group(*map(inputs.for_pairs, Group.of(fields, weights))))
            groups[role] = reduce(Group.joined, members)
            own = ids[role].vector if role in ids else None
            first_layers[role] = self.first_layer(inputs, own, fields)
        item, item_layer = groups.pop("item"), first_layers.pop("item")
        machine = reduce(Group.joined, groups.values()).joined(item).score[..., 0]
        score = machine + self.tower(added(first_layers.values()) + item_layer)
        return Wiring(score, [*item, item_layer], [item.vector])

    @classmethod
    def cost(cls, config: DeepFMConfig, task: Task, shape: Shape) -> Cost:
        return Cost(pair_seconds(config, task, shape, config.n_factors))
