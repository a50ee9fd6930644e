"""Every test works in scratch folders, with its own Prefect home and cache, and no network."""

import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import recolab
from planted import planted_log

# Searching the tools' million lasting objects for garbage would take a tenth of the time.
gc.set_threshold(50_000)

# Prefect reads these as it is imported. Each xdist worker runs this, and so has its own.
SCRATCH = Path(tempfile.mkdtemp(prefix="recolab-tests-"))
os.environ |= {"PREFECT_HOME": str(SCRATCH / "prefect"), "RECOLAB_CACHE": str(SCRATCH / "cache")}
# With one database for all folders, one temporary server lasts for the whole session.
os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{SCRATCH}/prefect.db"
# Worker processes would import TensorFlow again for each comparison. test_workers.py has them.
os.environ["RECOLAB_WORKERS"] = "0"
for name in ("PREFECT_API_URL", "PREFECT_PROFILE", "MLFLOW_TRACKING_URI", "DVC_ROOT"):
    os.environ.pop(name, None)
# The tests compile some hundred networks and train each for an instant. These flags halve the time
# to compile, and change only the rounding. With XLA_FLAGS set to "", they compile as for a user.
XLA_FLAGS = (
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters",
    "--xla_backend_optimization_level=1",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_llvm_disable_expensive_passes",
)
os.environ.setdefault("XLA_FLAGS", " ".join(XLA_FLAGS))
MIRROR = os.environ.get("RECOLAB_MIRROR", "")
if MIRROR and "://" not in MIRROR:
    MIRROR = str(Path(MIRROR).resolve())

# These start first, so that the workers end together on short files.
LONGEST_FILES = (
    "test_dvc.py",
    "test_contract.py",
    "test_up.py",
    "test_dask.py",
    "test_own.py",
    "test_workers.py",
    "test_project.py",
    "test_retrain.py",
    "test_sources.py",
    "test_cold_start.py",
    "test_flow.py",
    "test_faults.py",
    "test_training.py",
    "test_estimators.py",
    "test_policies.py",
    "test_side_information.py",
    "test_movielens.py",
    "test_neural.py",
    "test_network_training.py",
    "test_verdict.py",
    "test_servers.py",
    "test_validation.py",
    "test_cache.py",
    "test_promote.py",
    "test_uncertainty.py",
    "test_serve.py",
    "test_ab_test.py",
)
THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
# The temporary server writes its history in batches, which nearly halves its work.
PREFECT_SETTINGS = {
    "api.url": None,
    "server.services.task_run_recorder.batch_size": 200,
    "server.services.task_run_recorder.flush_interval": 1,
    "server.services.event_persister.batch_size": 200,
    "server.services.triggers.enabled": False,
}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """One file would keep only one worker busy, so it runs in this process."""
    n_cores = yield
    files = {argument.partition("::")[0] for argument in config.args}
    return 0 if len(files) == 1 and files.pop().endswith(".py") else n_cores


def pytest_xdist_setupnodes(specs):
    """Give each worker, which inherits these variables, its share of the cores."""
    for name in THREAD_VARIABLES:
        os.environ.setdefault(name, str(max(1, os.cpu_count() // len(specs))))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))
    gc.freeze()


def pytest_sessionfinish():
    shutil.rmtree(SCRATCH, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_checkout():
    """Its prefect.toml would point Prefect at whatever server the developer has running."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(SCRATCH)
        # Without a mirror this is an empty folder, so that no test can reach for a publisher.
        patch.setenv("RECOLAB_MIRROR", MIRROR or str(SCRATCH))
        from prefect.settings import temporary_settings

        with temporary_settings(PREFECT_SETTINGS):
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
    return MIRROR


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
