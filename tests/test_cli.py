import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import recolab
from planted import REPOSITORY, undated
from recolab.cli.options import _setting
from recolab.flows.temporary import TemporaryServer
from recolab.models import registry


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv is missing"),
        (["ml100k"], "neither a file nor a dataset's name"),
        (["--models", "nuemf"], "Did you mean 'neumf'"),
        (["--models", ","], "No model is named"),
        (["--set", "mf.n_factor=3"], "Did you mean 'n_factors'"),
        (["--set", "mf.n_factors=many"], "n_factors is 'many'"),
        (["--set", "n_factors=3"], "write it as in mf.n_factors=64"),
        (["--tune", "-1"], "tune is -1"),
        (["--repeats", "0"], "repeats is 0"),
        (["--folds", "3"], "--folds needs --split kfold"),
        (["--split", "kfold", "--test", "test.csv"], "cannot take --test"),
        (["--set", "caser.rating.epochs=3"], "which it does not do"),
        (["--metric", "f1"], "no metric 'f1'"),
        (["--metric", "auc", "--task", "rating"], "not a metric of the rating task"),
        (["--metric", "ndcg@20"], "Pass --k 20"),
        (["--metric", "mae", "--task", "ranking"], "not a metric of the ranking task"),
        (["--k", "0"], "k is 0"),
        (["--test", "missing.csv"], "missing.csv is missing"),
        (["--config", "typo.yaml"], "Did you mean 'dataset'"),
        (["--out", "typo.yaml"], "is a file"),
        (["--out", "."], "has its own report.html"),
    ],
)
def test_a_mistake_exits_2_before_any_server_starts(cli, arguments, message):
    Path("typo.yaml").write_text("datset: demo\n")
    Path("report.html").write_text("mine")
    status, _, err = cli("run", *arguments)
    assert status == 2
    assert message in err
    assert "Prefect" not in err


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: log[:0], "has no rows"),
        (lambda log: log.assign(user="me"), "at least 2 users"),
        (lambda log: log.assign(rating="good"), "--positive"),
        (lambda log: log.assign(product="x"), "--item-col"),
        (lambda log: log.assign(time="01/02/2024"), "--time-format"),
        (lambda log: undated(log).groupby("user").head(2), "no validation rows"),
        (lambda log: log.assign(time="2024-05-01"), "too short for a backtest"),
    ],
)
def test_bad_data_exits_2_without_waiting_for_a_server(cli, log, spoil, message, monkeypatch):
    monkeypatch.setattr("recolab.flows.local.temporary_server", server := TemporaryServer())
    spoil(log).to_csv("log.csv", index=False)
    status, _, err = cli("run", "log.csv")
    assert status == 2
    assert "log.csv" in err
    assert message in err
    assert "Prefect" not in err
    assert not server.is_running


def test_inspect_says_how_a_file_was_understood(cli, log):
    log.rename(columns={"user": "Customer ID"}).to_csv("log.csv", sep=";", encoding="utf-16")
    status, out, _ = cli("inspect", "log.csv")
    assert status == 0
    for fact in (
        "1,800 rows, 120 users, 60 items",
        "UTF-16 text separated by semicolons",
        "'Customer ID' is the user",
        "as seconds since 1970",
        "Validation passed",
    ):
        assert fact in out


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mf.biases=false", {"mf": {"biases": False}}),
        ("neumf.layers=64,32", {"neumf": {"layers": [64, 32]}}),
        ("autorec.rating.epochs=5", {"autorec": {"rating": {"epochs": 5}}}),
    ],
)
def test_set(text, expected):
    assert _setting(text) == expected


def test_models_lists_every_model_and_parameter(cli):
    status, out, _ = cli("models")
    assert status == 0
    for name, block in zip(registry.MODELS, out.split("\n\n"), strict=False):
        assert block.startswith(f"{name}:")
        for task, config in registry.model_class(name).configs.items():
            assert task in block
            assert all(f"{parameter}=" in block for parameter in config.model_fields)


def test_recommend(cli, log):
    titles = pd.DataFrame({"item": range(100, 160), "title": "Red \x1b[31m alert"})
    model = recolab.fit("mf", recolab.read(log, items=titles), epochs=3)
    model.save("model")
    status, out, err = cli("recommend", "model", "--user", "u1", "-k", 3)
    assert (status, err) == (0, "")
    assert [int(line.split()[1]) for line in out.splitlines()[1:]] == list(
        model.recommend("u1", 3)["item"]
    )
    assert "Red  [31m alert" in out
    assert "has not seen user nobody" in cli("recommend", "model", "--user", "nobody")[2]
    assert "has not seen: 7" in cli("recommend", "model", "--history", "100,7")[2]
    assert cli("recommend", "model")[0] == cli("recommend", "nowhere", "--user", "u1")[0] == 2


def test_a_new_users_list_and_similar_items(cli, log):
    recolab.fit("ease", log).save("ease")
    recolab.fit("popular", log).save("popular")
    for arguments in (
        ("recommend", "ease", "--history", "103,104"),
        ("similar", "ease", "--item", 103),
    ):
        status, out, err = cli(*arguments, "-k", 3)
        assert (status, err) == (0, "")
        assert [100 <= int(line.split()[1]) < 115 for line in out.splitlines()[1:]] == [True] * 3
    assert "has not seen item 7" in cli("similar", "ease", "--item", 7)[2]
    assert "whose users overlap most" in cli("similar", "popular", "--item", 103)[2]


@pytest.mark.parametrize("command", ["--help", "models"])
def test_light_commands_load_no_heavy_tool(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "recolab", command],
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "recolab.cli" in loaded
    assert not {"tensorflow", "keras", "prefect", "mlflow", "great_expectations"} & loaded


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["setuptools"][
        "packages"
    ]
    source = REPOSITORY / "src"
    files = [
        file for kind in ("py", "html", "jinja") for file in source.glob(f"recolab/**/*.{kind}")
    ]
    assert set(listed) == {".".join(f.parent.relative_to(source).parts) for f in files} | {
        "recolab.flows"
    }
