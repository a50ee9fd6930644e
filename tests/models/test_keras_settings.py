"""The networks work whatever the user's own Keras is set to, and leave its settings alone."""

import json
from pathlib import Path

import numpy as np

import recolab
from commands import run


def test_another_backend_and_float64_change_no_score_and_a_fork_is_refused(log):
    log.to_csv("log.csv", index=False)
    Path("keras.json").write_text(json.dumps({"backend": "torch", "floatx": "float64"}))
    script = """
import multiprocessing, os, numpy, pytest, recolab
model = recolab.fit("neumf", "log.csv", "ranking", epochs=1)
numpy.save("scores.npy", model.recommend(["u1"])["score"])
import keras
assert (keras.config.floatx(), keras.layers.Dense(1).dtype) == ("float64", "float64")
assert os.environ["KERAS_BACKEND"] == "jax"

def lists():
    return model.recommend(["u1"])

with multiprocessing.get_context("fork").Pool(1) as pool:
    with pytest.raises(recolab.InputError, match="spawn"):
        pool.apply_async(lists).get(60)
"""
    run("python", "-c", script, KERAS_HOME=str(Path.cwd()), KERAS_BACKEND="jax")
    expected = recolab.fit("neumf", "log.csv", "ranking", epochs=1).recommend(["u1"])["score"]
    np.testing.assert_allclose(np.load("scores.npy"), expected, atol=1e-5)
