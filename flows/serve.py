"""Serve the deployments. `recolab up` runs this as `python -m recolab.flows.serve`."""

from prefect.types.entrypoint import EntrypointType

from recolab.pipeline.config import own_experiment

from .compare import compare

if __name__ == "__main__":
    own = own_experiment()
    compare.serve(
        name="default",
        parameters=own.model_dump(mode="json", exclude_defaults=True) if own else {},
        limit=1,  # one comparison already fills the cores
        entrypoint_type=EntrypointType.MODULE_PATH,  # a file path would not survive a wheel
        print_starting_message=False,
    )
