"""Plan a simulation's steps, log its runs to MLflow, and write its output folder."""

import hashlib
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recolab.data.options import DataOptions
from recolab.evaluation.significance import BETTER, LEVEL_WITH, WORSE
from recolab.exploration.folders import Layout
from recolab.exploration.simulator import steps
from recolab.exploration.simulator.config import BASELINE, Simulation
from recolab.exploration.simulator.environments import complete_ratings
from recolab.exploration.simulator.summary import conclusions, summarise
from recolab.files import read_json, write_text
from recolab.ingest.named import NAMED
from recolab.ingest.reading import own_path
from recolab.ingest.set_aside import inert
from recolab.ingest.sources import source_stem
from recolab.models import registry
from recolab.pipeline.lineage import SHORT_HASH, assignments, spelled
from recolab.pipeline.step import Step
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.validate import read_source
from recolab.pipeline.workspace import cached_folder
from recolab.report.simulation import render
from recolab.tracking.git import revision
from recolab.tracking.location import comparison_link
from recolab.tracking.store import DatasetRecord, RunRecord, Store

LAYOUT = Layout("simulation.json", ("rounds.csv", "summary.csv", "log.csv", "report.html"))
STORE = "demo"
SHARED_KEYS = {"rounds", "users", "k", "seeds", "seed"}


def label_of(simulation: Simulation) -> str:
    name = simulation.dataset
    return name if name in NAMED else source_stem(own_path(name))


def out_folder(simulation: Simulation) -> Path:
    name = re.sub(r"[/\\]", "-", label_of(simulation))
    return (simulation.out or Path("runs", f"simulate-{name}")).expanduser()


def check(simulation: Simulation) -> None:
    LAYOUT.check(out_folder(simulation))


def read_ratings(out: Path, source: Source) -> None:
    reading = read_source(source, DataOptions())
    complete_ratings(reading.checked()).rename(columns=str).to_parquet(out / steps.RATINGS)


@dataclass(frozen=True, repr=False)
class Simulated:
    """The tables and links of a finished simulation, as `recolab.simulate` returns them."""

    summary: pd.DataFrame
    rounds: pd.DataFrame
    out: Path
    link: str

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    def __repr__(self) -> str:
        shown = self.summary.set_index("policy").rename_axis(None)
        shown = shown[["reward", "gain", "cumulative_regret", "coverage", "concentration"]]
        lines = [
            "Simulated clicks per visit (reward), and the gain over greedy:",
            shown.to_string(float_format="{:.2f}".format),
            "",
            *conclusions(self.summary),
            "",
            f"Report  {self.report}",
        ]
        if (log := self.out / "log.csv").exists():
            lines.append(f"Log     {log}")
        return "\n".join([*lines, f"MLflow  {self.link}"])


@dataclass(frozen=True)
class SimulationPlan:
    simulation: Simulation
    source: Source

    @cached_property
    def ratings(self) -> Step | None:
        if self.simulation.dataset == STORE:
            return None
        return Step("ratings", read_ratings, {"source": self.source}, cached_folder)

    @cached_property
    def runs(self) -> dict[str, Step]:
        return {name: self._step(name) for name in self.simulation.names}

    def _step(self, name: str) -> Step:
        config = self.simulation
        model, model_config = config.model_of(name), config.model_settings(name)
        arguments = {
            "ratings": self.ratings,
            "name": name,
            "settings": config.policy_settings(name),
            "model": model,
            "model_config": model_config,
            "n_users": config.users,
            "n_rounds": config.rounds,
            "k": config.k,
            "seeds": (config.seed, config.seed + config.seeds),
        }
        code = registry.modules(model, model_config) if model and model_config else ()
        return Step(f"{name}/simulate", steps.simulate_policy, arguments, cached_folder, code)

    def rounds(self, name: str) -> pd.DataFrame:
        rounds = pd.read_parquet(self.runs[name].folder / steps.ROUNDS)
        return rounds.assign(cumulative_regret=rounds.groupby("seed")["regret"].cumsum())

    @property
    def experiment(self) -> str:
        return f"{label_of(self.simulation)} simulation"

    @property
    def setup(self) -> str:
        """Describe, in one line, the settings that all the policies share."""
        shared = self.simulation.model_dump(include={"model", *SHARED_KEYS})
        return ", ".join(spelled(shared | {"data_version": self.source.digest[:SHORT_HASH]}))

    @cached_property
    def facts(self) -> dict[str, Any]:
        """Return the environment's size and its click rate under uniformly random slates."""
        return dict(read_json(self.runs[BASELINE].folder / steps.FACTS))

    def track(self, name: str, store: Store) -> str:
        """Log one policy's metrics to MLflow as means over the seeds, and return the run's id."""
        config, rounds = self.simulation, self.rounds(name)
        both = rounds if name == BASELINE else pd.concat([self.rounds(BASELINE), rounds])
        figures = summarise(both).set_index("policy").T[name].dropna()
        curve = rounds.drop(columns=["policy", "seed"]).groupby("round").mean().reset_index()
        model = config.model_settings(name)
        parameters: dict[str, Any] = {
            "Policy": name,
            "Recommender": config.model_of(name) or "none",
            "setup": self.setup,
            **config.model_dump(include=SHARED_KEYS),
            **config.policy_settings(name).model_dump(),
            **{f"model.{key}": value for key, value in (dict(model) if model else {}).items()},
        }
        title = "{}, {users:,} users, {items:,} items".format(label_of(config), **self.facts)
        profile = {"num_users": self.facts["users"], "num_items": self.facts["items"]}
        record = RunRecord(
            key=self.runs[name].key + self.runs[BASELINE].key,  # the gain depends on both
            experiment=self.experiment,
            name=name,
            parameters=parameters,
            metrics={str(key): float(value) for key, value in figures.items()},
            curve=[dict(point.dropna()) for _, point in curve.iterrows()],
            dataset=DatasetRecord(title, self.source.digest, self.source.path, profile=profile),
            revision=revision({self.source.path: self.source.digest}),
            seconds=read_json(self.runs[name].folder / steps.COST)["seconds"],
            clock="round",
        )
        return store.find_or_log(record)

    def publish(self, run_ids: dict[str, str], store: Store) -> Simulated:
        config, out = self.simulation, out_folder(self.simulation)
        rounds = pd.concat(map(self.rounds, self.runs), ignore_index=True)
        summary = summarise(rounds)
        summary["run_id"] = summary["policy"].map(run_ids)
        tables = {"rounds.csv": rounds, "summary.csv": summary}
        if (logger := self.runs.get(steps.LOGGER)) and (logger.folder / steps.LOG).exists():
            log = pd.read_parquet(logger.folder / steps.LOG)
            tables["log.csv"] = log.assign(user=inert(log["user"]), item=inert(log["item"]))
        facts = {
            "dataset": label_of(config),
            "data_hash": self.source.digest,
            "is_store": self.ratings is None,
            "config": config.model_dump(mode="json", exclude={"dask", "storage"}),
            "command": _command(config),
            **self.facts,
        }
        page = render(facts, rounds, summary, out / "log.csv" if "log.csv" in tables else None)
        LAYOUT.open(out, facts, without=() if "log.csv" in tables else ("log.csv",))
        for name, table in tables.items():
            write_text(out / name, table.to_csv(index=False, lineterminator="\n"))
        write_text(out / "report.html", page)
        setup = hashlib.sha256(self.setup.encode()).hexdigest()[:32]
        store.mark(self.experiment, setup, _tags(summary), [out / "report.html"])
        store.save_leaderboard_view(self.experiment, ["reward", "gain"], ascending=False)
        link = comparison_link(store.experiment_id(self.experiment), list(run_ids.values()))
        return Simulated(summary, rounds, out, link)


def _tags(summary: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Return the tags of each policy's run: its rank by reward, and how it compares to greedy."""
    marks = {}
    for rank, row in enumerate(summary.to_dict("records"), start=1):
        standing = BETTER if row["gain_low"] > 0 else WORSE if row["gain_high"] < 0 else LEVEL_WITH
        marks[row["run_id"]] = {
            "standing": "baseline" if row["policy"] == BASELINE else standing,
            "rank": f"{rank} of {len(summary)}",
        }
    return marks


def _command(simulation: Simulation) -> str:
    given = simulation.model_dump(mode="json", exclude={"dask", "storage"}, exclude_defaults=True)
    words = ["recolab", "simulate", given.pop("dataset", STORE)]
    for assignment in assignments(given.pop("settings", {})):
        words += ["--set", assignment]
    for name, value in given.items():
        words += [f"--{name}", ",".join(value) if isinstance(value, list) else str(value)]
    return shlex.join(words)
