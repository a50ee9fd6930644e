"""The feedback loop: recommend, observe, retrain and repeat. Each user visits once per round."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from recolab.exploration.policies.base import AnyPolicy, Feedback, Turn
from recolab.exploration.policies.distributions import best
from recolab.exploration.policies.rules import EpsilonGreedy, EpsilonSettings
from recolab.exploration.simulator.environments import Environment
from recolab.exploration.simulator.learner import Learner
from recolab.types import Bools, Floats, Ints


@dataclass(frozen=True)
class TurnResult:
    """One turn's feedback, with the measurements that only the simulator can make."""

    feedback: Feedback
    regrets: Floats  # each user's shortfall in expected clicks against the best available slate
    propensities: Floats | None
    clicks_on_list: int  # the number of clicks on items in the model's own top k
    best_on_list: float  # the share of the true top k in the model's top k, summed over users


def rounds(
    env: Environment,
    policy: AnyPolicy,
    learner: Learner | None,
    n_rounds: int,
    k: int,
    seed: int,
    with_propensities: bool = False,
) -> Iterator[list[TurnResult]]:
    """Yield each round's turns. The first round is random, and the same for every policy."""
    rng = np.random.default_rng([seed, 1])
    predictions = Turn(np.arange(len(env.appeal)), np.zeros(env.appeal.shape, np.float32))
    chooser: AnyPolicy = EpsilonGreedy(EpsilonSettings(epsilon=1), env.vectors)
    for number in range(n_rounds):
        stocked = env.stocked(number / n_rounds)
        results = list(_visits(env, chooser, predictions, stocked, k, rng, with_propensities))
        yield results
        policy.learn(batches := [result.feedback for result in results])
        if learner and number + 1 < n_rounds:
            predictions = learner.retrain(batches, int(rng.integers(2**32)))
        chooser = policy


def _visits(
    env: Environment,
    policy: AnyPolicy,
    predictions: Turn,
    stocked: Bools,
    k: int,
    rng: Generator,
    with_propensities: bool,
) -> Iterator[TurnResult]:
    """Play one visit for every user, turn by turn, without repeating an item within a visit."""
    users, shown = predictions.users, np.zeros(env.appeal.shape, bool)
    for _ in range(min(env.longest_visit, max(stocked.sum() // k, 1))):
        turn, propensities = _turn(predictions, users, stocked & ~shown[users]), None
        if with_propensities:
            slates, propensities = policy.choose(turn, k, rng)
        else:
            slates = policy.draw(turn, k, rng)
        rates = env.click_probabilities(users, slates)
        clicks = rng.random(rates.shape) < rates
        ideal, own = best(turn.only(env.appeal[users]), k), best(turn.scores, k)
        yield TurnResult(
            Feedback(users, slates, clicks, env.examination(k)),
            (env.click_probabilities(users, ideal) - rates).sum(axis=1),
            propensities,
            int((clicks & _among(slates, own)).sum()),
            float(_among(ideal, own).sum() / k),
        )
        stays = rng.random(len(users)) >= env.leave_probabilities(shown[users], slates, clicks)
        requests, positions = np.nonzero(slates >= 0)
        shown[users[requests], slates[requests, positions]] = True
        if not len(users := users[stays]):
            return


def _turn(predictions: Turn, users: Ints, allowed: Bools) -> Turn:
    scores = predictions.only(predictions.scores[users], allowed)
    if (posterior := predictions.posterior) is None:
        return Turn(users, scores)
    return Turn(users, scores, lambda requests, items, rng: posterior(users[requests], items, rng))


def _among(items: Ints, lists: Ints) -> Bools:
    return np.asarray((items[:, :, None] == lists[:, None]).any(axis=2) & (items >= 0))


def round_metrics(
    results: Sequence[TurnResult], stocked: Bools, has_model: bool
) -> dict[str, float]:
    """Return the metrics of one round."""
    batches = [result.feedback for result in results]
    n_visits, n_slates = len(batches[0].users), sum(len(feedback.users) for feedback in batches)
    clicks = sum(int(feedback.clicks.sum()) for feedback in batches)
    items = np.concatenate([feedback.rows[1] for feedback in batches])
    exposure = np.bincount(items, minlength=len(stocked))[stocked]
    own = {
        "regret": sum(float(result.regrets.sum()) for result in results) / n_slates,
        "reward": clicks / n_visits,
        "visit_length": n_slates / n_visits,
        "coverage": float((exposure > 0).mean()),
        "concentration": gini(exposure),
    }
    model_metrics = {
        "logged_recall": sum(result.clicks_on_list for result in results) / max(clicks, 1),
        "true_recall": sum(result.best_on_list for result in results) / n_slates,
    }
    return own | (model_metrics if has_model else dict.fromkeys(model_metrics, np.nan))


def gini(counts: Ints) -> float:
    """Return the Gini coefficient: 0 if all counts are equal, and near 1 if one has everything."""
    ranks = np.arange(1, len(counts) + 1)
    return float((2 * ranks - len(counts) - 1) @ np.sort(counts) / (len(counts) * counts.sum()))
