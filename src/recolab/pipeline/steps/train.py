"""The steps that train a model: a tuning trial, the training itself, and one more seed.

Training uses early stopping on the validation rows, then refits on train plus validation, which a
network does from a checkpoint. A model that learned from features also gets an ablation on ids
alone, which shows what the features gained. Of the two, the one that validation favours is kept.
"""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from recolab.custom.functions import Function
from recolab.custom.tables import tables_of
from recolab.data.dataset import Dataset
from recolab.data.saved_dataset import SavedDataset
from recolab.errors import TrainingError
from recolab.evaluation.per_user import PER_USER, per_user_table
from recolab.evaluation.protocol import Protocol
from recolab.files import read_json, write_json
from recolab.metrics.registry import Metric
from recolab.models import registry
from recolab.models.abilities import HasFindings
from recolab.models.config import Config
from recolab.models.iterative import Resumes
from recolab.pipeline.steps.answer import ABLATION, FEATURED, answer
from recolab.pipeline.steps.split import Parts
from recolab.ranking.trained import TrainedModel
from recolab.training import ablation, hold_outs
from recolab.training.answers import estimates
from recolab.training.progress import progress_bar, stopwatch
from recolab.training.trainer import Selection, Training, Watch
from recolab.training.tuning import Trial, best_of, next_trial
from recolab.types import Task

TRAINING, TRIAL, TUNING = "training.json", "trial.json", "tuning.json"
KEPT = "."  # the folder of the variant that validation favours


def protocol_of(validated: Path, split: Path, task: Task, metric: Metric, k: int) -> Protocol:
    """Return the protocol of a split's folder. A `k` of 0 means that the task has no lists."""
    return Protocol.of(read_json(split / "split.json"), task, k, with_tables(metric, validated))


def at_cutoff(dataset: Dataset, protocol: Protocol) -> Dataset:
    """In a backtest, drop what only later rows tell, such as a title."""
    return dataset.before(protocol.backtest.cutoff) if protocol.backtest else dataset


def with_tables(metric: Metric, validated: Path) -> Metric:
    if not isinstance(metric.function, Function):
        return metric
    tables = tables_of(Dataset.load(validated / "dataset"))
    return replace(metric, function=metric.function.offering(**tables))


def load_trials(folders: list[Path]) -> list[Trial]:
    return [Trial.of(read_json(folder / TRIAL)) for folder in folders]


def _prepared(
    validated: Path,
    split: Path,
    task: Task,
    model: str,
    config: Config,
    metric: Metric,
    k: int,
    seed: int,
) -> tuple[Training, Parts]:
    """Load the data and set up the training, from the arguments that the three steps share."""
    registry.load_libraries(model)
    protocol = protocol_of(validated, split, task, metric, k)
    dataset = at_cutoff(SavedDataset.open(validated / "dataset"), protocol)
    return Training(model, config, dataset, protocol, seed), Parts.load(split)


def trial(out: Path, free: list[str], earlier: list[Path], **shared: Any) -> None:
    """Try one more set of values for the `free` hyperparameters."""
    training, parts = _prepared(**shared)
    protocol = training.protocol
    windows = hold_outs.windows(parts.train, parts.validation, protocol, discovers=True)
    with progress_bar(f"{protocol.task}/{training.name} trial {len(earlier) + 1}") as progress:

        def select(config: Config, watch: Watch) -> Selection:
            selection = replace(training, config=config, progress=progress).choose(windows, watch)
            return replace(selection, start=None)  # a trial keeps no weights

        search = {name: training.config.search[name] for name in free}
        untrained = training.untrained(parts.train).model
        result = next_trial(untrained, search, load_trials(earlier), protocol.metric, select)
    write_json(out / TRIAL, asdict(result))


def train(out: Path, trials: list[Path], is_repeat: bool, answers: bool, **shared: Any) -> None:
    """Train with the settings of the best trial, if there is one, and answer the test requests."""
    (training, parts), tried, done = _prepared(**shared), load_trials(trials), None
    if (best := best_of(tried, training.protocol.metric)) is not None:
        brief = [asdict(one) | {"selection": one.selection.summary} for one in tried]
        write_json(out / TUNING, {"best": best, "trials": brief})
        training = _changed(training, tried[best].settings)
        # A trial has the first seed, and none of the weights that a refit could go on from.
        resumes = issubclass(registry.model_class(training.name), Resumes)
        is_fixed = getattr(training.config, "epochs", None)
        done = None if is_repeat or (resumes and not is_fixed) else tried[best]
    for folder, variant in _variants(training, parts, done).items():
        trained, facts = variant.refitted(parts)
        trained.save(out / folder / "model")
        write_json(out / folder / TRAINING, facts)
    if answers:
        answer(out, parts, training.protocol)


def reseed(out: Path, trials: list[Path], first: Path, **shared: Any) -> None:
    """Train with another seed and keep only its test score, to measure the seed's noise.

    It takes the inputs that were kept in the `first` seed's folder, with no ablation.
    """
    (training, parts), tried = _prepared(**shared), load_trials(trials)
    protocol = training.protocol
    if (best := best_of(tried, protocol.metric)) is not None:
        training = _changed(training, tried[best].settings)
    if inputs := read_json(first / TRAINING)["chosen"].get("inputs"):
        training = _changed(training, {"inputs": inputs})
    try:
        trained, _ = _Validated.of(training, parts).refitted(parts)
    except TrainingError:  # the seed has no score, and the first seed's model still stands
        return
    test = parts.evaluation(protocol)
    score = {(name := protocol.metric.name): estimates(trained, test)[name]}
    per_user_table(score, test.user_ids, training.seed).to_parquet(out / PER_USER, index=False)


def _changed(training: Training, settings: dict[str, Any]) -> Training:
    """Apply settings unvalidated, as a trial does, so that whatever won can be trained again."""
    return replace(training, config=training.config.model_copy(update=settings))


@dataclass(frozen=True)
class _Validated:
    """A training, with what validation chose for it and how long that took."""

    training: Training
    selection: Selection
    seconds: float

    @classmethod
    def of(cls, training: Training, parts: Parts) -> "_Validated":
        with progress_bar(_label(training)) as progress, stopwatch() as elapsed:
            windows = hold_outs.windows(parts.train, parts.validation, training.protocol, True)
            return cls(training, replace(training, progress=progress).choose(windows), elapsed())

    def choosing(self, inputs: str) -> "_Validated":
        chosen = self.selection.chosen | {"inputs": inputs}
        return replace(self, selection=replace(self.selection, chosen=chosen))

    def refitted(self, parts: Parts) -> tuple[TrainedModel, dict[str, Any]]:
        """Return the refitted model and its training.json."""
        with progress_bar(_label(self.training)) as progress, stopwatch() as elapsed:
            training = replace(self.training, progress=progress).having(self.selection.chosen)
            found = self.selection
            trained = training.fit(parts.known, found.epochs, found.start, found.lessons)
            seconds = self.seconds + elapsed()
        trained = replace(trained, provenance=replace(trained.provenance, held_out=True))
        facts = self.selection.summary | {"fit_seconds": round(seconds, 2)}
        if isinstance(trained.model, HasFindings):
            facts["findings"] = trained.model.findings
        return trained, facts


def _variants(training: Training, parts: Parts, done: Trial | None = None) -> dict[str, _Validated]:
    """Validate the model and any ablation, and return them by folder. A trial may be `done`."""
    if done:
        full = _Validated(training, done.selection, done.seconds)
    else:
        full = _Validated.of(training, parts)
    if not (roles := ablation.roles_in_use(training)):
        return {KEPT: full}
    bare = _Validated.of(_changed(training, {"inputs": "ids"}), parts)
    if not ablation.is_open(training):
        return {KEPT: full, ABLATION: bare}
    if ablation.favours_fewer(training, full.selection, bare.selection, roles != {"context"}):
        return {KEPT: bare.choosing("ids"), FEATURED: full}
    return {KEPT: full.choosing("both"), ABLATION: bare}


def _label(training: Training) -> str:
    return f"{training.protocol.task}/{training.name}"
