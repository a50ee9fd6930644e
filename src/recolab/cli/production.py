"""`recolab promote`, `serve`, `score` and `retrain`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recolab.cli.options import (
    Dask,
    Epsilon,
    Explore,
    Length,
    Model,
    Pool,
    Settings,
    Storage,
    Temperature,
    assignments,
    given,
    model_names,
    model_settings,
)
from recolab.errors import InputError
from recolab.terminal import printable
from recolab.types import Task


def promote(
    run: Annotated[Path | None, Argument(help="Defaults to the only run in runs/.")] = None,
    task: Annotated[Task | None, Option(help="Defaults to ranking, if the run has it.")] = None,
    model: Annotated[str | None, Option(help="Promote this model, whatever the verdict.")] = None,
    name: Annotated[
        str | None,
        Option(help="Defaults to DATA-TASK. Giving it allows replacing a champion of other data."),
    ] = None,
    rollback: Annotated[bool, Option("--rollback", help="Restore the previous champion.")] = False,
    to: Annotated[int | None, Option(min=1, help="The version that --rollback restores.")] = None,
) -> None:
    """Refit a run's chosen model on all the data, and make it models:/NAME@champion."""
    if rollback and (run or task or model):
        raise InputError("--rollback takes only --name and --to.")
    if to and not rollback:
        raise InputError("--to needs --rollback.")
    from recolab.production import promotion

    said = promotion.roll_back(name, to) if rollback else promotion.promote(run, task, model, name)
    print(printable(said))


def serve(
    model: Model,
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    host: Annotated[
        str, Option(help="The server has no login, so expose it with care.")
    ] = "127.0.0.1",
    refresh: Annotated[float, Option(min=0.1, help="Seconds between checks of the alias.")] = 5,
    workers: Annotated[
        int, Option(min=1, max=256, help="Processes that answer. They share the model's memory.")
    ] = 1,
    queue: Annotated[
        int | None,
        Option(min=0, help="Requests that may wait for a worker; more get 503 (default: 256)."),
    ] = None,
    explore: Explore = None,
    epsilon: Epsilon = None,
    temperature: Temperature = None,
    pool: Pool = None,
    log: Annotated[
        Path | None,
        Option(help="The file for slates. With --explore, it is slates.jsonl by default."),
    ] = None,
) -> None:
    """Answer over HTTP until Ctrl-C, following an alias as it moves."""
    from recolab.exploration.policies.registry import check_rule
    from recolab.serving.messages import QUEUE_LENGTH
    from recolab.serving.server import Service, run_server
    from recolab.serving.slates import Exploring

    settings = given({"epsilon": epsilon, "temperature": temperature, "pool": pool})
    if settings and not explore:
        raise InputError(f"--{next(iter(settings))} needs --explore.")
    exploring = None
    if explore or log:
        rule = (explore or "greedy").lower()
        settings = check_rule(rule, settings).model_dump(exclude_none=True)
        exploring = Exploring(rule, settings, (log or Path("slates.jsonl")).expanduser())
    service = Service(model, exploring, refresh, QUEUE_LENGTH if queue is None else queue)
    run_server(service, host, port, workers)


def score(
    model: Model,
    out: Annotated[Path, Option(help="A .parquet or .csv file.")],
    k: Length = 10,
    dask: Dask = None,
    storage: Storage = None,
) -> None:
    """Write every user's best items to a file."""
    from recolab.production import batch

    batch.check(out := out.expanduser(), k)
    if dask or storage:
        from recolab.flows.local import locally
        from recolab.flows.score import score as flow

        with locally():
            flow(model, out, k, dask, storage)
    else:
        from recolab.api import load

        recommender = load(model)
        said = batch.write_lists(out, recommender, batch.every_list(recommender, k))
        print(printable(said), file=sys.stderr)


def retrain(
    name: Annotated[
        str | None, Argument(help="By default, every champion whose data is here.")
    ] = None,
    data: Annotated[str | None, Option(help="The data's new path, which is remembered.")] = None,
    models: Annotated[str | None, Option(help="Challengers; by default, the run's models.")] = None,
    settings: Settings = None,
    limit: Annotated[
        list[str] | None, Option(help="A limit on data drift, as in max_new_users=0.8.")
    ] = None,
    save_limits: Annotated[
        bool, Option("--save-limits", help="Keep each --limit for later retrainings.")
    ] = False,
    dask: Dask = None,
    storage: Storage = None,
) -> None:
    """If a champion's data has changed: validate it, train challengers, and promote the winner."""
    from recolab.tracking.registry import NO_CHAMPION, Registry
    from recolab.validation.drift import Limits

    limits = Limits.check(assignments(limit, "--limit"), "--limit")
    if save_limits and not limit:
        raise InputError("--save-limits needs --limit, as in --limit max_lost=0.1.")
    changed = model_settings(settings)
    if name:
        Registry().champion(name)
    elif not Registry().champions():
        raise InputError(NO_CHAMPION)
    from recolab.flows.local import locally
    from recolab.flows.retrain import retrain as flow

    with locally():
        flow(name, data, model_names(models), changed, limits, dask, storage, save_limits)
