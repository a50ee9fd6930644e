"""What validation found, in a form that needs no Great Expectations to read."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from recolab.files import read_json, write_json

Status = Literal["passed", "warning", "failed"]


@dataclass(frozen=True)
class Check:
    source: str
    expectation: str  # its name in Great Expectations
    meaning: str
    status: Status
    finding: str  # such as "3 of 900 rows do not"
    examples: list[str]

    def __str__(self) -> str:
        headline = f"{self.source}: expected that {self.meaning}; {self.finding}."
        return "\n    ".join([f"{headline} [{self.expectation}]", *self.examples])


@dataclass(frozen=True)
class Verdict:
    checks: list[Check]

    def having(self, status: Status) -> list[Check]:
        return [check for check in self.checks if check.status == status]

    def save(self, folder: Path) -> None:
        write_json(folder / "verdict.json", [asdict(check) for check in self.checks])

    @classmethod
    def load(cls, folder: Path) -> "Verdict":
        return cls([Check(**check) for check in read_json(folder / "verdict.json")])
