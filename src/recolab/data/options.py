"""The options that say what a user's data means."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from recolab.schema import Schema


class DataOptions(Schema):
    """The same for `read`, the command line, `params.yaml` and the deployment."""

    user_col: str | None = Field(None, description="The column of user ids.")
    item_col: str | None = Field(None, description="The column of item ids.")
    rating_col: str | None = Field(None, description="The column of ratings.")
    label_col: str | None = Field(None, description="A 0/1 column; a 0 is never a positive.")
    time_col: str | None = Field(None, description="The column of times.")
    time_format: str | None = Field(None, description="How dates are written, as in %d/%m/%Y.")
    rating_range: tuple[float, float] | None = Field(
        None, description="The lowest and the highest valid rating."
    )
    order: Literal["time", "file"] | None = Field(
        None, description="With 'file', the file's order settles equal or absent times."
    )
    users: Path | None = Field(None, description="A table of user attributes.")
    items: Path | None = Field(None, description="A table of item attributes, such as titles.")

    @field_validator("rating_range")
    @classmethod
    def _ascending(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] > bounds[1]:
            raise ValueError("rating_range takes the lowest rating first.")
        return bounds
