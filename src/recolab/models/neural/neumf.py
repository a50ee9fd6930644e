"""NeuMF (He et al. 2017): generalised matrix factorisation (GMF) beside a perceptron (MLP).

    score   wᵀ[p_u ⊙ q_i, MLP([ũ_u, ṽ_i])],  with separate embeddings for the two halves
    loss    cross-entropy of σ(score), against negatives that are drawn afresh each epoch,
            plus λ times the squared length of each embedding used

With `pretrain_epochs`, each half first learns alone, and the whole starts as their mean.
An epoch costs rows x the perceptron's size. Unknown users and items go to the fallback.
"""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from recolab.models.base import Shape
from recolab.models.neural.base import Network
from recolab.models.neural.pairwise import PairConfig, PairModel, pair_seconds
from recolab.vocabulary import Array, Task

NOISE_MULTIPLE = 0.07


class NeuMFConfig(PairConfig):
    mlp_factors: int = Field(32, ge=1)  # n_factors is the width of the GMF half
    halves: Literal["both", "gmf", "mlp"] = "both"
    pretrain_epochs: int = Field(0, ge=0)
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    learning_rate: float = Field(0.005, gt=0)
    weight_decay: float = Field(0.1, ge=0)
    patience: int = Field(6, ge=1)


class NeuMF(PairModel[NeuMFConfig]):
    """Generalised matrix factorisation beside a perceptron."""

    configs = {"ranking": NeuMFConfig}

    def build(self) -> Network:
        import keras

        config = self.config
        penalty = self.penalty_per_row(config.regularization, NOISE_MULTIPLE)
        users, items = self.inputs()

        def embed(half: str, width: int) -> tuple[Network, Network]:
            return (
                self.embedding(f"{half}_user", self.data.n_users, width, penalty)(users),
                self.embedding(f"{half}_item", self.data.n_items, width, penalty)(items),
            )

        logits = []
        if config.halves != "mlp":
            user, item = embed("gmf", config.n_factors)
            # Weights of 1 make this half start as a plain dot product, which learns quickly.
            output = keras.layers.Dense(1, kernel_initializer="ones", name="gmf_output")
            logits.append(output(user * item)[..., 0])
        if config.halves != "gmf":
            logits.append(self.tower(*embed("mlp", config.mlp_factors)))
        return keras.Model([users, items], sum(logits[1:], start=logits[0]))

    def train(self) -> Iterator[float]:
        if self.config.pretrain_epochs and self.config.halves == "both":
            self.pretrain()
        yield from super().train()

    def pretrain(self) -> None:
        weights: dict[str, Array] = {}
        for half in ("gmf", "mlp"):
            alone = {"halves": half, "epochs": self.config.pretrain_epochs}
            model = NeuMF(self.config.model_copy(update=alone), self.task, self.data, self.seed)
            model.fit()
            weights |= model.arrays()
        self.restore({name: w / 2 if "_output." in name else w for name, w in weights.items()})

    @classmethod
    def estimate_seconds(cls, config: NeuMFConfig, task: Task, shape: Shape) -> float:
        return pair_seconds(config, task, shape, config.n_factors + config.mlp_factors)
