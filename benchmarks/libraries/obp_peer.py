# /// script
# requires-python = "==3.10.*"
# dependencies = ["obp==0.5.7", "numpy<2", "setuptools<80", "matplotlib<3.9"]
# ///
"""Print the Open Bandit Pipeline's estimates for a log, which this script reads separately."""

import json
import sys

import numpy as np
import pandas as pd
from obp import ope
from sklearn.linear_model import LogisticRegression

log_path, inputs_path = sys.argv[1:]
log, inputs = pd.read_csv(log_path), np.load(inputs_path)
rows = {
    "action": log["item_id"].to_numpy(),
    "position": log["position"].to_numpy() - 1,
    "reward": log["click"].to_numpy(),
    "pscore": log["propensity_score"].to_numpy(),
}
n_items, n_places = inputs["policy"].shape
probs = np.tile(inputs["policy"], (len(log), 1, 1))
own_model = ope.RegressionModel(LogisticRegression(max_iter=1000), n_items, n_places).fit_predict(
    context=pd.get_dummies(log.filter(like="user_feature"), dtype=float).to_numpy(),
    n_folds=5,
    random_state=0,
    **rows,
)
estimators = {
    "ips": ope.InverseProbabilityWeighting(),
    "snips": ope.SelfNormalizedInverseProbabilityWeighting(),
    "dm": ope.DirectMethod(),
    "dr": ope.DoublyRobust(),
}
models = {"same": np.repeat(inputs["rates"][:, :, None], n_places, axis=2), "own": own_model}
values = {
    source: {
        name: estimator.estimate_policy_value(
            action_dist=probs, estimated_rewards_by_reg_model=rates, **rows
        )
        for name, estimator in estimators.items()
    }
    for source, rates in models.items()
}
print(json.dumps(values))
