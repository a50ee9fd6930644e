"""Which steps a comparison takes. The Prefect flow and the DVC stages both follow this plan."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from recolab.errors import InputError
from recolab.files import read_json
from recolab.metrics.registry import deciding_metric
from recolab.models import registry
from recolab.models.abilities import Shape, cost_of
from recolab.models.config import Config
from recolab.pipeline.config import Experiment
from recolab.pipeline.rounds import FIRST, Round
from recolab.pipeline.step import Step
from recolab.pipeline.steps.download import Source, own_source
from recolab.pipeline.steps.evaluate import evaluate
from recolab.pipeline.steps.pool import pool
from recolab.pipeline.steps.reseed import reseed
from recolab.pipeline.steps.split import split
from recolab.pipeline.steps.train import train
from recolab.pipeline.steps.trial import trial
from recolab.pipeline.steps.validate import validate
from recolab.pipeline.workspace import cached_folder
from recolab.types import TASKS, Task

# A model that nobody named is skipped if it is estimated to take longer, or to be larger.
LONGEST_DEFAULT_SECONDS = 1800
LARGEST_DEFAULT_BYTES = 10**9
SEEDS_OF_A_CLOSE_CALL = 3


@dataclass(frozen=True)
class Entry:
    """One model in one task."""

    task: Task
    model: str

    def __str__(self) -> str:
        return f"{self.task}/{self.model}"


def side_files(experiment: Experiment) -> dict[str, Source | None]:
    paths = {
        "test": experiment.test,
        "users": experiment.data.users,
        "items": experiment.data.items,
    }
    return {role: own_source(path) if path else None for role, path in paths.items()}


@dataclass(frozen=True, eq=False)
class Plan:
    experiment: Experiment
    source: Source
    place: Callable[[Step], Path]  # where the driver keeps a step's folder

    @cached_property
    def validate(self) -> Step:
        options = self.experiment.data.model_copy(update={"users": None, "items": None})
        arguments = {
            "source": self.source,
            "options": options,
            "expectations": self.experiment.expectations,
            **side_files(self.experiment),
        }
        return Step("validate", validate, arguments, self.place, hands_on="dataset")

    @cached_property
    def side_digests(self) -> dict[str, str]:
        return {role: file.digest for role, file in side_files(self.experiment).items() if file}

    @property
    def folds(self) -> range:
        return range(1, self.experiment.n_folds + 1)

    def splits(self, *tasks: Task) -> list[Step]:
        return [self.split(task, fold) for task in tasks for fold in self.folds]

    def split(self, task: Task, fold: int = 1) -> Step:
        experiment = self.experiment
        arguments = {
            "validated": self.validate,
            "task": task,
            "name": experiment.split,
            "fraction": experiment.test_fraction,
            "allow_seen": self.allows_seen(task),
            "seed": experiment.seed,
            "fold": (experiment.n_folds, fold),
        }
        return Step(f"{task}/split", split, arguments, self.place, part=Round(fold).name)

    def rounds(self, entry: Entry) -> list[Round]:
        """A model that draws no lots would only repeat itself."""
        repeats = self.experiment.repeats if registry.traits(entry.model).stochastic else 1
        return [Round(fold, repeat) for fold in self.folds for repeat in range(1, repeats + 1)]

    def trials(self, entry: Entry, fold: int = 1) -> list[Step]:
        """Whatever the user has set stays as it is. Both drivers keep trials in the cache."""
        arguments, code = self._training(entry, Round(fold))
        config, steps = arguments["config"], list[Step]()
        free = [name for name in config.search if name not in config.model_fields_set]
        for number in range(1, 1 + self.experiment.tune * bool(free)):
            given = arguments | {"free": free, "earlier": steps.copy()}
            part = f"{number} {Round(fold).name}".strip()
            steps.append(Step(f"{entry}/trial", trial, given, cached_folder, code, part))
        return steps

    def train(self, entry: Entry, round: Round = FIRST) -> Step:
        arguments, code = self._training(entry, round)
        arguments |= {"trials": self.trials(entry, round.fold), "is_repeat": round.repeat > 1}
        return Step(f"{entry}/train", train, arguments, self.place, code, round.name)

    def train_on(self, split: Step, entry: Entry, config: Config, part: str) -> Step:
        """Return a training with these very settings, on a split that is not the plan's own."""
        arguments, code = self._training(entry, FIRST, split, config)
        arguments |= {"trials": [], "is_repeat": False}
        return Step(f"{entry}/train", train, arguments, self.place, code, part)

    def trainings(self, entry: Entry) -> list[Step]:
        """Return a model's trials, and then its training in each round."""
        trials = [step for fold in self.folds for step in self.trials(entry, fold)]
        return [*trials, *(self.train(entry, round) for round in self.rounds(entry))]

    def reseeds(self, entry: Entry) -> list[Step]:
        """Return the trainings with further seeds, for a model that is in a close call.

        Both drivers keep them in the cache. With `repeats`, the rounds already have several seeds.
        """
        if self.experiment.repeats > 1 or not registry.traits(entry.model).stochastic:
            return []
        steps = []
        for fold in self.folds:
            for repeat in range(2, SEEDS_OF_A_CLOSE_CALL + 1):
                arguments, code = self._training(entry, round := Round(fold, repeat))
                arguments["trials"] = self.trials(entry, fold)
                name = f"{entry}/reseed"
                steps.append(Step(name, reseed, arguments, cached_folder, code, round.name))
        return steps

    def _training(
        self, entry: Entry, round: Round, split: Step | None = None, config: Config | None = None
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        config = config or self.experiment.model_settings(entry.model, entry.task)
        arguments = {
            "validated": self.validate,
            "split": split or self.split(entry.task, round.fold),
            "task": entry.task,
            "model": entry.model,
            "config": config,
            "metric": self.metric(entry.task),
            "k": self._k(entry.task),
            "seed": round.seed(self.experiment.seed),
        }
        return arguments, registry.modules(entry.model, config)

    def evaluate(self, entry: Entry, round: Round = FIRST) -> Step:
        arguments = {
            "split": self.split(entry.task, round.fold),
            "trained": (trained := self.train(entry, round)),
            "metric": self.metric(entry.task),
            "k": self._k(entry.task),
            "seed": self.experiment.seed,
        }
        return Step(
            f"{entry}/evaluate", evaluate, arguments, self.place, trained.more_code, round.name
        )

    def evaluations(self, entry: Entry) -> list[Step]:
        """The last has the model's metrics over all its rounds."""
        steps = [self.evaluate(entry, round) for round in self.rounds(entry)]
        if len(steps) == 1:
            return steps
        arguments = {
            "evaluated": steps,
            "metric": self.metric(entry.task),
            "seed": self.experiment.seed,
        }
        return [*steps, Step(f"{entry}/evaluate", pool, arguments, self.place, part="pooled")]

    def metric(self, task: Task) -> str:
        return deciding_metric(task, self.experiment.metric, self.experiment.k)

    def allows_seen(self, task: Task) -> bool:
        return self.experiment.allow_seen and task != "rating"

    def _k(self, task: Task) -> int:
        """Ratings and clicks have no cut-off, so a new k must not train them again."""
        return self.experiment.k if task == "ranking" else 0

    # What follows depends on the data, and so can be asked only after validation.

    @cached_property
    def summary(self) -> dict[str, Any]:
        return dict(read_json(self.validate.folder / "summary.json"))

    @property
    def label(self) -> str:
        name = self.source.name if self.source.named else self.experiment.name or self.source.name
        return name + (" (simulated)" if self.summary["simulated"] else "")

    @property
    def tasks(self) -> list[Task]:
        return list(dict.fromkeys(entry.task for entry in self.entries))

    @property
    def entries(self) -> list[Entry]:
        """What runs. A task runs if one of its models can, and then its baseline does too."""
        able = [entry for entry, reason in self._wanted.items() if reason is None]
        if not able:
            reasons = "".join(f"\n  {entry}: {why}" for entry, why in self.skipped.items())
            raise InputError(f"None of these models can run on {self.source.name}:{reasons}")
        baselines = [
            Entry(entry.task, name)
            for entry in able
            for name in registry.baselines(entry.task, self.experiment.allow_seen)
        ]
        return sorted(dict.fromkeys(baselines + able), key=lambda entry: TASKS.index(entry.task))

    @property
    def skipped(self) -> dict[str, str]:
        return {str(entry): reason for entry, reason in self._wanted.items() if reason}

    @cached_property
    def _wanted(self) -> dict[Entry, str | None]:
        """Each model that was asked for, with the reason why it cannot run, if there is one."""
        experiment, facts = self.experiment, self.summary
        # Unless the user pairs models with tasks, a task that does not apply is not worth a word.
        paired = experiment.task is not None or isinstance(experiment.models, dict)
        tasks: Iterable[Task] = TASKS if paired else facts["tasks"]
        wanted = {}
        for task in [experiment.task] if experiment.task else tasks:
            named = experiment.named_models(task)
            for name in registry.DEFAULTS[task] if named is None else named:
                model = registry.model_class(name)
                if named is None and model.traits.needs_attributes and not facts["has_attributes"]:
                    continue
                if paired or task in model.configs:
                    entry = Entry(task, name)
                    has = facts["has_ratings"], facts["has_order"], facts["has_attributes"]
                    reason = registry.skip_reason(name, task, *has, experiment.allow_seen)
                    wanted[entry] = reason or self._too_large(entry, named is not None)
        return wanted

    def _too_large(self, entry: Entry, named: bool) -> str | None:
        facts = self.summary
        n_rows = facts["n_click_rows" if entry.task == "click" else "n_rows"]
        described = facts["n_described_items"], facts["has_attributes"] or facts["has_context"]
        shape = Shape(facts["n_users"], facts["n_items"], n_rows, *described)
        config = self.experiment.model_settings(entry.model, entry.task)
        cost = cost_of(registry.model_class(entry.model), config, entry.task, shape)
        if reason := cost.skip_reason:
            return reason
        if cost.bytes > LARGEST_DEFAULT_BYTES:
            reason = f"it needs {cost.bytes / 1e9:,.1f} GB"
        if cost.seconds > LONGEST_DEFAULT_SECONDS:
            reason = f"it may take {cost.seconds / 3600:.1f} hours on two cores"
        return f"{reason}; name it in --models to run it" if reason and not named else None
