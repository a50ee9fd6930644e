"""An exported folder serves in an empty environment, with no privileges and nothing to write to."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd
import pytest

import recolab
from commands import ask, free_ports, started, until
from planted import REPOSITORY, planted_catalogue
from recolab import catalogue_files

SAVED = REPOSITORY / "tests/saved_models/format-2-demo"
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
HEAVY = {"tensorflow", "keras", "prefect", "mlflow", "dvc", "pyarrow", "great-expectations"}


@pytest.fixture(scope="module")
def exported(log, tmp_path_factory):
    from recolab.production.export import export

    saved = tmp_path_factory.mktemp("saved") / "model"
    recolab.fit("ranker", recolab.read(log, items=planted_catalogue(log)), "ranking").save(saved)
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        export(str(saved), out := Path(folder, "bundle"))
        yield out
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def only_the_pinned_packages(bundle):
    """Copy the files of each pinned package, as pip would install them. Return their folder."""
    site = bundle.parent / "site"
    for pin in (bundle / "requirements.txt").read_text().splitlines()[1:]:
        name, version = pin.split("==")
        assert name not in HEAVY
        package = distribution(name)
        assert package.version == version
        for file in (file for file in package.files if file.parts[0] != ".."):
            if file.locate().exists():
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file.locate(), site / file)
    return site


def test_the_ranker_serves_from_its_pinned_packages_alone(exported, log):
    site, catalogue = only_the_pinned_packages(exported), planted_catalogue(log)
    catalogue["in_stock"] = 1 - catalogue["in_stock"]
    catalogue.to_parquet(stock := exported.parent / "stock.parquet")
    assert sum(file.stat().st_size for file in exported.parent.rglob("*")) < 600e6
    rules = {"filter": ["brand!=Acme"], "max_per": {"brand": 2}, "explain": True}
    model = recolab.load(exported / "model").with_catalogue(catalogue)
    expected = model.recommend(["u3"], **rules | {"filter": ["in_stock=1", "brand!=Acme"]})
    subprocess.run(["chmod", "-R", "a+rX,a-w", exported.parent], check=True)
    python = [os.path.realpath(sys.executable), "-S"]  # which hides this environment's packages
    if os.geteuid() == 0:  # it may still read, since Python itself may be in root's home
        caps = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
        python = [*NOBODY, *caps, *python]
    (port,) = free_ports(1)
    command = [*python, "-m", "recolab", "serve", "model", "--port", port, "--items", stock]
    variables = {"PYTHONPATH": str(site), "HOME": str(site), "XDG_CACHE_HOME": str(site)}
    with started(*command, "--filter=in_stock=1", cwd=exported, **variables) as server:
        until(lambda: "Try it at" in server.output() or server.poll() is not None)
        listed = pd.DataFrame(ask(port, "/recommend", {"user": "u3"} | rules)["items"])
        timed = {"history": [{"item": 101, "time": "2024-05-31T18:00", "rating": 5}]}
        assert len(ask(port, "/recommend", timed)["items"]) == 10
        assert len(ask(port, "/similar", {"item": 101})["items"]) == 10
        assert "ranker" in ask(port, "/openapi.json")["info"]["title"]
        assert server.uids().effective != 0
    assert list(listed["item"]) == list(expected["item"])
    assert list(listed["score"]) == pytest.approx(list(expected["score"]), abs=1e-5)


def test_a_network_is_refused_and_a_users_files_are_spared(cli):
    status, _, error = cli("export", SAVED / "caser-ranking", "--out", "bundle")
    assert (status, "TensorFlow" in error, Path("bundle").exists()) == (2, True, False)
    for _ in range(2):
        assert cli("export", SAVED / "ease-ranking", "--out", "bundle")[0] == 0
    assert "USER 65534" in Path("bundle/Dockerfile").read_text()
    Path("bundle/slates.jsonl").write_text("mine")
    assert "holds slates.jsonl" in cli("export", SAVED / "ease-ranking", "--out", "bundle")[2]
    assert Path("bundle/slates.jsonl").read_text() == "mine"


def test_without_the_file_readers_a_catalogue_means_the_same(log, monkeypatch):
    table = planted_catalogue(log)
    Path("padded.csv").write_text(table.to_csv(index=False).replace(",", " , "))
    table.set_index("item").to_parquet("indexed.parquet")
    text = table.to_csv(index=False)
    Path("quote.csv").write_text(text.replace("Thing 101", '"Big').replace("Thing 120", '12"'))
    model = recolab.fit("popular", log)
    monkeypatch.setattr(catalogue_files, "find_spec", lambda _: None)
    for name in ("padded.csv", "indexed.parquet"):
        listed = model.with_catalogue(name).recommend(
            ["new"], 99, filter=["in_stock=1", "brand=Acme"]
        )
        assert set(listed["item"]) == set(table.query("in_stock == 1 and brand == 'Acme'")["item"])
    with pytest.raises(recolab.InputError, match="stray quote"):
        model.with_catalogue("quote.csv")
