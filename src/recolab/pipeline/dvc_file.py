"""Write `dvc.yaml`, check that it suits this release, and upgrade it."""

from collections.abc import Mapping, Sequence
from io import StringIO
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from ruamel.yaml import YAML

from recolab.custom.entries import is_own
from recolab.errors import InputError
from recolab.files import write_text
from recolab.models import registry
from recolab.pipeline.config import PARAMS, Experiment, read_params
from recolab.types import TASKS, Task
from recolab.yaml_text import as_yaml, one_line, parse_yaml

FORMAT = 3
DVC_FILE = Path("dvc.yaml")
RECOLAB_PLOTS = {f"reports/plots/{name}" for name in ("curves", *(f"{task}.csv" for task in TASKS))}
Models = Mapping[Task, Sequence[str]]


def render(name: str, /, **facts: Any) -> str:
    templates = Environment(
        loader=PackageLoader("recolab.pipeline"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["yaml"] = one_line
    return templates.get_template(f"{name.lstrip('.')}.jinja").render(facts)


def stages_for(models: Models, pinned: Sequence[str]) -> str:
    """Return the text of dvc.yaml. `pinned` names the folders that DVC must have before it starts.

    A folder that the first stage downloads is not among them, or DVC would demand a remote.
    """
    plotted = [task for task, names in models.items() if names]
    return render(
        DVC_FILE.name, format=FORMAT, matrices=_matrices(models), plotted=plotted, pinned=pinned
    )


def _matrices(models: Models) -> dict[Task, str | list[str]]:
    """Return the models that each task's stages loop over. User functions get no stage."""
    return {
        task: list(filterfalse(is_own, names)) if any(map(is_own, names)) else f"${{models.{task}}}"
        for task, names in models.items()
    }


def models_of(experiment: Experiment) -> Models:
    """Return each task's models. DVC makes a stage for each, so all must be listed."""
    if not isinstance(experiment.models, dict):
        raise InputError(f"{PARAMS}: for DVC, `models` has a list for each task.")
    for task, names in experiment.models.items():
        for name in filterfalse(is_own, names):
            if task not in registry.model_class(name).configs:
                raise InputError(f"{PARAMS}: take {name} out of models.{task}, a task it lacks.")
        if names and (baseline := registry.BASELINES[task]) not in names:
            raise InputError(f"{PARAMS}: add {baseline}, a baseline, to models.{task}.")
    incumbent = experiment.incumbent
    if incumbent in registry.names() and not any(
        incumbent in n for n in experiment.models.values()
    ):
        raise InputError(f"{PARAMS}: add {incumbent}, the incumbent, to `models`.")
    return experiment.models


def check(models: Models) -> None:
    """Refuse an outdated dvc.yaml, whose stages could miss a change and keep a stale result."""
    stages = _stages(read_params(DVC_FILE))
    if _format_of(stages) < FORMAT:
        problem = "was written by an earlier recolab"
    elif missing := [task for task in models if models[task] and f"train_{task}" not in stages]:
        problem = f"has no stages for the {missing[0]} task"
    elif stale := [
        task
        for task, matrix in _matrices(models).items()
        if models[task] and stages[f"train_{task}"].get("matrix", {}).get("model") != matrix
    ]:
        problem = f"does not match models.{stale[0]}, which has or had a function in it"
    else:
        return
    raise InputError(f"{DVC_FILE} {problem}. Run `recolab upgrade`, and then `dvc repro` again.")


def upgrade() -> list[str]:
    """Rewrite recolab's stages in the current format, and return the lines to print."""
    old, params = read_params(DVC_FILE), read_params(PARAMS)
    _format_of(stages := _stages(old))
    models = models_of(Experiment.check(params, str(PARAMS)))
    written = stages_for(models, stages["download"].get("deps", []))
    text, said = _with_own_parts(written, old), []
    if missing := _missing_params(written, params):
        extended = f"{PARAMS.read_text(encoding='utf-8')}\n{as_yaml(missing)}"
        parse_yaml(extended, PARAMS)
        write_text(PARAMS, extended)
        said.append(f"Added the defaults of {', '.join(missing)} to {PARAMS}.")
    if parse_yaml(text, DVC_FILE) != old:
        names = (Path(f"{DVC_FILE}.{number}.bak") for number in count(1))
        backup = next(name for name in names if not name.exists())
        write_text(backup, DVC_FILE.read_text(encoding="utf-8"))
        write_text(DVC_FILE, text)
        said.append(f"Wrote {DVC_FILE}. The old one is {backup}; delete it if you never edited it.")
    return [*said, "The project is up to date. Run `dvc repro`."]


def _stages(content: dict[str, Any]) -> dict[str, Any]:
    stages = content.get("stages")
    if not isinstance(stages, dict) or not isinstance(stages.get("download"), dict):
        raise InputError(f"{DVC_FILE} has no stage `download`, so it is not one of recolab's.")
    return stages


def _format_of(stages: dict[str, Any]) -> int:
    found = int(stages["download"].get("meta", {}).get("recolab_format", 1))
    if found > FORMAT:
        raise InputError(f"{DVC_FILE} was written by a later recolab. Upgrade recolab.")
    return found


def _with_own_parts(text: str, old: dict[str, Any]) -> str:
    """Add the stages, plots and other sections that the user wrote."""
    stages = {
        name: stage
        for name, stage in old["stages"].items()
        if not str(stage.get("do", stage).get("cmd")).startswith("recolab stage ")
    }
    plots = [plot for plot in old.get("plots", []) if not RECOLAB_PLOTS & _names_of(plot)]
    sections = {key: value for key, value in old.items() if key not in ("stages", "plots")}
    if not (stages or plots or sections):
        return text
    yaml = YAML()  # which keeps the template's comments
    content = yaml.load(text)
    content["stages"].update(stages)
    content["plots"].extend(plots)
    content.update(sections)
    yaml.dump(content, written := StringIO())
    return written.getvalue()


def _names_of(plot: str | dict[str, Any]) -> set[str]:
    return {plot} if isinstance(plot, str) else set(plot)


def _missing_params(text: str, params: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults of the params that a stage lists but params.yaml lacks."""
    stages = parse_yaml(text, DVC_FILE)["stages"].values()  # DVC stops at a missing param
    listed = {key for stage in stages for key in stage.get("do", stage).get("params", [])}
    defaults = Experiment().model_dump(mode="json")
    return {key: value for key, value in defaults.items() if key in listed and key not in params}
