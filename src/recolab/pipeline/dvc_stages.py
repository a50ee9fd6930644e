"""The stages of `dvc.yaml`. Each runs one step of the plan, and DVC decides which to run."""

import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from recolab.data.named import NAMED
from recolab.errors import InputError
from recolab.files import new_folder, read_json, write_json, write_text
from recolab.models.registry import MODELS, baselines
from recolab.pipeline.code_hash import code_hash
from recolab.pipeline.config import PARAMS, Experiment, read_params
from recolab.pipeline.inspection import introduction
from recolab.pipeline.plan import Entry, Plan, side_files
from recolab.pipeline.result import Result
from recolab.pipeline.standing import more_seeds
from recolab.pipeline.step import Step
from recolab.pipeline.steps import download as download_step
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.validate import gate
from recolab.vocabulary import Task

PIN, PINNED_DATA = Path("data.dvc"), Path("data")
BUILD, COMMITTED, OUT = Path("build"), Path("reports"), Path("runs/dvc")
STAMP = BUILD / "source.json"
# Committed figures are rounded, so that a machine's last bits make no diff.
DECIMALS = 5


def download() -> None:
    """Write the stamp that later stages depend on: no stage may depend on data/ itself."""
    experiment = _experiment()
    pin = read_params(PIN) if PIN.exists() else {}
    if experiment.dataset == pin.get("meta", {}).get("dataset"):
        source = _pinned(experiment.dataset, pin["outs"][0]["md5"])
    else:
        source = download_step.download(experiment.dataset)
    sides = {role: file.digest for role, file in side_files(experiment).items() if file}
    write_json(STAMP, {"source": asdict(source), "side_files": sides, **_effort(experiment)})


def code() -> None:
    """A user's project has no source to depend on, so its stages depend on a hash of recolab's."""
    steps = (
        f"recolab.pipeline.steps.{name}"
        for name in ("validate", "split", "trial", "train", "evaluate", "pool")
    )
    models = (path.partition(":")[0] for path in MODELS.values())
    write_text(BUILD / "code.txt", code_hash(*steps, *models) + "\n")


def validate() -> str:
    plan = _plan()
    plan.validate.run()
    write_json(plan.validate.folder / "effort.json", _effort(plan.experiment))
    return "\n".join(introduction(plan, gate(plan.validate.folder)))


def split(task: Task) -> None:
    plan = _plan()
    _run_if(task in plan.tasks, plan.splits(task))


def train(task: Task, model: str) -> None:
    plan, entry = _plan(), Entry(task, model)
    planned = entry in plan.entries
    for fold in range(1, 1 + plan.experiment.n_folds * planned):
        for step in plan.trials(entry, fold):
            step.run_unless_done()
    _run_if(planned, [plan.train(entry, round) for round in plan.rounds(entry)])


def evaluate(task: Task, model: str) -> None:
    plan, entry = _plan(), Entry(task, model)
    steps, metrics = plan.evaluations(entry), {}
    if _run_if(entry in plan.entries, steps):
        metrics = {
            name: round(value, DECIMALS)
            for name, value in read_json(steps[-1].folder / "metrics.json").items()
            if not name.endswith(("_low", "_high")) and not name.startswith("validation_")
        }
    write_json(COMMITTED / "metrics" / f"{entry.task}-{entry.model}.json", metrics)


def report() -> Result:
    from recolab.pipeline.steps.report import report as report_step
    from recolab.pipeline.steps.track import track
    from recolab.tracking.store import Store

    plan, store = _plan(), Store()
    if any(e.task == "click" and not plan.evaluate(e).folder.exists() for e in plan.entries):
        raise InputError(
            "This dvc.yaml has no click stages. `recolab init --task click` writes them."
        )
    for steps in more_seeds(plan, plan.entries).values():
        for step in steps:
            step.run_unless_done()
    run_ids = {entry: track(plan, entry, store) for entry in plan.entries}
    result = report_step(plan, run_ids, {}, store, plan.experiment.out or OUT, by_dvc=True)
    with new_folder(COMMITTED / "plots") as plots:
        (plots / "curves").mkdir()  # dvc.yaml names it, even if no model has epochs
        for task, metric in result.metrics.items():
            board = result.leaderboard[result.leaderboard["task"] == task]
            scores = pd.DataFrame({"model": board["model"], "test": board[metric]})
            _write_plot(scores, plots / f"{task}.csv")
        for entry in plan.entries:
            if curve := read_json(plan.train(entry).folder / "training.json")["curve"]:
                points = pd.DataFrame(curve).set_axis(["epoch", "loss", "validation"], axis=1)
                _write_plot(points, plots / "curves" / f"{entry.task}-{entry.model}.csv")
    return result


def _experiment() -> Experiment:
    experiment = Experiment.check(read_params(PARAMS), str(PARAMS))
    if not isinstance(experiment.models, dict):
        raise InputError(f"{PARAMS}: for DVC, `models` has a list for each task.")
    for task, names in experiment.models.items():
        for baseline in baselines(task, experiment.allow_seen) if names else ():
            if baseline not in names:
                raise InputError(f"{PARAMS}: add {baseline}, a baseline, to models.{task}.")
    return experiment


def _effort(experiment: Experiment) -> dict[str, int]:
    """These keys reach the later stages through files, so a dvc.yaml need not list them."""
    return experiment.model_dump(include={"tune", "repeats", "folds"})


def _plan() -> Plan:
    return Plan(
        _experiment(),
        Source(**read_json(STAMP)["source"]),
        lambda step: BUILD / step.name / step.part,
    )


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
    """DVC wants an output from every stage, even one whose model cannot run on this data."""
    if planned:
        for step in steps:  # the first one's folder holds the others'
            step.run()
    else:
        write_text(steps[0].folder / "skipped.txt", "This step does not apply to this data.\n")
    return planned


def _write_plot(table: pd.DataFrame, path: Path) -> None:
    write_text(path, table.round(DECIMALS).to_csv(index=False, lineterminator="\n"))
