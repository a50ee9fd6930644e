"""The flow `retrain`: download, validate, split, train each challenger, decide, refit, promote."""

from typing import Any

from prefect.utilities.annotations import quote
from pydantic import PositiveInt

from recolab.data.parsing.columns import some_of
from recolab.errors import InputError, RecolabError
from recolab.pipeline.budget import training_effort
from recolab.pipeline.plan import Plan
from recolab.pipeline.workspace import exclusive
from recolab.production.challenge import FIXED_OPTIONS, Challenge
from recolab.production.champion import Champion, champions_to_retrain
from recolab.production.registration import Candidate, Decision
from recolab.validation.drift import Limits

from .graph import Graph, open_graph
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
    keep: PositiveInt | None = None,
) -> None:
    """Retrain one champion, or every one whose data is in this folder.

    Args:
        name: The champion's name in MLflow's registry. By default, every one.
        data: The data's new path, which is remembered for later retrainings.
        models: The challengers. By default, those of its comparison.
        settings: Hyperparameters by model, as in {"mf": {"n_factors": 64}}.
        limits: How much the data may have changed since its last version.
        dask: To train on Dask: local, or a scheduler's address.
        storage: A URL through which Dask's workers exchange files.
        save_limits: Whether to keep these limits for later retrainings.
        keep: How many of each champion's newest versions to keep. By default, all.
    """
    explain_errors()
    errors, given = [], limits or Limits()
    with exclusive():
        for found in champions_to_retrain(name, data, announce):
            champion = found.save_limits(given) if save_limits else found
            try:
                config = champion.config
                source = download(config["dataset"], config.get("data", {}).get("query"))
                plan = champion.plan(source, models, settings or {})
                if reason := champion.skip_reason(plan, champion.limits(given)):
                    announce(f"{champion}: nothing to do. {reason}")
                else:
                    with open_graph() as graph, graph.on_dask(dask, storage):
                        _challenge(graph, champion, plan, champion.limits(given))
            except RecolabError as error:  # one champion's bad data must not keep the others stale
                errors.append(type(error)(f"{champion} stays the champion. {error}"))
            if keep and (removed := champion.registry.prune(champion.version.name, keep)):
                announce(
                    f"Removed versions of {champion.version.name}: {some_of(map(str, removed))}."
                )
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))


def _challenge(graph: Graph, champion: Champion, plan: Plan, limits: Limits) -> None:
    challenge, failed = champion.challenge(plan), dict[str, str]()
    with champion.explaining_migration():
        try:
            graph.validate(plan)
        except InputError as error:  # it may suggest a flag that `retrain` does not have
            raise InputError(f"{error}\n{FIXED_OPTIONS}") from None
        challenge.check_columns()
        checked = [check_changes(quote(challenge), limits, graph.run([challenge.split]))]
    survivors, trained = [], checked
    if challenge.can_be_tested:
        candidates = [challenge.current, *challenge.challengers]
        efforts = {challenge.training(c).key: training_effort(plan, c.entry) for c in candidates}
        graph.start(map(challenge.training, candidates), checked, efforts)
        trained = graph.run([challenge.training(challenge.current)], checked)
        for challenger in challenge.challengers:
            with surviving(challenge.label(challenger), failed):
                trained += graph.run([challenge.training(challenger)], checked)
                survivors.append(challenger)
    decision, winner = outcome = decide(quote(challenge), survivors, limits, trained)
    refits = [] if decision.winner == "champion" else [winner.refit(plan)]
    refitted = graph.run(refits, after=[outcome])
    register(quote(champion), quote(plan), outcome, refitted)


@unrecorded_task(task_run_name="validate against the last version")
def check_changes(challenge: Challenge, limits: Limits, split: list[str]) -> dict[str, int]:
    challenge.check_changes(limits)
    announce(f"The champion has not seen {challenge.counts['new_rows']:,} of the rows.")
    return challenge.counts


@unrecorded_task(task_run_name="judge")
def decide(
    challenge: Challenge, challengers: list[Candidate], limits: Limits, trained: list[Any]
) -> tuple[Decision, Candidate]:
    decision, winner = challenge.decide(challengers, limits)
    announce(decision.reason)
    return decision, winner


@unrecorded_task(task_run_name="register")
def register(
    champion: Champion, plan: Plan, outcome: tuple[Decision, Candidate], refitted: list[str]
) -> None:
    announce(champion.conclude(plan, *outcome))
