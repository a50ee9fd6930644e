"""Write a run's output folder. Its files are copies, so it does not depend on the cache."""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow.parquet as pq

from recolab.data.options import EVERY_RATING
from recolab.data.parsing.columns import NO_COLUMN
from recolab.earlier_results import keep_earlier
from recolab.errors import InputError
from recolab.files import PARTIAL, read_json, write_json, write_text
from recolab.pipeline.hashing import CHECKSUMS, digest
from recolab.pipeline.lineup import Entry
from recolab.pipeline.outcome import Outcome, tuned_yaml
from recolab.pipeline.plan import FIRST, Plan
from recolab.pipeline.snapshots import IN_A_RUN
from recolab.pipeline.steps.answer import COST, DISCOVERY, SIDES_OF_ABLATION
from recolab.pipeline.steps.train import TRAINING, TUNING
from recolab.pipeline.workspace import remove_abandoned_drafts
from recolab.types import TASKS

FORMAT = 2
MANIFEST, TUNED = "run.json", "tuned.yaml"
REPORT, LEADERBOARD = "report.html", "leaderboard.csv"
LISTS = ("predictions.parquet", f"{DISCOVERY}.parquet")
OWN_NAMES = {MANIFEST, REPORT, LEADERBOARD, "validation", *TASKS}
# A model works without these roles. Ignoring a rating or a label would make positives of dislikes.
OPTIONAL_ROLES = ("weight", "time", "basket", "event", "value")


def check_writable(out: Path, tunes: bool) -> None:
    """Refuse a folder in which a run would overwrite the user's own files."""
    if file := next((path for path in (out, *out.parents) if path.is_file()), None):
        raise InputError(f"--out {out}: {file} is a file. Name a folder.")
    manifest = manifest_of(out)
    taken = [] if manifest else sorted(name for name in OWN_NAMES if (out / name).exists())
    if tunes and (out / TUNED).exists() and TUNED not in (manifest or {}).get("contents", []):
        taken.append(TUNED)
    if taken:
        raise InputError(f"{out} has its own {taken[0]}, which a run would replace. Use --out.")


def manifest_of(out: Path) -> dict[str, Any] | None:
    """Read a run's manifest in the current format, or return None if there is no run."""
    try:
        manifest = dict(read_json(out / MANIFEST))
        if manifest["recolab_format"] == 1:
            splits = out.glob("*/split/train.parquet")
            columns = {name for split in splits for name in pq.read_schema(split).names}
            manifest["config"] = config_from_format_1(manifest["config"], columns)
        return manifest if manifest["recolab_format"] <= FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def publish(
    plan: Plan,
    out: Path,
    outcomes: list[Outcome],
    facts: dict[str, Any],
    pages: dict[str, str],
    by_dvc: bool = False,
) -> Path | None:
    """Put a run into `out`. `pages` holds the text of its report and its leaderboard.

    If another run was there, it is kept whole in a new folder, whose path is returned.
    """
    check_writable(out, plan.experiment.tune > 0)
    earlier = manifest_of(out) or {}
    old = _files_of(out, earlier)
    sources, texts = _sources(plan, outcomes), dict(pages)
    if tuned := tuned_yaml(plan.experiment, outcomes):
        texts[TUNED] = tuned
    elif TUNED in old and not plan.experiment.tune:  # this run may have been made from it
        sources[TUNED] = out / TUNED
    # The leaderboard is removed first and written last, so a folder that has one is complete.
    new = [MANIFEST, *sorted([*sources, *texts], key=lambda name: name == LEADERBOARD)]
    # The key identifies a run by its data, settings and code, however its folder was spelled.
    steps = [outcome.overall.key for outcome in outcomes]
    key = digest(steps, facts | {"config": facts["config"] | {"out": None}})
    was_edited = tuned and (out / TUNED).is_file() and (out / TUNED).read_bytes() != tuned.encode()
    is_rerun = earlier.get("key") == key and not was_edited
    is_under_dvc = by_dvc and earlier.get("by_dvc")  # which keeps earlier results in its own way
    manifest = {"recolab_format": FORMAT, "key": key, "by_dvc": by_dvc, "contents": new[1:]}

    out.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts([*out.glob(f"{PARTIAL}*"), *out.parent.glob(f"{PARTIAL}*")])
    with TemporaryDirectory(dir=out, prefix=f"{PARTIAL}{os.getpid()}-") as scratch:
        write_json(Path(scratch, MANIFEST), manifest | facts)
        for name, text in texts.items():
            write_text(Path(scratch, name), text)
        for name, source in sources.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, Path(scratch, name))
        kept = None
        if earlier and not (is_rerun or is_under_dvc):
            kept = keep_earlier(out, {*old, *(name for name in new if (out / name).is_file())})
        if not is_rerun:
            _remove(out, [name for name in old if name != TUNED or TUNED not in new])
        for name in new:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(Path(scratch, name), out / name)
    return kept


def _files_of(out: Path, manifest: dict[str, Any]) -> list[str]:
    """List a run's files, except its manifest. The user's own files are never listed."""
    names = [LEADERBOARD, REPORT, *manifest["contents"]] if manifest else []
    paths = (out / name for name in names if not Path(name).anchor and ".." not in Path(name).parts)
    return list(dict.fromkeys(file.relative_to(out).as_posix() for file in _files_in(paths)))


def _files_in(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.is_file()]


def _remove(out: Path, names: list[str]) -> None:
    """Delete these files, and the folders that this leaves empty."""
    for name in names:
        (out / name).unlink()
        for folder in (out / name).parents:
            if folder == out or folder.is_symlink() or any(folder.iterdir()):
                break
            folder.rmdir()


def _sources(plan: Plan, outcomes: list[Outcome]) -> dict[str, Path]:
    """Find the steps' files that a run's folder holds, by the names that they have there."""
    shown = ("*.html", "*.csv", "verdict.json")
    folders = {"validation": [file for kind in shown for file in plan.validate.folder.glob(kind)]}
    folders |= {f"{IN_A_RUN}/{role}": [Path(copy.path)] for role, copy in plan.fetched.items()}
    for outcome in outcomes:
        folders |= _folders(plan, outcome.entry)
    return {
        f"{folder}/{file.relative_to(path.parent).as_posix()}": file
        for folder, paths in folders.items()
        for path in paths
        for file in _files_in([path])
        if file.name != CHECKSUMS
    }


def _folders(plan: Plan, entry: Entry) -> dict[str, list[Path]]:
    """List an entry's files by folder. The top has the first round's, and the pooled metrics."""
    folders = {}
    for step in plan.splits(entry.task):
        folders[f"{step.name}/{step.part}"] = [p for p in step.folder.iterdir() if p.is_file()]
    for round in plan.rounds(entry):
        trained, evaluated = plan.train(entry, round).folder, plan.evaluate(entry, round).folder
        paths = [trained / TRAINING, *(evaluated / name for name in LISTS)]
        if round.repeat == 1:
            paths.append(trained / TUNING)
        if round == FIRST:
            paths += [trained / name for name in ("model", *SIDES_OF_ABLATION, COST)]
            paths += evaluated.glob("*.csv")
            evaluated = plan.evaluations(entry)[-1].folder
        folders[f"{entry}/{round.name}"] = [*filter(Path.exists, paths), evaluated / "metrics.json"]
    return {name.rstrip("/"): paths for name, paths in folders.items()}


def config_from_format_1(config: dict[str, Any], columns: Collection[str]) -> dict[str, Any]:
    """Upgrade a config from format 1, given the column roles that its rows had.

    In format 1, every rating was a positive in ranking, and fewer headers were recognised.
    """
    rules = {f"{role}_col": NO_COLUMN for role in OPTIONAL_ROLES if role not in columns}
    rules["positive"] = EVERY_RATING
    data = config["data"]
    return config | {"data": data | {key: data.get(key) or rule for key, rule in rules.items()}}
