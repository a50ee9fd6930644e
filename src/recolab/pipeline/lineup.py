"""Decide which models run in which tasks on this data, and why the others are skipped."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from recolab.custom.entries import tasks_of
from recolab.custom.functions import Function
from recolab.errors import InputError
from recolab.metrics.ranking import REVENUE
from recolab.models import registry
from recolab.models.abilities import Cost, HasItemVectors, HasSimilarities, Shape, cost_of
from recolab.pipeline.config import Experiment
from recolab.pipeline.steps.download import Source
from recolab.types import TASKS, Scenario, Task

# A default model is skipped if its estimated time or size exceeds these limits. A time budget
# takes the place of the first.
LONGEST_DEFAULT_SECONDS = 1800
LARGEST_DEFAULT_BYTES = 10**9


@dataclass(frozen=True)
class Entry:
    """One model in one task."""

    task: Task
    model: str

    def __str__(self) -> str:
        return f"{self.task}/{self.model}"


@dataclass(frozen=True)
class Lineup:
    experiment: Experiment
    own: dict[str, Function | Source]  # the user's functions and tables, by name
    dataset_name: str
    summary: dict[str, Any]  # of the validated data
    rules: Callable[[Task], tuple[Scenario, bool]]  # its scenario and allow_seen, once it is split

    @cached_property
    def tasks(self) -> list[Task]:
        """The tasks that run: those in which a model may be able to, whatever the split settles."""
        experiment = self.experiment
        if (experiment.metric or "").lower().startswith(REVENUE) and not self.summary["has_values"]:
            raise InputError("The metric revenue needs prices. Name their column with --value-col.")
        reasons = {entry: self._skip_reason(entry, self._asked_rules) for entry in self._wanted}
        if all(reasons.values()):
            lines = "".join(f"\n  {entry}: {why}" for entry, why in reasons.items())
            raise InputError(f"None of these models can run on {self.dataset_name}:{lines}")
        able = {entry.task for entry, reason in reasons.items() if not reason}
        tasks = [task for task in TASKS if task in able]
        if name := experiment.incumbent_name:
            whys = [self._skip_reason(Entry(task, name), self._asked_rules) for task in tasks]
            if all(whys):
                raise InputError(f"The incumbent {name} cannot do {tasks[-1]} here: {whys[-1]}.")
        return tasks

    def entries(self, task: Task) -> list[Entry]:
        """Return a task's entries. The incumbent and the baselines come first, and win a tie."""
        if task not in self.tasks:
            return []
        names = self.references(task) + [e.model for e in self._wanted if e.task == task]
        every = (Entry(task, name) for name in dict.fromkeys(names))
        return [entry for entry in every if not self._skip_reason(entry, self.rules(task))]

    def references(self, task: Task) -> list[str]:
        """Return the incumbent and the baselines, against which the other models are judged."""
        incumbent = self.experiment.incumbent_name
        baselines = registry.baselines(task, self._situation(self.rules(task)))
        return [incumbent, *baselines] if incumbent else baselines

    def cost(self, entry: Entry) -> Cost:
        facts = self.summary
        n_rows = facts["n_click_rows" if entry.task == "click" else "n_rows"]
        described = facts["n_described_items"], facts["has_attributes"] or facts["has_context"]
        shape = Shape(facts["n_users"], facts["n_items"], n_rows, *described)
        config = self.experiment.model_settings(entry.model, entry.task)
        return cost_of(registry.model_class(entry.model), config, entry.task, shape)

    @property
    def skipped(self) -> dict[str, str]:
        """Why each of the other models that were asked for does not run."""
        rules = dict.fromkeys(TASKS, self._asked_rules) | {t: self.rules(t) for t in self.tasks}
        reasons = {str(e): self._skip_reason(e, rules[e.task]) for e in self._wanted}
        return {entry: reason for entry, reason in reasons.items() if reason}

    @property
    def _asked_rules(self) -> tuple[Scenario, bool]:
        """The scenario and allow_seen before a split settles them. Repeats may yet be scored."""
        return self.experiment.scenario or "for-you", self.experiment.allow_seen is not False

    @cached_property
    def _asked_tasks(self) -> Sequence[Task]:
        experiment = self.experiment
        if experiment.task or experiment.scenario not in (None, "for-you"):
            return [experiment.task or "ranking"]
        return TASKS if isinstance(experiment.models, dict) else self.summary["tasks"]

    @cached_property
    def _wanted(self) -> list[Entry]:
        """The models that were asked for, by name or as the defaults."""
        experiment, wanted = self.experiment, list[Entry]()
        # A task that does not apply is reported only if the user paired models with tasks.
        paired = experiment.task is not None or isinstance(experiment.models, dict)
        for task in self._asked_tasks:
            named = experiment.named_models(task)
            for name in registry.DEFAULTS[task] if named is None else named:
                entry = Entry(task, experiment.own_entries.get(name, name))
                if named is None and not self._suits_by_default(entry):
                    continue
                if paired or task in self._tasks_of(entry.model):
                    wanted.append(entry)
        # A function that suits no task of this data would otherwise be dropped silently.
        if not paired:
            for name in self.own.keys() - {experiment.incumbent_name, *(e.model for e in wanted)}:
                wanted.append(Entry(next(iter(self._tasks_of(name))), name))
        return wanted

    def _suits_by_default(self, entry: Entry) -> bool:
        """Say whether a default model is for this kind of log. If not, it goes unmentioned."""
        if entry.model == "covisit":
            return bool(self.summary["has_order"] or self.summary["is_anonymous"])
        if entry.model == "graph":
            return bool(self._skip_reason(Entry(entry.task, "ease"), self._asked_rules))
        return self.summary["has_attributes"] or not registry.traits(entry.model).needs_attributes

    def _situation(self, rules: tuple[Scenario, bool]) -> registry.Situation:
        facts, (scenario, allow_seen) = self.summary, rules
        has = facts["has_ratings"], facts["has_order"], facts["has_dates"], facts["has_attributes"]
        return registry.Situation(*has, allow_seen or facts["has_events"], scenario)

    def _skip_reason(self, entry: Entry, rules: tuple[Scenario, bool]) -> str | None:
        facts, tasks, experiment = self.summary, self._tasks_of(entry.model), self.experiment
        if entry.model in self.own:
            if entry.task not in self._asked_tasks:
                return "this data has no such task by default (see --task)"
            return None if entry.task in tasks else f"it does {' and '.join(tasks)} only"
        if reason := registry.skip_reason(entry.model, entry.task, self._situation(rules)):
            return reason
        is_default = experiment.named_models(entry.task) is None and entry.model not in (
            experiment.incumbent,
            *registry.BASELINE_NAMES,
        )
        if reason := (cost := self.cost(entry)).skip_reason:
            return reason
        reason = _why_useless(entry, rules[0], facts["is_anonymous"])
        if cost.bytes > LARGEST_DEFAULT_BYTES:
            reason = f"it needs {cost.bytes / 1e9:,.1f} GB"
        if cost.seconds > LONGEST_DEFAULT_SECONDS and not experiment.time_budget:
            reason = f"it may take {cost.seconds / 3600:.1f} hours on two cores"
        return f"{reason}; name it in --models to run it" if reason and is_default else None

    def _tasks_of(self, name: str) -> Collection[Task]:
        if (given := self.own.get(name)) is None:
            return registry.model_class(name).configs
        return tasks_of(given) if isinstance(given, Function) else ("ranking",)


def _why_useless(entry: Entry, scenario: Scenario, is_anonymous: bool) -> str | None:
    """Return why every list of this model would be the fallback's, if it would."""
    model = registry.model_class(entry.model)
    if scenario == "related":
        is_able = issubclass(model, HasSimilarities | HasItemVectors)
        return None if is_able else "it cannot tell which items are alike"
    if scenario != "for-you" and is_anonymous and entry.task not in model.traits.serves_histories:
        return "it cannot serve a new session"
    return None
