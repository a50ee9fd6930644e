"""Hold what is being served, route each request to it, and replace it when a source changes."""

import asyncio
import logging
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from recolab.data.rules import Rules
from recolab.errors import FieldError, InputError
from recolab.ranking.trained import TrainedModel
from recolab.redaction import redact, redact_url
from recolab.serving.answers import Answers, TableAnswers
from recolab.serving.followed import Followed, FollowedCatalogue, FollowedLists, FollowedModel
from recolab.serving.service import Service
from recolab.terminal import printable
from recolab.types import Arm, Scenario

Source = FollowedModel | FollowedLists

log = logging.getLogger("uvicorn.error")


class Route(NamedTuple):
    scenario: Scenario
    arm: Arm | None  # None if the request takes no part in a test
    answers: Answers


class Current:
    def __init__(self, service: Service, shared: Path | None = None) -> None:
        """Processes with the same `shared` folder map the same files, and so share their memory."""
        self.service = service
        folders = (shared and shared / str(number) for number in count())
        self._sources = _sources(service, folders)
        self._followed: list[Followed[Any]] = [
            source for arms in self._sources.values() for source in arms.values()
        ]
        self._catalogue = None
        if service.items:
            header = _model_of(next(iter(self._sources.values()))).id_headers.get("item")
            self._catalogue = FollowedCatalogue(service.items, next(folders), header)
            self._followed.append(self._catalogue)
        self.served = self._built()

    def route(self, scenario: Scenario | None, user: Any, beside_an_item: bool = False) -> Route:
        served = self.served
        if scenario is None:
            scenario = max(served, key=lambda own: (own == "related") == beside_an_item)
        elif scenario not in served:
            raise FieldError(f"This server has models for {', '.join(served)} only.", "scenario")
        arms, trial = served[scenario], self.service.trial
        if (scenario == "related") != beside_an_item:  # this is not the list that is under test
            return Route(scenario, None, self.model(scenario))
        if trial and user is not None and "challenger" in arms:
            return Route(scenario, arm := trial.arm_of(user), arms[arm])
        return Route(scenario, None, arms["control"])

    def model(self, scenario: Scenario | None = None) -> Answers:
        """Return a scenario's control or, where that is a table, its challenger."""
        arms = self.served[scenario or self.route(None, None).scenario]
        return next(own for own in arms.values() if not isinstance(own, TableAnswers))

    @property
    def problems(self) -> list[str]:
        return [each.problem for each in self._followed if each.problem]

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(self.service.refresh)
            await asyncio.to_thread(self.refresh)

    def refresh(self) -> None:
        """Take up what has changed. It takes over only once it has answered trial requests."""
        for each in self._followed:
            try:
                each.refresh(self._rebuild)
                each.problem = None
            except Exception as error:  # whatever is wrong with the new version, keep the old
                if (problem := redact(str(error))) != each.problem:
                    log.warning(printable(f"Still serving {self}: {problem}"))
                each.problem = problem

    def __str__(self) -> str:
        return " and ".join(str(own) for arms in self.served.values() for own in arms.values())

    def _rebuild(self) -> None:
        built = self._built()
        # One bad price must not turn every request that filters on prices into an error.
        for scenario, arms in self.served.items():
            for arm, answers in arms.items():
                recent = Rules(tuple(answers.trained.inventory.recent_filters))
                built[scenario][arm].trained.inventory.narrowing(recent)
        self.served = built
        stock = f", with a catalogue of {len(self._catalogue.value):,}" if self._catalogue else ""
        log.info(printable(f"Now serving {self}{stock}."))

    def _built(self) -> dict[Scenario, dict[Arm, Answers]]:
        return {
            scenario: {arm: self._answers(own, _model_of(arms)) for arm, own in arms.items()}
            for scenario, arms in self._sources.items()
        }

    def _answers(self, source: Source, partner: TrainedModel) -> Answers:
        answers: Answers
        if isinstance(source, FollowedModel):
            name, trained = redact_url(source.value.source), self._ruled(source.value.trained)
            answers = Answers(trained, name, self.service.policy, self.service.settings)
        else:  # a table borrows the other arm's rules, titles and fallback
            trained = self._ruled(partner.knowing("item", source.value.items.ids.to_series()))
            answers = TableAnswers(trained, str(source.path), source.value)
        answers.warm_up()
        return answers

    def _ruled(self, trained: TrainedModel) -> TrainedModel:
        stocked = trained.restocked(self._catalogue.value) if self._catalogue else trained
        return stocked.with_rules(self.service.rules)


def _sources(service: Service, folders: Iterator[Path | None]) -> dict[Scenario, dict[Arm, Source]]:
    """Open the models and any table, and give each its scenario and arm."""
    named: list[tuple[Arm, str]] = [("control", model) for model in service.models]
    if service.trial:
        named.append(("challenger", service.trial.challenger))
    tables = [(arm, path) for arm, name in named if (path := Path(name).expanduser()).is_file()]
    if len(tables) > bool(service.trial):
        raise InputError(
            f"{tables[0][1]} is a file, and a saved model is a folder. A table of lists is served "
            "only as one arm of a test, with a model as the other: see --challenger."
        )
    sources: dict[Scenario, dict[Arm, Source]] = {}
    for arm, name in named:
        if (arm, Path(name).expanduser()) not in tables:
            model = FollowedModel(name, next(folders))
            _place(sources, model.value.trained.scenario, arm, model)
    for arm, path in tables:
        scenario = max(sources, key=lambda own: "challenger" in sources[own])
        _place(sources, scenario, arm, FollowedLists(path, next(folders), scenario == "related"))
    for scenario, arms in sources.items():
        if "control" not in arms:
            raise InputError(f"The challenger is for {scenario}, and no other model is.")
    return sources


def _place(
    sources: dict[Scenario, dict[Arm, Source]], scenario: Scenario, arm: Arm, source: Source
) -> None:
    if arm in (arms := sources.setdefault(scenario, {})):
        raise InputError(
            f"Two of these models are for the scenario {scenario}. Serve one for each, or test "
            "one against the other with --challenger."
        )
    arms[arm] = source


def _model_of(arms: dict[Arm, Source]) -> TrainedModel:
    return next(own.value.trained for own in arms.values() if isinstance(own, FollowedModel))
