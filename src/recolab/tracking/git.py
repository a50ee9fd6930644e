"""Find the git commit from which a run can be reproduced, if there is one."""

import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from recolab.files import content_hash

CONFIG_FILES = ("params.yaml", "dvc.yaml", "*.dvc")
OWN_OUTPUTS = ("dvc.lock", "reports", "runs", "mlflow")  # a run changes these itself


@dataclass(frozen=True)
class Revision:
    head: str | None  # a new repository has none
    has_changes: bool

    @property
    def commit(self) -> str | None:
        """The commit that reproduces the run, or None if there are uncommitted changes."""
        return None if self.has_changes else self.head

    def __str__(self) -> str:
        if not self.head:
            return "uncommitted changes, before the first commit"
        return self.commit or f"uncommitted changes on top of {self.head}"


def revision(digests: Mapping[str, str], code: Iterable[Path] = ()) -> Revision | None:
    """Return the state of the working directory, or None if git does not track it.

    `digests` has the hash of each file or folder that the run read, by its path. `code` has the
    files of the user's functions, which a commit must hold too.
    """
    outputs = (f":(exclude){name}" for name in OWN_OUTPUTS)
    modified = _git("status", "--porcelain", "--untracked-files=no", "--", ":/", *outputs)
    if modified is None or _git("check-ignore", str(Path.cwd())):
        return None
    untracked = bool(_git("ls-files", "--others", "--exclude-standard", "--", *CONFIG_FILES))
    untracked = untracked or any(not _git("ls-files", "--", str(file)) for file in code)
    unpinned = any(_differs_from_pin(Path(path), digest) for path, digest in digests.items())
    return Revision(_git("rev-parse", "--verify", "HEAD"), bool(modified or untracked or unpinned))


def _differs_from_pin(path: Path, digest: str) -> bool:
    """Say whether data differs from its .dvc file. Git cannot see that edit until `dvc add`."""
    for tracked in (path, *path.parents):
        if tracked.name and (pin := Path(f"{tracked}.dvc")).is_file():
            text = pin.read_text("utf-8")
            return digest not in text and content_hash(tracked) not in text
    return False


def _git(*arguments: str) -> str | None:
    """Return what git prints, or None if it fails or is not installed."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        printed = subprocess.check_output(command, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None
    return printed.decode(errors="replace").strip()
