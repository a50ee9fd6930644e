"""DeepFM (Guo et al. 2017): a factorisation machine and a perceptron over shared embeddings.

    score   Σ_f w_f + Σ_{f<g} v_fᵀv_g + MLP([v_1, ..., v_F]),  over the fields f of a pair
    loss    rating: squared error;  ranking: cross-entropy of σ(score) against fresh negatives;
            plus λ ‖v_f‖² for each use of an embedding

The fields are the user's id and the item's id. An epoch costs rows x the perceptron's size.
Unknown users and items go to the fallback.
"""

from itertools import combinations

from pydantic import Field

from recolab.models.base import Shape
from recolab.models.neural.base import Network
from recolab.models.neural.pairwise import PairConfig, PairModel, pair_seconds
from recolab.vocabulary import Task

NOISE_MULTIPLE = {"rating": 0.42, "ranking": 0.08}


class DeepFMConfig(PairConfig):
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    learning_rate: float = Field(0.006, gt=0)
    weight_decay: float = Field(0.1, ge=0)
    patience: int = Field(6, ge=1)


class DeepFMRatingConfig(DeepFMConfig):
    learning_rate: float = Field(0.01, gt=0)
    weight_decay: float = Field(0.6, ge=0)  # the perceptron overfits ratings within a few epochs
    n_factors: int = Field(64, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    averaging: float = Field(0.85, ge=0, lt=1)
    max_epochs: int = Field(60, ge=1)
    patience: int = Field(10, ge=1)


class DeepFM(PairModel[DeepFMConfig]):
    """A factorisation machine plus a perceptron, over shared embeddings."""

    configs = {"rating": DeepFMRatingConfig, "ranking": DeepFMConfig}

    def build(self) -> Network:
        import keras
        from keras import ops

        penalty = self.penalty_per_row(self.config.regularization, NOISE_MULTIPLE[self.task])
        users, items = self.inputs()
        user_fields = {"user": (users, self.data.n_users)}
        item_fields = {"item": (items, self.data.n_items)}
        vectors, linear = {}, []
        for name, (codes, n_values) in (user_fields | item_fields).items():
            vectors[name] = self.embedding(name, n_values, self.config.n_factors, penalty)(codes)
            linear.append(self.embedding(f"{name}_weight", n_values, 1, penalty)(codes)[..., 0])
        crosses = [ops.sum(a * b, axis=-1) for a, b in combinations(vectors.values(), 2)]
        deep = self.tower(
            ops.concatenate([vectors[name] for name in user_fields], axis=-1),
            ops.concatenate([vectors[name] for name in item_fields], axis=-1),
        )
        return keras.Model([users, items], sum(linear + crosses, start=deep))

    @classmethod
    def estimate_seconds(cls, config: DeepFMConfig, task: Task, shape: Shape) -> float:
        return pair_seconds(config, task, shape, config.n_factors)
