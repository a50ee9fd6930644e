"""MLflow's model registry: the versions of a name, and which of them is the champion."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mlflow
from mlflow.exceptions import MlflowException

from recolab.errors import InputError
from recolab.schema import suggest
from recolab.tracking import location
from recolab.tracking.location import CHAMPION
from recolab.tracking.logged_models import delete_model
from recolab.tracking.store import Store, explaining_store_errors

RECIPE_TAG, REPLACED_TAG, WITHDRAWN_TAG = "recolab.recipe", "recolab.replaced", "recolab.withdrawn"
NAME = re.compile(r"\w[\w.-]{0,199}")  # safe in a URI, a query and a shell
NO_CHAMPION = "There is no champion. `recolab promote` makes one."
PAGE_SIZE = 1000  # the most that MLflow allows for registered models


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    description: str
    recipe: str | None  # how to retrain it; a version that was registered by hand has none
    replaced: int | None  # the version that was the champion before it
    withdrawn: bool  # it was rolled back since the last promotion

    @classmethod
    def of(cls, entry: Any) -> "Version":
        tags = entry.tags
        facts = entry.name, int(entry.version), entry.run_id, entry.description or ""
        replaced = int(tags[REPLACED_TAG]) if REPLACED_TAG in tags else None
        return cls(*facts, tags.get(RECIPE_TAG), replaced, tags.get(WITHDRAWN_TAG) == "true")

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"

    @property
    def as_champion(self) -> str:
        return f"{location.champion_uri(self.name)} is version {self.number}: {self.description}."


def check_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a model. Use letters, digits, _ . and -, as in shop-ranking."
        )
    return name


def _logged_models_findable() -> AbstractContextManager[Any]:
    """Set MLFLOW_TRACKING_URI, which MLflow uses to find a logged model whatever it is passed."""
    return patch.dict(os.environ, MLFLOW_TRACKING_URI=location.tracking_uri())


def _all_pages(search: Callable[..., Any], query: str | None = None) -> Iterator[Any]:
    page = search(query, max_results=PAGE_SIZE)
    yield from page
    while page.token:
        page = search(query, max_results=PAGE_SIZE, page_token=page.token)
        yield from page


class Registry:
    def __init__(self, store: Store | None = None) -> None:
        """Use the given store, or else open the existing one without creating any."""
        if not store and location.is_local() and not location.local_database().exists():
            raise InputError(
                f"There is no MLflow store in {location.local_folder()}. "
                "Work in the project's folder, or set MLFLOW_TRACKING_URI."
            )
        self.store = store or Store()
        self.client = self.store.client

    @explaining_store_errors()
    def champions(self) -> list[Version]:
        names = (model.name for model in _all_pages(self.client.search_registered_models))
        return list(filter(None, map(self.aliased, names)))

    def champion(self, name: str, alias: str = CHAMPION) -> Version:
        if version := self.aliased(name, alias):
            return version
        names = [version.name for version in self.champions()]
        advice = suggest(name, names) if names else "`recolab promote` makes a champion."
        if name in names:
            advice = f"There is {location.champion_uri(name)}."
        raise InputError(f"The registry has no {name}@{alias}. {advice}")

    @explaining_store_errors()
    def aliased(self, name: str, alias: str = CHAMPION) -> Version | None:
        try:
            return Version.of(self.client.get_model_version_by_alias(name, alias))
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
            return None

    @explaining_store_errors()
    def versions(self, name: str) -> dict[int, Version]:
        entries = _all_pages(self.client.search_model_versions, f"name = '{check_name(name)}'")
        return {version.number: version for version in map(Version.of, entries)}

    @explaining_store_errors()
    def register(self, name: str, run_id: str, recipe: str, description: str) -> Version:
        """Return the version that holds this run's model, and create it if there is none."""
        if found := [v for v in self.versions(name).values() if v.run_id == run_id]:
            self.set_recipe(found[0], recipe)
            return found[0]
        if not self.client.search_registered_models(f"name = '{name}'"):
            self.client.create_registered_model(name)
        outputs: Any = self.client.get_run(run_id).outputs
        model_id = outputs.model_outputs[0].model_id
        source, tags = f"models:/{model_id}", {RECIPE_TAG: recipe}
        with _logged_models_findable():
            entry = self.client.create_model_version(
                name, source, run_id, tags, description=description, model_id=model_id
            )
        return Version.of(entry)

    @explaining_store_errors()
    def set_recipe(self, version: Version, recipe: str) -> None:
        self._tag(version, RECIPE_TAG, recipe)

    @explaining_store_errors()
    def set_champion(self, version: Version) -> Version | None:
        """Move the alias to this version, and return the previous champion."""
        before = self.aliased(version.name)
        if before and before.number != version.number:
            self._tag(version, REPLACED_TAG, str(before.number))
        self._move_alias(version)
        return before

    @explaining_store_errors()
    def roll_back(self, champion: Version, to: Version) -> None:
        self._tag(champion, WITHDRAWN_TAG, "true")
        self._move_alias(to)

    @explaining_store_errors()
    def clear_withdrawals(self, name: str) -> None:
        """Let retraining learn from the rows of the versions that were rolled back."""
        for version in self.versions(name).values():
            if version.withdrawn:
                self._tag(version, WITHDRAWN_TAG, "false")

    @explaining_store_errors()
    def prune(self, name: str, keep: int) -> list[int]:
        """Remove all but the newest `keep` versions with their files, and return their numbers.

        These always stay: a version with an alias, the one that a rollback would restore, one that
        was registered by hand, and one that was rolled back, whose rows retraining still looks for.
        """
        versions = self.versions(name)
        aliased = map(int, self.client.get_registered_model(name).aliases.values())
        spared = {*sorted(versions)[-keep:], *aliased, self.champion(name).replaced}
        spared |= {n for n, version in versions.items() if version.withdrawn or not version.recipe}
        for number in (removed := sorted(versions.keys() - spared)):
            self._remove(versions[number])
        return removed

    def _remove(self, version: Version) -> None:
        """Delete a version, and its model unless another name has it. Its run's figures stay."""
        self.client.delete_model_version(version.name, str(version.number))
        if self.client.search_model_versions(f"run_id = '{version.run_id}'"):
            return
        run = self.client.get_run(version.run_id)
        self.client.delete_tag(version.run_id, location.KEY_TAG)  # or it could be registered again
        with _logged_models_findable():
            delete_model(self.client, run)

    def _move_alias(self, version: Version) -> None:
        self.client.set_registered_model_alias(version.name, CHAMPION, str(version.number))
        if version.withdrawn:
            self._tag(version, WITHDRAWN_TAG, "false")

    def _tag(self, version: Version, key: str, value: str) -> None:
        self.client.set_model_version_tag(version.name, str(version.number), key, value)

    def download(self, uri: str, scratch: Path) -> Path:
        """Download an MLflow model and return its saved folder. None of its stored code runs."""
        if aliased := location.ALIASED.fullmatch(uri):
            uri = self.champion(*aliased.groups()).uri
        with _logged_models_findable():
            try:
                folder = mlflow.artifacts.download_artifacts(uri, dst_path=str(scratch))
            except MlflowException as error:
                advice = "A champion is models:/NAME@champion."
                raise InputError(f"MLflow cannot open {uri}: {error.message}\n{advice}") from None
        return Path(folder, "artifacts", "model")
