"""`recolab serve`, `monitor` and `export`."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recolab.cli.options import (
    Epsilon,
    Exclude,
    Explore,
    Filter,
    MaxPer,
    Model,
    Pool,
    Temperature,
    given,
    id_list,
)
from recolab.data.rules import Rules
from recolab.errors import InputError
from recolab.terminal import printable

DEFAULT_SHARE = 0.5  # which needs the fewest days


def serve(
    models: Annotated[
        list[str],
        Argument(
            metavar="MODEL...",
            help="A saved model's folder or models:/NAME@champion, one for each scenario.",
        ),
    ],
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    host: Annotated[
        str, Option(help="Beyond this machine, it needs --api-key or --behind-proxy.")
    ] = "127.0.0.1",
    api_key: Annotated[
        str | None, Option(envvar="RECOLAB_API_KEY", help="The key that clients must send.")
    ] = None,
    behind_proxy: Annotated[
        bool, Option("--behind-proxy", help="A proxy checks who may call, so no key is needed.")
    ] = False,
    items: Annotated[
        Path | None, Option(help="The items' table, which is read again when it changes.")
    ] = None,
    filter: Filter = None,
    max_per: MaxPer = None,
    exclude: Exclude = None,
    challenger: Annotated[
        str | None, Option(help="A model or a table of lists, for an A/B test against MODEL.")
    ] = None,
    share: Annotated[
        float | None, Option(help="The share of users who get the challenger (default: 0.5).")
    ] = None,
    experiment: Annotated[
        str | None, Option(help="The test's name. Another name splits the users anew.")
    ] = None,
    refresh: Annotated[
        float, Option(min=0.1, help="Seconds between checks of aliases and files.")
    ] = 5,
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
        Option(help="The slate log. With --challenger or --explore, slates.jsonl by default."),
    ] = None,
    log_megabytes: Annotated[
        float, Option(min=0.001, help="The size at which the log moves on to a new file.")
    ] = 100,
) -> None:
    """Answer over HTTP until Ctrl-C, following aliases and the catalogue as they change."""
    _check_access(host, api_key, behind_proxy)
    settings = given({"epsilon": epsilon, "temperature": temperature, "pool": pool})
    if settings and not explore:
        raise InputError(f"--{next(iter(settings))} needs --explore.")
    if (of_test := given({"share": share, "experiment": experiment})) and not challenger:
        raise InputError(f"--{next(iter(of_test))} needs --challenger.")
    if share is not None and not 0 < share < 1:
        raise InputError(f"--share is {share:g}, and must be between 0 and 1, as in 0.1.")
    from recolab.exploration.policies.registry import check_rule
    from recolab.exploration.slate_log import DEFAULT_NAME, SlateLog
    from recolab.serving.messages import QUEUE_LENGTH
    from recolab.serving.server import run_server
    from recolab.serving.service import Service, Trial

    policy = (explore or "greedy").lower()
    settings = check_rule(policy, settings).model_dump(exclude_none=True)
    rules = Rules.of(filter, max_per, id_list(exclude))
    if log is None and (explore or challenger):
        log = Path(DEFAULT_NAME)
    service = Service(
        models,
        items and items.expanduser(),
        rules,
        Trial.of(models, challenger, share or DEFAULT_SHARE, experiment) if challenger else None,
        policy,
        settings,
        SlateLog(log.expanduser(), round(log_megabytes * 10**6)) if log else None,
        api_key,
        refresh,
        QUEUE_LENGTH if queue is None else queue,
    )
    run_server(service, host, port, workers)


def _check_access(host: str, key: str | None, behind_proxy: bool) -> None:
    if key is not None and not re.fullmatch(r"[!-~]+", key):
        raise InputError("The API key must be ASCII letters, digits or marks, with no spaces.")
    try:
        is_loopback = ip_address(host).is_loopback
    except ValueError:
        is_loopback = host.lower() == "localhost"
    if not (is_loopback or key or behind_proxy):
        raise InputError(
            f"--host {host} would show users' lists to anyone who can reach this machine. Set "
            "RECOLAB_API_KEY or pass --api-key. If a proxy checks who may call, pass "
            "--behind-proxy."
        )


def monitor(
    log: Annotated[Path, Argument(help="The slate log of `recolab serve`.")] = Path("slates.jsonl"),
    out: Annotated[Path | None, Option(help="The output folder, or runs/monitor-LOG.")] = None,
    experiment: Annotated[str | None, Option(help="The test's name (default: the last).")] = None,
    track: Annotated[bool, Option("--track", help="Log the result to MLflow too.")] = False,
) -> None:
    """Say which arm of a live A/B test is ahead, or how many more days are needed."""
    from recolab.production import monitoring

    result = monitoring.monitor(log, out, experiment)
    if track:
        monitoring.track(result)
    print(printable(str(result)))


def export(
    model: Model,
    out: Annotated[Path, Option(help="The folder to write.")],
) -> None:
    """Write a small folder, with a Dockerfile, that serves a classic model or the ranker."""
    from recolab.production.export import export

    print(printable(export(model, out.expanduser())))
