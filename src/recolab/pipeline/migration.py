"""The config of a run folder or a recipe in format 1, as it has to be written today."""

from collections.abc import Collection
from typing import Any

from recolab.data.options import EVERY_RATING
from recolab.data.parsing.columns import NO_COLUMN

# A model can go on without these. Ignoring a rating or a label would make positives of dislikes.
OPTIONAL_ROLES = ("weight", "time", "basket")


def config_from_format_1(config: dict[str, Any], columns: Collection[str]) -> dict[str, Any]:
    """State the rules that format 1 left unsaid, given the roles that its rows had.

    Every rating was a positive in ranking, and fewer headers were recognised.
    """
    rules = {f"{role}_col": NO_COLUMN for role in OPTIONAL_ROLES if role not in columns}
    rules["positive"] = EVERY_RATING
    data = config["data"]
    return config | {"data": data | {key: data.get(key) or rule for key, rule in rules.items()}}
