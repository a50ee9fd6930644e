import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import recolab
from commands import ask, free_ports, started, until
from planted import planted_log
from recolab.pipeline.run_folder import manifest_of
from recolab.production.registration import Recipe
from recolab.tracking.registry import Registry, Version

CHAMPION = "models:/shop@champion"
pytestmark = pytest.mark.usefixtures("project")


def test_the_chosen_model_is_refitted_on_every_row(cli, days):
    status, out, _ = cli("promote", "runs/log", "--task", "rating")
    assert status == 0
    assert "models:/log-rating@champion is version 1: mf on 1,680 rows" in out
    champion, tested = map(
        recolab.load, ("models:/log-rating@champion", "runs/log/rating/mf/model")
    )
    assert len(tested.model.data) < len(champion.model.data) == len(days[0])
    assert champion.settings == tested.settings
    assert champion.provenance.epochs == tested.provenance.epochs
    assert tested.provenance.notes
    assert not champion.provenance.notes


def test_a_champion_is_what_fit_gives(days):
    champion = recolab.load(CHAMPION)
    fitted = recolab.fit("ease", days[0], half_life=champion.settings["half_life"])
    np.testing.assert_array_equal(champion.predict(days[0]), fitted.predict(days[0]))


def test_test_rows_from_their_own_file_are_learned_too(cli, days):
    days[1].drop(days[0].index).to_csv("test.csv", index=False)
    recolab.compare("log.csv", ["ease"], "ranking", test="test.csv", out="given")
    assert cli("promote", "given")[0] == 0
    learned = recolab.load("models:/log-ranking@champion").model.data
    assert len(learned) == (days[1]["rating"] >= 3).sum()


def test_promoting_again_adds_no_version_and_rollbacks_retrace_the_champions(cli):
    def after(*arguments):
        assert cli("promote", "--name", "shop", *arguments)[0] == 0
        return Registry().champion("shop").number, recolab.load(CHAMPION).name

    assert after("--model", "ease") == (1, "ease")
    assert after("--model", "popular") == (2, "popular")
    assert after("--rollback") == (1, "ease")
    assert after("--model", "mf") == (3, "mf")
    assert after("--rollback") == (1, "ease")  # and not 2, which was withdrawn
    assert after("--rollback", "--to", 2) == (2, "popular")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "There are: runs/log"),
        (["--model", "easy"], "Did you mean 'ease'?"),
        (["--task", "click"], "no click task"),
        (["--name", "a' or '1"], "cannot name a model"),
        (["--name", "shop", "--task", "rating"], "shop is a model for ranking"),
        (["--rollback"], "replaced no other"),
        (["--rollback", "--to", "7"], "1: ease on 1,680 rows"),
        (["--rollback", "--name", "shoe"], "Did you mean 'shop'?"),
    ],
)
def test_a_mistake_is_named(cli, arguments, message):
    status, _, err = cli("promote", *arguments)
    assert (status, message in err) == (2, True), err
    assert list(Registry().versions("shop")) == [1]


def test_a_run_proves_nothing_of_other_data(cli, days):
    days[1].to_csv("log.csv", index=False)
    status, _, err = cli("promote")
    assert status == 2
    assert "The data has changed" in err


def test_a_model_that_its_verdict_advises_against_needs_to_be_named(cli, days):
    """Every user's last event is one hit, which a few users had before."""
    rows = days[0].drop(columns="rating")
    users = rows["user"].unique()
    hits = pd.DataFrame({"user": users, "item": 999, "time": 1_700_000_000})
    fans = pd.DataFrame({"user": [f"fan{n}" for n in range(80)], "item": 999, "time": 16 * 10**8})
    pd.concat([rows, hits, fans]).to_csv("hits.csv", index=False)
    assert "Do not ship on this" in str(recolab.compare("hits.csv", ["ease"], split="last"))
    status, _, err = cli("promote", "runs/hits")
    assert (status, "--model overrides" in err) == (2, True)
    assert not Registry().aliased("hits-ranking")
    assert cli("promote", "runs/hits", "--model", "ease")[0] == 0


def test_a_file_of_the_same_name_neither_destroys_a_run_nor_replaces_its_champion(cli, days):
    def promoted(*arguments):
        status, out, err = cli("promote", *arguments)
        return status, Registry().champion("log-ranking").number, out + err

    assert promoted("--model", "ease")[:2] == (0, 1)
    for folder, rows in {"other": planted_log(seed=1), "moved": days[1]}.items():
        Path(folder).mkdir()
        rows.to_csv(f"{folder}/log.csv", index=False)
    recolab.compare("other/log.csv", ["popular"], "ranking")
    status, number, said = promoted()
    assert (status, number) == (2, 1)
    assert "of other data" in said
    assert "--name log-ranking to replace it" in said
    assert promoted("--name", "log-ranking")[:2] == (0, 2)
    assert promoted("runs/log.earlier-1", "--name", "log-ranking", "--model", "ease")[:2] == (0, 1)
    recolab.compare("moved/log.csv", ["popular"], "ranking")
    assert promoted()[:2] == (0, 3)


def test_a_run_folder_in_format_1_is_promoted_under_its_own_rules(cli):
    manifest = json.loads((path := Path("runs/log/run.json")).read_text())
    assert manifest["recolab_format"] == 2
    assert manifest_of(path.parent)["config"]["data"]["positive"] is None
    path.write_text(json.dumps(manifest | {"recolab_format": 1}))
    assert cli("promote", "--model", "ease")[0] == 0
    data = Recipe.of(Registry().champion("log-ranking")).experiment.data
    assert (data.positive, data.weight_col, data.time_col) == ("all", "none", None)


def test_the_registry_is_read_to_its_last_page(monkeypatch):
    monkeypatch.setattr("recolab.tracking.registry.PAGE_SIZE", 1)
    models = Registry()
    models.client.create_registered_model("a name that comes first")
    for _ in range(2):
        models.client.create_model_version("shop", "models:/shop/1")
    assert [version.name for version in models.champions()] == ["shop"]
    assert sorted(models.versions("shop")) == [1, 2, 3]


def test_the_cache_keeps_the_frame_of_a_champion(cli, days, monkeypatch):
    monkeypatch.setenv("RECOLAB_MAX_CACHE_GB", "0")
    out = recolab.compare(days[0], ["popular"], "ranking").out
    assert not list(Path(".recolab/steps").glob("*-mf-*"))
    assert cli("promote", out, "--name", "framed")[0] == 0
    assert "has not changed" in cli("retrain", "framed")[2]
    assert not list(Path(".recolab/steps").iterdir())
    assert Path(Recipe.of(Registry().champion("framed")).config["dataset"]).exists()


def test_mlflow_serves_the_champion(project):
    Registry()  # this project is a copy
    (port,) = free_ports(1)
    options = ["-m", CHAMPION, "--env-manager", "local", "-h", "127.0.0.1", "-p", port]
    store = f"sqlite:///{project}/mlflow/mlflow.db"
    body = {"dataframe_records": [{"user": "u3"}], "params": {"k": 3}}
    with started("mlflow", "models", "serve", *options, MLFLOW_TRACKING_URI=store):
        reply = until(lambda: ask(port, "/invocations", body))
    expected = recolab.load(CHAMPION).recommend(["u3"], k=3)
    assert [row["item"] for row in reply["predictions"]] == list(expected["item"])


def test_a_moved_project_opens_whole_and_leaves_the_old_place_alone(cli, project, monkeypatch):
    expected = recolab.load(CHAMPION).recommend(["u3"])
    store = mlflow.MlflowClient(f"sqlite:///{project}/mlflow/mlflow.db")
    store.create_experiment("the user's own", "file:///elsewhere/mlflow/artifacts")
    monkeypatch.chdir(project.parent)
    monkeypatch.chdir(shutil.move(project, project.with_name("moved 100%")))

    pd.testing.assert_frame_equal(recolab.load(CHAMPION).recommend(["u3"]), expected)
    run_id = pd.read_csv("runs/log/leaderboard.csv")["run_id"][0]
    assert recolab.load(f"runs:/{run_id}/model").name == "mf"
    status, _, err = cli("run", "log.csv", "--models", "ease,item-knn", "--task", "ranking")
    assert status == 0
    assert [line.split()[0] for line in err.splitlines() if "(cached)" in line] == [
        "ranking/popular",
        "ranking/trending",
        "ranking/ease",
    ]
    assert cli("promote", "--model", "item-knn", "--name", "shop")[0] == 0
    assert recolab.load(CHAMPION).name == "item-knn"
    assert not project.exists()
    own = Registry().client.get_experiment_by_name("the user's own")
    assert own.artifact_location == "file:///elsewhere/mlflow/artifacts"


def test_a_stored_recipe_opens_and_a_newer_one_is_refused():
    def version(text):
        return Version("shop", 1, "", "", text, None, False)

    stored = (Path(__file__).parent / "recipe-1.json").read_text()
    recipe = Recipe.of(version(stored))
    assert recipe.experiment.model_settings("mf", "ranking").n_factors == 8
    assert recipe.last_time.year == 2020
    data = recipe.experiment.data
    assert (data.positive, data.weight_col, data.time_col) == ("all", "none", None)
    assert Recipe.of(version(recipe.model_dump_json())) == recipe
    chosen = Recipe.of(version(stored.replace('"positive": null', '"positive": "4"')))
    assert chosen.experiment.data.positive == "4"
    with pytest.raises(recolab.InputError, match="Upgrade recolab"):
        Recipe.of(version(json.dumps(json.loads(stored) | {"format": 3, "more": 1})))


def test_a_large_catalogue_is_indexed_and_the_recall_is_reported(cli, monkeypatch):
    monkeypatch.setattr("recolab.models.search.SMALL_CATALOGUE", 0)
    monkeypatch.setattr("recolab.ranking.index.FEWEST_ITEMS", 60)
    monkeypatch.setattr("recolab.ranking.index.EXACT_ITEMS", 10)
    status, out, _ = cli("promote", "runs/log", "--task", "rating")
    champion = recolab.load("models:/log-rating@champion")
    assert status == 0
    assert champion.model.item_table.index is not None
    assert f"which finds {champion.index.recall:.1%} of the exact top 10." in out
    assert "approximate index" in Registry().champion("log-rating").description
