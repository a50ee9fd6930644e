"""What a run was made from, and the command that makes it again."""

import shlex
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import pyarrow.parquet as pq

from recolab.data.options import WHERE_FROM
from recolab.pipeline.config import PARAMS, Experiment
from recolab.pipeline.hashing import LIBRARIES, digest
from recolab.pipeline.plan import Plan
from recolab.pipeline.snapshots import of_a_run
from recolab.tracking import git
from recolab.tracking.store import DatasetRecord
from recolab.yaml_text import as_yaml, one_line

SHORT_HASH = 8


def key_on(plan: Plan, *facts: Any) -> str:
    """Hash these facts together with the plan's data files and its data options.

    A step's key is not enough for a run: other files and options may give the same tables.
    """
    return digest(facts, plan.source.digest, plan.side_digests, reading_options(plan))


def reading_options(plan: Plan) -> dict[str, Any]:
    """Return the data options that were given, except paths, which change no result."""
    options = plan.experiment.data
    return options.model_dump(mode="json", exclude_defaults=True, exclude=set(WHERE_FROM))


def spelled(values: dict[str, Any]) -> list[str]:
    """Write each value as NAME=VALUE."""
    return [f"{name}={one_line(v) if isinstance(v, list) else v}" for name, v in values.items()]


def data_parameters(plan: Plan) -> dict[str, Any]:
    """Return the MLflow parameters that distinguish one version of the data from another."""
    dates = zip(("data_first_date", "data_last_date"), plan.summary.get("period", ()), strict=False)
    options = plan.experiment.data.model_dump(mode="json", exclude_defaults=True)
    return {
        "dataset": plan.label,
        "data_version": plan.source.digest[:SHORT_HASH],
        "data_rows": plan.summary["n_rows"],
        **dict(dates),
        **{f"data.{name}": value for name, value in options.items()},
    }


def dataset_record(plan: Plan) -> DatasetRecord:
    """Describe the validated log.

    Its name starts with the size and the dates, since MLflow's table cuts it short. It ends with
    the options, as the same file has other columns and rows with other options.
    """
    summary = plan.summary
    period = [" to ".join(summary["period"])] if "period" in summary else []
    name = [f"{summary['n_rows']:,} rows", *period, plan.label, *spelled(reading_options(plan))]
    schema = pq.read_schema(plan.validate.folder / "dataset" / "interactions.parquet")
    dtypes = schema.empty_table().to_pandas().dtypes.to_dict()
    profile = {f"num_{kind}": summary[f"n_{kind}"] for kind in ("rows", "users", "items")}
    profile |= {key: summary[key] for key in ("period", "ratings", "weights") if key in summary}
    return DatasetRecord(", ".join(name), plan.source.digest, plan.source.path, dtypes, profile)


@lru_cache(maxsize=1)  # git is asked once for a comparison, and not once for each model
def revision(plan: Plan) -> git.Revision | None:
    digests = {source.path: source.digest for source in plan.validate.sources}
    return git.revision(digests, (Path(f.rpartition(":")[0]) for f in plan.experiment.functions))


def lineage(plan: Plan, by_dvc: bool) -> dict[str, Any]:
    facts = {
        "Data hash": plan.source.digest,
        **{f"Hash of --{role}": value for role, value in plan.side_digests.items()},
        **{f"Hash of {name}": given.digest for name, given in plan.own.items()},
        "Seed": str(plan.experiment.seed),
        "Git commit": str(revision(plan) or "none"),
        "recolab": version("recolab"),
        "Python": python_version(),
        "Libraries": ", ".join(f"{name} {version(name)}" for name in LIBRARIES),
    }
    experiment, out = plan.experiment, plan.experiment.out_folder
    for role, origin in experiment.origins.items():
        facts[f"Source of the {role}"] = "; ".join(filter(None, [origin.url, origin.query]))
    if experiment.origins:  # the source may have changed since, but the run has a copy
        experiment = experiment.reading(of_a_run(experiment, out))
        experiment = experiment.model_copy(update={"out": Path(f"{out}-again")})
    rerun, params = ("dvc repro", "") if by_dvc else command(experiment)
    return {"facts": facts, "command": rerun, "params": params}


def command(experiment: Experiment) -> tuple[str, str]:
    """Return the command that repeats a run, and its params.yaml if flags are not enough."""
    given = experiment.recorded(exclude_defaults=True)
    lists = [value for value in given.get("data", {}).values() if isinstance(value, list)]
    beyond_flags = {"name", "expectations"} & set(given) or isinstance(experiment.models, dict)
    if beyond_flags or [] in lists or experiment.dataset.startswith("-"):
        return f"recolab run --config {PARAMS}", as_yaml(given)
    words = ["recolab", "run", experiment.dataset]
    settings, options = given.pop("settings", {}), given.pop("data", {})
    for name, value in (given | options).items():
        if name != "dataset":
            words += _flag(name, value)
    for assignment in assignments(settings):
        words += ["--set", assignment]
    return shlex.join(words), ""


def _flag(name: str, value: Any) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag[2:]}"]
    if name == "models":
        return [flag, ",".join(value)]
    if name == "rating_range":
        return [flag, *map(str, value)]
    return [
        word for one in (value if isinstance(value, list) else [value]) for word in (flag, str(one))
    ]


def assignments(settings: dict[str, Any], path: str = "") -> list[str]:
    found = []
    for key, value in settings.items():
        if isinstance(value, dict):
            found += assignments(value, f"{path}{key}.")
        else:
            found.append(f"{path}{key}={one_line(value)}")
    return found
