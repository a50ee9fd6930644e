"""What a server is asked to serve, in a form that can be sent to its workers."""

from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from recolab.data.ids import id_key
from recolab.data.rules import Rules
from recolab.exploration.slate_log import SlateLog
from recolab.redaction import redact_url
from recolab.serving.messages import QUEUE_LENGTH
from recolab.types import Arm


@dataclass(frozen=True)
class Trial:
    """An A/B test, in which `share` of the users get the challenger."""

    challenger: str
    share: float
    name: str

    @classmethod
    def of(cls, models: list[str], challenger: str, share: float, name: str | None) -> "Trial":
        """By default it is named for its models, so that another test splits the users anew."""
        both = "\n".join(map(redact_url, [*models, challenger]))
        return cls(challenger, share, name or sha256(both.encode()).hexdigest()[:8])

    def arm_of(self, user: Any) -> Arm:
        """Every process gives the same answer, and a larger share moves nobody to the control."""
        digest = sha256(f"{self.name}\n{id_key(user)}".encode()).digest()
        return "challenger" if int.from_bytes(digest[:8]) < self.share * 2**64 else "control"


@dataclass(frozen=True)
class Service:
    models: list[str]  # one for each scenario. Under test, one may be a table of lists
    items: Path | None = None
    rules: Rules = field(default_factory=Rules)
    trial: Trial | None = None
    policy: str = "greedy"
    settings: dict[str, Any] = field(default_factory=dict)  # the policy's
    log: SlateLog | None = None
    key: str | None = field(default=None, repr=False)
    refresh: float = 5
    queue: int = QUEUE_LENGTH
