"""The folder that a run leaves. Its files are copies, so it stands without any cache."""

import shutil
from pathlib import Path
from typing import Any

from recolab.errors import InputError
from recolab.files import read_json, replacing, write_json, write_text
from recolab.pipeline.outcome import Outcome, tuned_yaml
from recolab.pipeline.plan import Entry, Plan
from recolab.pipeline.rounds import FIRST
from recolab.pipeline.steps.evaluate import COST
from recolab.pipeline.steps.train import TUNING, TWIN
from recolab.vocabulary import TASKS

FORMAT = 1
MANIFEST, TUNED = "run.json", "tuned.yaml"
OWN_NAMES = {MANIFEST, "report.html", "leaderboard.csv", "validation", *TASKS}


def check_writable(out: Path, tunes: bool) -> None:
    """Refuse a folder where a run would overwrite something that no run wrote."""
    if file := next((path for path in (out, *out.parents) if path.is_file()), None):
        raise InputError(f"--out {out}: {file} is a file. Name a folder.")
    taken = sorted(name for name in OWN_NAMES if (out / name).exists())
    if (manifest := manifest_of(out)) is not None:
        taken = []
    if tunes and (out / TUNED).exists() and TUNED not in (manifest or {}).get("contents", []):
        taken.append(TUNED)
    if taken:
        raise InputError(f"{out} has its own {taken[0]}, which a run would replace. Use --out.")


def manifest_of(out: Path) -> dict[str, Any] | None:
    try:
        manifest = read_json(out / MANIFEST)
        return dict(manifest) if manifest["recolab_format"] <= FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def publish(plan: Plan, out: Path, outcomes: list[Outcome], facts: dict[str, Any]) -> list[str]:
    """Copy the steps' results into `out`. Returns the earlier run's models that had to go."""
    check_writable(out, plan.experiment.tune > 0)
    shown = ("*.html", "*.csv", "verdict.json")
    folders = {"validation": [file for kind in shown for file in plan.validate.folder.glob(kind)]}
    for outcome in outcomes:
        folders |= _folders(plan, outcome.entry)
    contents = {f"{folder}/{path.name}": path for folder in folders for path in folders[folder]}
    tuned = tuned_yaml(plan.experiment, outcomes)
    earlier = (manifest_of(out) or {}).get("contents", [])
    # Only another search replaces the tuned settings: this run may have been made from them.
    listed = [*contents, *[TUNED] * (bool(tuned) or TUNED in earlier)]
    # They would no longer match the split beside them. A user's own files are in no manifest.
    outdated = set(earlier) - set(listed)
    stale = [p for p in out.glob("**/*") if p.relative_to(out).as_posix() in outdated]
    # These are written last, so a folder that has them is whole.
    for name in ("leaderboard.csv", "report.html"):
        (out / name).unlink(missing_ok=True)
    for path in stale:
        (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        for folder in path.parents:
            if folder == out or any(folder.iterdir()):
                break
            folder.rmdir()
    write_json(out / MANIFEST, {"recolab_format": FORMAT, "contents": listed, **facts})
    if tuned:
        write_text(out / TUNED, tuned)
    for name, path in contents.items():
        with replacing(out / name) as draft:
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft)
    return sorted(name.removesuffix("/model") for name in outdated if name.endswith("/model"))


def _folders(plan: Plan, entry: Entry) -> dict[str, list[Path]]:
    """The first round's files are at the top, beside the metrics of all rounds together."""
    folders = {}
    for step in plan.splits(entry.task):
        folders[f"{step.name}/{step.part}"] = [p for p in step.folder.iterdir() if p.is_file()]
    for round in plan.rounds(entry):
        trained, evaluated = plan.train(entry, round).folder, plan.evaluate(entry, round).folder
        paths = [trained / "training.json", evaluated / "predictions.parquet"]
        paths += [trained / TUNING] * (round.repeat == 1)
        if round == FIRST:
            paths += [trained / "model", trained / TWIN, evaluated / COST, *evaluated.glob("*.csv")]
            evaluated = plan.evaluations(entry)[-1].folder
        folders[f"{entry}/{round.name}"] = [*filter(Path.exists, paths), evaluated / "metrics.json"]
    return {name.rstrip("/"): paths for name, paths in folders.items()}
