"""The schemas of requests and replies, from which the OpenAPI page is made."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from recolab.data.rules import Rules
from recolab.exploration.slate_log import SLATE_ID
from recolab.metrics.registry import DEFAULT_K, LARGEST_K
from recolab.types import Arm, Scenario

Json = dict[str, Any]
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


def _slate(given: str) -> str:
    if not SLATE_ID.fullmatch(given):
        raise ValueError("Input should be the slate of a reply, which is s and 32 characters")
    return given


def _texts(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _explain(given: Any) -> Any:
    if not isinstance(given, bool) and given != "all":
        raise ValueError('Input should be true, false or "all"')
    return given


Text = Annotated[str, AfterValidator(_value)]
Id = Annotated[Any, PlainValidator(_value, int | str)]
Cell = Annotated[Any, PlainValidator(_cell, str | float | bool | list[str] | None)]
Explain = Annotated[Any, PlainValidator(_explain, bool | Literal["all"])]
Where = Annotated[Scenario | None, Field(description="Which model answers, if several are served.")]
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


class Narrowed(Body):
    """What every request for a list may say."""

    k: Length = DEFAULT_K
    candidates: list[Id] | None = Field(None, description="List only these items.")
    exclude: list[Id] | None = Field(None, description="Never list these items.")
    filter: Annotated[list[Text] | None, BeforeValidator(_texts)] = Field(
        None, description="Conditions on the items' table, such as price<20. All must hold."
    )
    max_per: dict[Text, int] | None = Field(
        None, description='The most items that share a value, as in {"brand": 2}.'
    )
    explain: Explain = Field(False, description='Give reasons. "all" gives the whole history.')
    scenario: Where = None

    @property
    def rules(self) -> Rules:
        return Rules.of(self.filter, self.max_per)


class Recommend(Narrowed):
    user: Id | None = None
    history: Annotated[list[Event], Field(max_length=MOST_EVENTS)] | None = Field(
        None,
        description="Events, oldest first. They are added to a known user's history. "
        "For a model of the cart scenario they are the cart, and are never listed.",
    )
    attributes: dict[str, Cell] | None = Field(None, description="The user's attributes.")
    context: dict[str, Cell] | None = None

    @model_validator(mode="after")
    def _has_a_user(self) -> Self:
        if self.user is None and self.history is None and self.attributes is None:
            raise ValueError("Give user, history or attributes; an unknown user's history is []")
        return self


class Pair(Body):
    user: Id
    item: Id


class Predict(Body):
    pairs: list[Pair] = Field(min_length=1, max_length=MOST_PAIRS)
    context: dict[str, Cell] | None = Field(None, description="It applies to every pair.")
    scenario: Where = None


class Similar(Narrowed):
    item: Id
    user: Id | None = Field(None, description="Who is looking. It only chooses a test's arm.")


class Feedback(Body):
    slate: Annotated[Text, AfterValidator(_slate)]
    item: Id
    value: float | None = Field(None, ge=0, le=1e12, description="What it earned, if anything.")


class Listed(BaseModel):
    item: int | str
    score: float | None = Field(description="Null for an item of which the model knows nothing.")
    fallback: bool
    title: str | None = Field(None, description="Present if the data had titles.")
    propensity: float | None = Field(
        None, description="When logging, the probability of this item in this position."
    )
    because: list[int | str] | None = Field(
        None, description="With explain, the history items that did most for this one."
    )
    contributions: list[float] | None = Field(
        None, description="For a linear model, what each of those added to the score."
    )
    reason: str | None = Field(None, description='In place of because, such as "trending".')


class Reply(BaseModel):
    model: str = Field(description="The folder or the version that answered.")
    notes: list[str] = Field(description="What was left out or assumed.")


class Listing(Reply):
    items: list[Listed]
    fallback: bool = Field(description="Whether the whole list is the fallback: popular items.")
    slate: str | None = Field(None, description="When logging, the id to send to /feedback.")
    arm: Arm | None = Field(None, description="In an A/B test, the user's arm.")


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
