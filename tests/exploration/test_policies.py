import numpy as np
import pandas as pd
import pytest

import recolab
from planted import REPOSITORY
from recolab.exploration.policies.base import Feedback, Turn
from recolab.exploration.policies.registry import POLICIES, configure
from recolab.exploration.policies.vectors import compact
from recolab.exploration.simulator.config import Simulation
from recolab.exploration.simulator.environments import Environment, store
from recolab.exploration.simulator.learner import Learner
from recolab.exploration.simulator.loop import gini, round_metrics, rounds
from recolab.models import registry


def made(name, vectors, **settings):
    return POLICIES[name](configure(name, settings), vectors)


@pytest.fixture(scope="module")
def model(log):
    return recolab.fit("bpmf", log, epochs=40, n_factors=4)


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_gives_unseen_items_once_each_with_their_propensities(name, model, log):
    def two_rounds():
        policy = recolab.policy(name, model, seed=1)
        first = policy.choose(["u1", "u2", "unknown"], k=4)
        policy.learn(first.assign(click=first["position"] == 2))
        return pd.concat([first, policy.choose(["u1"], k=4, candidates=range(100, 125))])

    slates = two_rounds()
    assert list(slates) == ["slate", "user", "position", "item", "propensity"]
    assert list(slates["slate"]) == np.repeat([1, 2, 3, 4], 4).tolist()
    assert slates["propensity"].between(0, 1, inclusive="right").all()
    assert not slates.duplicated(["slate", "item"]).any()
    assert slates.merge(log, on=["user", "item"]).empty
    assert slates["item"].tail(4).between(100, 124).all()
    pd.testing.assert_frame_equal(slates, two_rounds())


@pytest.mark.parametrize("name", ["popular", "item-knn", "ease", "mf", "bpr", "neumf"])
def test_any_model_can_be_wrapped_and_greedy_is_its_own_list(name, log):
    settings = {"epochs": 2} if registry.traits(name).stochastic else {}
    model, users = recolab.fit(name, log, "ranking", **settings), ["u5", "nobody", "u7"]
    lists = model.recommend(users, k=5)
    greedy = recolab.policy("greedy", model).choose(users, k=5)
    assert list(greedy["item"]) == list(lists["item"])
    assert (greedy["propensity"] == 1).all()
    pooled = recolab.policy("softmax", model, pool=5, temperature=9).choose(["u5"] * 50, k=2)
    assert set(pooled["item"]) == set(lists["item"][:5])


def test_the_posterior_is_centred_on_the_prediction_and_is_wider_for_unknown_users(model):
    scorer, rng = model.scorer, np.random.default_rng(0)
    items = np.arange(len(model.items))

    def draws(user):
        queries = scorer.queries(np.full(500, user))
        return np.vstack([scorer.drawn_scores(queries, items, rng) for _ in range(20)])

    known, unknown = draws(3), draws(-1)
    assert known.mean(axis=0) == pytest.approx(
        scorer.block(scorer.queries(np.array([3])))[0], abs=0.15
    )
    assert 1.5 * known.std(axis=0).mean() < unknown.std(axis=0).mean()
    # The Gibbs sweeps measured the same variance in another way.
    own = model.model
    swept = own.user_variance[3] + own.item_variance.mean() - own.noise
    assert known.var(axis=0).mean() == pytest.approx(swept * own.data.scale.spread**2, rel=0.5)


def test_a_bpmf_that_was_saved_without_its_noise_can_be_sampled():
    model = recolab.load(REPOSITORY / "tests/saved_models/format-1/bpmf-rating")
    slates = recolab.policy("thompson-bpmf", model).choose([model.users.ids[0]] * 30, k=1)
    assert slates["item"].nunique() > 1


@pytest.mark.parametrize("name", ["ucb", "thompson", "linucb"])
def test_a_bandit_comes_to_show_what_is_clicked(name, model):
    policy, rng = recolab.policy(name, model), np.random.default_rng(0)
    vectors = compact(model.model.item_vectors())
    appeal = pd.Series((1 + vectors @ vectors[7]) / 2, model.items.ids)  # linear, as linucb assumes
    for _ in range(150):
        slates = policy.choose(["visitor"] * 10, k=1)
        policy.learn(slates[rng.random(10) < slates["item"].map(appeal)])
    assert appeal.mean() < 0.6
    assert policy.choose(["visitor"] * 20, k=1)["item"].map(appeal).mean() > 0.9


def test_mistakes_are_named_and_a_refused_click_loses_nothing(model, log):
    ease = recolab.fit("ease", log)
    for name, settings, message in [
        ("sofmax", {}, "Did you mean 'softmax'"),
        ("softmax", {"epsilon": 0.1}, "no setting 'epsilon'"),
        ("epsilon-greedy", {"epsilon": 2}, "epsilon is 2"),
        ("thompson-bpmf", {}, "needs a bpmf model"),
        ("linucb", {}, "item vectors"),
    ]:
        with pytest.raises(recolab.InputError, match=message):
            recolab.policy(name, ease, **settings)
    policy = recolab.policy("ucb", model)
    with pytest.raises(recolab.InputError, match="from 1 to 50"):
        policy.choose(["u1"], k=51)
    slates = policy.choose(["u1"], k=2)
    with pytest.raises(recolab.InputError, match="2 of these clicks are on no slate"):
        policy.learn(slates.assign(slate=9))
    policy.learn(slates)
    assert policy._policy.clicks.sum() == 2


@pytest.mark.parametrize("column", ["click", "Clicked", "reward"])
def test_only_the_rows_that_say_so_are_clicks(model, column):
    policy = recolab.policy("ucb", model)
    policy.learn(policy.choose(["u1"], k=3).assign(**{column: [0, 1, 0]}))
    assert (policy._policy.clicks.sum(), policy._policy.views.sum()) == (1, 3)


def test_linucb_has_the_bound_of_its_ridge_regression():
    rng = np.random.default_rng(0)
    vectors, slates = rng.normal(size=(9, 3)), rng.integers(9, size=(30, 2))
    users, clicks = np.arange(30) % 2, rng.random((30, 2)) < 0.4
    policy = made("linucb", vectors, optimism=0.7, regularization=2)
    policy.learn([Feedback(users, slates, clicks, np.ones(2))])
    inputs = np.column_stack([np.ones(9), vectors])

    def ridge(rows, centre):
        x = inputs[slates[rows].ravel()]
        inverse = np.linalg.inv(x.T @ x + 2 * np.eye(4))
        return centre + inverse @ x.T @ (clicks[rows].ravel() - x @ centre), inverse

    theta, inverse = ridge(users == 1, ridge(users >= 0, np.zeros(4))[0])
    bound = inputs @ theta + 0.7 * np.sqrt(np.diag(inputs @ inverse @ inputs.T))
    assert policy.distribution(Turn(np.array([1]), np.zeros((1, 9)))).scores[0] == pytest.approx(
        bound
    )


ARMS, PULLS_A_ROUND = np.array([0.6, 0.45, 0.4, 0.3, 0.2]), 4


class ClickRates:
    """A recommender that scores each item by its click rate so far."""

    def __init__(self):
        self.clicks, self.views = np.zeros((2, len(ARMS)))

    def retrain(self, batches, seed):
        _, items, clicks, _ = batches[0].rows
        np.add.at(self.clicks, items, clicks)
        np.add.at(self.views, items, 1)
        rates = (self.clicks + 0.5) / (self.views + 2)
        return Turn(np.arange(PULLS_A_ROUND), np.tile(rates, (PULLS_A_ROUND, 1)))


def summed_regret(name):
    """Return the cumulative regret after 128, 256, 512 and 1,024 rounds, averaged over seeds."""
    appeal = np.tile(ARMS, (PULLS_A_ROUND, 1))
    env = Environment(np.arange(PULLS_A_ROUND), np.arange(5), appeal, np.eye(5), longest_visit=1)
    runs = [
        [
            result.regrets.sum()
            for (result,) in rounds(env, made(name, np.eye(5)), ClickRates(), 1024, 1, seed)
        ]
        for seed in range(20)
    ]
    return np.cumsum(np.mean(runs, axis=0))[[127, 255, 511, 1023]]


def test_the_regret_of_ucb_and_thompson_is_sublinear_and_greedys_is_not():
    regrets = {name: summed_regret(name) for name in ("greedy", "ucb", "thompson")}
    # Linear regret doubles with the rounds, a square root grows by 1.41, and a logarithm by less.
    growth = {name: regret[1:] / regret[:-1] for name, regret in regrets.items()}
    assert (growth["greedy"] > 1.85).all()
    for name in ("ucb", "thompson"):
        assert (growth[name] < 1.41).all()
        assert regrets[name][-1] < regrets["greedy"][-1] / 3


class Oracle:
    """A recommender with the true scores, so that policies differ only in how far they plan."""

    def __init__(self, env):
        self.env = env

    def retrain(self, batches, seed):
        return Turn(np.arange(len(self.env.appeal)), self.env.appeal.astype(np.float32))


def late_reward(env, name, **settings):
    history = list(rounds(env, made(name, env.vectors, **settings), Oracle(env), 40, 3, 0))
    return np.mean(
        [round_metrics(results, env.stocked(1), True)["reward"] for results in history[25:]]
    )


@pytest.mark.parametrize("seed", range(3))
def test_looking_ahead_beats_the_next_click_when_users_can_leave(seed):
    env = store(200, np.random.default_rng(seed))
    myopic = max(late_reward(env, "greedy"), late_reward(env, "reinforce", discount=0))
    assert late_reward(env, "reinforce") > 1.05 * myopic


def test_looking_ahead_gains_nothing_when_nobody_leaves():
    env = Environment(**vars(store(200, np.random.default_rng(0))) | {"same_category": None})
    assert 0.9 < late_reward(env, "reinforce") / late_reward(env, "greedy") < 1.01


def test_the_store_has_position_bias_arrivals_and_leavers():
    env = store(1000, np.random.default_rng(0))
    policy = made("epsilon-greedy", env.vectors, epsilon=1)
    history = list(rounds(env, policy, None, 10, 3, seed=0))
    clicks = np.vstack([results[0].feedback.clicks for results in history]).mean(axis=0)
    assert clicks / clicks[0] == pytest.approx([1, 2**-0.5, 3**-0.5], abs=0.07)
    shown = [len(np.unique(results[0].feedback.slates)) for results in history]
    assert (shown[0], shown[-1]) == (100, 150)
    first, second, *_ = (result.feedback for result in history[0])
    stayed, clicked = np.isin(first.users, second.users), first.clicks.any(axis=1)
    assert stayed[clicked].mean() > stayed[~clicked].mean() + 0.05


def test_greedy_never_finds_a_new_item_and_exploring_does():
    env, config = store(60, np.random.default_rng(0)), Simulation().model_settings("greedy")

    def new_items_shown(name):
        learner = Learner("bpmf", config, *env.appeal.shape)
        history = rounds(env, made(name, env.vectors), learner, 6, 3, seed=0)
        slates = np.vstack([s.feedback.slates for results in history for s in results])
        return (~env.stocked(0)[np.unique(slates)]).sum()

    assert new_items_shown("greedy") == 0
    assert min(map(new_items_shown, ["epsilon-greedy", "softmax", "thompson-bpmf"])) > 3


def test_regret_and_concentration_by_hand():
    env = Environment(np.arange(1), np.arange(3), np.array([[0.1, 0.5, 0.9]]), np.eye(3), 1, 0, 1)
    _, (result,) = rounds(env, made("greedy", np.eye(3)), None, 2, 2, seed=0)
    assert result.feedback.slates.tolist() == [[0, 1]]
    assert result.regrets == pytest.approx([(0.9 + 0.5 / 2) - (0.1 + 0.5 / 2)])
    assert (gini(np.array([3, 3, 3])), gini(np.array([0, 0, 0, 8]))) == (0, 0.75)
