"""Serve the deployments. `recolab up` runs this module, with an empty argument for none."""

import sys
from pathlib import Path
from typing import Any

from prefect import serve
from prefect.types.entrypoint import EntrypointType

from recolab.redaction import redact_logs

from .compare import compare
from .monitor import monitor
from .project import FOLDER_TAG
from .retrain import retrain
from .score import score
from .simulate import simulate

if __name__ == "__main__":
    redact_logs()
    version, retraining, monitoring, keep = sys.argv[1:]
    shared: dict[str, Any] = {
        "name": "default",
        "version": version,  # this tells `recolab up` that these are not from an earlier start
        "tags": [f"{FOLDER_TAG}{Path.cwd()}"],
        "entrypoint_type": EntrypointType.MODULE_PATH,  # a file's path would not survive a wheel
    }
    deployments: list[Any] = [
        compare.to_deployment(**shared),
        retrain.to_deployment(
            **shared, cron=retraining or None, parameters={"keep": int(keep)} if keep else {}
        ),
        monitor.to_deployment(**shared, cron=monitoring or None),
        score.to_deployment(**shared),
        simulate.to_deployment(**shared),
    ]
    serve(*deployments, limit=1, print_starting_message=False)  # one run already fills the cores
