"""Which steps a comparison takes. The Prefect flow and the DVC stages both follow this plan."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from recolab.custom.entries import own_metric, tasks_of
from recolab.custom.functions import Function, is_function
from recolab.errors import InputError
from recolab.files import read_json
from recolab.metrics.registry import Metric, deciding_metric
from recolab.models import registry
from recolab.models.abilities import Shape, cost_of
from recolab.models.config import LARGEST_SEED, Config
from recolab.pipeline.config import Experiment
from recolab.pipeline.step import Step
from recolab.pipeline.steps.download import Source, own_source
from recolab.pipeline.steps.evaluate import evaluate, pool
from recolab.pipeline.steps.own import own
from recolab.pipeline.steps.split import split
from recolab.pipeline.steps.train import reseed, train, trial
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


class Round(NamedTuple):
    """One training of a model: on one fold, with one seed."""

    fold: int = 1
    repeat: int = 1

    @property
    def name(self) -> str:
        """The name of its subfolder, such as fold-2-repeat-3. The first round has none."""
        return "-".join(f"{kind}-{n}" for kind, n in self._asdict().items() if n > 1)


FIRST = Round()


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
        """Only a stochastic model is repeated, since any other would give the same result."""
        repeats = self.experiment.repeats if self._is_stochastic(entry) else 1
        return [Round(fold, repeat) for fold in self.folds for repeat in range(1, repeats + 1)]

    def _is_stochastic(self, entry: Entry) -> bool:
        return entry.model not in self.own and registry.traits(entry.model).stochastic

    def trials(self, entry: Entry, fold: int = 1) -> list[Step]:
        """Whatever the user has set stays as it is. Both drivers keep trials in the cache."""
        if entry.model in self.own:
            return []
        arguments, code = self._training(entry, Round(fold))
        config, steps = arguments["config"], list[Step]()
        free = [name for name in config.search if name not in config.model_fields_set]
        for number in range(1, 1 + self.experiment.tune * bool(free)):
            given = arguments | {"free": free, "earlier": steps.copy()}
            part = f"{number} {Round(fold).name}".strip()
            steps.append(Step(f"{entry}/trial", trial, given, cached_folder, code, part))
        return steps

    def train(self, entry: Entry, round: Round = FIRST) -> Step:
        if given := self.own.get(entry.model):  # both drivers keep these in the cache
            arguments = self._shared(entry.task, round) | {"given": given}
            return Step(f"{entry}/train", own, arguments, cached_folder, part=round.name)
        arguments, code = self._training(entry, round)
        arguments["trials"] = self.trials(entry, round.fold)
        arguments |= {"is_repeat": round.repeat > 1, "answers": True}
        return Step(f"{entry}/train", train, arguments, self.place, code, round.name)

    def train_on(self, split: Step, entry: Entry, config: Config, part: str) -> Step:
        """Return a training with these very settings, on a split that is not the plan's own."""
        arguments, code = self._training(entry, FIRST, split, config)
        arguments |= {"trials": [], "is_repeat": False, "answers": False}
        return Step(f"{entry}/train", train, arguments, self.place, code, part)

    def trainings(self, entry: Entry) -> list[Step]:
        """Return a model's trials, and then its training in each round."""
        trials = [step for fold in self.folds for step in self.trials(entry, fold)]
        return [*trials, *(self.train(entry, round) for round in self.rounds(entry))]

    def reseeds(self, entry: Entry) -> list[Step]:
        """Return the trainings with further seeds, for a model that is in a close call.

        Both drivers keep them in the cache. With `repeats`, the rounds already have several seeds.
        """
        if self.experiment.repeats > 1 or not self._is_stochastic(entry):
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
        arguments = self._shared(entry.task, round, split) | {
            "model": entry.model,
            "config": config,
        }
        return arguments, registry.modules(entry.model, config)

    def _shared(self, task: Task, round: Round, split: Step | None = None) -> dict[str, Any]:
        return {
            "validated": self.validate,
            "split": split or self.split(task, round.fold),
            "task": task,
            "metric": self.metric(task),
            # Ratings and clicks have no cut-off, so a new k must not train them again.
            "k": self.experiment.k if task == "ranking" else 0,
            "seed": (self.experiment.seed + round.repeat - 1) % (LARGEST_SEED + 1),
        }

    def evaluate(self, entry: Entry, round: Round = FIRST) -> Step:
        arguments = self._shared(entry.task, round) | {"answered": self.train(entry, round)}
        del arguments["seed"]
        place = arguments["answered"].place
        return Step(f"{entry}/evaluate", evaluate, arguments, place, part=round.name)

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
        return [*steps, Step(f"{entry}/evaluate", pool, arguments, steps[0].place, part="pooled")]

    def metric(self, task: Task) -> Metric:
        """The user's own metric is for the task that was named, or else for ranking."""
        experiment = self.experiment
        if not is_function(experiment.metric or ""):
            return deciding_metric(task, experiment.metric, experiment.k)
        if task == (experiment.task or "ranking"):
            return self._own_metric
        return deciding_metric(task, k=experiment.k)

    @cached_property
    def _own_metric(self) -> Metric:
        return own_metric(str(self.experiment.metric))

    @cached_property
    def own(self) -> dict[str, Function | Source]:
        """The user's functions and tables, by their names on the leaderboard."""
        return {
            name: Function.of(given) if is_function(given) else own_source(given)
            for given, name in self.experiment.own_entries.items()
        }

    def tasks_of(self, name: str) -> Collection[Task]:
        if (given := self.own.get(name)) is None:
            return registry.model_class(name).configs
        return tasks_of(given) if isinstance(given, Function) else ("ranking",)

    def allows_seen(self, task: Task) -> bool:
        return self.experiment.allow_seen and task != "rating"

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

    @cached_property
    def entries(self) -> list[Entry]:
        """What runs. A task runs if one of its models can, and then its baselines do too.

        The incumbent and the baselines come first, so that they win a tie.
        """
        able = [entry for entry, reason in self._wanted.items() if reason is None]
        if not able:
            reasons = "".join(f"\n  {entry}: {why}" for entry, why in self.skipped.items())
            raise InputError(f"None of these models can run on {self.source.name}:{reasons}")
        tasks, seen = dict.fromkeys(entry.task for entry in able), self.experiment.allow_seen
        first = [Entry(task, name) for task in tasks for name in registry.baselines(task, seen)]
        if name := self.experiment.incumbent_name:
            reasons_by_entry = {(e := Entry(t, name)): self._skip_reason(e, True) for t in tasks}
            if all(reasons_by_entry.values()):
                entry, why = reasons_by_entry.popitem()
                raise InputError(f"The incumbent {name} cannot do {entry.task} here: {why}.")
            first = [entry for entry, why in reasons_by_entry.items() if not why] + first
        return sorted(dict.fromkeys(first + able), key=lambda entry: TASKS.index(entry.task))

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
                entry = Entry(task, experiment.own_entries.get(name, name))
                is_bare = named is None and not facts["has_attributes"]
                if is_bare and registry.traits(name).needs_attributes:
                    continue
                if paired or task in self.tasks_of(entry.model):
                    wanted[entry] = self._skip_reason(entry, named is not None)
        # A function that suits no task of this data would otherwise be dropped without a word.
        for name in self.own.keys() - {
            self.experiment.incumbent_name,
            *(entry.model for entry in wanted),
        }:
            if not paired:
                entry = Entry(next(iter(self.tasks_of(name))), name)
                wanted[entry] = "this data has no such task by default (see --task)"
        return wanted

    def _skip_reason(self, entry: Entry, named: bool) -> str | None:
        facts, tasks = self.summary, self.tasks_of(entry.model)
        if entry.model in self.own:
            return None if entry.task in tasks else f"it does {' and '.join(tasks)} only"
        has = facts["has_ratings"], facts["has_order"], facts["has_attributes"]
        if reason := registry.skip_reason(
            entry.model, entry.task, *has, self.experiment.allow_seen
        ):
            return reason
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
