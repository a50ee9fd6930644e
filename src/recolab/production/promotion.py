"""Promote a finished comparison's model to champion, or roll back to an earlier version."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from recolab.custom.functions import is_function, is_passed
from recolab.earlier_results import KEPT_NAME
from recolab.errors import InputError
from recolab.evaluation.significance import BETTER, KEEP, against_incumbent
from recolab.files import read_json
from recolab.metrics.registry import CHOICES
from recolab.models.registry import BASELINE_NAMES
from recolab.pipeline.config import Experiment, read_params
from recolab.pipeline.plan import Plan
from recolab.pipeline.result import leading_first
from recolab.pipeline.run_folder import LEADERBOARD, TUNED, manifest_of
from recolab.pipeline.snapshots import of_a_run, source_of
from recolab.pipeline.steps.train import TRAINING
from recolab.pipeline.steps.validate import gate
from recolab.pipeline.workspace import cached_folder, exclusive
from recolab.production.changes import mismatch
from recolab.production.registration import Candidate, Decision, Recipe
from recolab.ranking.trained import TrainedModel
from recolab.redaction import MASK, SOURCES_VARIABLE
from recolab.schema import suggest
from recolab.tracking.folders import model_folder
from recolab.tracking.location import champion_uri
from recolab.tracking.registry import NO_CHAMPION, Registry, Version, check_name
from recolab.tracking.store import Store
from recolab.types import Scenario, Task

# A recipe leaves out these config keys, which retraining has no use for.
COMPARISON_ONLY = {"cutoff", "tune", "repeats", "folds", "time_budget", "out", "incumbent"}


def promote(run: Path | None, task: Task | None, model: str | None, name: str | None) -> str:
    """Make a run's model the champion. Passing `model` or `name` skips the check on each."""
    name_was_given = bool(name)
    with exclusive():
        run = _finished(run)
        manifest, board = manifest_of(run) or {}, _leaderboard(run, task)
        task, compared = board["task"].iloc[0], Experiment.check(manifest["config"], str(run))
        own = compared.own_entries.values()
        names = [name for name in board["model"] if name not in own]
        if not model:
            model = _verdict(run, board, compared, manifest.get("failed", {}))
        if model in own:
            raise InputError(
                f"{model} is your own function or table, so {run} has no model of it to register. "
                f"Make it a subclass of recolab.Model, or pass --model {names[0]}, the best model."
            )
        if model not in names:
            raise InputError(f"{run} has no {model} for {task}. {suggest(model, names)}")
        config = _config(run, manifest, task, names)
        experiment = Experiment.check(config, str(run))
        stem = re.sub(r"[^\w.-]+", "-", experiment.short_name).strip(".-")[:100]
        # Each scenario that the user names has its own champion.
        place = task if compared.scenario in (None, "for-you") else compared.scenario
        name = check_name(name or f"{stem or 'data'}-{place}")
        models = Registry(Store())
        saved = run / task / model / "model"
        TrainedModel.load(saved)  # fails early if it is damaged, or from a newer recolab
        _check_task(champion := models.aliased(name), task)

        plan, candidate = _plan(experiment, manifest, run), Candidate.of(saved)
        if champion and not name_was_given:
            _check_replaceable(champion, plan, config["scenario"])
        (step := candidate.refit(plan)).run_unless_done()
        row, metric = board[board["model"] == model].iloc[0], plan.metric(task)
        scores = row[[metric.name, f"validation_{metric}"]].astype(float)
        chosen = tuple(read_json(saved.parent / TRAINING).get("chosen", ()))
        candidate = replace(
            candidate, validation=float(scores[f"validation_{metric}"]), chosen=chosen
        )
        evidence = {f"comparison_{key}": score for key, score in scores.items()}
        decision = Decision("refit", f"Promoted from {run}.", evidence)
        version = candidate.register(models, name, plan, decision, config=config)
        before = models.set_champion(version)
        models.clear_withdrawals(name)
        shutil.rmtree(step.folder)  # the registry now has a copy

    lines = [version.as_champion]
    if before and before.number != version.number:
        undo = f"recolab promote --rollback --name {name}"
        lines.append(f"`{undo}` restores version {before.number}.")
    if any(MASK in origin.url for origin in experiment.origins.values()):
        lines.append(
            f"No credential is stored. To retrain, set {SOURCES_VARIABLE} to the data's URL."
        )
    return "\n".join(lines)


def roll_back(name: str | None, to: int | None) -> str:
    models = Registry()
    if name is None:
        if not (champions := models.champions()):
            raise InputError(NO_CHAMPION)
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
        f"{versions[number].as_champion}\n"
        "It stays the champion while the data holds rows that only a rolled-back version learned."
    )


def _finished(run: Path | None) -> Path:
    found = sorted(path.parent for path in Path("runs").glob(f"*/{LEADERBOARD}"))
    latest = [folder for folder in found if not KEPT_NAME.fullmatch(folder.name)]
    if run is None and len(latest) == 1:
        run = latest[0]
    if run and manifest_of(run := run.expanduser()) and (run / LEADERBOARD).exists():
        return run
    problem = f"{run} is not the folder of a finished run." if run else "Name a run's folder."
    cure = f"There are: {', '.join(map(str, found))}." if found else "`recolab run` makes one."
    raise InputError(f"{problem} {cure}")


def _leaderboard(run: Path, task: Task | None) -> pd.DataFrame:
    """Return one task's leaderboard, which by default is the task that leads the report."""
    board = pd.read_csv(run / LEADERBOARD)
    tasks = list(board["task"].unique())
    if (task := task or leading_first(tasks)[0]) not in tasks:
        raise InputError(f"{run} has no {task} task, only {' and '.join(tasks)}.")
    return board[board["task"] == task]


def _config(run: Path, manifest: dict[str, Any], task: Task, names: list[str]) -> dict[str, Any]:
    config = {key: value for key, value in manifest["config"].items() if key not in COMPARISON_ONLY}
    if manifest["config"].get("tune") and (run / TUNED).exists():
        config |= read_params(run / TUNED)
    if is_function(metric := config.get("metric") or ""):
        is_kept = task == (config["task"] or "ranking") and not is_passed(metric)
    else:
        is_kept = metric.lower().startswith(CHOICES[task])
    if not is_kept:  # it belongs to another task, or was an object in a process that has ended
        config["metric"] = None
    # What the data decided is recorded, so that retraining compares like with like.
    split = read_json(run / task / "split" / "split.json")
    config |= {"split": split["name"], "scenario": split.get("scenario", "for-you")}
    config |= {key: (split.get("backtest") or {}).get(key) for key in ("horizon", "windows")}
    return config | {"task": task, "models": names, "allow_seen": split["allow_seen"]}


def _verdict(run: Path, board: pd.DataFrame, compared: Experiment, failed: dict[str, str]) -> str:
    """Return the model that the run's verdict is for, or refuse if it is for none."""
    (chosen, *others), override = board.to_dict("records"), "--model overrides this."
    if f"{chosen['task']}/{compared.incumbent_name}" in failed:
        raise InputError(
            f"The incumbent {compared.incumbent_name} failed in {run}, so nothing has been shown "
            f"to beat it. Mend it, and run again. {override}"
        )
    verdict, challenger = against_incumbent(board) or (None, chosen["model"])
    if verdict == KEEP:
        raise InputError(
            f"The verdict of {run} is to keep {compared.incumbent_name}, the incumbent: it is "
            f"clearly better than {challenger} on the test rows. {override}"
        )
    better = (row for row in others if row["model"] in BASELINE_NAMES and row["standing"] == BETTER)
    if baseline := max(better, key=lambda row: row["lead"], default=None):
        raise InputError(
            f"{chosen['model']} was chosen on validation, but is clearly worse than "
            f"{baseline['model']} on the test rows, so the verdict of {run} advises against it. "
            f"--model overrides this: pass --model {baseline['model']} for the baseline, or "
            f"--model {chosen['model']} to promote it all the same."
        )
    return str(challenger)


def _check_task(champion: Version | None, task: Task) -> None:
    if champion and champion.recipe and (own := Recipe.of(champion).config["task"]) != task:
        raise InputError(
            f"{champion.name} is a model for {own}, and this is for {task}. Use another --name."
        )


def _check_replaceable(champion: Version, plan: Plan, scenario: Scenario) -> None:
    """Refuse to replace a champion of another scenario, or of other data under the same name."""
    try:
        recipe = Recipe.of(champion)
        with model_folder(champion.uri) as folder:
            model = TrainedModel.load(folder)
    except InputError as error:
        problem: str | None = str(error)
    else:
        problem = mismatch(plan, model, recipe)
        if model.scenario != scenario:
            problem = f"It serves the {model.scenario} scenario, and this run is for {scenario}."
    if problem:
        raise InputError(
            f"{champion_uri(champion.name)} stays version {champion.number}. {problem}\n"
            f"Pass another --name to keep both, or --name {champion.name} to replace it."
        )


def _plan(experiment: Experiment, manifest: dict[str, Any], run: Path) -> Plan:
    taken = of_a_run(experiment, run)
    plan = Plan(experiment, source_of(experiment, taken=taken), cached_folder, taken)
    sides = manifest.get("side_digests", plan.side_digests)  # an older run recorded none
    if (plan.source.digest, plan.side_digests) != (manifest["digest"], sides):
        raise InputError(
            f"The data has changed since {run} was made, so that run proves nothing about it. "
            "Run the comparison again or, if there is a champion, `recolab retrain`."
        )
    plan.validate.run_unless_done()
    gate(plan.validate.folder)
    return plan
