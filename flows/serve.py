"""Serve the deployments. `recolab up` runs this as `python -m recolab.flows.serve [CRON]`."""

import sys
from typing import Any

from prefect import serve
from prefect.types.entrypoint import EntrypointType

from recolab.pipeline.config import own_experiment

from .compare import compare
from .retrain import retrain
from .score import score
from .simulate import simulate

if __name__ == "__main__":
    own = own_experiment()
    defaults = own.model_dump(mode="json", exclude_defaults=True) if own else {}
    # A file's path would not survive a wheel.
    shared: dict[str, Any] = {"name": "default", "entrypoint_type": EntrypointType.MODULE_PATH}
    deployments: list[Any] = [
        compare.to_deployment(**shared, parameters=defaults),
        retrain.to_deployment(**shared, cron=sys.argv[1:] or None),
        score.to_deployment(**shared),
        simulate.to_deployment(**shared),
    ]
    serve(*deployments, limit=1, print_starting_message=False)  # one run already fills the cores
