"""Decide which models run in which tasks on this data, and why the others are skipped."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from recolab.custom.entries import tasks_of
from recolab.custom.functions import Function
from recolab.errors import InputError
from recolab.models import registry
from recolab.models.abilities import Shape, cost_of
from recolab.pipeline.config import Experiment
from recolab.pipeline.steps.download import Source
from recolab.types import TASKS, Task

# A default model is skipped if its estimated time or size exceeds these limits.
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

    @cached_property
    def entries(self) -> list[Entry]:
        """The entries that run. A task runs, with its baselines, if one of its models can.

        The incumbent and the baselines come first, so that they win a tie.
        """
        able = [entry for entry, reason in self._wanted.items() if reason is None]
        if not able:
            reasons = "".join(f"\n  {entry}: {why}" for entry, why in self.skipped.items())
            raise InputError(f"None of these models can run on {self.dataset_name}:{reasons}")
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
        # A task that does not apply is reported only if the user paired models with tasks.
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
                if paired or task in self._tasks_of(entry.model):
                    wanted[entry] = self._skip_reason(entry, named is not None)
        # A function that suits no task of this data would otherwise be dropped silently.
        if not paired:
            for name in self.own.keys() - {experiment.incumbent_name, *(e.model for e in wanted)}:
                entry = Entry(next(iter(self._tasks_of(name))), name)
                wanted[entry] = "this data has no such task by default (see --task)"
        return wanted

    def _skip_reason(self, entry: Entry, named: bool) -> str | None:
        facts, tasks = self.summary, self._tasks_of(entry.model)
        if entry.model in self.own:
            return None if entry.task in tasks else f"it does {' and '.join(tasks)} only"
        has = facts["has_ratings"], facts["has_order"], facts["has_attributes"]
        allow_seen = self.experiment.allow_seen
        if reason := registry.skip_reason(entry.model, entry.task, *has, allow_seen):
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

    def _tasks_of(self, name: str) -> Collection[Task]:
        if (given := self.own.get(name)) is None:
            return registry.model_class(name).configs
        return tasks_of(given) if isinstance(given, Function) else ("ranking",)
