from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm

from recolab.exploration.policies.distributions import PlackettLuce, Ranked, Sampled

SCORES = np.array([0.5, -np.inf, 2.0, 0.0, 1.0, -1.0])


def by_enumeration(logits, k):
    probs, present = np.zeros((k, len(logits))), np.flatnonzero(logits > -np.inf)
    for slate in permutations(present, min(k, len(present))):
        left, probability = logits.copy(), 1
        for item in slate:
            probability *= softmax(left)[item]
            left[item] = -np.inf
        probs[np.arange(len(slate)), slate] += probability
    return probs


@given(
    st.lists(st.floats(-3, 3) | st.just(-np.inf), min_size=1, max_size=6),
    st.integers(1, 7),
    st.sampled_from([0.001, 0.1, 1, 100]),
)
def test_softmax_probabilities_are_those_of_every_slate_added_up(scores, k, temperature):
    logits = np.array(scores) / temperature
    probs = PlackettLuce(logits[None]).probabilities(k, None)[0]
    assert probs == pytest.approx(
        by_enumeration(logits, k) if max(scores) > -np.inf else 0, abs=1e-5
    )


def test_softmax_probabilities_add_up_in_a_long_slate_from_a_large_catalogue():
    logits = np.random.default_rng(0).normal(0, 4, (1, 2000))
    probs = PlackettLuce(logits).probabilities(50, None)[0]
    assert probs.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert probs[0] == pytest.approx(softmax(logits[0]), rel=1e-4)


def noisy(scores, draws=4000):
    def sample(requests, items, rng):
        return np.nan_to_num(scores[0, items], neginf=0) + rng.normal(
            size=(len(requests), len(items))
        )

    return Sampled(sample, scores > -np.inf, draws)


@pytest.mark.parametrize("make", [Ranked, lambda s: Ranked(s, 0.3), PlackettLuce, noisy])
@pytest.mark.parametrize("k", [3, 7])
def test_reported_probabilities_are_the_frequencies_of_the_draws(make, k):
    rng = np.random.default_rng(0)
    slates = make(np.tile(SCORES, (20_000, 1))).draw(k, rng)
    frequencies = (slates[:, :, None] == np.arange(len(SCORES))).mean(axis=0)
    assert make(SCORES[None].copy()).probabilities(k, rng)[0] == pytest.approx(
        frequencies, abs=0.025
    )
    assert not frequencies[:, 1].any()
    assert (slates[:, 5:] == -1).all()
    assert (np.diff(np.sort(slates[:, :5])) > 0).all()

    chosen, probs = make(np.tile(SCORES, (40, 1))).choose(k, rng)
    requests, positions = np.nonzero(chosen >= 0)
    expected = frequencies[positions, chosen[requests, positions]]
    assert probs[requests, positions] == pytest.approx(expected, abs=0.035)
    assert (probs[requests, positions] > 0).all()


def test_sampled_probabilities_are_those_of_being_the_best():
    probs = noisy(np.array([[1.0, 0.0]]), 50_000).probabilities(1, np.random.default_rng(0))
    assert probs[0, 0, 0] == pytest.approx(norm.cdf(2**-0.5), abs=0.01)
