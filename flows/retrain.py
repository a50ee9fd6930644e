"""The flow `retrain`: if a champion's data has changed, let challengers at it."""

from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from recolab.errors import InputError, RecolabError
from recolab.pipeline.plan import Plan
from recolab.pipeline.workspace import exclusive
from recolab.production.challenge import FIXED_OPTIONS, Challenge
from recolab.production.contender import Contender
from recolab.production.reign import Reign, reigns
from recolab.production.ruling import Ruling
from recolab.validation.drift import Limits

from . import tasks
from .parameters import redacting_flow
from .runners import Runner, runner
from .tasks import announce, explain_errors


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
    """Retrain one champion, or every one whose data is in this folder."""
    explain_errors()
    errors, given = [], limits or Limits()
    with exclusive():
        for found in reigns(name, data, announce):
            reign = found.saving(given) if save_limits else found
            try:
                plan = reign.plan(tasks.download(reign.config["dataset"]), models, settings or {})
                if reason := reign.settled(plan, reign.limits(given)):
                    announce(f"{reign}: nothing to do. {reason}")
                    continue
                with runner(dask, storage) as steps:
                    _challenge(reign, plan, reign.limits(given), steps)
            except RecolabError as error:  # one champion's bad data must not keep the others stale
                errors.append(type(error)(f"{reign} stays the champion. {error}"))
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))


def _challenge(reign: Reign, plan: Plan, limits: Limits, steps: Runner) -> None:
    challenge = reign.challenge(plan)
    try:
        _validate(challenge, limits)
    except InputError as error:
        if not reign.recipe.migrated:
            raise
        raise InputError(
            f"{error}\nAn earlier recolab read this champion's data, and this one may read the "
            "same file otherwise: it finds more columns, and sets aside ids such as NULL. If the "
            "file is right, compare anew with `recolab run`, and then run "
            f"`recolab promote --name {reign.version.name}`."
        ) from None
    announce(f"{reign} has not seen {challenge.counts['new_rows']:,} of the rows.")
    if challenge.can_be_judged:
        rivals = _trained_rivals(challenge, steps)
        challenge.check_decline(limits)
        ruling, winner = challenge.judge(rivals)
    else:
        reason = "The new rows are too few to judge by, so the champion's settings are refitted."
        ruling, winner = Ruling("refit", reason), challenge.untested_refit()
    announce(ruling.reason)
    if ruling.winner == "champion":
        announce(reign.go_on(plan, ruling))
    else:
        steps.finish(winner.refit(plan))
        announce(reign.hand_over(plan, winner, ruling))


def _validate(challenge: Challenge, limits: Limits) -> None:
    try:
        tasks.run_cached(challenge.plan.validate)
        tasks.gate(challenge.plan)
    except InputError as error:  # whose cure may be a flag of `recolab run`
        raise InputError(f"{error}\n{FIXED_OPTIONS}") from None
    challenge.check_columns()
    tasks.run_cached(challenge.split)
    task(name="validate against the last version", cache_policy=NO_CACHE)(
        lambda: challenge.check_changes(limits)
    )()


def _trained_rivals(challenge: Challenge, steps: Runner) -> list[Contender]:
    contenders, trained = [challenge.holder, *challenge.rivals], []
    steps.start(map(challenge.training, contenders))
    for contender in contenders:
        label = challenge.label(contender)
        try:
            steps.finish(challenge.training(contender))
        except Exception as error:  # a rival's failure must not keep the champion stale
            if contender is challenge.holder or isinstance(error, OSError):
                raise
            announce(f"{label} failed: {tasks.described(error)}")
        else:
            score = challenge.validation_score(contender)
            announce(f"{label:<16} validation {challenge.metric} {score:.4f}")
            trained.append(contender)
    return trained[1:]
