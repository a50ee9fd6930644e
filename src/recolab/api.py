"""The Python interface. Each function imports its heavy dependencies only when it is called."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.options import DataOptions
from recolab.errors import InputError
from recolab.recommender import Recommender
from recolab.tracking.folders import model_folder
from recolab.tracking.location import is_model_uri
from recolab.types import Task

if TYPE_CHECKING:
    from recolab.exploration.estimation.result import OffPolicyResult
    from recolab.exploration.estimation.tables import Given
    from recolab.exploration.explorer import Explorer
    from recolab.ingest.reading import DataSource
    from recolab.pipeline.result import Result
    from recolab.pipeline.simulation import Simulated


def load(model: str | Path) -> Recommender:
    """Open a saved folder, or an MLflow model such as `models:/NAME@champion`."""
    with model_folder(model) as folder:
        return Recommender.load(folder)


def compare(
    source: "DataSource" = "demo",
    models: Sequence[str | Callable[..., Any]] | None = None,
    task: Task | None = None,
    **options: Any,
) -> "Result":
    """Run the Prefect flow. `options` are the keys of `params.yaml`, and the data options.

    `models`, `incumbent` and `metric` may hold your own functions, and `incumbent` may be a
    DataFrame of lists. A model that fails does not raise: it is in the result's `failed`.
    """
    from recolab.custom.functions import reference_to
    from recolab.flows.local import compare_locally
    from recolab.pipeline.config import Experiment, merged
    from recolab.pipeline.inspection import refuse_bad_input
    from recolab.pipeline.workspace import as_file, exclusive, source_options

    data = {name: options.pop(name) for name in DataOptions.model_fields if name in options}

    def named(given: Any) -> Any:
        if isinstance(given, dict):
            return {key: named(value) for key, value in given.items()}
        if isinstance(given, list | tuple):
            return list(map(named, given))
        return reference_to(given, functions) if callable(given) else given

    # The lock is taken before any DataFrame is written, so that the cache does not drop it.
    with exclusive(), ExitStack() as functions:
        options |= {key: named(options[key]) for key in ("incumbent", "metric") if key in options}
        for table, keys in ((data, ("users", "items")), (options, ("test", "incumbent"))):
            table |= {key: as_file(table[key], key) for key in keys if table.get(key) is not None}
        values = {
            "models": named([models] if isinstance(models, str) or callable(models) else models),
            "task": task,
            **merged(options, {"data": data}),
        }
        experiment = Experiment.check(merged(source_options(source), values), "compare")
        refuse_bad_input(experiment)
        result: Result = compare_locally(experiment)
    return result


def policy(name: str, model: Recommender, seed: int = 0, **settings: Any) -> "Explorer":
    """Return a policy that chooses slates from a model's catalogue, with their propensities."""
    from recolab.exploration.explorer import Explorer

    return Explorer(name, model, seed, **settings)


def simulate(dataset: "DataSource" = "demo", **options: Any) -> "Simulated":
    """Run the Prefect flow of the feedback loop. `options` are the flags of `recolab simulate`."""
    from recolab.exploration.simulator.config import Simulation
    from recolab.flows.local import locally
    from recolab.flows.simulate import simulate as flow
    from recolab.pipeline.simulation import check
    from recolab.pipeline.workspace import as_file, exclusive

    ratings = dataset.interactions if isinstance(dataset, Dataset) else dataset
    with exclusive():
        options["dataset"] = as_file(ratings, "dataframe")
        check(simulation := Simulation.check(options, "simulate"))
        with locally():
            result: Simulated = flow(**dict(simulation))
    return result


def estimate(
    log: "Given",
    policy: "Recommender | Given",
    explore: str | None = None,
    *,
    clicks: "Given | None" = None,
    logged_items: bool = False,
    seed: int = 0,
    out: str | Path | None = None,
    **options: Any,
) -> "OffPolicyResult":
    """Estimate the click rate of `policy`: a model, a table of probabilities, or "uniform".

    `options` are the settings of the rule `explore`, and those that say how to read the log.
    """
    from recolab.exploration.estimation.log import read_log
    from recolab.exploration.estimation.result import LAYOUT, OffPolicyResult
    from recolab.exploration.estimation.tables import LogOptions
    from recolab.exploration.estimation.targets import Fixed, Modelled, Target
    from recolab.exploration.policies.registry import around, check_rule

    reading = {name: options.pop(name) for name in LogOptions.model_fields if name in options}
    how, rule = LogOptions.check(reading, "estimate"), explore or "greedy"
    if not explore and (setting := {"epsilon", "temperature", "draws"} & set(options)):
        raise InputError(f"--{min(setting)} needs --explore, and a model.")
    check_rule(rule, options)
    if out is not None:
        LAYOUT.check(out := Path(out).expanduser())
    target: Target
    if isinstance(resolved := _resolve_policy(policy), Recommender):
        chooser = around(resolved, rule, options)
        rows = read_log(log, clicks, how, resolved.scenario)
        target = Modelled(rows, resolved, chooser, logged_items)
        shown = chooser.settings.model_dump(exclude_none=True).items()
        notes = [f"Policy: {resolved.name}, with {rule}{''.join(f', {k}={v}' for k, v in shown)}."]
    elif explore or options or logged_items:
        raise InputError("--explore, --pool and --logged-items are for a model, not for a table.")
    else:
        rows, notes = read_log(log, clicks, how), []
        target = Fixed.uniform(rows) if resolved is None else Fixed.read(rows, resolved)
    result = OffPolicyResult.of(target, seed, notes)
    if out is not None:
        result.save(out)
    return result


def _resolve_policy(policy: "Recommender | Given") -> "Recommender | Given | None":
    """Return the model or the table that `policy` names, or None for the uniform policy."""
    if isinstance(policy, Recommender | pd.DataFrame):
        return policy
    if isinstance(policy, str) and policy.lower() == "uniform":
        return None
    if isinstance(policy, str | Path):
        if is_model_uri(policy) or (path := Path(policy).expanduser()).is_dir():
            return load(policy)
        if path.is_file():
            return path
    raise InputError(
        f"There is no policy {policy}. Give a saved model, a table of item and probability, or "
        "uniform. A rule goes with a model, as in --policy MODEL --explore softmax."
    )
