"""Hold the model that is being served, and replace it when its alias moves."""

import asyncio
import logging

from recolab.ranking.trained import TrainedModel
from recolab.redaction import redact, redact_url
from recolab.serving.answers import Answers
from recolab.serving.slates import Exploring
from recolab.terminal import printable
from recolab.tracking.folders import model_folder
from recolab.tracking.location import ALIASED

log = logging.getLogger("uvicorn.error")


class Current:
    def __init__(self, model: str, exploring: Exploring | None = None) -> None:
        self.exploring = exploring
        self.model, self.alias = model, ALIASED.fullmatch(model)
        self.problem: str | None = None  # why the alias cannot be followed just now
        if self.alias:
            from recolab.tracking.registry import Registry

            self.registry = Registry()
        self.answers = self._load(self._source())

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
        return self.registry.champion(*self.alias.groups()).uri if self.alias else self.model

    def _load(self, source: str) -> Answers:
        with model_folder(source) as folder:
            answers = Answers(TrainedModel.load(folder), redact_url(source), self.exploring)
        answers.warm_up()
        return answers
