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
    run: Annotated[Path | None, Argument(help="A run's folder; the only one in runs/.")] = None,
    task: Annotated[Task | None, Option(help="Ranking, if the run has it.")] = None,
    model: Annotated[str | None, Option(help="This model, whatever the run's verdict.")] = None,
    name: Annotated[
        str | None,
        Option(
            help="In the registry; DATA-TASK. If given, it may replace a champion of other data."
        ),
    ] = None,
    rollback: Annotated[bool, Option("--rollback", help="Restore the champion before.")] = False,
    to: Annotated[int | None, Option(min=1, help="With --rollback: this version.")] = None,
) -> None:
    """Refit a run's chosen model on all the data, and make it models:/NAME@champion."""
    if rollback and (run or task or model):
        raise InputError("--rollback takes only --name and --to.")
    if to and not rollback:
        raise InputError("--to needs --rollback.")
    from recolab.production import promotion

    if rollback:
        print(printable(promotion.roll_back(name, to)))
    else:
        print(printable(promotion.promote(run, task, model, name)))


def serve(
    model: Model,
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    host: Annotated[
        str, Option(help="It has no login, so think before you widen it.")
    ] = "127.0.0.1",
    refresh: Annotated[float, Option(min=0.1, help="Seconds between looks at an alias.")] = 5,
    explore: Explore = None,
    epsilon: Epsilon = None,
    temperature: Temperature = None,
    pool: Pool = None,
    log: Annotated[
        Path | None, Option(help="Where slates are written; with --explore, slates.jsonl.")
    ] = None,
) -> None:
    """Answer over HTTP until Ctrl-C, following an alias as it moves."""
    from recolab.exploration.policies.registry import check_rule
    from recolab.serving.server import run_server
    from recolab.serving.slates import Exploring

    settings, exploring = (
        given({"epsilon": epsilon, "temperature": temperature, "pool": pool}),
        None,
    )
    if settings and not explore:
        raise InputError(f"--{next(iter(settings))} needs --explore.")
    if explore or log:
        rule = (explore or "greedy").lower()
        settings = check_rule(rule, settings).model_dump(exclude_none=True)
        exploring = Exploring(rule, settings, (log or Path("slates.jsonl")).expanduser())
    run_server(model, host, port, refresh, exploring)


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
    data: Annotated[str | None, Option(help="Where its data is from now on.")] = None,
    models: Annotated[str | None, Option(help="The challengers; those of its comparison.")] = None,
    settings: Settings = None,
    limit: Annotated[
        list[str] | None, Option(help="On the data's change, as in max_new_users=0.8.")
    ] = None,
    save_limits: Annotated[
        bool, Option("--save-limits", help="Keep each --limit for later retrainings.")
    ] = False,
    dask: Dask = None,
    storage: Storage = None,
) -> None:
    """If a champion's data has changed: validate it, train challengers, and promote the winner."""
    from recolab.tracking.registry import Registry
    from recolab.validation.drift import Limits

    limits = Limits.check(assignments(limit, "--limit"), "--limit")
    if save_limits and not limit:
        raise InputError("--save-limits needs --limit, as in --limit max_lost=0.1.")
    changed = model_settings(settings)
    if name:
        Registry().champion(name)
    elif not Registry().champions():
        raise InputError("There is no champion. `recolab promote` makes one.")
    from recolab.flows.local import locally
    from recolab.flows.retrain import retrain as flow

    with locally():
        flow(name, data, model_names(models), changed, limits, dask, storage, save_limits)
