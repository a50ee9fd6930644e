"""Test the off-policy estimators on simulated logs whose true click rate is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import chi2

import recolab
from recolab.exploration.estimation.estimators import interval

N_ITEMS, EXAMINATION = 8, np.array([1, 0.6])


class Shop:
    """Three segments, two positions, and a logging policy that depends on the segment."""

    def __init__(self, level):
        rng = np.random.default_rng(0)
        self.appeal = expit(level + rng.normal(0, 1, (3, N_ITEMS)))
        self.logging = softmax(rng.normal(0, 0.8, (3, N_ITEMS)), axis=1)
        self.target = softmax(self.appeal.mean(axis=0) * 2 / self.appeal.mean())
        self.policy = pd.DataFrame({"item": range(N_ITEMS), "probability": self.target})
        self.truth = (self.appeal @ self.target).mean() * EXAMINATION.mean()

    def log(self, n_rows, seed):
        rng = np.random.default_rng([1, seed])
        segments, positions = rng.integers(3, size=n_rows), rng.integers(2, size=n_rows)
        items = (np.log(self.logging[segments]) + rng.gumbel(size=(n_rows, N_ITEMS))).argmax(axis=1)
        return pd.DataFrame(
            {
                "item": items,
                "position": positions + 1,
                "context": np.array(list("abc"))[segments],
                "click": rng.random(n_rows) < self.appeal[segments, items] * EXAMINATION[positions],
                "propensity": self.logging[segments, items],
            }
        )


def repeated(count, estimate):
    return pd.concat([estimate(seed).estimates for seed in range(count)]).groupby("estimator")


def assert_unbiased_and_covering(runs, truth, names=("ips", "snips", "dr")):
    for name in names:
        own = runs.get_group(name)
        assert abs(own["value"].mean() - truth) < 3 * own["value"].sem()
        assert ((own["low"] <= truth) & (truth <= own["high"])).mean() >= 0.92
        # And not by being uselessly wide: a normal interval spans 3.92 standard deviations.
        assert (own["high"] - own["low"]).mean() < 5.5 * own["value"].std()


@pytest.mark.parametrize("level", [-1, -4.5], ids=["common clicks", "rare clicks"])
def test_ips_and_dr_are_unbiased_and_their_intervals_cover(level):
    shop = Shop(level)
    runs = repeated(150, lambda seed: recolab.estimate(shop.log(2000, seed), shop.policy))
    assert_unbiased_and_covering(runs, shop.truth)
    naive = shop.log(200_000, 0)["click"].mean()
    assert abs(naive - shop.truth) > 10 * runs["value"].sem()["ips"]


def test_dr_is_unbiased_where_the_click_model_is_wrong():
    shop = Shop(-1)
    shop.logging = softmax(5 * shop.appeal, axis=1)  # so each item goes to those who like it
    runs = repeated(
        100, lambda s: recolab.estimate(shop.log(2000, s), shop.policy, context_cols="none")
    )
    assert_unbiased_and_covering(runs, shop.truth, ["dr"])
    assert runs["value"].mean()["dm"] - shop.truth > 10 * runs["value"].sem()["dm"]


def test_dr_is_nearly_right_where_the_propensities_are_wrong():
    shop = Shop(-1)
    log = shop.log(60_000, 0)
    result = recolab.estimate(log.assign(propensity=log["propensity"] / 2), shop.policy)
    values = result.estimates.set_index("estimator")["value"] / shop.truth
    assert list(values[["ips", "dm", "dr"]]) == pytest.approx([2, 1, 1], rel=0.04)
    assert result.mean_weight == pytest.approx(2, abs=0.05)
    assert "the propensities are not the true probabilities" in result.warnings[0]


def test_the_direct_methods_interval_has_the_noise_of_its_fit():
    shop = Shop(-1)
    dm = repeated(60, lambda s: recolab.estimate(shop.log(4000, s), shop.policy)).get_group("dm")
    assert (dm["high"] - dm["low"]).mean() == pytest.approx(3.92 * dm["value"].std(), rel=0.25)


def test_intervals_allow_for_users_who_click_everything():
    def estimate(seed):
        rng = np.random.default_rng(seed)
        users = np.arange(150).repeat(10)
        clicks = rng.random(1500) < rng.choice([0.02, 0.78], 150)[users]
        log = {
            "user": users,
            "item": rng.integers(2, size=1500),
            "click": clicks,
            "propensity": 0.5,
        }
        return recolab.estimate(pd.DataFrame(log), "uniform")

    assert_unbiased_and_covering(repeated(100, estimate), 0.4)


def test_a_model_with_a_rule_is_estimated_from_another_rules_slates(log):
    model, users = recolab.fit("ials", log, epochs=5), log["user"].unique()
    taste = np.random.default_rng(0).random((len(users), 1)) * 0.5 + 0.5
    pairs = pd.MultiIndex.from_product([users, model.items.ids], names=["user", "item"])
    ranks = model.predict(pairs.to_frame()).reshape(len(users), -1).argsort().argsort()
    appeal = pd.Series((taste * (ranks / ranks.max()) ** 3).ravel(), pairs)

    def visits(policy, times):
        slates = policy.choose(np.tile(users, times), k=2)
        probs = appeal[pd.MultiIndex.from_frame(slates[["user", "item"]])].to_numpy()
        return slates, probs * EXAMINATION[slates["position"] - 1]

    def estimate(seed):
        slates, probs = visits(recolab.policy("softmax", model, seed, temperature=1.5), 8)
        clicks = np.random.default_rng([1, seed]).random(len(slates)) < probs
        return recolab.estimate(slates.assign(click=clicks), model, "softmax", temperature=0.5)

    truth = visits(recolab.policy("softmax", model, 999, temperature=0.5), 400)[1].mean()
    runs = repeated(60, estimate)
    assert_unbiased_and_covering(runs, truth)
    assert runs["value"].std()["dr"] < runs["value"].std()["ips"]
    assert runs["value"].mean()["dm"] == pytest.approx(truth, rel=0.1)


def test_values_and_the_effective_size_by_hand():
    log = pd.DataFrame(
        {"item": list("aab") * 4, "click": [1, 0, 1] * 4, "propensity": [0.8, 0.8, 0.2] * 4}
    )
    result = recolab.estimate(log, pd.DataFrame({"item": ["a", "b"], "probability": [0.4, 0.6]}))
    values = result.estimates.set_index("estimator")["value"]
    assert (values["ips"], values["snips"]) == pytest.approx((3.5 / 3, 3.5 / 4))
    assert result.effective_sample_size == pytest.approx(4 * 4**2 / 9.5)


@pytest.mark.parametrize("clicks", [0, 1, 7])
def test_with_equal_weights_the_interval_is_the_exact_one_of_a_count(clicks):
    expected = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * clicks, 2 * clicks + 2])) / 2e4
    assert interval(clicks / 1e4, clicks / 1e8, 1e-4) == pytest.approx(expected)


def test_warnings_come_where_the_log_cannot_support_the_policy(log):
    shop = Shop(-1)
    rows = shop.log(5000, 0)

    def warnings(rows, policy, **options):
        return " ".join(recolab.estimate(rows, policy, **options).warnings)

    assert warnings(rows, shop.policy) == ""
    wider = pd.DataFrame({"item": [0, "new"], "probability": [0.7, 0.3]})
    assert (
        "cannot support 30% of what the policy shows: it never shows those items (new)"
        in warnings(rows, wider)
    )
    # Every item is in the log, but each segment saw only its own.
    greedy = rows.assign(item=pd.factorize(rows["context"])[0], propensity=1)
    assert "never explored" in warnings(greedy, "uniform")
    assert "lacks support" in warnings(greedy, "uniform")
    assert "too few" in warnings(Shop(-5).log(500, 0), shop.policy)
    rare = rows.assign(propensity=rows["propensity"].mask(rows.index == 0, 1e-6))
    assert "effective sample size is only" in warnings(rare, shop.policy)
    model = recolab.fit("ease", log)
    assert "trained on this log" in warnings(
        log[["user", "item"]].assign(click=1, propensity=0.1), model
    )
    assert "100% of the rows" in warnings(log[["item"]].assign(click=1, propensity=0.1), model)


def test_one_heavy_click_leaves_wide_intervals_and_a_warning():
    log = pd.DataFrame({"item": range(100), "click": [1] + [0] * 99, "propensity": 0.01})
    result = recolab.estimate(log.assign(propensity=[1e-6] + [0.01] * 99), "uniform")
    table = result.estimates.set_index("estimator")
    assert table.loc["snips", "low"] < 0.05
    assert table.loc["ips", "high"] > table.loc["ips", "value"] > 1
    assert "worth only 1 independent" in repr(result)
    assert "worth only 4 independent" in repr(
        recolab.estimate(log.assign(slate=log["item"] // 25), "uniform")
    )
    assert "independent" not in repr(recolab.estimate(log, "uniform"))


def test_with_no_overlap_only_the_direct_method_has_a_value():
    policy = pd.DataFrame({"item": [0, "new"], "probability": [0, 1]})
    result = recolab.estimate(Shop(-1).log(100, 0), policy)
    assert list(
        result.estimates.dropna(how="all", subset=["value", "low", "high"])["estimator"]
    ) == ["dm"]
    assert "shows nothing that the policy would" in result.warnings[0]
