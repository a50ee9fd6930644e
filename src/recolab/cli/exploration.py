"""The commands `recolab simulate` and `recolab estimate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recolab.cli.options import (
    Dask,
    Epsilon,
    Explore,
    Pool,
    Storage,
    Temperature,
    given,
    model_names,
    model_settings,
)
from recolab.terminal import printable

Column = Annotated[str | None, Option(help="The column's name or number, if it is not detected.")]


def simulate(
    data: Annotated[
        str, Argument(help="demo, or ratings in which some users rated every item, as in jester.")
    ] = "demo",
    out: Annotated[Path | None, Option(help="The output folder, or runs/simulate-DATA.")] = None,
    policies: Annotated[
        str | None,
        Option(
            help="Comma-separated policies. The default is all of greedy, epsilon-greedy, softmax, "
            "thompson-bpmf, ucb, thompson, linucb and reinforce."
        ),
    ] = None,
    model: Annotated[str | None, Option(help="The model to retrain (default: bpmf).")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", help="A policy's or the model's setting, as in softmax.temperature=0.5."),
    ] = None,
    rounds: Annotated[int | None, Option(help="Rounds of retraining (default: 30).")] = None,
    users: Annotated[int | None, Option(help="Visitors in each round (default: 200).")] = None,
    k: Annotated[int | None, Option("--k", "-k", help="Items per slate (default: 3).")] = None,
    seeds: Annotated[int | None, Option(help="Seeds to run per policy (default: 4).")] = None,
    seed: Annotated[int | None, Option(help="The first seed (default: 0).")] = None,
    dask: Dask = None,
    storage: Storage = None,
) -> None:
    """Simulate the feedback loop with each policy: recommend, observe, retrain and repeat."""
    flags = dict(locals())  # each flag is a keyword of `api.simulate`, except for DATA
    from recolab import api

    flags |= {"policies": model_names(policies), "settings": model_settings(settings)}
    flags |= {"dataset": flags.pop("data"), "model": model and model.lower()}
    print(printable(f"\n{api.simulate(**given(flags))}"))


def estimate(
    log: Annotated[Path, Argument(help="A table of item, click and propensity.")],
    policy: Annotated[
        str, Option(help="A saved model or its URI, a table of item and probability, or uniform.")
    ],
    out: Annotated[Path | None, Option(help="The output folder, or runs/estimate-LOG.")] = None,
    explore: Explore = None,
    epsilon: Epsilon = None,
    temperature: Temperature = None,
    pool: Pool = None,
    logged_items: Annotated[
        bool, Option("--logged-items", help="Let the model choose only items that the log has.")
    ] = False,
    clicks: Annotated[
        Path | None, Option(help="A table of slate and item, for a log that has no clicks.")
    ] = None,
    item_col: Column = None,
    click_col: Column = None,
    propensity_col: Column = None,
    user_col: Column = None,
    position_col: Column = None,
    slate_col: Column = None,
    context_cols: Annotated[
        list[str] | None, Option(help="Click model features, as in device,hour; or none.")
    ] = None,
    part: Annotated[str | None, Option(help="Which files or sheets to read.")] = None,
    separator: Annotated[str | None, Option(help="One character, 'tab' or '::'.")] = None,
    encoding: Annotated[str | None, Option(help="A text encoding, such as cp1251.")] = None,
    seed: Annotated[int, Option(min=0, help="The seed of the click model's folds.")] = 0,
) -> None:
    """Estimate a policy's click rate from another policy's log (off-policy evaluation)."""
    flags = dict(locals())  # each flag is a keyword of `api.estimate`
    from recolab import api
    from recolab.ingest.reading import own_path
    from recolab.ingest.sources import source_stem

    out = out or Path("runs", f"estimate-{source_stem(own_path(log))}")
    result = api.estimate(**given(flags | {"out": out, "explore": explore and explore.lower()}))
    print(printable(f"{result}\n\nWrote {out / 'estimates.csv'}"))
