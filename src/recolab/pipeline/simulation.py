"""A simulation's steps, its MLflow runs and its folder."""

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
from recolab.exploration.simulator import standings, steps
from recolab.exploration.simulator.config import BASELINE, Simulation
from recolab.exploration.simulator.worlds import complete_ratings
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
from recolab.tracking.records import DatasetRecord, RunRecord
from recolab.tracking.store import Store

LAYOUT = Layout("simulation.json", ("rounds.csv", "summary.csv", "log.csv", "report.html"))
STORE = "demo"
WORLD_KEYS = {"rounds", "users", "k", "seeds", "seed"}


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
    """What `recolab.simulate` returns."""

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
        return "\n".join(
            [
                "Simulated clicks a visit, and their gain over greedy:",
                shown.to_string(float_format="{:.2f}".format),
                "",
                *standings.conclusions(self.summary),
                "",
                f"Report  {self.report}",
                *([f"Log     {log}"] if (log := self.out / "log.csv").exists() else []),
                f"MLflow  {self.link}",
            ]
        )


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
    def plays(self) -> dict[str, Step]:
        return {name: self._play(name) for name in self.simulation.names}

    def _play(self, name: str) -> Step:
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
        return Step(f"{name}/simulate", steps.play, arguments, cached_folder, code)

    def rounds(self, name: str) -> pd.DataFrame:
        return standings.with_totals(pd.read_parquet(self.plays[name].folder / steps.ROUNDS))

    @property
    def experiment(self) -> str:
        return f"{label_of(self.simulation)} simulation"

    @property
    def setup(self) -> str:
        """What the policies of one simulation share, in one line."""
        shared = self.simulation.model_dump(include={"model", *WORLD_KEYS})
        return ", ".join(spelled(shared | {"data_version": self.source.digest[:SHORT_HASH]}))

    @property
    def dataset(self) -> DatasetRecord:
        facts = read_json(self.plays[BASELINE].folder / steps.FACTS)
        name = "{}, {users:,} users, {items:,} items".format(label_of(self.simulation), **facts)
        profile = {"num_users": facts["users"], "num_items": facts["items"]}
        return DatasetRecord(name, self.source.digest, self.source.path, profile=profile)

    def track(self, name: str, store: Store) -> str:
        """The run's id. Its figures are means over the seeds."""
        config, rounds = self.simulation, self.rounds(name)
        both = pd.concat([self.rounds(BASELINE), rounds]).drop_duplicates(
            ["policy", "seed", "round"]
        )
        figures = standings.standings(both).set_index("policy").T[name].dropna()
        curve = rounds.drop(columns=["policy", "seed"]).groupby("round").mean().reset_index()
        model = config.model_settings(name)
        parameters: dict[str, Any] = {
            "Policy": name,
            "Recommender": config.model_of(name) or "none",
            "setup": self.setup,
            **config.model_dump(include=WORLD_KEYS),
            **config.policy_settings(name).model_dump(),
            **{f"model.{key}": value for key, value in (dict(model) if model else {}).items()},
        }
        record = RunRecord(
            key=self.plays[name].key + self.plays[BASELINE].key,  # which its gain is over
            experiment=self.experiment,
            name=name,
            parameters=parameters,
            metrics={str(key): float(value) for key, value in figures.items()},
            curve=[dict(point.dropna()) for _, point in curve.iterrows()],
            dataset=self.dataset,
            revision=revision({self.source.path: self.source.digest}),
            seconds=read_json(self.plays[name].folder / steps.COST)["seconds"],
            clock="round",
        )
        return store.find_or_log(record)

    def publish(self, run_ids: dict[str, str], store: Store) -> Simulated:
        config, out = self.simulation, out_folder(self.simulation)
        rounds = pd.concat(map(self.rounds, self.plays), ignore_index=True)
        summary = standings.standings(rounds)
        summary["run_id"] = summary["policy"].map(run_ids)
        tables = {"rounds.csv": rounds, "summary.csv": summary}
        if (logger := self.plays.get(steps.LOGGER)) and (logger.folder / steps.LOG).exists():
            log = pd.read_parquet(logger.folder / steps.LOG)
            tables["log.csv"] = log.assign(user=inert(log["user"]), item=inert(log["item"]))
        facts = {
            "dataset": label_of(config),
            "data_hash": self.source.digest,
            "is_store": self.ratings is None,
            "config": config.model_dump(mode="json", exclude={"dask", "storage"}),
            "command": _command(config),
            **read_json(self.plays[BASELINE].folder / steps.FACTS),
        }
        page = render(facts, rounds, summary, out / "log.csv" if "log.csv" in tables else None)
        LAYOUT.open(out, facts, without=() if "log.csv" in tables else ("log.csv",))
        for name, table in tables.items():
            write_text(out / name, table.to_csv(index=False, lineterminator="\n"))
        write_text(out / "report.html", page)
        setup = hashlib.sha256(self.setup.encode()).hexdigest()[:32]
        store.mark(self.experiment, setup, _marks(summary), [out / "report.html"])
        store.save_leaderboard_view(self.experiment, ["reward", "gain"], ascending=False)
        link = comparison_link(store.experiment_id(self.experiment), list(run_ids.values()))
        return Simulated(summary, rounds, out, link)


def _marks(summary: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Return the tags of each policy's run: its rank by reward, and its standing against greedy."""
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
