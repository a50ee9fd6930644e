"""Recommend, observe, retrain, repeat. In a round, every user pays one visit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from recolab.exploration.policies.base import AnyPolicy, Feedback, Turn
from recolab.exploration.policies.lotteries import best
from recolab.exploration.policies.rules import EpsilonGreedy, EpsilonSettings
from recolab.exploration.simulator.learner import Learner
from recolab.exploration.simulator.worlds import World
from recolab.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Showing:
    """One turn as the world saw it."""

    outcome: Feedback
    regrets: Floats  # each user's expected clicks, short of those of the best slate on offer
    propensities: Floats | None
    clicks_on_list: int  # that were on the list that the model would itself have given
    best_on_list: float  # the share of the truly best items that were on it, summed over users


def rounds(
    world: World,
    policy: AnyPolicy,
    learner: Learner | None,
    n_rounds: int,
    k: int,
    seed: int,
    with_propensities: bool = False,
) -> Iterator[list[Showing]]:
    """The first round's slates are random, and with one seed they are the same for any policy."""
    rng = np.random.default_rng([seed, 1])
    beliefs = Turn(np.arange(len(world.appeal)), np.zeros(world.appeal.shape, np.float32))
    chooser: AnyPolicy = EpsilonGreedy(EpsilonSettings(epsilon=1), world.vectors)
    for number in range(n_rounds):
        stocked = world.stocked(number / n_rounds)
        showings = list(_visits(world, chooser, beliefs, stocked, k, rng, with_propensities))
        yield showings
        policy.learn(outcomes := [showing.outcome for showing in showings])
        if learner and number + 1 < n_rounds:
            beliefs = learner.retrain(outcomes, int(rng.integers(2**32)))
        chooser = policy


def _visits(
    world: World,
    policy: AnyPolicy,
    beliefs: Turn,
    stocked: Bools,
    k: int,
    rng: Generator,
    with_propensities: bool,
) -> Iterator[Showing]:
    """No visit shows an item twice."""
    users, shown = beliefs.users, np.zeros(world.appeal.shape, bool)
    for _ in range(min(world.longest_visit, max(stocked.sum() // k, 1))):
        turn, propensities = _turn(beliefs, users, stocked & ~shown[users]), None
        if with_propensities:
            slates, propensities = policy.choose(turn, k, rng)
        else:
            slates = policy.draw(turn, k, rng)
        worth = world.worth(users, slates)
        clicks = rng.random(worth.shape) < worth
        ideal, own = best(turn.only(world.appeal[users]), k), best(turn.scores, k)
        yield Showing(
            Feedback(users, slates, clicks, world.attention(k)),
            (world.worth(users, ideal) - worth).sum(axis=1),
            propensities,
            int((clicks & _among(slates, own)).sum()),
            float(_among(ideal, own).sum() / k),
        )
        stays = rng.random(len(users)) >= world.leaving(shown[users], slates, clicks)
        askers, places = np.nonzero(slates >= 0)
        shown[users[askers], slates[askers, places]] = True
        if not len(users := users[stays]):
            return


def _turn(beliefs: Turn, users: Ints, allowed: Bools) -> Turn:
    scores = beliefs.only(beliefs.scores[users], allowed)
    if (posterior := beliefs.posterior) is None:
        return Turn(users, scores)
    return Turn(users, scores, lambda askers, items, rng: posterior(users[askers], items, rng))


def _among(items: Ints, lists: Ints) -> Bools:
    return np.asarray((items[:, :, None] == lists[:, None]).any(axis=2) & (items >= 0))


def figures(showings: Sequence[Showing], stocked: Bools, has_model: bool) -> dict[str, float]:
    """Of one round."""
    outcomes = [showing.outcome for showing in showings]
    n_visits, n_slates = len(outcomes[0].users), sum(len(outcome.users) for outcome in outcomes)
    clicks = sum(int(outcome.clicks.sum()) for outcome in outcomes)
    items = np.concatenate([outcome.rows[1] for outcome in outcomes])
    exposure = np.bincount(items, minlength=len(stocked))[stocked]
    own = {
        "regret": sum(float(showing.regrets.sum()) for showing in showings) / n_slates,
        "reward": clicks / n_visits,
        "visit_length": n_slates / n_visits,
        "coverage": float((exposure > 0).mean()),
        "concentration": gini(exposure),
    }
    of_model = {
        "logged_recall": sum(showing.clicks_on_list for showing in showings) / max(clicks, 1),
        "true_recall": sum(showing.best_on_list for showing in showings) / n_slates,
    }
    return own | (of_model if has_model else dict.fromkeys(of_model, np.nan))


def gini(counts: Ints) -> float:
    """0 if all are equal, and near 1 if one has everything."""
    ranks = np.arange(1, len(counts) + 1)
    return float((2 * ranks - len(counts) - 1) @ np.sort(counts) / (len(counts) * counts.sum()))
