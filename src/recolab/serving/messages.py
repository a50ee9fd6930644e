"""The schemas of requests and replies, from which the OpenAPI page is made."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, model_validator

from recolab.metrics.registry import DEFAULT_K, LARGEST_K

LARGEST_BODY = 2**20  # bytes
MOST_EVENTS = MOST_PAIRS = 10_000
QUEUE_LENGTH = 256  # the requests that may wait for one worker
LARGEST_NUMBER = 1e19


def _value(given: Any) -> Any:
    """Accept text or a number. A pydantic union would give one error for each of its types."""
    if isinstance(given, str):
        given.encode()  # this rejects a lone surrogate, which JSON allows and UTF-8 does not
    elif isinstance(given, bool) or not isinstance(given, int | float):
        raise ValueError("Input should be text or a number")
    elif not abs(given) < LARGEST_NUMBER:
        raise ValueError("A number this long should be sent as text")
    return given


def _cell(given: Any) -> Any:
    if isinstance(given, list):
        return list(map(_value, given))
    return given if given is None or isinstance(given, bool) else _value(given)


Id = Annotated[Any, PlainValidator(_value, int | str)]
Cell = Annotated[Any, PlainValidator(_cell, str | float | bool | list[str] | None)]
Length = Annotated[int, Field(ge=1, le=LARGEST_K, description="The length of the list.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Event(Body):
    """An item that the user chose. A bare id is accepted too."""

    item: Id
    rating: float | None = Field(None, ge=-1e6, le=1e6)
    weight: float | None = Field(None, gt=0, le=1e12)
    event: str | None = Field(None, description="Its type, such as view. By default, a target.")
    time: str | None = Field(None, description="As in 2024-05-31T18:00. By default, the present.")
    basket: Id | None = Field(None, description="Its order or session. The last one is the cart.")

    @model_validator(mode="before")
    @classmethod
    def _from_bare_id(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"item": given}


class Recommend(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"user": 1, "k": 10}]})

    user: Id | None = None
    k: Length = DEFAULT_K
    history: Annotated[list[Event], Field(max_length=MOST_EVENTS)] | None = Field(
        None,
        description="Events, oldest first. They are added to a known user's history. "
        "For a model of the cart scenario they are the cart, and are never listed.",
    )
    attributes: dict[str, Cell] | None = Field(None, description="The user's attributes.")
    context: dict[str, Cell] | None = None
    candidates: list[Id] | None = Field(None, description="List only these items.")
    exclude: list[Id] | None = Field(None, description="Never list these items.")

    @model_validator(mode="after")
    def _has_a_user(self) -> Self:
        if self.user is None and self.history is None and self.attributes is None:
            raise ValueError("Give user, history or attributes; an unknown user's history is []")
        return self


class Pair(Body):
    user: Id
    item: Id


class Predict(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"pairs": [{"user": 1, "item": 1}]}]})

    pairs: list[Pair] = Field(min_length=1, max_length=MOST_PAIRS)
    context: dict[str, Cell] | None = Field(None, description="It applies to every pair.")


class Similar(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"item": 1, "k": 10}]})

    item: Id
    k: Length = DEFAULT_K


class Listed(BaseModel):
    item: int | str
    score: float | None = Field(description="Null for an item of which the model knows nothing.")
    fallback: bool
    title: str | None = Field(None, description="Present if the data had titles.")
    propensity: float | None = Field(
        None, description="When exploring, the probability of this item in this position."
    )


class Reply(BaseModel):
    model: str = Field(description="The folder or the version that answered.")
    notes: list[str] = Field(description="What was left out or assumed.")


class Listing(Reply):
    items: list[Listed]
    fallback: bool = Field(description="Whether the whole list is the fallback: popular items.")
    slate: str | None = Field(None, description="When exploring, the logged id to join clicks on.")


class Predicted(BaseModel):
    user: int | str
    item: int | str
    prediction: float | None
    fallback: bool


class Predictions(Reply):
    predictions: list[Predicted]


class Refusal(BaseModel):
    field: str
    error: str
