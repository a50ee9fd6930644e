"""The ports on which `recolab up` last served this project. Links to its pages use them."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from recolab.files import read_json, write_json

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Ports:
    prefect: int = 4200
    mlflow: int = 5000

    @classmethod
    def last_used(cls) -> Self:
        try:
            return cls(**read_json(_record()))
        except (OSError, ValueError, TypeError):  # the next `recolab up` writes it again
            return cls()

    def save(self) -> None:
        write_json(_record(), asdict(self))


def project_folder() -> Path:
    # `dvc exp run --temp` works in a copy that it deletes; DVC_ROOT is the real project.
    return Path(os.environ.get("DVC_ROOT") or Path.cwd()).resolve()


def _record() -> Path:
    return project_folder() / ".prefect" / "ports.json"
