"""A champion in the registry: whether it is due a challenge, and how one ends."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from recolab.errors import InputError, RecolabError
from recolab.files import replacing
from recolab.ingest.named import NAMED
from recolab.ingest.reading import own_path
from recolab.pipeline import lineage
from recolab.pipeline.config import Experiment, merged
from recolab.pipeline.plan import Plan
from recolab.pipeline.steps.download import Source
from recolab.pipeline.workspace import placed_in, workspace
from recolab.production.challenge import Challenge
from recolab.production.contender import Contender, log_name
from recolab.production.recipe import Recipe, data_version, digest
from recolab.production.ruling import Ruling
from recolab.tracking import location
from recolab.tracking.folders import model_folder
from recolab.tracking.records import RunRecord
from recolab.tracking.registry import Registry, Version
from recolab.tracking.store import Store
from recolab.validation.drift import Limits


@dataclass(frozen=True)
class Reign:
    registry: Registry
    version: Version
    data: str | None  # in the place of the recipe's

    def __str__(self) -> str:
        return f"{self.version.name} version {self.version.number}"

    @property
    def recipe(self) -> Recipe:
        return Recipe.of(self.version)

    @property
    def config(self) -> dict[str, Any]:
        return self.recipe.config | ({"dataset": self.data} if self.data else {})

    @property
    def shelf(self) -> Path:
        """Holds one challenge's steps until it ends, so that nightly runs do not fill the disk."""
        return workspace() / f"retrain-{self.version.name}"

    def plan(self, source: Source, models: list[str] | None, settings: dict[str, Any]) -> Plan:
        changes = {"settings": settings} | ({} if models is None else {"models": models})
        experiment = Experiment.check(merged(self.config, changes), "retrain")
        return Plan(experiment, source, placed_in(self.shelf))

    def limits(self, given: Limits) -> Limits:
        """Lay the limits that were given for this retraining over the champion's saved ones."""
        return Limits(**self.recipe.limits | given.model_dump(exclude_unset=True))

    def saving(self, given: Limits) -> Self:
        """Save these limits with the champion, from which they pass to its successors."""
        limits = self.limits(given).model_dump(exclude_defaults=True)
        recipe = self.recipe.model_copy(update={"limits": limits}).model_dump_json()
        self.registry.set_recipe(self.version, recipe)
        return replace(self, version=replace(self.version, recipe=recipe))

    def settled(self, plan: Plan, limits: Limits) -> str | None:
        """Why this data calls for no challenge, if it does not."""
        if self.recipe.data_version == data_version(plan):
            self._note_where_the_data_is()
            return "Its data has not changed, and a challenge needs rows that it has not seen."
        for other in self._withdrawn() if limits.max_withdrawn < 1 else ():
            if Recipe.of(other).data_version == data_version(plan):
                return (
                    f"Version {other.number} learned from this data, and was rolled back. "
                    "If the data is right, pass --limit max_withdrawn=1"
                )
        if self.registry.store.find(log_name(self.version.name), self._key(plan)):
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
                "same file otherwise: it finds more columns, and sets aside ids such as NULL. If "
                "the file is right, compare anew with `recolab run`, and then run "
                f"`recolab promote --name {self.version.name}`."
            ) from None

    def challenge(self, plan: Plan) -> Challenge:
        saved = self.shelf / f"champion-{self.version.number}-{data_version(plan)}"
        if not saved.is_dir():  # the shelf holds the steps of another challenge
            shutil.rmtree(self.shelf, ignore_errors=True)
        # It is fetched each time, since a copy that was left here may have been damaged.
        with model_folder(self.version.uri) as folder, replacing(saved) as draft:
            shutil.copytree(folder, draft, copy_function=shutil.copyfile)
        return Challenge(plan, saved, self.recipe, self._withdrawn())

    def go_on(self, plan: Plan, ruling: Ruling) -> str:
        record = RunRecord(
            key=self._key(plan),
            experiment=log_name(self.version.name),
            name=f"version {self.version.number} stays",
            parameters={"reason": ruling.reason, **lineage.data_parameters(plan)},
            metrics=ruling.evidence,
            curve=[],
            dataset=lineage.dataset_record(plan),
            revision=lineage.revision(plan),
        )
        self.registry.store.find_or_log(record)
        self._note_where_the_data_is()
        shutil.rmtree(self.shelf)
        return f"{self} stays the champion."

    def hand_over(self, plan: Plan, winner: Contender, ruling: Ruling) -> str:
        name = self.version.name
        if (now := self.registry.champion(name)).number != self.version.number:
            raise RecolabError(f"Meanwhile version {now.number} was made the champion. Run again.")
        version = winner.register(
            self.registry,
            name,
            plan,
            self.config,
            ruling.reason,
            ruling.evidence,
            self.recipe.limits,
        )
        self.registry.crown(version)
        shutil.rmtree(self.shelf)
        return f"{location.champion_uri(name)} is version {version.number}: {version.description}."

    def _withdrawn(self) -> list[Version]:
        versions = self.registry.versions(self.version.name).values()
        return [version for version in versions if version.withdrawn and version.recipe]

    def _note_where_the_data_is(self) -> None:
        if self.data:
            recipe = self.recipe.model_copy(update={"config": self.config})
            recipe.pin_frames()
            self.registry.set_recipe(self.version, recipe.model_dump_json())

    def _key(self, plan: Plan) -> str:
        return digest(self.version.number, data_version(plan), plan.experiment.recorded())


def reigns(name: str | None, data: str | None, say: Callable[[str], None]) -> list[Reign]:
    """A team's registry has champions of other projects, whose data is not here."""
    registry = Registry(Store())
    if name:
        return [Reign(registry, registry.champion(name), data)]
    every = [Reign(registry, version, data) for version in registry.champions() if version.recipe]
    if data and len(every) > 1:
        names = ", ".join(reign.version.name for reign in every)
        raise InputError(f"With --data, name one champion: {names}.")
    if not every:
        say("There is no champion. `recolab promote` makes one.")
    here = []
    for reign in every:
        if location.tracking_uri() == location.local_uri() or _exists(reign.config["dataset"]):
            here.append(reign)
        else:
            say(f"{reign} is left alone, as its data is not here.")
    return here


def _exists(dataset: str) -> bool:
    try:
        return dataset in NAMED or bool(own_path(dataset))
    except InputError:
        return False
