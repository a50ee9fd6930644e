"""The one config that `params.yaml`, the command line and the deployment all fill."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import Field, WithJsonSchema, field_validator, model_validator

from recolab.custom.entries import check_model, entry_names, is_own
from recolab.custom.functions import REFERENCE, is_function
from recolab.data.durations import parse_duration, spelled
from recolab.data.options import WHERE_FROM, DataOptions
from recolab.data.parsing.times import parse_bound
from recolab.data.splits import HELD_OUT_FRACTION
from recolab.errors import InputError
from recolab.ingest.named import NAMED
from recolab.ingest.origins import LOG, Origin, origins_of
from recolab.ingest.sources import source_stem
from recolab.metrics.registry import DEFAULT_K, LARGEST_K, deciding_metric
from recolab.models import registry
from recolab.models.config import LARGEST_SEED, Config
from recolab.pipeline.split_options import SplitOptions
from recolab.redaction import is_url
from recolab.schema import Location, Schema, offering
from recolab.types import TASKS, Scenario, SplitName, Task
from recolab.yaml_text import MOST_BYTES, parse_yaml

MOST_TRIALS, MOST_ROUNDS = 1000, 100
PARAMS = Path("params.yaml")

ModelNames = Annotated[
    list[Annotated[str, offering([*registry.names(), "all"])]], Field(title="Choose models")
]
OwnName = Annotated[
    str,
    WithJsonSchema(
        {"type": "string", "pattern": "|".join([REFERENCE, *map("^{}$".format, registry.names())])}
    ),
]
WithFunctions = Annotated[list[OwnName], Field(title="With your functions")]
ModelsByTask = Annotated[dict[Task, ModelNames | WithFunctions], Field(title="By task")]


class Experiment(Schema):
    """Everything that decides a comparison's results, where it runs, and where it is saved."""

    # Prefect's form shows the fields in this order, so the common ones come first.
    dataset: Location = Field(
        "demo",
        min_length=1,
        description="A file, a folder or a pattern of parts, the URL of such or of a database, or "
        "a name such as ml-100k. The demo is simulated.",
    )
    task: Annotated[Task, Field(title="Choose a task")] | None = Field(
        None, description="What the models predict. By default, the tasks that suit the data."
    )
    models: ModelNames | WithFunctions | ModelsByTask | None = Field(
        None,
        description="The models to compare, or all. By default, a standard set for each task. "
        "A task's baseline is always added. Your own function is named as in mine.py:candidate.",
    )
    incumbent: str | None = Field(
        None,
        min_length=1,
        description="The system that you run today: a function such as mine.py:incumbent, "
        "a table of user, item, and rank or score, or a model's name.",
    )
    k: int = Field(DEFAULT_K, ge=1, le=LARGEST_K, description="The length of a list.")
    metric: str | None = Field(
        None,
        description="The metric for early stopping and for choosing the model. "
        "By default rmse, ndcg or log_loss, by the task. Your own is named as in mine.py:margin.",
    )
    split: Annotated[SplitName, Field(title="Choose a split")] | None = Field(
        None, description="How rows are held out. By default, a log with dates is cut in time."
    )
    scenario: Annotated[Scenario, Field(title="Choose a scenario")] | None = Field(
        None,
        description="Where the lists are shown. By default for-you, or next-item if most events "
        "come from new users.",
    )
    cutoff: str | None = Field(
        None, description="The first instant of the test window, such as 2024-05-31."
    )
    horizon: str | None = Field(None, description="The length of each window, such as 14d or 12h.")
    windows: int | None = Field(
        None, ge=1, le=MOST_ROUNDS, description="The number of validation windows before the test."
    )
    test_fraction: float = Field(
        HELD_OUT_FRACTION, gt=0, le=0.5, description="The share that the split holds out."
    )
    allow_seen: bool | None = Field(
        None,
        description="Whether a list may hold items that the user already has. By default it may, "
        "if over a tenth of the events repeat one.",
    )
    settings: dict[str, dict[str, Any]] = Field(
        {}, description='Hyperparameters by model, as in {"mf": {"n_factors": 64}}.'
    )
    tune: int = Field(
        0, ge=0, le=MOST_TRIALS, description="The number of hyperparameter trials for each model."
    )
    repeats: int = Field(
        1, ge=1, le=MOST_ROUNDS, description="The number of seeds that each model is trained with."
    )
    time_budget: str | None = Field(
        None,
        description="How long the whole run may take, such as 10m or 2h. The cheapest models go "
        "first, and the result says which were left out.",
    )
    folds: int = Field(5, ge=2, le=MOST_ROUNDS, description="The number of folds in kfold.")
    seed: int = Field(0, ge=0, le=LARGEST_SEED, description="The seed of the split and the models.")
    test: Location | None = Field(None, description="A file of test rows, if you have your own.")
    name: str | None = Field(
        None,
        min_length=1,
        max_length=200,
        description="What your own data is called in reports and in MLflow. By default, its file.",
    )
    out: Path | None = Field(None, description="The run's folder. By default, runs/DATASET.")
    expectations: list[dict[str, Any]] = Field(
        [], description="Your own checks of the data: each has a Great Expectations type."
    )
    dask: str | None = Field(
        None, min_length=1, description="To train on Dask: local, or a scheduler's address."
    )
    storage: str | None = Field(
        None, min_length=1, description="A URL through which Dask's workers exchange files."
    )
    data: DataOptions = Field(
        DataOptions(), description="How to read your own file, where that cannot be inferred."
    )
    version: Literal[1] = Field(1, description="The version of this config's format.")

    @field_validator("cutoff", mode="before")
    @classmethod
    def _an_instant(cls, given: Any) -> str | None:
        if given is None:
            return None
        try:
            if pd.notna(instant := parse_bound(str(given))):
                return instant.isoformat().removesuffix("T00:00:00")
        except ValueError:
            pass
        raise ValueError(f"cutoff is {given}. Write it as 2024-05-31 or 2024-05-31T18:00.")

    @field_validator("horizon", mode="before")
    @classmethod
    def _a_length(cls, given: Any) -> str | None:
        return None if given is None else spelled(parse_duration(given, "horizon"))

    @field_validator("time_budget", mode="before")
    @classmethod
    def _a_budget(cls, given: Any) -> str | None:
        if given is None:
            return None
        # Here, m can only mean minutes, and a bare number could mean anything.
        text = re.sub(r"(?<=[\d ])m$", "min", str(given).strip().lower())
        with suppress(ValueError):
            if text[-1:].isalpha():
                return spelled(parse_duration(text, "time_budget"))
        raise ValueError(f"time_budget is {given}. Write it with a unit, as in 90s, 10m or 1.5h.")

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if self.models is not None and not any(map(self.named_models, TASKS)):
            raise InputError("No model is named. `recolab models` lists them.")
        for task in TASKS:
            wanted = "" if is_function(self.metric or "") else (self.metric or "").lower()
            metric = deciding_metric(task, wanted, self.k)
            if self.task == task and not metric.name.startswith(wanted.split("@")[0]):
                raise InputError(f"{self.metric} is not a metric of the {task} task.")
            for name in filter(is_own, named := self.named_models(task) or []):
                check_model(name)
            for name in [*filterfalse(is_own, named), *self.settings]:
                if task in registry.model_class(name).configs:
                    if self.task in (None, task):
                        self.model_settings(name, task)
                elif task in self.settings.get(name, {}):
                    raise InputError(f"{name} has settings for {task}, which it does not do.")
        return self

    @model_validator(mode="after")
    def _options_go_together(self) -> Self:
        origins_of(self.places, self.data.queries)
        if is_url(self.incumbent):
            raise InputError("A table of lists must be a local file. Download it first.")
        if self.split == "kfold" and self.test:
            raise InputError("--split kfold makes its own test rows, so it cannot take --test.")
        if (given := self.table_of_lists) and not is_own(given) and not Path(given).exists():
            registry.model_class(given)  # which suggests a model's name
        if ".py" in Path(self.table_of_lists or "").suffix:
            raise InputError(
                f"{self.incumbent} names no function. Write it as in mine.py:incumbent."
            )
        if self.split == "kfold" and self.table_of_lists:
            raise InputError("A table of lists is for one test, and --split kfold makes several.")
        if (self.cutoff or self.horizon or self.windows) and self.split not in (None, "time"):
            raise InputError("--cutoff, --horizon and --windows need --split time.")
        if self.cutoff and self.test:
            raise InputError("--cutoff makes its own test rows, so it cannot take --test.")
        if self.scenario not in (None, "for-you") and self.task not in (None, "ranking"):
            raise InputError(f"The {self.scenario} scenario is about lists: use --task ranking.")
        if self.time_budget and self.dask:
            raise InputError("Dask cannot stop a step that has started, so drop --time-budget.")
        if self.split != "kfold" and self.folds != type(self).model_fields["folds"].default:
            raise InputError("--folds needs --split kfold.")
        return self

    @property
    def places(self) -> dict[str, str | None]:
        """The path or the URL that was given for each role of data."""
        data = self.data
        return {LOG: self.dataset, "test": self.test, "users": data.users, "items": data.items}

    @property
    def origins(self) -> dict[str, Origin]:
        """The data that lives elsewhere, by role."""
        return origins_of(self.places, self.data.queries)

    def reading(self, snapshots: Mapping[str, Path]) -> Self:
        """Return the same comparison on the copies in these folders, in place of its URLs."""
        copies = {role: str(snapshots[role] / own.name) for role, own in self.origins.items()}
        log, test, users, items = (self.places | copies).values()
        tables = dict.fromkeys(WHERE_FROM) | {"users": users, "items": items}
        data = self.data.model_copy(update=tables)
        return self.model_copy(update={"dataset": log, "test": test, "data": data})

    @property
    def table_of_lists(self) -> str | None:
        """The incumbent's path, if it is neither a function nor a model."""
        given = self.incumbent
        return given if given and not is_function(given) and given not in registry.names() else None

    @property
    def own_entries(self) -> dict[str, str]:
        """The leaderboard's name for each of the user's functions and tables."""
        named = [name for task in TASKS for name in self.named_models(task) or () if is_own(name)]
        incumbent = [] if self.incumbent in (None, *registry.names()) else [str(self.incumbent)]
        return entry_names([*incumbent, *named])

    @property
    def incumbent_name(self) -> str | None:
        return self.incumbent and self.own_entries.get(self.incumbent, self.incumbent)

    @property
    def functions(self) -> list[str]:
        """Every function of the user's that the comparison would run."""
        return list(filter(is_function, [*self.own_entries, self.metric or ""]))

    def split_options(self, task: Task) -> SplitOptions:
        """Only ranking has scenarios, and only there does the data decide on repeats."""
        options = self.model_dump(include=set(SplitOptions.model_fields))
        if task != "ranking":
            options |= {
                "scenario": "for-you",
                "allow_seen": task == "click" and bool(self.allow_seen),
            }
        return SplitOptions(**options)

    @property
    def budget_seconds(self) -> float | None:
        if self.time_budget is None:
            return None
        return parse_duration(self.time_budget, "time_budget").total_seconds()

    @property
    def n_folds(self) -> int:
        return self.folds if self.split == "kfold" else 1

    def named_models(self, task: Task) -> list[str] | None:
        """Return the models that the user asked for, or None for the defaults."""
        names = self.models.get(task, []) if isinstance(self.models, dict) else self.models
        if names and "all" in names:  # Prefect's form lets others be ticked beside it
            return list(dict.fromkeys([*registry.usable(), *(n for n in names if n != "all")]))
        return names

    def model_settings(self, name: str, task: Task) -> Config:
        """Return a model's hyperparameters. Those under a task's name apply to it alone."""
        given = self.settings.get(name, {})
        if not isinstance(for_task := given.get(task, {}), dict):
            raise InputError(f"{name}.{task} holds settings, as in {name}.{task}.epochs=5.")
        shared = {key: value for key, value in given.items() if key not in TASKS}
        # A context may do harm, and so is always tested.
        is_default = self.named_models(task) is None and not self.data.context_cols
        if is_default and name in registry.WITHOUT_ABLATION[task]:
            shared = {"ablation": False} | shared
        return registry.configure(name, task, shared | for_task)

    @property
    def short_name(self) -> str:
        if self.dataset in NAMED:
            return self.dataset
        origin = self.origins.get(LOG)
        return self.name or source_stem(Path(origin.name if origin else self.dataset).expanduser())

    @property
    def out_folder(self) -> Path:
        return (self.out or Path("runs", re.sub(r"[/\\]|^\.", "-", self.short_name))).expanduser()

    def recorded(self, **how: Any) -> dict[str, Any]:
        """Dump the config without `dask` and `storage`, whose URLs may hold a password."""
        return self.model_dump(mode="json", exclude={"dask", "storage"}, **how)


def read_params(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            values = parse_yaml(file.read(MOST_BYTES + 1), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines, such as `dataset: demo`.")
    return values


def own_experiment() -> Experiment | None:
    """Return the working directory's params.yaml, if it is about the user's own data."""
    if not PARAMS.exists():
        return None
    experiment = Experiment.check(read_params(PARAMS), str(PARAMS))
    return None if experiment.dataset in NAMED else experiment


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes` merged into it recursively."""
    both = {key for key in changes if all(isinstance(d.get(key), dict) for d in (base, changes))}
    return base | changes | {key: merged(base[key], changes[key]) for key in both}
