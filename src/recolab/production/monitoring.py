"""Write the folder of `recolab monitor`, and log it to MLflow."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from recolab.exploration.folders import Layout
from recolab.files import write_text
from recolab.ingest.set_aside import inert
from recolab.monitoring.standing import Standing
from recolab.monitoring.traffic import read_traffic
from recolab.report.live_test import render

LAYOUT = Layout("monitor.json", ("report.html", "arms.csv", "leads.csv", "service.csv"))
EXPERIMENT = "live tests"


@dataclass(frozen=True)
class Monitored:
    standing: Standing
    log: Path
    out: Path

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    def __str__(self) -> str:
        own = self.standing
        table = own.arms.drop(columns=["model", "value"])
        arms = table.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        notes = (f"Note: {note}" for note in own.notes)
        return "\n".join([arms, "", own.headline, *own.findings, *notes, f"\nWrote {self.report}"])


def monitor(log: Path, out: Path | None = None, experiment: str | None = None) -> Monitored:
    log = log.expanduser()
    LAYOUT.check(out := (out or Path("runs", f"monitor-{log.stem}")).expanduser())
    standing = Standing(read_traffic(log, experiment))
    page, arms = render(standing, log.name), standing.arms
    tables = {"arms.csv": arms.assign(model=inert(arms["model"])), "leads.csv": standing.history}
    # A later look at the same test holds all that the earlier one did, and replaces it.
    LAYOUT.open(out, standing.facts, same=("experiment", "share"))
    for name, table in (tables | {"service.csv": standing.service}).items():
        write_text(out / name, table.to_csv(index=False))
    write_text(out / "report.html", page)
    return Monitored(standing, log, out)


def track(result: Monitored) -> str:
    """Log one look as a run, unless the log has not changed since the last. Return the run's id."""
    from recolab.tracking.store import DatasetRecord, RunRecord, Store

    own, facts = result.standing, result.standing.facts
    arms = own.arms.set_index("arm")
    figures = arms.drop(columns="model").to_dict("index")
    figures |= facts["leads"]
    digest = hashlib.md5(json.dumps([facts, arms.to_csv()]).encode()).hexdigest()
    record = RunRecord(
        key=digest,
        experiment=EXPERIMENT,
        name=f"{facts['experiment'] or result.log.name}, day {int(own.days) + 1}",
        parameters={name: facts[name] for name in ("experiment", "share", "verdict")}
        | {str(arm): models[-500:] for arm, models in arms["model"].items()},
        metrics={
            f"{group}_{name}": float(value)
            for group, row in figures.items()
            for name, value in row.items()
            if isinstance(value, int | float) and value == value
        },
        curve=[],
        dataset=DatasetRecord(result.log.name, digest, str(result.log)),
        files=[result.out / name for name in (LAYOUT.manifest, *LAYOUT.files)],
    )
    return Store().find_or_log(record)
