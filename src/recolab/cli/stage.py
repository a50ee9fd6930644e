"""The stages of `dvc.yaml`. Each runs one step of the plan, and DVC decides which to run."""

import subprocess
import sys
from dataclasses import asdict
from itertools import filterfalse
from pathlib import Path

import pandas as pd
import typer

from recolab.custom.entries import is_own
from recolab.errors import InputError
from recolab.files import listing_hash, new_folder, read_json, write_json, write_text
from recolab.ingest.named import NAMED
from recolab.pipeline import dvc_file
from recolab.pipeline.config import PARAMS, Experiment, read_params
from recolab.pipeline.hashing import PACKAGE, code_hash
from recolab.pipeline.inspection import introduction
from recolab.pipeline.lineup import Entry
from recolab.pipeline.outcome import more_seeds
from recolab.pipeline.plan import Plan
from recolab.pipeline.project import snapshots
from recolab.pipeline.snapshots import source_of
from recolab.pipeline.step import Step
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.train import TRAINING
from recolab.pipeline.steps.validate import gate
from recolab.pipeline.workspace import cached_folder
from recolab.redaction import redact
from recolab.types import TASKS, Task

PIN, PINNED_DATA = Path("data.dvc"), Path("data")
BUILD, COMMITTED, OUT = Path("build"), Path("reports"), Path("runs/dvc")
STAMP = BUILD / "source.json"
# These files compute the steps' arguments. Cache keys cover those, but DVC cannot see them.
PLANNING = ("config.py", "lineup.py", "plan.py")
# Committed figures are rounded, so that a machine's last bits make no diff.
DECIMALS = 5

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def download() -> None:
    """Write the data's hashes to a stamp file, since no stage may depend on data/ itself."""
    experiment = _experiment()
    pin = read_params(PIN) if PIN.exists() else {}
    if experiment.dataset == pin.get("meta", {}).get("dataset"):
        source = _pinned(experiment.dataset, pin["outs"][0]["md5"])
    else:
        source = source_of(experiment, taken=snapshots(experiment))
    sides = Plan(experiment, source, _folder, snapshots(experiment)).side_digests
    write_json(STAMP, {"source": asdict(source), "side_files": sides})


@app.command()
def code() -> None:
    """Write a hash of each stage's code, which DVC cannot watch as it is outside the project."""
    experiment, no_data = _experiment(), Source("", "", "")  # no code depends on the data
    plan = Plan(experiment, no_data, _folder, snapshots(experiment))
    stages = [[plan.validate]]
    for task, names in dvc_file.models_of(plan.experiment).items():
        stages.append(plan.splits(task))
        for entry in (Entry(task, name) for name in filterfalse(is_own, names)):
            stages += [plan.trainings(entry), plan.evaluations(entry)]
    planning = listing_hash({name: PACKAGE / "pipeline" / name for name in PLANNING})
    with new_folder(BUILD / "code") as hashes:
        for steps in stages:
            modules = {module for step in steps for module in step.modules}
            stamp = [code_hash(*sorted(modules)), planning]
            if function := getattr(steps[-1].arguments.get("metric"), "function", None):
                stamp.append(function.digest)
            write_text(hashes / steps[-1].name, f"{' '.join(stamp)}\n")


@app.command()
def validate() -> None:
    plan = _plan()
    plan.validate.run()
    lines = introduction(plan, gate(plan.validate.folder))
    # So that `dvc metrics diff` says how two versions of the data differ.
    sizes = {name: plan.summary[f"n_{name}"] for name in ("rows", "users", "items", "set_aside")}
    dates = zip(("first_date", "last_date"), plan.summary.get("period", ()), strict=False)
    write_json(COMMITTED / "data.json", sizes | dict(dates))
    print(*lines, sep="\n")


@app.command()
def split(task: Task) -> None:
    plan = _plan()
    _run_if(task in plan.tasks, plan.splits(task))


@app.command()
def train(task: Task, model: str) -> None:
    plan, entry = _plan(), Entry(task, model)
    _run_if(entry in plan.lineup.entries(task), plan.trainings(entry))


@app.command()
def evaluate(task: Task, model: str) -> None:
    plan, entry = _plan(), Entry(task, model)
    has_run = _run_if(entry in plan.lineup.entries(task), plan.evaluations(entry))
    metrics = _rounded_metrics(plan, entry) if has_run else {}
    write_json(COMMITTED / "metrics" / f"{entry.task}-{entry.model}.json", metrics)


def _rounded_metrics(plan: Plan, entry: Entry) -> dict[str, float]:
    return {
        name: round(value, DECIMALS)
        for name, value in read_json(plan.evaluations(entry)[-1].folder / "metrics.json").items()
        if not name.endswith(("_low", "_high")) and not name.startswith("validation_")
    }


@app.command()
def report() -> None:
    from recolab.pipeline.steps.report import report as report_step
    from recolab.pipeline.steps.track import track
    from recolab.tracking.store import Store

    plan, store, failed, own = _plan(), Store(), {}, {}
    for entry in (entry for entry in plan.entries if not _has_stages(plan.experiment, str(entry))):
        try:
            for step in (*plan.trainings(entry), *plan.evaluations(entry)):
                step.run_unless_done()
            own[f"{entry.task}-{entry.model}"] = _rounded_metrics(plan, entry)
        except OSError:  # a full disk would fail the others too
            raise
        except Exception as error:
            failed[str(entry)] = redact(str(error))
    write_json(COMMITTED / "own.json", own)
    finished = [entry for entry in plan.entries if str(entry) not in failed]
    for step in more_seeds(plan, finished):
        step.run_unless_done()
    run_ids = {entry: track(plan, entry, store) for entry in finished}
    result = report_step(plan, run_ids, failed, store, plan.experiment.out or OUT, by_dvc=True)
    with new_folder(COMMITTED / "plots") as plots:
        (plots / "curves").mkdir()  # dvc.yaml names it, even if no model has epochs
        for task, metric in result.metrics.items():
            board = result.leaderboard[result.leaderboard["task"] == task]
            scores = pd.DataFrame({"model": board["model"], "test": board[metric]})
            _write_plot(scores, plots / f"{task}.csv")
        for entry in finished:
            if curve := read_json(plan.train(entry).folder / TRAINING)["curve"]:
                points = pd.DataFrame(curve).set_axis(["epoch", "loss", "validation"], axis=1)
                _write_plot(points, plots / "curves" / f"{entry.task}-{entry.model}.csv")
    print(result)
    if result.failed:
        raise typer.Exit(1)


def _experiment() -> Experiment:
    experiment = Experiment.check(read_params(PARAMS), str(PARAMS))
    dvc_file.check(dvc_file.models_of(experiment))
    return experiment


def _plan() -> Plan:
    experiment = _experiment()

    def place(step: Step) -> Path:
        is_staged = "/" not in step.subject or _has_stages(experiment, step.subject)
        return _folder(step) if is_staged else cached_folder(step)

    return Plan(experiment, Source(**read_json(STAMP)["source"]), place, snapshots(experiment))


def _has_stages(experiment: Experiment, entry: str) -> bool:
    """Only a model that params.yaml lists has stages. `entry` is written as in ranking/ease."""
    return any(entry == f"{t}/{name}" for t in TASKS for name in experiment.named_models(t) or ())


def _folder(step: Step) -> Path:
    return BUILD / step.name / step.part


def _pinned(name: str, digest: str) -> Source:
    if not PINNED_DATA.exists():
        NAMED[name].provide(PINNED_DATA)
    source = Source.of_named(name, PINNED_DATA)
    if source.digest != digest:
        raise InputError(
            f"{PINNED_DATA}/ is not the version that {PIN} pins. `dvc checkout --force {PIN}` "
            f"restores that version, and `dvc add {PINNED_DATA}` accepts this one."
        )
    subprocess.run([sys.executable, "-m", "dvc", "commit", "--quiet", str(PIN)], check=True)
    return source


def _run_if(planned: bool, steps: list[Step]) -> bool:
    """Run the steps if they are planned. If not, write a placeholder, as DVC needs an output."""
    if not planned:
        write_text(BUILD / steps[-1].name / "skipped.txt", "This does not apply to this data.\n")
        return False
    for step in steps:  # the first round's folder holds the others'
        if step.place is not cached_folder:
            step.run()
        else:  # a trial, which is kept in the cache so that a stopped search can resume
            step.run_unless_done()
    return True


def _write_plot(table: pd.DataFrame, path: Path) -> None:
    write_text(path, table.round(DECIMALS).to_csv(index=False, lineterminator="\n"))
