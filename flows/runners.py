"""Where steps run: here and in turn, or at once on Dask."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from recolab.errors import InputError
from recolab.pipeline.step import Step

from . import tasks


class Runner:
    def start(self, steps: Iterable[Step]) -> None:
        """These will be asked for. Each comes after its inputs, unless those are done."""

    def finish(self, step: Step) -> bool:
        """Return once its folder is here. Says whether it was reused."""
        return tasks.run_cached(step)


@contextmanager
def runner(dask: str | None, storage: str | None) -> Iterator[Runner]:
    if dask is None:
        if storage:
            raise InputError("--storage is for Dask's workers, and so needs --dask.")
        yield Runner()
        return
    if not find_spec("prefect_dask"):
        raise InputError(
            "--dask needs the dask extra. In a clone: `uv sync --extra dask`, or "
            "`pip install '.[dask]'`."
        )
    from .cluster import dask_runner

    with dask_runner(dask, storage) as remote:
        yield remote
