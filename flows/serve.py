"""Serve the deployments. `recolab up` runs `python -m recolab.flows.serve VERSION [CRON]`."""

import sys
from pathlib import Path
from typing import Any

from prefect import serve
from prefect.types.entrypoint import EntrypointType

from recolab.redaction import redact_logs

from .compare import compare
from .project import FOLDER_TAG
from .retrain import retrain
from .score import score
from .simulate import simulate

if __name__ == "__main__":
    redact_logs()
    version, *schedule = sys.argv[1:]
    shared: dict[str, Any] = {
        "name": "default",
        "version": version,  # this tells `recolab up` that these are not from an earlier start
        "tags": [f"{FOLDER_TAG}{Path.cwd()}"],
        "entrypoint_type": EntrypointType.MODULE_PATH,  # a file's path would not survive a wheel
    }
    deployments: list[Any] = [
        compare.to_deployment(**shared),
        retrain.to_deployment(**shared, cron=schedule or None),
        score.to_deployment(**shared),
        simulate.to_deployment(**shared),
    ]
    serve(*deployments, limit=1, print_starting_message=False)  # one run already fills the cores
