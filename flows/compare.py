"""The flow `compare`: download, validate, split, train and evaluate each model, report."""

from typing import Any

from recolab.errors import RecolabError
from recolab.files import read_json
from recolab.pipeline import run_folder
from recolab.pipeline.config import Experiment
from recolab.pipeline.plan import Entry, Plan
from recolab.pipeline.result import ModelsFailedError, Result
from recolab.pipeline.standing import more_seeds
from recolab.pipeline.steps.train import load_trials
from recolab.pipeline.workspace import cached_folder, exclusive
from recolab.tracking.store import Store

from . import tasks
from .parameters import redacting_flow, takes_keys_of
from .runners import Runner, runner
from .tasks import announce, explain_errors


@redacting_flow
@takes_keys_of(Experiment)
def compare(**parameters: Any) -> Result:
    """Compare recommenders on one dataset. The default, `demo`, is simulated."""
    explain_errors()
    experiment = Experiment.check(parameters, "compare")
    with exclusive():
        return _compare(experiment)


def _compare(experiment: Experiment) -> Result:
    run_folder.check_writable(experiment.out_folder, experiment.tune > 0)
    plan = Plan(experiment, tasks.download(experiment.dataset), cached_folder)
    tasks.run_cached(plan.validate)
    tasks.gate(plan)
    for task in plan.tasks:
        for step in plan.splits(task):
            tasks.run_cached(step)

    store = Store()
    run_ids, failed = {}, {}
    with runner(experiment.dask, experiment.storage) as steps:
        steps.start(step for entry in plan.entries for step in plan.steps(entry))
        for entry in plan.entries:
            try:
                _train_and_evaluate(plan, entry, steps)
            except OSError:  # a full disk or a lost cluster would fail the others too
                raise
            except Exception as error:  # whatever stops one model must not lose the others
                failed[str(entry)] = tasks.described(error)
                announce(f"{entry} failed: {failed[str(entry)]}")
            else:
                run_ids[entry] = tasks.track(plan, entry, store)
        _settle_close_calls(plan, list(run_ids), steps)
    if not run_ids:
        raise RecolabError("Every model failed, so there is nothing to report.")

    result = tasks.report(plan, run_ids, failed, store)
    tasks.announce_result(result)
    if failed:
        raise ModelsFailedError(result)
    return result


def _train_and_evaluate(plan: Plan, entry: Entry, steps: Runner) -> None:
    metric = plan.metric(entry.task)
    for round in plan.rounds(entry):
        if round.repeat == 1:
            _tune(plan, entry, round.fold, steps)
        reused = steps.finish(trained := plan.train(entry, round))
        training = read_json(trained.folder / "training.json")
        cost = "cached" if reused else f"{training['fit_seconds']:.1f} s"
        score = f"validation {metric} {training['validation'][metric]:.4f}"
        announce(f"{f'{entry} {round.name}'.strip():<16} {score}  ({cost})")
    for step in plan.evaluations(entry):
        steps.finish(step)


def _settle_close_calls(plan: Plan, finished: list[Entry], steps: Runner) -> None:
    needed = more_seeds(plan, finished)
    steps.start(step for own in needed.values() for step in own)
    for entry, own in needed.items():
        announce(f"{entry!s:<16} is in a close call, so more seeds are tried")
        for step in own:
            steps.finish(step)


def _tune(plan: Plan, entry: Entry, fold: int, steps: Runner) -> None:
    metric = plan.metric(entry.task)
    for step in plan.trials(entry, fold):
        reused = steps.finish(step)
        (trial,) = load_trials([step.folder])
        score = trial.reason or f"{metric} {trial.selection.validation[metric]:.4f}"
        cost = "cached" if reused else f"{trial.seconds:.1f} s"
        announce(f"{entry!s:<16} trial {step.part} {trial.state}: {score}  ({cost})")
