"""The settings of a recipe that choose its records, their target and their given clusters."""

from typing import Annotated, Any

from grimm.schemas.settings import Settings
from pydantic import BeforeValidator, Field


def _listed(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


class Selection(Settings):
    labels: str = "auto"
    clusters: str = "auto"
    taxa: Annotated[list[str], BeforeValidator(_listed)] = []
    min_length: int | None = Field(None, ge=1)
    max_length: int | None = Field(None, ge=1)
    fragments: bool = True
    experimental_only: bool = False
