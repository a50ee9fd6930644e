"""Try one more set of a model's settings on the validation rows."""

from dataclasses import asdict, replace
from pathlib import Path

from recolab.data.dataset import Dataset
from recolab.files import write_json
from recolab.models import registry
from recolab.models.config import Config
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import TRIAL, load_trials, protocol_of
from recolab.training.progress import progress_bar
from recolab.training.trainer import Selection, Training, Watch
from recolab.training.tuning import next_trial
from recolab.types import Task


def trial(
    out: Path,
    validated: Path,
    split: Path,
    task: Task,
    model: str,
    config: Config,
    metric: str,
    k: int,
    seed: int,
    free: list[str],
    earlier: list[Path],
) -> None:
    parts, dataset = Parts.load(split), Dataset.load(validated / "dataset")
    registry.load_libraries(model)
    with progress_bar(f"{task}/{model} trial {len(earlier) + 1}") as progress:
        protocol = protocol_of(split, task, metric, k)
        training = Training(model, config, dataset, protocol, seed, progress)
        held = training.held(parts.train, parts.validation)

        def select(config: Config, watch: Watch) -> Selection:
            return replace(training, config=config).select(held, watch)

        search = {name: config.search[name] for name in free}
        untrained = training.untrained(parts.train).model
        result = next_trial(untrained, search, load_trials(earlier), metric, select)
    write_json(out / TRIAL, asdict(result))
