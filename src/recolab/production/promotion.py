"""From a finished comparison to a champion, and back to an earlier one."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from recolab.errors import InputError
from recolab.evaluation.metric_names import CHOICES
from recolab.pipeline.config import Experiment
from recolab.pipeline.plan import Plan
from recolab.pipeline.run_folder import TUNED, manifest_of
from recolab.pipeline.steps.download import download
from recolab.pipeline.steps.validate import gate
from recolab.pipeline.workspace import cached_folder, exclusive
from recolab.production.contender import Contender
from recolab.production.recipe import Recipe
from recolab.recommender import Recommender
from recolab.schema import suggest
from recolab.tracking.location import champion_uri
from recolab.tracking.registry import Registry, check_name
from recolab.tracking.store import Store
from recolab.vocabulary import Task

# These do not reach a retraining, which holds rows out in a way of its own.
COMPARISONS_OWN = {"split", "test_fraction", "tune", "repeats", "folds", "out"}


def promote(run: Path | None, task: Task | None, model: str | None, name: str | None) -> str:
    with exclusive():
        run = _finished(run)
        manifest, board = manifest_of(run) or {}, _leaderboard(run, task)
        task, names = board["task"].iloc[0], list(board["model"])
        if (model := model or board.loc[board["chosen"], "model"].item()) not in names:
            raise InputError(f"{run} has no {model} for {task}. {suggest(model, names)}")
        config = _config(run, manifest, task, names)
        experiment = Experiment.check(config, str(run))
        stem = re.sub(r"[^\w.-]+", "-", experiment.short_name).strip(".-")[:100]
        name = check_name(name or f"{stem or 'data'}-{task}")
        models = Registry(Store())
        saved = run / task / model / "model"
        Recommender.load(saved)  # says so if it is damaged, or from a newer recolab
        _check_task(models, name, task)

        plan, contender = _plan(experiment, manifest, run), Contender.of(saved)
        (step := contender.refit(plan)).run_unless_done()
        row, metric = board[board["model"] == model].iloc[0], plan.metric(task)
        evidence = {
            f"comparison_{key}": float(row[key]) for key in (metric, f"validation_{metric}")
        }
        if manifest["config"]["split"] is None:
            contender = replace(contender, validation=float(row[f"validation_{metric}"]))
        version = contender.register(models, name, plan, config, f"Promoted from {run}.", evidence)
        before = models.crown(version)
        shutil.rmtree(step.folder)  # the registry has it

    lines = [f"{champion_uri(name)} is version {version.number}: {version.description}."]
    if before and before.number != version.number:
        lines.append(
            f"`recolab promote --rollback --name {name}` restores version {before.number}."
        )
    return "\n".join(lines)


def roll_back(name: str | None, to: int | None) -> str:
    models = Registry()
    if name is None:
        if not (champions := models.champions()):
            raise InputError("There is no champion. `recolab promote` makes one.")
        if len(champions) > 1:
            raise InputError(f"Pass --name. {suggest('', [c.name for c in champions])}")
        name = champions[0].name
    champion, versions = models.champion(name), models.versions(name)
    listing = "".join(f"\n  {n}: {versions[n].description}" for n in sorted(versions))
    if (number := to or champion.replaced) is None:
        raise InputError(
            f"Version {champion.number} of {name} replaced no other. Use --to:{listing}"
        )
    if number not in versions:
        raise InputError(f"{name} has no version {number}. Use --to with one of these:{listing}")
    if number != champion.number:
        models.roll_back(champion, versions[number])
    return (
        f"{champion_uri(name)} is version {number}: {versions[number].description}.\n"
        "Retraining resumes when the data changes, so take any bad rows out of it first."
    )


def _finished(run: Path | None) -> Path:
    found = sorted(path.parent for path in Path("runs").glob("*/leaderboard.csv"))
    if run is None and len(found) == 1:
        run = found[0]
    if run and manifest_of(run := run.expanduser()) and (run / "leaderboard.csv").exists():
        return run
    problem = f"{run} is not the folder of a finished run." if run else "Name a run's folder."
    cure = f"There are: {', '.join(map(str, found))}." if found else "`recolab run` makes one."
    raise InputError(f"{problem} {cure}")


def _leaderboard(run: Path, task: Task | None) -> pd.DataFrame:
    """Of one task. Lists are what is served, so ranking comes first."""
    board = pd.read_csv(run / "leaderboard.csv")
    tasks = list(board["task"].unique())
    if (task := task or ("ranking" if "ranking" in tasks else tasks[0])) not in tasks:
        raise InputError(f"{run} has no {task} task, only {' and '.join(tasks)}.")
    return board[board["task"] == task]


def _config(run: Path, manifest: dict[str, Any], task: Task, names: list[str]) -> dict[str, Any]:
    config = {key: value for key, value in manifest["config"].items() if key not in COMPARISONS_OWN}
    if manifest["config"].get("tune") and (run / TUNED).exists():
        config |= yaml.safe_load((run / TUNED).read_bytes())
    if not (config.get("metric") or "").lower().startswith(CHOICES[task]):
        config["metric"] = None  # it was that of another task
    return config | {"task": task, "models": names}


def _check_task(models: Registry, name: str, task: Task) -> None:
    champion = models.aliased(name)
    if champion and champion.recipe and (own := Recipe.of(champion).config["task"]) != task:
        raise InputError(f"{name} is a model for {own}, and this is for {task}. Use --name.")


def _plan(experiment: Experiment, manifest: dict[str, Any], run: Path) -> Plan:
    plan = Plan(experiment, download(experiment.dataset), cached_folder)
    sides = manifest.get("side_digests", plan.side_digests)  # which an older run did not record
    if (plan.source.digest, plan.side_digests) != (manifest["digest"], sides):
        raise InputError(
            f"The data has changed since {run} was made, so that run proves nothing about it. "
            "Run the comparison again or, if there is a champion, `recolab retrain`."
        )
    plan.validate.run_unless_done()
    gate(plan.validate.folder)
    return plan
