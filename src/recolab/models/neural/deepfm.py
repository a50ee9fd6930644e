"""DeepFM (Guo et al. 2017): a factorisation machine and a perceptron over shared embeddings.

    score   Σ_f w_f + Σ_{f<g} v_fᵀv_g + MLP([v_1, ..., v_F]),  over the fields f of a pair
    loss    rating: squared error;  click: cross-entropy of σ(score);  ranking: the same, with
            negative sampling;  plus λ ‖v_f‖² for each use of an id

The fields are the two ids, and each column of attributes or context. An epoch costs rows x the
perceptron's size. A new user or item is scored without its id, which training hides at random.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from recolab.models.abilities import Cost, Shape
from recolab.models.neural.network import Batch, Tensor
from recolab.models.neural.pairwise import PairConfig, PairModel, PairNetwork, Side, pair_cost
from recolab.models.neural.tables import Part
from recolab.types import Role, Task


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

    efficient_batch, largest_batch = 2**10, 2**14


@dataclass(frozen=True)
class DeepFMNetwork(PairNetwork):
    """The last number of an embedding is its linear weight w. A side's bias is its own score."""

    n_factors: int

    def build(self) -> list[Any]:
        return self.perceptron(self.n_factors)

    def of_ids(self, role: Role, vectors: Tensor) -> Side:
        from keras import ops

        vector, weight = ops.split(vectors, [self.n_factors], axis=-1)
        return Side(vector, weight, self.layers[f"mlp_from_{role}"](vector))

    def of_fields(self, role: Role, vectors: Tensor) -> Side:
        from keras import ops

        vectors, weights = ops.split(vectors, [self.n_factors], axis=-1)
        vector, weight, squares = (ops.sum(x, -2) for x in (vectors, weights, vectors * vectors))
        crosses = ops.sum(vector * vector - squares, axis=-1, keepdims=True) / 2
        return Side(vector, weight + crosses, self.from_fields(role, vectors))

    def join(self, one: Side, other: Side) -> Side:
        from keras import ops

        vector, bias, first_layer = super().join(one, other)
        return Side(vector, bias + ops.sum(one.vector * other.vector, -1, True), first_layer)

    def likeness(self, batch: Batch) -> Tensor:
        return self.side(batch, "item").vector


class DeepFM(PairModel[DeepFMConfig]):
    """A factorisation machine plus a perceptron, over shared embeddings."""

    configs = {"rating": DeepFMRatingConfig, "ranking": DeepFMConfig, "click": DeepFMRatingConfig}
    noise_multiples = {"rating": 0.42, "ranking": 0.08, "click": 0.045}

    def architecture(self) -> DeepFMNetwork:
        config = self.config
        shared = self.task, self.n_fields, config.layers, config.dropout
        return DeepFMNetwork(*shared, config.n_factors)

    def parts(self, role: Role, of_features: bool) -> list[Part]:
        width = self.config.n_factors
        if of_features:
            return [Part(f"{role}_features.embeddings", width + 1)]
        return [Part(f"{role}.embeddings", width), Part(f"{role}_weight.embeddings", 1)]

    @classmethod
    def cost(cls, config: DeepFMConfig, task: Task, shape: Shape) -> Cost:
        return pair_cost(config, task, shape, config.n_factors)
