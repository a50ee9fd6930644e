"""Defaults for the tools that recolab drives. A variable that is already set always wins."""

import os
from pathlib import Path

from platformdirs import user_cache_path

LOOPBACK = ("127.0.0.1", "localhost", "::1")

NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",  # MLflow ignores "1"
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
}

BEHAVIOUR = {
    # numba's threads wait by spinning, by default for so long that on a busy machine some kernels
    # take ten times as long.
    "GOMP_SPINCOUNT": "1000",
    "OPENBLAS_THREAD_TIMEOUT": "16",  # and so do those of BLAS, beside a run's other workers
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",  # every network runs through XLA; this only silences a notice
    # On Python 3.11, the profiler of a Dask worker can deadlock it (python/cpython#106883).
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    # A flow that is called directly has Prefect start its own server, which can take over 20 s.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    # Otherwise MLflow copies the working directory's lock file into every model.
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_LOG_UV_FILES": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",  # 7 take four minutes to find that a server is down
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def set_defaults() -> None:
    for name, value in (NO_TELEMETRY | BEHAVIOUR).items():
        os.environ.setdefault(name, value)
    bypass_proxies_on_loopback()


def proxies() -> dict[str, str]:
    names = ("http_proxy", "https_proxy", "all_proxy", "ws_proxy", "wss_proxy")
    return {name: value for name, value in os.environ.items() if value and name.lower() in names}


def bypass_proxies_on_loopback() -> None:
    """Add this machine to `no_proxy`, in both letter cases, as libraries differ on which wins."""
    if not proxies():
        return
    for name, url in proxies().items():
        if url.startswith("socks://"):  # with GNOME's spelling, httpx refuses to call any host
            os.environ[name] = url.replace("socks", "socks5", 1)
    lower, upper = os.environ.get("no_proxy", ""), os.environ.get("NO_PROXY", "")
    for name, given in (("no_proxy", lower or upper), ("NO_PROXY", upper or lower)):
        hosts = given.replace(",", " ").split()
        if hosts != ["*"]:  # * means every host, but only if it stands alone
            os.environ[name] = ",".join(dict.fromkeys([*hosts, *LOOPBACK]))


def user_cache() -> Path:
    return Path(os.environ.get("RECOLAB_CACHE") or user_cache_path("recolab"))
