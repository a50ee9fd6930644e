"""`recolab promote`, `score` and `retrain`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recolab.cli.options import (
    Catalogue,
    Dask,
    Exclude,
    Explain,
    Filter,
    Keep,
    Length,
    MaxPer,
    Model,
    Settings,
    Storage,
    assignments,
    id_list,
    model_names,
    model_settings,
)
from recolab.data.rules import Rules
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


def score(
    model: Model,
    out: Annotated[Path, Option(help="A .parquet or .csv file.")],
    k: Length = 10,
    items: Catalogue = None,
    filter: Filter = None,
    max_per: MaxPer = None,
    exclude: Exclude = None,
    explain: Explain = False,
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
            flow(model, out, k, dask, storage, items, filter, max_per, id_list(exclude), explain)
    else:
        from recolab.api import load

        rules = Rules.of(filter, max_per, id_list(exclude))
        recommender = batch.prepared(load(model), items, rules)
        said = batch.write_lists(
            out, recommender, batch.every_list(recommender, k, explain), explain
        )
        print(printable(said), file=sys.stderr)


def retrain(
    name: Annotated[
        str | None, Argument(help="By default, every champion whose data is here.")
    ] = None,
    data: Annotated[
        str | None, Option(help="The data's new path or URL, which is remembered.")
    ] = None,
    models: Annotated[str | None, Option(help="Challengers; by default, the run's models.")] = None,
    settings: Settings = None,
    limit: Annotated[
        list[str] | None, Option(help="A limit on data drift, as in max_new_users=0.8.")
    ] = None,
    save_limits: Annotated[
        bool, Option("--save-limits", help="Keep each --limit for later retrainings.")
    ] = False,
    keep: Keep = None,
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
        flow(name, data, model_names(models), changed, limits, dask, storage, save_limits, keep)
