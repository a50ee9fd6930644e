"""Models from other packages: the documented example as it is written, and broken plug-ins."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recolab
from planted import REPOSITORY
from recolab.models import plugins, registry
from recolab.pipeline.config import Experiment

PAGE = (REPOSITORY / "docs/own-recommender.md").read_text().partition("## A full model")[2]


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_documented_package_installs_and_passes_the_contract_suite(log):
    if not (uv := os.environ.get("UV") or shutil.which("uv")):
        pytest.skip("installing with no network needs uv, which has its build backend built in")
    files = re.findall(r"^`(\S+)` [^\n]*:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE)
    assert len(files) == 3
    for name, text in files:
        (path := Path("recolab-implicit", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    options = ["--offline", "--no-cache", "--no-deps", "--python", sys.executable]
    subprocess.run(
        [uv, "pip", "install", *options, "--target", "site", "./recolab-implicit"], check=True
    )
    assert " passed, 1 skipped" in python("-m", "pytest", "recolab-implicit")

    log.assign(user=log["user"].str[1:]).to_csv("orders.csv", index=False)
    script = re.search(r"```python\n(import recolab\n.*?)```", PAGE, re.DOTALL)[1]
    assert python("-c", script).count("False") == 5  # five items, none from the fallback
    with pytest.raises(recolab.InputError, match=r"Install the package recolab-implicit 0\.1\.0"):
        recolab.load("model")


MODULE = """
import numpy as np
import recolab
from scipy.sparse import csr_array

class Smallest(recolab.Model):
    learned = ("scores",)

    def fit(self):
        has = self.data.distinct.dense(1, 0).astype(np.float64)
        self.scores = np.asfortranarray(has @ has.T @ has)

    def score(self, queries):
        return self.scores.T[:, queries.users].T

class View(Smallest):
    def fit(self):
        self.scores = self.data.by_item.lengths.astype(np.float32)

    def score(self, queries):
        return self.scores[None]

class Sparse(Smallest):
    def arrays(self):
        return {"graph": csr_array(self.scores)}

class Objects(Smallest):
    def arrays(self):
        return {"graph": self.scores.astype(object)}

class Missing(Smallest):
    def score(self, queries):
        return super().score(queries) * np.nan

class Penalised(recolab.Config):
    regularization: float = 1

class Masking(Smallest):
    configs = {"ranking": Penalised}

    def score(self, queries):
        return super().score(queries) + queries.histories.dense(-np.inf, 0)

class Flat(Smallest):
    def score(self, queries):
        return self.scores[0]

class Unfinished(recolab.Model):
    def fit(self): ...

class Required(recolab.Config):
    depth: int

class NoDefault(Smallest):
    configs = {"ranking": Required}

class WrongTask(Smallest):
    configs = {"rank": recolab.Config}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that registers entry points as an installed package does."""

    def forget():
        for cached in (plugins.installed, plugins.model_class, registry.usable):
            cached.cache_clear()
        sys.modules.pop("my_models", None)
        importlib.invalidate_caches()

    def install(points, package="mine"):
        (folder := tmp_path / f"site/{package}-1.2.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        lines = (f"{name} = {value}" for name, value in points.items())
        (folder / "entry_points.txt").write_text("\n".join(["[recolab.models]", *lines]))
        forget()

    (tmp_path / "site").mkdir()
    (tmp_path / "site/my_models.py").write_text(MODULE)
    (tmp_path / "site/exits.py").write_text("raise SystemExit('no licence')")
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield install
    forget()


def test_the_smallest_plug_in_is_listed_trained_and_saved_by_its_name(install, cli, log):
    install({"small": "my_models:Smallest"})
    assert "small: Smallest\n  tasks       ranking\n  package     mine 1.2\n" in cli("models")[1]
    model = recolab.fit("small", log)
    lists = model.recommend(["u0", "u4", "unknown"], k=3)
    assert lists["item"][:6].between(100, 114).all()
    assert list(lists["fallback"]) == [False] * 6 + [True] * 3
    np.testing.assert_array_equal(model.predict(lists[:6]), lists["score"][:6])
    model.save("model")
    assert_frame_equal(recolab.load("model").recommend(["u0", "u4", "unknown"], k=3), lists)
    assert "my_models" not in Path("model/model.json").read_text()


def test_a_plug_in_is_a_member_of_a_blend_which_records_its_package(install, log):
    install({"small": "my_models:Smallest"})
    model = recolab.fit("blend", log, "ranking", members=["small", "ease"])
    assert "my_models" in registry.modules("blend", model.model.config)
    model.save("model")
    assert json.loads(Path("model/model.json").read_text())["plugins"] == {"small": "mine 1.2"}
    assert_frame_equal(recolab.load("model").recommend(["u1"]), model.recommend(["u1"]))


def test_excluding_an_item_does_not_change_what_a_model_learned(install, log):
    install({"view": "my_models:View"})
    model = recolab.fit("view", log)
    before = model.recommend(["u1"])
    model.recommend(["u1"], exclude=before["item"])
    assert_frame_equal(model.recommend(["u1"]), before)


BROKEN = {
    "absent": ("no_such_module:Model", "raised ModuleNotFoundError: No module named"),
    "exits": ("exits:Model", "raised SystemExit: no licence"),
    "function": ("json:loads", "json:loads is not a subclass of recolab.Model"),
    "unfinished": ("my_models:Unfinished", "does not define score"),
    "required": ("my_models:NoDefault", "has no default for the hyperparameter depth"),
    "task": ("my_models:WrongTask", "must have `configs` that map"),
    "../up": ("my_models:Smallest", "a name starts with a letter"),
    "EASE": ("my_models:Smallest", "a name starts with a letter"),
    "split": ("my_models:Smallest", "that name is reserved"),
}


def test_a_broken_plug_in_fails_alone_with_its_cause(install, cli, log, caplog):
    working = {"small": "my_models:Smallest", "ease": "my_models:Smallest"}
    install(working | {name: value for name, (value, _) in BROKEN.items()})
    assert type(recolab.fit("ease", log).model).__name__ == "EASE"
    assert Experiment(models=["ease"]).named_models("ranking") == ["ease"]
    assert "small" in registry.names()
    assert "my_models" not in sys.modules

    assert cli("models")[0] == 0
    assert Experiment(models=["all"]).named_models("ranking") == [*registry.MODELS, "small"]
    assert "'ease', from mine 1.2, is unusable: a built-in model has that name" in caplog.text
    for name, (_, cause) in BROKEN.items():
        with pytest.raises(recolab.InputError, match=f"'{name}', from mine 1.2.*{cause}") as error:
            recolab.fit(name, log)
        assert str(error.value) in caplog.text


def test_two_packages_cannot_share_a_name(install, log):
    install({"small": "my_models:Smallest"})
    install({"small": "my_models:View"}, "theirs")
    with pytest.raises(recolab.InputError, match=r"1\.2 and .* registered more than once"):
        recolab.fit("small", log)


@pytest.mark.parametrize("model", ["Sparse", "Objects"])
def test_an_array_that_needs_pickle_is_named(install, log, model):
    install({"mine": f"my_models:{model}"})
    with pytest.raises(recolab.RecolabError, match="mine cannot be saved without pickle: 'graph'"):
        recolab.fit("mine", log).save("model")
    assert not Path("model").exists()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("Missing", "Missing returned a score that is NaN or infinite"),
        ("Masking", "also for an item that the user has seen"),
        ("Flat", r"Flat.score returned the shape \(60,\)"),
    ],
)
def test_unusable_scores_are_explained(install, log, model, message):
    install({"mine": f"my_models:{model}"})
    trained = recolab.fit("mine", log)
    with pytest.raises(recolab.TrainingError, match=message):
        trained.recommend(["u1"])
    with pytest.raises(recolab.TrainingError, match=message):
        trained.predict(pd.DataFrame({"user": "u1", "item": range(100, 160)}))


def test_loading_a_built_in_model_reads_no_entry_points(log):
    recolab.fit("popular", log).save("model")
    plugins.installed.cache_clear()
    recolab.load("model").recommend(["u1"])
    assert plugins.installed.cache_info().misses == 0
