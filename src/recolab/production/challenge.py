"""Test a champion against challengers that are trained on a newer version of its data."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from recolab.data.dataset import Dataset
from recolab.errors import InputError
from recolab.evaluation.significance import columns, lead
from recolab.files import content_hash, read_json
from recolab.metrics.estimate import LEVEL, Difference, Estimate
from recolab.metrics.registry import Metric
from recolab.models.config import Config, DecayConfig
from recolab.models.hybrid import HybridConfig
from recolab.pipeline.plan import Plan
from recolab.pipeline.step import Step
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import TRAINING, protocol_of
from recolab.production.changes import changes, other_columns, withdrawn_share
from recolab.production.refit import full_dataset
from recolab.production.registration import Candidate, ComparedModel, Decision, Recipe
from recolab.production.unseen import FEWEST_TEST_USERS, of_the_test, split_unseen
from recolab.ranking.trained import TrainedModel
from recolab.tracking.folders import model_folder
from recolab.tracking.registry import Version
from recolab.training.answers import estimates
from recolab.validation.drift import Limits, hold_to

FEWEST_HITS = 25  # the score times the number of users; below this, luck alone may halve a score
Scores = dict[ComparedModel, Estimate]
FIXED_OPTIONS = (
    "A champion keeps the data options of its comparison. Restore the file's layout, or "
    "compare anew with `recolab run`, and pass the champion's --name to `recolab promote`."
)


@dataclass(frozen=True, eq=False)
class Challenge:
    plan: Plan  # it has the new data, and the challengers as its models
    saved: Path  # the champion's saved model
    recipe: Recipe
    withdrawn: list[Version]  # the versions that were rolled back

    @cached_property
    def champion(self) -> TrainedModel:
        return TrainedModel.load(self.saved)

    @cached_property
    def current(self) -> Candidate:
        """The champion's own model and settings, as a candidate to refit."""
        saved, chosen = Candidate.of(self.saved), self.recipe.chosen
        if chosen is None:  # an older recolab chose only a half-life
            asked = self._asked(saved)
            is_open = isinstance(asked, DecayConfig) and asked.half_life is None
            chosen = ["half_life"] if is_open else []
        return replace(saved, validation=self.recipe.validation, chosen=tuple(chosen))

    def _asked(self, candidate: Candidate) -> Config:
        return self.recipe.experiment.model_settings(candidate.entry.model, candidate.entry.task)

    @property
    def _refit_config(self) -> Config:
        """The champion's settings. Like its epoch, what validation chose is chosen again.

        Its inputs stay, since they decide which requests it can answer.
        """
        reopened = set(self.current.chosen) - {"inputs"}
        return self._asked(self.current).having(self.current.config.model_dump(exclude=reopened))

    def check_columns(self) -> None:
        if differences := other_columns(self._dataset(), self.champion, self.recipe.columns):
            raise InputError(
                f"The data has other columns than its last version: {', '.join(differences)}. "
                f"{FIXED_OPTIONS}"
            )

    def check_changes(self, limits: Limits) -> None:
        """Check the drift limits. Call this after the split, so that one error names them all."""
        dataset = self._dataset()
        found = changes(dataset, self.champion, self.recipe, self.plan.experiment.seed)
        if not self.can_be_tested:
            found["untested"] = min(1, self._untested_rows / self.counts["rows"])
        elif self.counts["dominated"]:
            found["untested"] = self.counts["new_rows"] / self.counts["rows"]
        if self.withdrawn and limits.max_withdrawn < 1:
            found["withdrawn"] = max(self._remains_of(other, dataset) for other in self.withdrawn)
        hold_to(limits, self.plan.label, found)

    @property
    def _untested_rows(self) -> int:
        return self.recipe.untested_rows + self.counts["new_rows"]

    def _dataset(self) -> Dataset:
        return full_dataset(self.plan.validate.folder, self.champion.task)

    def _remains_of(self, version: Version, dataset: Dataset) -> float:
        """Return the share of a rolled-back version's own rows that the data still has."""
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
            "options": self.plan.experiment.split_options(self.champion.task),
            "seed": self.plan.experiment.seed,
        }
        return Step(f"{self.champion.task}/split", split_unseen, arguments, self.plan.place)

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(read_json(self.split.folder / "split.json"))

    @property
    def can_be_tested(self) -> bool:
        return self.counts["users_evaluated"] >= FEWEST_TEST_USERS

    @cached_property
    def challengers(self) -> list[Candidate]:
        settings = self.plan.experiment.model_settings
        every = (Candidate(e, settings(e.model, e.task), None) for e in self.plan.entries)
        return [other for other in every if not self._is_the_refit(other)]

    def _is_the_refit(self, other: Candidate) -> bool:
        own, theirs = self._refit_config.model_dump(), other.config.model_dump()
        if isinstance(other.config, HybridConfig) and other.config.inputs is None:
            theirs["inputs"] = own.get("inputs")
        if "ablation" in own:  # which no retraining runs
            theirs["ablation"] = own["ablation"]
        return other.entry == self.current.entry and theirs == own

    def training(self, candidate: Candidate) -> Step:
        config = self._refit_config if candidate is self.current else candidate.config
        if isinstance(config, HybridConfig):  # nobody would read the ablation's result
            config = config.model_copy(update={"ablation": False})
        return self.plan.train_on(self.split, candidate.entry, config, self._role(candidate))

    def _validation_score(self, candidate: Candidate) -> float:
        return float(self._selection(candidate)["validation"][self.metric.name])

    @property
    def metric(self) -> Metric:
        return self.plan.metric(self.champion.task)

    def decide(self, challengers: list[Candidate], limits: Limits) -> tuple[Decision, Candidate]:
        """Return the promotion decision, and the candidate to refit unless the champion stays.

        Only the best challenger on validation is tested, so adding more brings no lucky wins.
        """
        if not self.can_be_tested:
            # Untested rows add up over retrainings. Past the saved limit, the user has accepted
            # them, so the count starts again.
            most = Limits(**self.recipe.limits).max_untested * self.counts["rows"]
            n_rows = self._untested_rows if self._untested_rows <= most else 0
            reason = "The new rows are too few to test on, so the champion's settings are refitted."
            return Decision("refit", reason), replace(self.current, untested_rows=n_rows)
        self._check_decline(limits)
        best = max(
            [self.current, *challengers],
            key=lambda c: self.metric.sign * self._validation_score(c),
        )
        candidates: dict[ComparedModel, Candidate] = {"refit": self.current}
        if best is not self.current:
            candidates["challenger"] = best
        task, folder = self.champion.task, self.split.folder
        validated, k = self.plan.validate.folder, self.plan.experiment.k
        protocol = protocol_of(validated, folder, task, self.metric, k)
        test = Parts.load(folder).evaluation(of_the_test(protocol))
        scores: Scores = {"champion": estimates(self.champion, test)[self.metric.name]}
        for name, candidate in candidates.items():
            model = TrainedModel.load(self.training(candidate).folder / "model")
            scores[name] = estimates(model, test)[self.metric.name]
        decision = pick_winner(scores, self.metric, self.label(best))
        winner = candidates.get(decision.winner, self.current)
        trained = Candidate.of(self.training(winner).folder / "model")
        chosen = self._selection(winner)["chosen"]
        return decision, replace(
            trained,
            config=winner.config.having(chosen),
            validation=self._validation_score(winner),
            chosen=tuple(dict.fromkeys([*winner.chosen, *chosen])),
        )

    def _check_decline(self, limits: Limits) -> None:
        """Refuse a large fall in the validation score. Noisy rows pass a test on noisy rows."""
        before, now = self.recipe.validation, self._validation_score(self.current)
        if before and before * self.plan.summary["n_users"] >= FEWEST_HITS:
            decline = max(0, self.metric.sign * (before - now) / before)
            hold_to(limits, self.plan.label, {"decline": decline})

    def label(self, candidate: Candidate) -> str:
        return f"{candidate.entry.model} {self._role(candidate)}".strip()

    def _role(self, candidate: Candidate) -> str:
        if candidate.entry != self.current.entry:
            return ""
        return "refitted" if candidate is self.current else "with other settings"

    def _selection(self, candidate: Candidate) -> dict[str, Any]:
        return dict(read_json(self.training(candidate).folder / TRAINING))


def pick_winner(scores: Scores, metric: Metric, challenger_name: str = "") -> Decision:
    """Pick the refit, unless a challenger is clearly better or the refit is clearly worse.

    A challenger must beat the refit too, since fresher rows alone could beat the champion.
    """
    # MLflow's saved metric keys call the challenger "rival".
    evidence = {f"{n.replace('challenger', 'rival')}_{metric}": s.value for n, s in scores.items()}
    each = (f"{n.replace('challenger', challenger_name)} {s.value:.4f}" for n, s in scores.items())
    summary = f"Their {metric} on the held-out rows: {', '.join(each)}."
    refit_lead = lead(scores["refit"], scores["champion"], metric)
    evidence |= columns("refit_lead", refit_lead)
    if challenger := scores.get("challenger"):
        leads = [lead(challenger, scores[other], metric) for other in ("refit", "champion")]
        evidence |= columns("rival_lead", leads[0])
        if all(map(_is_clear_win, leads)):
            reason = f"{challenger_name} clearly beats the champion and its refit. {summary}"
            return Decision("challenger", reason, evidence)
    if _is_clear_win(-refit_lead):
        reason = f"The refit is clearly worse than the champion. {summary}"
        return Decision("champion", reason, evidence)
    if challenger:
        summary = f"{challenger_name} has no clear win. {summary}"
    reason = f"The refit is not clearly worse than the champion. {summary}"
    return Decision("refit", reason, evidence)


def _is_clear_win(found: Difference) -> bool:
    return found.value > 0 and found.p < LEVEL
