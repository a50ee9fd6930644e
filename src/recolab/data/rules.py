"""A shop's rules on what its lists may hold. They are parsed, and never run as code."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from recolab.errors import FieldError

MOST_RULES, LONGEST_FILTER = 50, 2000
Filters = str | Iterable[str] | None
MaxPer = Mapping[str, int] | str | Iterable[str] | None


@dataclass(frozen=True)
class Rules:
    filter: tuple[str, ...] = ()  # conditions on the items' table, all of which must hold
    max_per: tuple[tuple[str, int], ...] = ()  # a column, and how many items may share a value
    exclude: tuple[str, ...] = ()  # item ids

    @classmethod
    def of(
        cls, filter: Filters = None, max_per: MaxPer = None, exclude: Iterable[str] = ()
    ) -> "Rules":
        """Check rules as a user writes them. `max_per` is {"brand": 2} or "brand=2"."""
        filters = _listed(filter, "filter")
        if not all(isinstance(text, str) and len(text) <= LONGEST_FILTER for text in filters):
            raise FieldError(
                f"A filter is text such as 'price<20', of at most {LONGEST_FILTER:,} characters.",
                "filter",
            )
        caps = _listed(max_per.items() if isinstance(max_per, Mapping) else max_per, "max_per")
        return cls(filters, tuple(map(_cap, caps)), tuple(exclude))

    def __bool__(self) -> bool:
        return bool(self.filter or self.max_per or self.exclude)

    def __add__(self, other: "Rules") -> "Rules":
        """Return the rules that hold a list to both. Neither can loosen the other."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Rules(*(tuple(dict.fromkeys(own + theirs)) for own, theirs in pairs))

    def __str__(self) -> str:
        parts = [*self.filter, *(f"at most {most} for each {name}" for name, most in self.max_per)]
        return "; ".join(parts + ([f"{len(self.exclude):,} excluded"] if self.exclude else []))

    @property
    def facts(self) -> dict[str, list[str]]:
        """Return the JSON values from which `of` makes these rules again."""
        caps = [f"{name}={most}" for name, most in self.max_per]
        return {"filter": list(self.filter), "max_per": caps, "exclude": list(self.exclude)}


def _listed(given: Any, field: str) -> tuple[Any, ...]:
    if given is None:
        return ()
    is_one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    if len(rules := (given,) if is_one else tuple(given)) > MOST_RULES:
        raise FieldError(f"{field} takes at most {MOST_RULES} rules.", field)
    return rules


def _cap(given: Any) -> tuple[str, int]:
    if isinstance(given, str) and (match := re.fullmatch(r"(.+)[=:]\s*(\d{1,9})\s*", given)):
        given = match[1].strip(), int(match[2])
    match given:
        case (str(name), Integral() as most) if not isinstance(most, bool) and 0 < int(most) < 1e9:
            return name, int(most)
    raise FieldError(
        f"{given!r} is no limit. Give a column and a whole number from 1, as in brand=2.", "max_per"
    )
