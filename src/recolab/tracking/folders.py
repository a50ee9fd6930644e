"""Turn a MODEL argument, a folder or an MLflow URI, into a folder. Only a URI imports MLflow."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from recolab.redaction import redact_url
from recolab.tracking.location import is_model_uri


@contextmanager
def model_folder(model: str | Path) -> Iterator[Path]:
    if not is_model_uri(model):
        yield Path(model).expanduser()
        return
    from recolab.tracking.registry import Registry
    from recolab.tracking.relocation import relocated_for_reading

    redact_url(str(model))  # so that no error of MLflow's can quote its password
    with TemporaryDirectory() as scratch:
        with relocated_for_reading(Path(scratch)):
            folder = Registry().download(str(model), Path(scratch, "download"))
        yield folder
