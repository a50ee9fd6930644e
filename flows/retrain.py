"""The flow `retrain`: download, validate, split, train each challenger, judge, refit, promote."""

from typing import Any

from prefect.utilities.annotations import quote

from recolab.errors import RecolabError
from recolab.pipeline.plan import Plan
from recolab.pipeline.workspace import exclusive
from recolab.production.challenge import Challenge, explaining_options
from recolab.production.contender import Contender
from recolab.production.reign import Reign, reigns
from recolab.production.ruling import Ruling
from recolab.validation.drift import Limits

from .graph import Graph
from .parameters import redacting_flow
from .progress import announce, explain_errors, surviving
from .tasks import download, unrecorded_task


@redacting_flow
def retrain(
    name: str | None = None,
    data: str | None = None,
    models: list[str] | None = None,
    settings: dict[str, dict[str, Any]] | None = None,
    limits: Limits | None = None,
    dask: str | None = None,
    storage: str | None = None,
    save_limits: bool = False,
) -> None:
    """Retrain one champion, or every one whose data is in this folder.

    Args:
        name: The champion's name in MLflow's registry. By default, every one.
        data: Where its data is from now on.
        models: The challengers. By default, those of its comparison.
        settings: Hyperparameters by model, as in {"mf": {"n_factors": 64}}.
        limits: How much the data may have changed since its last version.
        dask: To train on Dask: local, or a scheduler's address.
        storage: A URL through which Dask's workers trade files.
        save_limits: Whether to keep these limits for later retrainings.
    """
    explain_errors()
    errors, given = [], limits or Limits()
    with exclusive():
        for found in reigns(name, data, announce):
            reign = found.saving(given) if save_limits else found
            try:
                plan = reign.plan(download(reign.config["dataset"]), models, settings or {})
                if reason := reign.settled(plan, reign.limits(given)):
                    announce(f"{reign}: nothing to do. {reason}")
                else:
                    _challenge(reign, plan, reign.limits(given), dask, storage)
            except RecolabError as error:  # one champion's bad data must not keep the others stale
                errors.append(type(error)(f"{reign} stays the champion. {error}"))
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))


def _challenge(
    reign: Reign, plan: Plan, limits: Limits, dask: str | None, storage: str | None
) -> None:
    graph, challenge, failed = Graph(), reign.challenge(plan), dict[str, str]()
    with reign.explaining_migration():
        with explaining_options():
            graph.validate(plan)
        challenge.check_columns()
        checked = [check_changes(quote(challenge), limits, graph.run([challenge.split]))]
    with graph.on_dask(dask, storage):
        rivals, trained = [], checked
        if challenge.can_be_judged:
            graph.start(map(challenge.training, [challenge.holder, *challenge.rivals]), checked)
            trained = graph.run([challenge.training(challenge.holder)], checked)
            for rival in challenge.rivals:
                with surviving(challenge.label(rival), failed):
                    trained += graph.run([challenge.training(rival)], checked)
                    rivals.append(rival)
        ruling, winner = decision = judge(quote(challenge), rivals, limits, trained)
        refits = [] if ruling.winner == "champion" else [winner.refit(plan)]
        refitted = graph.run(refits, after=[decision])
    register(quote(reign), quote(plan), decision, refitted)


@unrecorded_task(task_run_name="validate against the last version")
def check_changes(challenge: Challenge, limits: Limits, split: list[str]) -> dict[str, int]:
    challenge.check_changes(limits)
    announce(f"The champion has not seen {challenge.counts['new_rows']:,} of the rows.")
    return challenge.counts


@unrecorded_task(task_run_name="judge")
def judge(
    challenge: Challenge, rivals: list[Contender], limits: Limits, trained: list[Any]
) -> tuple[Ruling, Contender]:
    if challenge.can_be_judged:
        challenge.check_decline(limits)
        ruling, winner = challenge.judge(rivals)
    else:
        reason = "The new rows are too few to judge by, so the champion's settings are refitted."
        ruling, winner = Ruling("refit", reason), challenge.untested_refit()
    announce(ruling.reason)
    return ruling, winner


@unrecorded_task(task_run_name="register")
def register(
    reign: Reign, plan: Plan, decision: tuple[Ruling, Contender], refitted: list[str]
) -> None:
    ruling, winner = decision
    announce(reign.hand_over(plan, winner, ruling) if refitted else reign.go_on(plan, ruling))
