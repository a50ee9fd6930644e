"""Every test works in scratch folders, with its own Prefect home and cache, and no network."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import recolab
from planted import planted_log

# Prefect reads these as it is imported.
SCRATCH = Path(tempfile.mkdtemp(prefix="recolab-tests-"))
os.environ |= {"PREFECT_HOME": str(SCRATCH / "prefect"), "RECOLAB_CACHE": str(SCRATCH / "cache")}
# With one database for all folders, one temporary server lasts for the whole session.
os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{SCRATCH}/prefect.db"
for name in ("PREFECT_API_URL", "PREFECT_PROFILE", "MLFLOW_TRACKING_URI", "DVC_ROOT"):
    os.environ.pop(name, None)
# Without a mirror this is an empty folder, so that no test can reach for a publisher.
MIRROR = os.environ.get("RECOLAB_MIRROR", "")
os.environ["RECOLAB_MIRROR"] = MIRROR if "://" in MIRROR else str(Path(MIRROR or SCRATCH).resolve())

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_sessionfinish():
    shutil.rmtree(SCRATCH, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_checkout():
    """Its prefect.toml would point Prefect at whatever server the developer has running."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(SCRATCH)
        from prefect.settings import temporary_settings

        with temporary_settings({"api.url": None}):
            yield


@pytest.fixture(scope="session", autouse=True)
def _logging_configured(_away_from_the_checkout):
    """This import closes all log handlers. Under `capsys`, TensorFlow's closes pytest's file."""
    import recolab.flows.compare  # noqa: F401


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def log():
    return planted_log()


@pytest.fixture(scope="session")
def mirror():
    if not MIRROR:
        pytest.skip("real data needs RECOLAB_MIRROR")
    return os.environ["RECOLAB_MIRROR"]


@pytest.fixture(scope="session")
def movielens(mirror):
    return recolab.read("ml-100k")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process; returns its status, output and error output."""
    from recolab.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["recolab", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return (ending.value.code, *capsys.readouterr())

    return run
