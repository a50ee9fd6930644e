"""One champion against challengers that have learned from a newer version of its data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from recolab.data.dataset import Dataset
from recolab.errors import InputError
from recolab.files import content_hash, read_json
from recolab.metrics.registry import signed_score
from recolab.models.hybrid import HybridConfig
from recolab.pipeline.plan import Plan
from recolab.pipeline.step import Step
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import protocol_of
from recolab.production.changes import changes, other_columns
from recolab.production.contender import Contender
from recolab.production.recipe import Recipe
from recolab.production.refit import whole
from recolab.production.ruling import Ruling, Side, rule
from recolab.production.unseen import FEWEST_JUDGES, split_unseen
from recolab.production.withdrawal import withdrawn_share
from recolab.ranking.trained import TrainedModel
from recolab.tracking.folders import model_folder
from recolab.tracking.registry import Version
from recolab.training.answers import estimates, evaluation_of
from recolab.validation.drift import Limits, hold_to

FEWEST_HITS = 25  # a score times its users; below this, luck alone may halve it
FIXED_OPTIONS = (
    "A champion keeps the data options of its comparison. Restore the file's layout, or "
    "compare anew with `recolab run`, and pass the champion's --name to `recolab promote`."
)


@contextmanager
def explaining_options() -> Iterator[None]:
    """The cure that a refusal of the data names may be a flag that `retrain` does not have."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error}\n{FIXED_OPTIONS}") from None


@dataclass(frozen=True, eq=False)
class Challenge:
    plan: Plan  # of the new data, with the challengers as its models
    saved: Path  # the champion
    recipe: Recipe
    withdrawn: list[Version]  # the versions that were rolled back

    @cached_property
    def champion(self) -> TrainedModel:
        return TrainedModel.load(self.saved)

    @cached_property
    def holder(self) -> Contender:
        return replace(Contender.of(self.saved), validation=self.recipe.validation)

    def check_columns(self) -> None:
        if differences := other_columns(self._dataset(), self.champion, self.recipe.columns):
            raise InputError(
                f"The data has other columns than its last version: {', '.join(differences)}. "
                f"{FIXED_OPTIONS}"
            )

    def check_changes(self, limits: Limits) -> None:
        """Call this once the split is made, so that one refusal names every limit at fault."""
        dataset = self._dataset()
        found = changes(dataset, self.champion, self.recipe, self.plan.experiment.seed)
        if not self.can_be_judged:
            found["untested"] = min(1, self._untested_rows / self.counts["rows"])
        elif self.counts["dominated"]:
            found["untested"] = self.counts["new_rows"] / self.counts["rows"]
        if self.withdrawn and limits.max_withdrawn < 1:
            found["withdrawn"] = max(self._remains_of(other, dataset) for other in self.withdrawn)
        hold_to(limits, self.plan.label, found)

    def check_decline(self, limits: Limits) -> None:
        """Once the refit is trained. Rows of noise would pass the test, being judged by noise."""
        before, now = self.recipe.validation, self.validation_score(self.holder)
        if before and before * self.plan.summary["n_users"] >= FEWEST_HITS:
            decline = max(0, signed_score(self.metric, before - now) / before)
            hold_to(limits, self.plan.label, {"decline": decline})

    def untested_refit(self) -> Contender:
        """Return the champion's settings, with a count of untested rows that runs over the nights.

        Rows beyond the champion's standing limit got here only as the user accepted them.
        """
        most = Limits(**self.recipe.limits).max_untested * self.counts["rows"]
        n_rows = self._untested_rows
        return replace(self.holder, untested_rows=n_rows if n_rows <= most else 0)

    @property
    def _untested_rows(self) -> int:
        return self.recipe.untested_rows + self.counts["new_rows"]

    def _dataset(self) -> Dataset:
        return whole(self.plan.validate.folder, self.champion.task)

    def _remains_of(self, version: Version, dataset: Dataset) -> float:
        """Return the share of what a withdrawn version added that the data still has."""
        recipe = Recipe.of(version)
        try:
            with model_folder(version.uri) as folder:
                model = TrainedModel.load(folder)
        except InputError:
            raise InputError(
                f"Version {version.number} was rolled back and cannot be opened, so its rows may "
                "still be in the data. If they are not, promote anew, or pass "
                "--limit max_withdrawn=1 --save-limits"
            ) from None
        if (share := withdrawn_share(dataset, self.champion, model, recipe)) is not None:
            return share
        if self.recipe.side_digests is None or recipe.side_digests is None:
            return 0
        # It had no rows of its own, so any fault lay in a table of attributes.
        own_tables = recipe.side_digests.items() - self.recipe.side_digests.items()
        return float(bool(own_tables & self.plan.side_digests.items()))

    @cached_property
    def split(self) -> Step:
        arguments = {
            "validated": self.plan.validate,
            "champion": Source("champion", str(self.saved), content_hash(self.saved)),
            "last_time": self.recipe.last_time,
            "seed": self.plan.experiment.seed,
        }
        return Step(f"{self.champion.task}/split", split_unseen, arguments, self.plan.place)

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(read_json(self.split.folder / "split.json"))

    @property
    def can_be_judged(self) -> bool:
        return self.counts["users_evaluated"] >= FEWEST_JUDGES

    @cached_property
    def rivals(self) -> list[Contender]:
        settings = self.plan.experiment.model_settings
        every = (Contender(e, settings(e.model, e.task), None) for e in self.plan.entries)
        own = self.holder.entry, dict(self.holder.config)
        return [rival for rival in every if (rival.entry, dict(rival.config)) != own]

    def training(self, contender: Contender) -> Step:
        config = contender.config
        if isinstance(config, HybridConfig):  # nobody would read what its twin showed
            config = config.model_copy(update={"ablation": False})
        return self.plan.train_on(self.split, contender.entry, config, self._role(contender))

    def validation_score(self, contender: Contender) -> float:
        return float(self._selection(contender)["validation"][self.metric])

    @property
    def metric(self) -> str:
        return self.plan.metric(self.champion.task)

    def judge(self, rivals: list[Contender]) -> tuple[Ruling, Contender]:
        """And whom to refit, unless the champion stays. Validation picks the one rival that meets
        the test rows, so many rivals are no likelier to win by luck than one.
        """
        best = max(
            [self.holder, *rivals],
            key=lambda c: signed_score(self.metric, self.validation_score(c)),
        )
        sides: dict[Side, Contender] = {"refit": self.holder}
        if best is not self.holder:
            sides["rival"] = best
        models: dict[Side, TrainedModel] = {"champion": self.champion}
        for side, contender in sides.items():
            models[side] = TrainedModel.load(self.training(contender).folder / "model")
        task, folder = self.champion.task, self.split.folder
        rows = Parts.load(folder).targets(task, self.champion.allow_seen)
        test = evaluation_of(rows, protocol_of(folder, task, self.metric, self.plan.experiment.k))
        scores = {side: estimates(model, test)[self.metric] for side, model in models.items()}
        ruling = rule(scores, self.metric, self.label(best))
        winner = sides.get(ruling.winner, self.holder)
        epochs, score = self._selection(winner)["epochs"], self.validation_score(winner)
        return ruling, replace(winner, epochs=epochs, validation=score)

    def label(self, contender: Contender) -> str:
        return f"{contender.entry.model} {self._role(contender)}".strip()

    def _role(self, contender: Contender) -> str:
        if contender.entry != self.holder.entry:
            return ""
        return "refitted" if contender is self.holder else "with other settings"

    def _selection(self, contender: Contender) -> dict[str, Any]:
        return dict(read_json(self.training(contender).folder / "training.json"))
