"""Learning a blend's weights from its members' answers on a hold-out. No weight is below 0.

    rating    least squares
    ranking   the weights that make the held-out items likeliest under a softmax

Neither loss is the comparison's metric. So if one member alone scores better on that metric, on
the same hold-out, it gets all the weight. Its lead must exceed one standard error, or noise would
often discard a blend that is no worse.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from recolab.ensembles.blend import Blend
from recolab.evaluation.lists import ListEvaluation
from recolab.evaluation.pairs import PairEvaluation
from recolab.metrics.estimate import difference
from recolab.ranking.lists import listable
from recolab.ranking.trained import TrainedModel
from recolab.training.answers import answering, estimates, list_queries
from recolab.training.hold_outs import HoldOut
from recolab.training.trainer import Training
from recolab.types import Floats

POOL = 100  # the items among which a held-out one should stand out
RIDGE = 1  # keeps the weights finite when a few users are all that there are


def stack(training: Training, held: HoldOut) -> tuple[dict[str, int | None], Floats, float]:
    """Return each member's best epoch, the weights, and the offset of the ratings."""
    trial = training.untrained(held.train, held)
    blend, evaluation, metric = (
        cast("Blend", trial.model),
        held.evaluation,
        training.protocol.metric,
    )
    members = [replace(trial, name=name, model=m.model) for name, m in blend.members.items()]
    selections = {member.name: training.select(held, trained=member) for member in members}
    if isinstance(evaluation, ListEvaluation):
        weights, offset = _softmax_weights(trial, evaluation), 0.0
    else:
        weights, offset = _least_squares(members, evaluation)
    blend.weigh(weights, offset)
    alone = [metric.sign * own.validation[metric.name] for own in selections.values()]
    best = int(np.argmax(alone))
    blended, single = (
        estimates(model, evaluation)[metric.name] for model in (trial, members[best])
    )
    gap = difference(single, blended)
    if alone[best] - metric.sign * blended.value > gap.error:
        weights, offset = np.eye(len(members))[best], 0
    return {name: own.epochs for name, own in selections.items()}, weights, offset


def _least_squares(members: list[TrainedModel], evaluation: PairEvaluation) -> tuple[Floats, float]:
    """Only the rows that every member answers by itself count."""
    from scipy.optimize import nnls

    tables = [answering(member, evaluation)() for member in members]
    if not (own := ~np.any([table["fallback"] for table in tables], axis=0)).any():
        return np.zeros(len(members)), 0
    predictions = np.column_stack([table["prediction"] for table in tables])[own].astype(float)
    means, truth = predictions.mean(axis=0), evaluation.truth[own]
    weights = nnls(predictions - means, truth - truth.mean())[0]
    return weights, truth.mean() - means @ weights if weights.any() else 0


def _softmax_weights(trial: TrainedModel, evaluation: ListEvaluation) -> Floats:
    """A request's targets share one vote. Those outside the pool, by an even blend, have none."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    blend, queries = cast("Blend", trial.model), list_queries(trial, evaluation)
    items = trial.items.find(evaluation.targets["item"])
    targets = queries.item_sets(evaluation.groups[items >= 0], items[items >= 0])
    parts = []
    for rows, block in queries.blocks():
        scores = np.nan_to_num(np.stack(blend.member_scores(block), axis=-1))
        totals, own = listable(trial.scorer, scores.sum(axis=-1), block), targets.take(rows)
        best = np.arange(len(rows))[:, None], np.argsort(-totals, axis=1)[:, :POOL]
        parts.append((scores[best], np.isfinite(totals[best]), own.dense(own.ratings + 1, 0)[best]))
    pool, allowed, marks = map(np.concatenate, zip(*parts, strict=True))
    found = (marks := marks * allowed).any(axis=1)
    pool, allowed = pool[found].astype(float), allowed[found]
    votes = marks[found] / marks[found].sum(axis=1, keepdims=True)

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.where(allowed, pool @ weights, -np.inf), axis=1)
        slope = np.einsum("up,upm->m", np.exp(logs) - votes, pool) + RIDGE * weights
        return RIDGE * weights @ weights / 2 - logs[votes > 0] @ votes[votes > 0], slope

    start = np.zeros(len(blend.members))
    return np.asarray(minimize(loss, start, jac=True, bounds=[(0, None)] * len(start)).x)
