"""The settings of a recipe that choose its records, their target and their given clusters."""

from typing import Annotated, Any, Literal, Self

from grimm.schemas.settings import Settings
from pydantic import BeforeValidator, Field, model_validator


def _listed(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


def _one_or_several(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    names = list(dict.fromkeys(_listed(value)))
    return names if len(names) > 1 else (names or ["auto"])[0]


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _carried(value: Any) -> Any:
    if not isinstance(value, str):
        return _listed(value) if value else "none"
    if value.lower() in ("all", "none"):
        return value.lower()
    return [name for part in value.split(",") if (name := part.strip())] or "none"


class Selection(Settings):
    labels: Annotated[str | list[str], BeforeValidator(_one_or_several)] = Field(
        "auto", description="A column, several one-hot columns, 'auto' or 'none'."
    )
    target: str | None = Field(None, description="A column of numbers, instead of labels.")
    kind: Annotated[str | None, BeforeValidator(_lower)] = Field(
        None, description="What the target is, overriding any guess."
    )
    columns: Annotated[Literal["all", "none"] | list[str], BeforeValidator(_carried)] = Field(
        "all", description="Which of the source's other columns come along."
    )
    clusters: str = "auto"
    taxa: Annotated[list[str], BeforeValidator(_listed)] = []
    min_length: int | None = Field(None, ge=1)
    max_length: int | None = Field(None, ge=1)
    fragments: bool = True
    experimental_only: bool = False

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.target is not None and self.label_columns:
            raise ValueError("give labels or a numeric target, not both")
        return self

    @property
    def label_columns(self) -> list[str]:
        """The columns that `labels` names; none for 'auto' and 'none'."""
        if isinstance(self.labels, list):
            return self.labels
        return [] if self.labels == "auto" or self.labels.lower() == "none" else [self.labels]

    @property
    def target_columns(self) -> list[str]:
        """The columns that `labels` or `target` names."""
        return [self.target] if self.target else self.label_columns

    @property
    def carried_columns(self) -> list[str] | None:
        """The columns that `columns` names; None if all come along."""
        if isinstance(self.columns, list):
            return self.columns
        return None if self.columns == "all" else []
