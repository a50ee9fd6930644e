import shutil
from contextlib import chdir

import pytest

import recolab
from planted import planted_log
from recolab.production.promotion import promote


@pytest.fixture(scope="session")
def days():
    """Yesterday's log, and today's: everyone has gone a step on, and ten users are new."""
    today = planted_log(n_users=130)
    step, user = today.groupby("user").cumcount(), today["user"].str[1:].astype(int)
    return today[(step < 14) & (user < 120)], today


@pytest.fixture(scope="session")
def _promoted(tmp_path_factory, days):
    folder = tmp_path_factory.mktemp("promoted")
    with chdir(folder):
        days[0].to_csv("log.csv", index=False)
        recolab.compare("log.csv", ["ease", "mf"], settings={"mf": {"n_factors": 8}})
        promote(None, None, "ease", "shop")
    return folder


@pytest.fixture
def project(_promoted, tmp_path, monkeypatch):
    """A copy of a project in which `ease` is the champion of `shop`."""
    shutil.copytree(_promoted, tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"
