"""Which steps a comparison takes. The Prefect flow and the DVC stages both follow this plan."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from recolab.custom.entries import own_metric
from recolab.custom.functions import Function, is_function
from recolab.data.options import WHERE_FROM
from recolab.files import read_json
from recolab.ingest.origins import LOG
from recolab.metrics.registry import Metric, deciding_metric
from recolab.models import registry
from recolab.models.config import LARGEST_SEED, Config
from recolab.pipeline.config import Experiment
from recolab.pipeline.lineup import Entry, Lineup
from recolab.pipeline.snapshots import Snapshots, source_of
from recolab.pipeline.step import Step
from recolab.pipeline.steps.download import Source, own_source
from recolab.pipeline.steps.evaluate import evaluate, pool
from recolab.pipeline.steps.own import own
from recolab.pipeline.steps.split import split
from recolab.pipeline.steps.train import reseed, train, trial
from recolab.pipeline.steps.validate import validate
from recolab.pipeline.workspace import cached_folder
from recolab.types import Scenario, Task

SEEDS_OF_A_CLOSE_CALL = 3


class Round(NamedTuple):
    """One training of a model: on one fold, with one seed."""

    fold: int = 1
    repeat: int = 1

    @property
    def name(self) -> str:
        """The name of its subfolder, such as fold-2-repeat-3. The first round has none."""
        return "-".join(f"{kind}-{n}" for kind, n in self._asdict().items() if n > 1)


FIRST = Round()


@dataclass(frozen=True, eq=False)
class Plan:
    experiment: Experiment
    source: Source
    place: Callable[[Step], Path]  # where the flow or DVC keeps a step's folder
    snapshots: Snapshots | None = None  # with none, a URL is fetched anew

    @cached_property
    def validate(self) -> Step:
        options = self.experiment.data.model_copy(update=dict.fromkeys(WHERE_FROM))
        arguments = {
            "source": self.source,
            "options": options,
            "expectations": self.experiment.expectations,
            **self.side_files,
        }
        return Step("validate", validate, arguments, self.place, output_folder="dataset")

    @cached_property
    def side_files(self) -> dict[str, Source]:
        """The test file and the attribute tables that were given, by role."""
        experiment = self.experiment
        given = experiment.places | experiment.origins
        roles = [role for role, place in given.items() if place and role != LOG]
        return {role: source_of(experiment, role, self.snapshots) for role in roles}

    @property
    def fetched(self) -> dict[str, Source]:
        """The copies of the data that lives elsewhere, by role."""
        files = {LOG: self.source, **self.side_files}
        return {role: files[role] for role in self.experiment.origins}

    @property
    def side_digests(self) -> dict[str, str]:
        return {role: file.digest for role, file in self.side_files.items()}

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
            "options": experiment.split_options(task),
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
        """Return the tuning trials, which search only the hyperparameters that are not set."""
        if entry.model in self.own:
            return []
        arguments, code = self._training(entry, Round(fold))
        config, steps = arguments["config"], list[Step]()
        free = [name for name in config.search if name not in config.model_fields_set]
        n_trials = self.experiment.tune if free else 0
        for number in range(1, 1 + n_trials):
            given = arguments | {"free": free, "earlier": steps.copy()}
            part = f"{number} {Round(fold).name}".strip()
            steps.append(Step(f"{entry}/trial", trial, given, cached_folder, code, part))
        return steps

    def train(self, entry: Entry, round: Round = FIRST) -> Step:
        if given := self.own.get(entry.model):  # these are in the cache, under DVC too
            arguments = self._shared(entry.task, round) | {"given": given}
            return Step(f"{entry}/train", own, arguments, cached_folder, part=round.name)
        arguments, code = self._training(entry, round)
        arguments["trials"] = self.trials(entry, round.fold)
        arguments |= {"is_repeat": round.repeat > 1, "answers": True}
        return Step(f"{entry}/train", train, arguments, self.place, code, round.name)

    def train_on(self, split: Step, entry: Entry, config: Config, part: str) -> Step:
        """Return a step that trains with exactly this config, on a split from outside the plan."""
        arguments, code = self._training(entry, FIRST, split, config)
        arguments |= {"trials": [], "is_repeat": False, "answers": False}
        return Step(f"{entry}/train", train, arguments, self.place, code, part)

    def trainings(self, entry: Entry) -> list[Step]:
        """Return a model's trials, and then its training in each round."""
        trials = [step for fold in self.folds for step in self.trials(entry, fold)]
        return [*trials, *(self.train(entry, round) for round in self.rounds(entry))]

    def reseeds(self, entry: Entry) -> list[Step]:
        """Return the steps that train extra seeds, for a model that is in a close call.

        With `repeats` there are none, since the rounds already have several seeds.
        """
        if self.experiment.repeats > 1 or not self._is_stochastic(entry):
            return []
        steps, name = [], f"{entry}/reseed"
        for fold, repeat in product(self.folds, range(2, SEEDS_OF_A_CLOSE_CALL + 1)):
            arguments, code = self._training(entry, round := Round(fold, repeat))
            arguments["trials"] = self.trials(entry, fold)
            arguments["first"] = self.train(entry, Round(fold))
            steps.append(Step(name, reseed, arguments, cached_folder, code, round.name))
        return steps

    def _training(
        self, entry: Entry, round: Round, split: Step | None = None, config: Config | None = None
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        config = config or self.experiment.model_settings(entry.model, entry.task)
        shared = self._shared(entry.task, round, split)
        arguments = shared | {"model": entry.model, "config": config}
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
        """Return a model's evaluation steps. The last has its metrics over all rounds."""
        steps = [self.evaluate(entry, round) for round in self.rounds(entry)]
        if len(steps) == 1:
            return steps
        metric = self.metric(entry.task)
        arguments = {"evaluated": steps, "metric": metric, "seed": self.experiment.seed}
        return [*steps, Step(f"{entry}/evaluate", pool, arguments, steps[0].place, part="pooled")]

    def metric(self, task: Task) -> Metric:
        """Return a task's metric. A custom one applies to the named task, or else to ranking."""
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
        return self.lineup.tasks

    @cached_property
    def lineup(self) -> Lineup:
        return Lineup(self.experiment, self.own, self.source.name, self.summary, self.rules)

    # What follows may depend on the validation rows, and so can be asked only after the split.

    def rules(self, task: Task) -> tuple[Scenario, bool]:
        """Return a task's scenario, and whether its lists may hold seen items."""
        options = self.experiment.split_options(task)
        if options.scenario and options.allow_seen is not None:
            return options.scenario, options.allow_seen
        facts = read_json(self.split(task).folder / "split.json")
        return facts["scenario"], facts["allow_seen"]

    @cached_property
    def entries(self) -> list[Entry]:
        return [entry for task in self.tasks for entry in self.lineup.entries(task)]
