"""What Caser and SASRec share: a softmax over the next item, on a sample of a large catalogue."""

from functools import cached_property
from typing import TypeVar

import numpy as np
from pydantic import Field

from recolab.models.base import Traits
from recolab.models.neural.base import NeuralModel
from recolab.models.neural.learning import NeuralConfig, round_size
from recolab.models.neural.sampling import ItemSampler, Sample
from recolab.models.queries import Queries
from recolab.types import Array, Ints


class SequenceConfig(NeuralConfig):
    full_softmax_items: int = Field(2048, ge=0)  # a larger catalogue is sampled
    n_sampled: int = Field(1024, ge=1)  # the items of that sample, which a batch shares

    def softmax_items(self, n_items: int) -> int:
        return n_items if n_items <= self.full_softmax_items else min(self.n_sampled, n_items)


S = TypeVar("S", bound=SequenceConfig)


class SequenceModel(NeuralModel[S]):
    traits = Traits(needs_order=True, serves_histories=("ranking",))

    def negatives(self, rng: np.random.Generator) -> dict[str, Array]:
        """Return the items of one step's softmax, and the corrections to their logits."""
        n_items = self.data.n_items
        if n_items > self.config.full_softmax_items:
            sample = self._sampler.draw(rng)
        else:
            sample = Sample.of_all(n_items, round_size(n_items))
        return {"negatives": sample.items, "corrections": sample.corrections}

    @cached_property
    def _sampler(self) -> ItemSampler:
        return ItemSampler(self.data, self.config.n_sampled)


def last_items(queries: Queries, length: int) -> Ints:
    """Return the end of each history, with -1 before its start."""
    histories = queries.histories
    return histories.windows(np.arange(len(queries)), histories.offsets[1:] - length, length)
