"""NeuMF (He et al. 2017): generalised matrix factorisation (GMF) beside a perceptron (MLP).

    score   wᵀ[p_u ⊙ q_i, MLP([ũ_u, ṽ_i])],  with separate embeddings for the two halves
    loss    cross-entropy of σ(score), against labels or with negative sampling in each
            epoch, plus λ times the squared length of an id's embedding for each use

In GMF, a vector is the sum of the id's and its features', and the context joins the user. The
perceptron takes each column separately. With `inputs="features"` there are no ids.
With `pretrain_epochs`, each half first learns alone, and the full network starts as their mean.
An epoch costs rows x the perceptron's size. A new user or item is scored without its id, which
training hides at random.
"""

from collections.abc import Iterator
from itertools import starmap
from typing import Literal

from pydantic import Field

from recolab.models.abilities import Cost, Shape
from recolab.models.neural.base import Tensor
from recolab.models.neural.fields import FeatureInputs
from recolab.models.neural.pairwise import PairConfig, PairModel, Wiring, added, pair_seconds
from recolab.types import SIDES, Array, Role, Task


class NeuMFConfig(PairConfig):
    mlp_factors: int = Field(32, ge=1)  # n_factors is the width of the GMF half
    halves: Literal["both", "gmf", "mlp"] = "both"
    pretrain_epochs: int = Field(0, ge=0)
    learning_rate: float = Field(0.005, gt=0)


class NeuMF(PairModel[NeuMFConfig]):
    """Generalised matrix factorisation beside a perceptron."""

    configs = {"ranking": NeuMFConfig, "click": NeuMFConfig}
    noise_multiples = {"ranking": 0.07, "click": 0.07}

    def wire(self, inputs_by_role: dict[Role, FeatureInputs]) -> Wiring:
        import keras

        config, logits, item_part, likeness = self.config, [], [], []

        def embed(half: str, width: int) -> list[tuple[FeatureInputs, Tensor, Tensor]]:
            ids = {r: self.id_vectors(inputs_by_role[r], f"{half}_{r}", width) for r in SIDES}
            roles = [
                (inputs, ids.get(role), self.field_vectors(inputs, f"{half}_{role}", width))
                for role, inputs in inputs_by_role.items()
            ]
            likeness.append(_summed(*roles[1]))
            return roles

        if config.halves != "mlp":
            user, item, *context = starmap(_summed, embed("gmf", config.n_factors))
            # Weights of 1 make this half start as a plain dot product, which learns quickly.
            output = keras.layers.Dense(1, kernel_initializer="ones", name="gmf_output")
            logits.append(output(added([user, *context]) * item)[..., 0])
            item_part.append(item)
        if config.halves != "gmf":
            user, item, *context = starmap(self.first_layer, embed("mlp", config.mlp_factors))
            logits.append(self.tower(added([user, *context]) + item))
            item_part.append(item)
        return Wiring(added(logits), item_part, likeness)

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
    def cost(cls, config: NeuMFConfig, task: Task, shape: Shape) -> Cost:
        return Cost(pair_seconds(config, task, shape, config.n_factors + config.mlp_factors))


def _summed(inputs: FeatureInputs, ids: Tensor | None, fields: Tensor | None) -> Tensor:
    from keras import ops

    described = [] if fields is None else [inputs.for_pairs(ops.sum(fields, axis=1))]
    return added(described if ids is None else [ids, *described])
