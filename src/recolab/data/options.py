"""The options that say how a user's data is read."""

import codecs
import re
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationInfo, field_validator

from recolab.data.rules import Rules
from recolab.schema import Location, Schema
from recolab.types import Weighting

MAX_SET_ASIDE = 0.5
NEGATIVES = 4
EVERY_RATING = "all"  # as `positive`, it makes every rating a positive, as in the literature
WHERE_FROM = ("query", "users", "items", "users_query", "items_query")  # these change no result
EVENT_WEIGHT = re.compile(r"([^=]+?)\s*[=:]\s*(\d+\.?\d*|\.\d+|\d\.?\d*e[-+]?\d\d?)\s*(?:,\s*|$)")


class DataOptions(Schema):
    """The data options, shared by `read`, the command line, `params.yaml` and the deployment."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    # Which column is what: by its name or its number, or "none".
    user_col: str | None = Field(
        None,
        description="The column of user ids: its name or number. With none, baskets are users.",
    )
    item_col: str | None = Field(None, description="The column of item ids.")
    rating_col: str | None = Field(None, description="The column of ratings, or none.")
    weight_col: str | None = Field(None, description="The column of quantities or counts, or none.")
    label_col: str | None = Field(None, description="A 0/1 column, or none. 0 is never a positive.")
    time_col: str | None = Field(None, description="The column of times, or none.")
    basket_col: str | None = Field(None, description="The column of orders or sessions, or none.")
    title_col: str | None = Field(None, description="The column of items' names, or none.")
    event_col: str | None = Field(
        None, description="The column of event types, such as view and purchase, or none."
    )
    value_col: str | None = Field(
        None, description="The column of unit prices or margins, in the log or in --items, or none."
    )
    propensity_col: str | None = Field(
        None, description="The column of each rating's probability of being observed, or none."
    )
    context_cols: list[str] = Field(
        [], description="Columns of the log to learn from, such as device,hour:category."
    )

    # What the values mean.
    rating_range: tuple[float, float] | None = Field(
        None, description="The lowest and the highest valid rating."
    )
    unrated: float | None = Field(None, description="The rating that means 'no rating', such as 0.")
    weighting: Weighting = Field("log", description="How a weight is scaled. The default is log.")
    positive: str | None = Field(
        None,
        description="Which rows are positives: a minimum (4), a value (Good), event=buy, or all. "
        "By default, a rating that is not below the middle of the scale.",
    )
    # It is kept as text, which a flag and a form's field can hold. A dict is converted.
    event_weights: str | None = Field(
        None, description="How much each event type counts, as in view=1,cart=3,purchase=10."
    )
    target_events: list[str] = Field(
        [], description="The event types that are scored. By default, those with the most weight."
    )
    negatives: int = Field(
        NEGATIVES, ge=1, le=100, description="Negative samples per click row; 4 by default."
    )
    order: Literal["time", "file"] | None = Field(
        None, description="With 'file', the file's order is used for equal or absent times."
    )

    # Which rows count.
    where: list[str] = Field([], description="Keep rows such as Country=France or 'Price>0'.")
    exclude_items: list[str] = Field([], description="Item ids to leave out, such as POST,FEE.")
    min_user_rows: int = Field(1, ge=1, description="Leave out users with fewer rows.")
    min_item_rows: int = Field(1, ge=1, description="Leave out items with fewer rows.")
    max_set_aside: float = Field(
        MAX_SET_ASIDE, ge=0, le=1, description="The share of rows that may be unusable; 0.5."
    )

    # What a list may hold. A model keeps these rules, so it is served as it was judged.
    filter: list[str] = Field([], description="List only items such as in_stock=1 or 'price<20'.")
    max_per: list[str] = Field([], description="The most items of one kind in a list: brand=2.")
    exclude: list[str] = Field([], description="Item ids to learn from but never list: POST,FEE.")

    # How the file is written, where that cannot be detected.
    part: str | None = Field(None, description="Which files or sheets to read, as in 'rat*.csv'.")
    header: bool | None = Field(None, description="Whether the table's first row is a header.")
    separator: str | None = Field(None, description="One character, 'tab' or '::'.")
    encoding: str | None = Field(None, description="Such as cp1251 or shift-jis.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    time_format: str | None = Field(None, description="How dates are written, as in %d/%m/%Y.")

    query: str | None = Field(None, description="The SELECT that gives a database's log.")
    users: Location | None = Field(None, description="A table of user attributes.")
    items: Location | None = Field(None, description="A table of item attributes, such as titles.")
    users_query: str | None = Field(None, description="The SELECT that gives the users' table.")
    items_query: str | None = Field(None, description="The SELECT that gives the items' table.")
    user_features: list[str] | None = Field(
        None, description="The users' columns to learn from, as in age,zip:category; or none."
    )
    item_features: list[str] | None = Field(None, description="The items' columns to learn from.")

    @property
    def weights_by_event(self) -> dict[str, float]:
        entries = EVENT_WEIGHT.findall(self.event_weights or "")
        return {name.strip().lower(): float(weight) for name, weight in entries}

    @property
    def queries(self) -> dict[str, str | None]:
        return {"log": self.query, "users": self.users_query, "items": self.items_query}

    @property
    def names_events(self) -> bool:
        return bool(self.event_weights or self.target_events)

    @field_validator("event_weights", mode="before")
    @classmethod
    def _weights_as_text(cls, weights: Any) -> str | None:
        if isinstance(weights, Mapping):
            weights = [f"{name}={weight}" for name, weight in weights.items()]
        if isinstance(weights, list | tuple):
            weights = ",".join(map(str, weights))
        text = "" if weights is None else str(weights).strip()
        names = [name.strip().lower() for name, _ in EVENT_WEIGHT.findall(text)]
        if EVENT_WEIGHT.sub("", text) or len(set(names)) < len(names):
            raise ValueError(
                f"event_weights is {text!r}. Give each type one number that is 0 or more, as in "
                "view=1,cart=2.5,purchase=10."
            )
        return text or None

    @field_validator("target_events")
    @classmethod
    def _event_names(cls, entries: list[str]) -> list[str]:
        names = (name.strip().lower() for entry in entries for name in entry.split(","))
        return list(dict.fromkeys(filter(None, names)))

    @field_validator("rating_range")
    @classmethod
    def _ascending(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] > bounds[1]:
            raise ValueError("rating_range takes the lowest rating first.")
        return bounds

    @field_validator(
        "where",
        "exclude_items",
        "filter",
        "exclude",
        "context_cols",
        "user_features",
        "item_features",
        "target_events",
        mode="before",
    )
    @classmethod
    def _one_or_many(cls, values: Any, info: ValidationInfo) -> Any:
        if values is None:
            return cls.model_fields[str(info.field_name)].default
        return [str(value) for value in ([values] if isinstance(values, str | int) else values)]

    @field_validator("max_per", mode="before")
    @classmethod
    def _caps_as_text(cls, caps: Any) -> list[str]:
        return Rules.of(max_per=caps).facts["max_per"]

    @field_validator("positive", mode="before")
    @classmethod
    def _truth_as_text(cls, value: Any) -> Any:
        """Make yes, no, true or false match both spellings, since a column may use either."""
        value = {"yes": True, "no": False}.get(value, value) if isinstance(value, str) else value
        return f"{value},{'yes' if value else 'no'}" if isinstance(value, bool) else value

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator not in (None, "::") and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError("separator must be one plain character, 'tab' or '::'.")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name.removesuffix("-sig")
        except LookupError:
            raise ValueError(f"there is no encoding {name!r}. Try one such as cp1251.") from None
