"""The results of validation, which can be read without importing Great Expectations."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from recolab.files import read_json, write_json

Status = Literal["passed", "warning", "failed"]


@dataclass(frozen=True)
class Check:
    source: str
    expectation: str  # its name in Great Expectations
    meaning: str  # what is expected, such as "every rating is a number"
    status: Status
    finding: str  # a whole message that says what is wrong; empty if the check passed
    examples: list[str]

    def __str__(self) -> str:
        headline = f"{self.source}: {self.finding or self.meaning} [{self.expectation}]"
        return "\n    ".join([headline, *self.examples])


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
