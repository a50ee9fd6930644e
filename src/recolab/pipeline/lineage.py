"""What a run was made from, and the command that makes it again."""

import shlex
from importlib.metadata import version
from platform import python_version
from typing import Any

from recolab.pipeline.code_hash import LIBRARIES
from recolab.pipeline.config import PARAMS, Experiment
from recolab.pipeline.plan import Plan
from recolab.report.page import Lineage
from recolab.tracking.store import git_commit
from recolab.yaml_text import as_yaml, one_line


def lineage(plan: Plan, by_dvc: bool) -> Lineage:
    facts = {
        "Data hash": plan.source.digest,
        **{f"Hash of --{role}": digest for role, digest in plan.side_digests.items()},
        "Seed": str(plan.experiment.seed),
        "Git commit": git_commit() or "none",
        "recolab": version("recolab"),
        "Python": python_version(),
        "Libraries": ", ".join(f"{name} {version(name)}" for name in LIBRARIES),
    }
    return Lineage(facts, "dvc repro") if by_dvc else Lineage(facts, *command(plan.experiment))


def command(experiment: Experiment) -> tuple[str, str]:
    """And the params.yaml that it needs, if flags cannot say it all."""
    given = experiment.recorded(exclude_defaults=True)
    lists = [value for value in given.get("data", {}).values() if isinstance(value, list)]
    beyond_flags = {"name", "expectations"} & set(given) or isinstance(experiment.models, dict)
    if beyond_flags or [] in lists or experiment.dataset.startswith("-"):
        return f"recolab run --config {PARAMS}", as_yaml(given)
    words = ["recolab", "run", experiment.dataset]
    settings, options = given.pop("settings", {}), given.pop("data", {})
    for name, value in (given | options).items():
        words += [] if name == "dataset" else _flag(name, value)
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
