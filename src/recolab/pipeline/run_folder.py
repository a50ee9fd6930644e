"""The folder that a run leaves. Its files are copies, so it stands without any cache."""

import shutil
from pathlib import Path
from typing import Any

from recolab.errors import InputError
from recolab.files import read_json, replacing, write_json
from recolab.pipeline.plan import Entry, Plan
from recolab.vocabulary import TASKS

FORMAT = 1
MANIFEST = "run.json"
OWN_NAMES = {MANIFEST, "report.html", "leaderboard.csv", "validation", *TASKS}


def check_writable(out: Path) -> None:
    """Refuse a folder where a run would overwrite something that no run wrote."""
    if file := next((path for path in (out, *out.parents) if path.is_file()), None):
        raise InputError(f"--out {out}: {file} is a file. Name a folder.")
    taken = sorted(name for name in OWN_NAMES if (out / name).exists())
    if taken and _manifest(out) is None:
        raise InputError(f"{out} has its own {taken[0]}, which a run would replace. Use --out.")


def _manifest(out: Path) -> dict[str, Any] | None:
    try:
        manifest = read_json(out / MANIFEST)
        return dict(manifest) if manifest["recolab_format"] <= FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def publish(plan: Plan, out: Path, entries: list[Entry], facts: dict[str, Any]) -> list[str]:
    """Copy the steps' results into `out`. Returns the earlier run's models that had to go."""
    check_writable(out)
    shown = ("*.html", "*.csv", "verdict.json")
    folders = {"validation": [file for kind in shown for file in plan.validate.folder.glob(kind)]}
    for entry in entries:
        folders[f"{entry.task}/split"] = list(plan.split(entry.task).folder.iterdir())
        trained, evaluated = plan.train(entry).folder, plan.evaluate(entry).folder
        folders[str(entry)] = [
            *trained.iterdir(),
            *evaluated.glob("*.csv"),
            evaluated / "metrics.json",
            evaluated / "predictions.parquet",
        ]
    contents = {f"{folder}/{path.name}": path for folder in folders for path in folders[folder]}
    # They would no longer match the split beside them. A user's own files are in no manifest.
    outdated = set((_manifest(out) or {}).get("contents", [])) - set(contents)
    stale = [p for p in out.glob("*/**/*") if p.relative_to(out).as_posix() in outdated]
    for path in stale:
        (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        if not any(path.parent.iterdir()):
            path.parent.rmdir()
    write_json(out / MANIFEST, {"recolab_format": FORMAT, "contents": list(contents), **facts})
    for name, path in contents.items():
        with replacing(out / name) as draft:
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft)
    return sorted(name.removesuffix("/model") for name in outdated if name.endswith("/model"))
