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
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from recolab.models.abilities import Cost, Shape
from recolab.models.neural.network import Batch, Tensor, dense
from recolab.models.neural.pairwise import PairConfig, PairModel, PairNetwork, Side, pair_cost
from recolab.models.neural.tables import Part
from recolab.types import Array, Role, Task


class NeuMFConfig(PairConfig):
    mlp_factors: int = Field(32, ge=1)  # n_factors is the width of the GMF half
    halves: Literal["both", "gmf", "mlp"] = "both"
    pretrain_epochs: int = Field(0, ge=0)
    learning_rate: float = Field(0.005, gt=0)

    @property
    def factors(self) -> dict[str, int]:
        """Return the width of each half's embeddings, which is 0 for a half that is left out."""
        widths = {"gmf": self.n_factors, "mlp": self.mlp_factors}
        return {half: n if self.halves in (half, "both") else 0 for half, n in widths.items()}


class NeuMFClickConfig(NeuMFConfig):
    largest_batch = 2**14


@dataclass(frozen=True)
class NeuMFNetwork(PairNetwork):
    """An embedding holds the GMF half's numbers, and then the perceptron's."""

    gmf_factors: int
    mlp_factors: int

    def build(self) -> list[Any]:
        layers = self.perceptron(self.mlp_factors) if self.widths else []
        if self.gmf_factors:
            # Weights of 1 make this half start as a plain dot product, which learns quickly.
            layers.append(dense("gmf_output", self.gmf_factors, 1, kernel_initializer="ones"))
        return layers

    def of_ids(self, role: Role, vectors: Tensor) -> Side:
        from keras import ops

        gmf, mlp = ops.split(vectors, [self.gmf_factors], axis=-1)
        first_layer = self.layers[f"mlp_from_{role}"](mlp) if self.widths else mlp
        return Side(gmf, ops.zeros_like(vectors[..., :1]), first_layer)

    def of_fields(self, role: Role, vectors: Tensor) -> Side:
        from keras import ops

        gmf, mlp = ops.split(vectors, [self.gmf_factors], axis=-1)
        first_layer = self.from_fields(role, mlp) if self.widths else mlp[..., 0, :]
        return Side(ops.sum(gmf, axis=-2), ops.zeros_like(vectors[..., 0, :1]), first_layer)

    def asking(self, batch: Batch) -> Side:
        vector, bias, first_layer = side = super().asking(batch)
        if not (output := self.layers.get("gmf_output")):
            return side
        return Side(vector * output.kernel[:, 0], bias + output.bias, first_layer)

    def likeness(self, batch: Batch) -> Tensor:
        from keras import ops

        ids, fields = batch["item_ids"], batch.get("item_fields")
        return ids if fields is None else ids + ops.sum(fields, axis=-2)


class NeuMF(PairModel[NeuMFConfig]):
    """Generalised matrix factorisation beside a perceptron."""

    configs = {"ranking": NeuMFConfig, "click": NeuMFClickConfig}
    noise_multiples = {"ranking": 0.07, "click": 0.07}

    def architecture(self) -> NeuMFNetwork:
        config, factors = self.config, self.config.factors
        widths = config.layers if factors["mlp"] else ()
        return NeuMFNetwork(self.task, self.n_fields, widths, config.dropout, *factors.values())

    def parts(self, role: Role, of_features: bool) -> list[Part]:
        name = f"{role}_features" if of_features else role
        return [Part(f"{h}_{name}.embeddings", n) for h, n in self.config.factors.items() if n]

    def train(self) -> Iterator[float]:
        if self.config.pretrain_epochs and self.config.halves == "both" and not self.is_resumed:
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
        return pair_cost(config, task, shape, sum(config.factors.values()))
