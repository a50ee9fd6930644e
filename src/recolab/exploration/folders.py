"""Write the folders of `simulate`, `estimate` and `monitor`, and spare a user's own files."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recolab.earlier_results import keep_earlier
from recolab.errors import InputError
from recolab.files import read_json, write_json

FORMAT = 1


@dataclass(frozen=True)
class Layout:
    manifest: str
    files: tuple[str, ...]

    def check(self, out: Path) -> None:
        """Refuse a folder in which a file that this command did not write would be replaced."""
        if file := next((path for path in (out, *out.parents) if path.is_file()), None):
            raise InputError(f"--out {out}: {file} is a file. Name a folder.")
        written = self._written(out)
        for name in (self.manifest, *self.files):
            if (out / name).exists() and name not in written:
                raise InputError(f"{out} has its own {name}, which would be replaced. Use --out.")

    def open(
        self,
        out: Path,
        facts: dict[str, Any],
        without: tuple[str, ...] = (),
        same: tuple[str, ...] = (),
    ) -> None:
        """Write the manifest of a new result, first moving aside an earlier result that differs.

        If `same` names some of the facts, a difference in the others does not count.
        """
        self.check(out)
        contents = [name for name in self.files if name not in without]
        manifest = {"recolab_format": FORMAT, "contents": contents, **facts}
        earlier = [name for name in (self.manifest, *self.files) if (out / name).is_file()]
        former = read_json(out / self.manifest) if earlier else manifest
        if any(
            json.dumps(former.get(key)) != json.dumps(manifest[key]) for key in same or manifest
        ):
            kept = keep_earlier(out, earlier)
            print(f"The result that was in {out} is now in {kept}.", file=sys.stderr)
        for name in self.files:
            (out / name).unlink(missing_ok=True)
        write_json(out / self.manifest, manifest)

    def _written(self, out: Path) -> list[str]:
        try:
            manifest = read_json(out / self.manifest)
            is_known = manifest["recolab_format"] <= FORMAT
            return [self.manifest, *manifest["contents"]] if is_known else []
        except (OSError, ValueError, KeyError, TypeError):
            return []
