"""One model may be trained several times: on each fold, and with each seed."""

from typing import NamedTuple

from recolab.models.config import LARGEST_SEED


class Round(NamedTuple):
    fold: int = 1
    repeat: int = 1

    @property
    def name(self) -> str:
        """Of its subfolder, such as fold-2-repeat-3. The first round has none."""
        return "-".join(f"{kind}-{n}" for kind, n in self._asdict().items() if n > 1)

    def seed(self, first: int) -> int:
        return (first + self.repeat - 1) % (LARGEST_SEED + 1)


FIRST = Round()
