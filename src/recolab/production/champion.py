"""A champion in the registry: whether it needs retraining, and how the decision is recorded."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from recolab.custom.entries import is_own
from recolab.errors import InputError, RecolabError
from recolab.files import replacing
from recolab.ingest.named import NAMED
from recolab.ingest.origins import Origin
from recolab.ingest.reading import own_path
from recolab.pipeline.config import Experiment, merged
from recolab.pipeline.hashing import digest
from recolab.pipeline.plan import Plan
from recolab.pipeline.steps.download import Source
from recolab.pipeline.workspace import placed_in, workspace
from recolab.production.challenge import Challenge
from recolab.production.registration import Candidate, Decision, Recipe, data_version
from recolab.redaction import is_url, redact_url
from recolab.tracking import location
from recolab.tracking.folders import model_folder
from recolab.tracking.registry import NO_CHAMPION, Registry, Version
from recolab.tracking.store import Store
from recolab.validation.drift import Limits


@dataclass(frozen=True)
class Champion:
    registry: Registry
    version: Version
    data: str | None  # a new path for the data, which replaces the recipe's

    def __str__(self) -> str:
        return f"{self.version.name} version {self.version.number}"

    @property
    def recipe(self) -> Recipe:
        return Recipe.of(self.version)

    @property
    def config(self) -> dict[str, Any]:
        if not self.data:
            return self.recipe.config
        is_database = is_url(self.data) and Origin(self.data).is_database
        changes = {"dataset": self.data, "data": {} if is_database else {"query": None}}
        return merged(self.recipe.config, changes)

    @property
    def scratch(self) -> Path:
        """This folder holds one retraining's steps, and is deleted afterwards to save space."""
        return workspace() / f"retrain-{self.version.name}"

    def plan(self, source: Source, models: list[str] | None, settings: dict[str, Any]) -> Plan:
        if own := [name for name in models or () if is_own(name)]:
            raise InputError(f"Only a model can become the champion, and {own[0]} is not one.")
        changes = {"settings": settings} | ({} if models is None else {"models": models})
        experiment = Experiment.check(merged(self.config, changes), "retrain")
        return Plan(experiment, source, placed_in(self.scratch))

    def limits(self, given: Limits) -> Limits:
        """Return the champion's saved limits, overridden by those given for this retraining."""
        return Limits(**self.recipe.limits | given.model_dump(exclude_unset=True))

    def save_limits(self, given: Limits) -> Self:
        """Save these limits with the champion, from which they pass to its successors."""
        limits = self.limits(given).model_dump(exclude_defaults=True)
        recipe = self.recipe.model_copy(update={"limits": limits}).model_dump_json()
        self.registry.set_recipe(self.version, recipe)
        return replace(self, version=replace(self.version, recipe=recipe))

    def skip_reason(self, plan: Plan, limits: Limits) -> str | None:
        """Return why this data needs no retraining, or None if it needs one."""
        if self.recipe.data_version == data_version(plan):
            self._save_data_path()
            return "Its data has not changed, and retraining needs rows that it has not seen."
        for other in self._withdrawn() if limits.max_withdrawn < 1 else ():
            if Recipe.of(other).data_version == data_version(plan):
                return (
                    f"Version {other.number} learned from this data, and was rolled back. "
                    "If the data is right, pass --limit max_withdrawn=1"
                )
        if self.registry.store.find(Decision.experiment(self.version.name), self._key(plan)):
            return "It has already won on this data."
        return None

    @contextmanager
    def explaining_migration(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self.recipe.migrated:
                raise
            raise InputError(
                f"{error}\nAn earlier recolab read this champion's data, and this one may read the "
                "same file differently: it finds more columns, and sets aside ids such as NULL. If "
                "the file is right, compare anew with `recolab run`, and then run "
                f"`recolab promote --name {self.version.name}`."
            ) from None

    def challenge(self, plan: Plan) -> Challenge:
        saved = self.scratch / f"champion-{self.version.number}-{data_version(plan)}"
        if not saved.is_dir():  # any steps here belong to another retraining
            shutil.rmtree(self.scratch, ignore_errors=True)
        # It is fetched each time, since a copy that was left here may have been damaged.
        with model_folder(self.version.uri) as folder, replacing(saved) as draft:
            shutil.copytree(folder, draft, copy_function=shutil.copyfile)
        return Challenge(plan, saved, self.recipe, self._withdrawn())

    def conclude(self, plan: Plan, decision: Decision, winner: Candidate) -> str:
        """Record the decision, promote the winner unless the champion stays, and say which."""
        name, number = self.version.name, self.version.number
        if decision.winner == "champion":
            record = decision.record(plan, name, self._key(plan), f"version {number} stays")
            self.registry.store.find_or_log(record)
            self._save_data_path()
            message = f"{self} stays the champion."
        elif (now := self.registry.champion(name)).number != number:
            raise RecolabError(f"Meanwhile version {now.number} was made the champion. Run again.")
        else:
            inherited = {"config": self.config, "limits": self.recipe.limits}
            version = winner.register(self.registry, name, plan, decision, **inherited)
            self.registry.set_champion(version)
            message = version.as_champion
        shutil.rmtree(self.scratch)
        return message

    def _withdrawn(self) -> list[Version]:
        versions = self.registry.versions(self.version.name).values()
        return [version for version in versions if version.withdrawn and version.recipe]

    def _save_data_path(self) -> None:
        if self.data:
            recipe = self.recipe.model_copy(update={"config": self.config})
            recipe.pin_frames()
            self.registry.set_recipe(self.version, recipe.model_dump_json())

    def _key(self, plan: Plan) -> str:
        return digest(self.version.number, data_version(plan), plan.experiment.recorded())


def champions_to_retrain(
    name: str | None, data: str | None, say: Callable[[str], None]
) -> list[Champion]:
    """Return the named champion, or all but those of other projects in a shared registry."""
    registry, data = Registry(Store()), data and redact_url(data)
    if name:
        return [Champion(registry, registry.champion(name), data)]
    every = [
        Champion(registry, version, data) for version in registry.champions() if version.recipe
    ]
    if data and len(every) > 1:
        names = ", ".join(champion.version.name for champion in every)
        raise InputError(f"With --data, name one champion: {names}.")
    if not every:
        say(NO_CHAMPION)
    here = []
    for champion in every:
        if location.is_local() or _exists(champion.config["dataset"]):
            here.append(champion)
        else:
            say(f"{champion} is left alone, as its data is not here.")
    return here


def _exists(dataset: str) -> bool:
    if is_url(dataset):
        return not Origin(dataset).lacks_credentials
    try:
        return dataset in NAMED or bool(own_path(dataset))
    except InputError:
        return False
