"""`recolab simulate` and `estimate`."""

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

Column = Annotated[str | None, Option(help="Its name or number, if its header does not say.")]


def simulate(
    data: Annotated[
        str, Argument(help="demo, or ratings in which some users rated every item, as in jester.")
    ] = "demo",
    out: Annotated[Path | None, Option(help="Its folder; runs/simulate-DATA.")] = None,
    policies: Annotated[
        str | None,
        Option(
            help="With commas between them; all of greedy, epsilon-greedy, softmax, thompson-bpmf, "
            "ucb, thompson, linucb and reinforce."
        ),
    ] = None,
    model: Annotated[str | None, Option(help="The recommender that is retrained; bpmf.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", help="A policy's or the model's setting, as in softmax.temperature=0.5."),
    ] = None,
    rounds: Annotated[int | None, Option(help="Of visits and retraining; 30.")] = None,
    users: Annotated[int | None, Option(help="Who each visit once a round; 200.")] = None,
    k: Annotated[int | None, Option("--k", "-k", help="The length of a slate; 3.")] = None,
    seeds: Annotated[int | None, Option(help="How many worlds each policy meets; 4.")] = None,
    seed: Annotated[int | None, Option(help="The first of them; 0.")] = None,
    dask: Dask = None,
    storage: Storage = None,
) -> None:
    """Recommend, observe, retrain and repeat, with each policy; by default in a simulated store."""
    from recolab import api

    options = {
        "out": out,
        "policies": model_names(policies),
        "model": model and model.lower(),
        "settings": model_settings(settings),
        "rounds": rounds,
        "users": users,
        "k": k,
        "seeds": seeds,
        "seed": seed,
        "dask": dask,
        "storage": storage,
    }
    print(printable(f"\n{api.simulate(data, **given(options))}"))


def estimate(
    log: Annotated[Path, Argument(help="A table of item, click and propensity.")],
    policy: Annotated[
        str, Option(help="A saved model or its URI, a table of item and probability, or uniform.")
    ],
    out: Annotated[Path | None, Option(help="Its folder; runs/estimate-LOG.")] = None,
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
        list[str] | None, Option(help="For the click model, as in device,hour; or none.")
    ] = None,
    part: Annotated[str | None, Option(help="Which files or sheets to read.")] = None,
    separator: Annotated[str | None, Option(help="One character, 'tab' or '::'.")] = None,
    encoding: Annotated[str | None, Option(help="Such as cp1251 or shift-jis.")] = None,
    seed: Annotated[int, Option(min=0, help="For the folds.")] = 0,
) -> None:
    """Estimate a policy's click rate from the log of another, before it goes live."""
    from recolab import api
    from recolab.ingest.reading import own_path
    from recolab.ingest.sources import source_stem

    options = {
        "epsilon": epsilon,
        "temperature": temperature,
        "pool": pool,
        "item_col": item_col,
        "click_col": click_col,
        "propensity_col": propensity_col,
        "user_col": user_col,
        "position_col": position_col,
        "slate_col": slate_col,
        "context_cols": context_cols,
        "part": part,
        "separator": separator,
        "encoding": encoding,
    }
    out = out or Path("runs", f"estimate-{source_stem(own_path(log))}")
    appraisal = api.estimate(
        log,
        policy,
        explore and explore.lower(),
        clicks=clicks,
        logged_items=logged_items,
        seed=seed,
        out=out,
        **given(options),
    )
    print(printable(f"{appraisal}\n\nWrote {out / 'estimates.csv'}"))
