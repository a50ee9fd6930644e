"""Hold the model that is being served, and replace it when its alias moves."""

import asyncio
import logging
import shutil
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from recolab.files import new_folder, read_json, write_json
from recolab.ranking.trained import TrainedModel
from recolab.redaction import redact, redact_url
from recolab.serving.answers import Answers
from recolab.serving.slates import Exploring
from recolab.terminal import printable
from recolab.tracking.folders import model_folder
from recolab.tracking.location import ALIASED

if TYPE_CHECKING:
    from recolab.tracking.registry import Registry

log = logging.getLogger("uvicorn.error")


class Current:
    def __init__(
        self, model: str, exploring: Exploring | None = None, shared: Path | None = None
    ) -> None:
        """Processes with the same `shared` folder map the same files, and so share their memory."""
        self.exploring, self.shared = exploring, shared
        self.model, self.alias = model, ALIASED.fullmatch(model)
        self.problem: str | None = None  # why the alias cannot be followed just now
        # A new worker starts with the others' version, even if the registry is down just now.
        copied = self._copied_source()
        self.answers = self._load(copied or self._source())

    async def follow(self, seconds: float) -> None:
        """Poll the alias. A new version takes over only once it has answered trial requests."""
        while self.alias:
            await asyncio.sleep(seconds)
            try:
                source = await asyncio.to_thread(self._source)
                if redact_url(source) != self.answers.source:
                    self.answers = answers = await asyncio.to_thread(self._load, source)
                    log.info(printable(f"Now serving {answers.source}: {answers.trained.name}"))
                self.problem = None
            except Exception as error:  # whatever is wrong with the new version, keep the old
                if (problem := redact(str(error))) != self.problem:
                    log.warning(printable(f"Still serving {self.answers.source}: {problem}"))
                self.problem = problem

    def _source(self) -> str:
        return self._registry.champion(*self.alias.groups()).uri if self.alias else self.model

    @cached_property
    def _registry(self) -> "Registry":
        from recolab.tracking.registry import Registry

        return Registry()

    def _copied_source(self) -> str | None:
        if self.shared and (record := self.shared / "copy" / "source.json").exists():
            return str(read_json(record))
        return None

    def _load(self, source: str) -> Answers:
        answers = Answers(self._trained(source), redact_url(source), self.exploring)
        answers.warm_up()
        return answers

    def _trained(self, source: str) -> TrainedModel:
        if self.shared is None:
            with model_folder(source) as folder:
                return TrainedModel.load(folder)
        with FileLock(self.shared / "lock"):
            if source != self._copied_source():
                # A process that still serves the last version keeps its files open.
                with model_folder(source) as folder, new_folder(self.shared / "copy") as copy:
                    TrainedModel.load(folder)  # a damaged version must not replace a good one
                    shutil.copytree(folder, copy / "model")
                    write_json(copy / "source.json", source)
            # Only a private copy is safe to map, since a user may overwrite a file in place.
            return TrainedModel.load(self.shared / "copy" / "model", mapped=True)
