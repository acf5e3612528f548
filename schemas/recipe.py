"""A recipe: a named way to split."""

from typing import Annotated, Any, Literal, Self

from grimm.schemas.selection import Selection
from pydantic import BeforeValidator, Field, model_validator

Protocol = Literal["strict", "per-label", "kfold", "random"]
DEFAULT_IDENTITY = 0.5
MAX_FOLDS = 100


def parse_identity(written: Any) -> float | None:
    """Read 0.3, 30 and "30%" alike. A number from 1 to 10 could mean either, so it is refused."""
    text = str(written).strip().lower()
    if text == "none":
        return None
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = 0
    if 10 <= number < 100:
        return round(number / 100, 6)
    if 0.1 <= number < 1 and not text.endswith("%"):
        return number
    raise ValueError(
        f"'{written}' is no identity: give a fraction from 0.1 to below 1, "
        "a percentage from 10 to below 100, or none"
    )


class Recipe(Selection):
    protocol: Annotated[Protocol, BeforeValidator(lambda name: str(name).lower())] = "strict"
    identity: Annotated[float | None, BeforeValidator(parse_identity)] = Field(
        default_factory=lambda given: (
            None if given.get("protocol") == "per-label" else DEFAULT_IDENTITY
        )
    )
    engine: str | None = None
    folds: int = Field(5, ge=1, le=MAX_FOLDS)
    seed: int = Field(0, ge=0, lt=2**63)
    test1: float = Field(0.1, gt=0, lt=1)
    validation: float = Field(0.1, ge=0, lt=1)
    validation_fold: bool = False
    fresh: bool = Field(default_factory=lambda given: given.get("protocol") == "random")

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, given: Any) -> Any:
        return {} if given is None else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.test1 + self.validation >= 1:
            raise ValueError("test1 and validation leave nothing for train")
        if self.protocol == "kfold" and self.folds < 2 + self.validation_fold:
            raise ValueError("kfold needs 2 folds or more, and 3 with a validation fold")
        if self.validation_fold and self.protocol != "kfold":
            raise ValueError("a validation fold is for the kfold protocol only")
        if self.protocol == "random" and not self.fresh:
            raise ValueError("the random protocol ignores clusters, so it is always fresh")
        return self

    @property
    def partitions(self) -> tuple[str, ...]:
        if self.protocol != "kfold":
            return ("train", "validation", "test1", "test2")
        return ("train", "validation", "test") if self.validation_fold else ("train", "test")

    @property
    def bound(self) -> str:
        """The bound on identity in words, or that there is none."""
        if self.protocol == "random":
            return "No bound on identity: the random protocol ignores clusters."
        if self.identity is None:
            return "No bound on identity: cluster ids alone do not keep similar sequences apart."
        apart = f"two proteins in different partitions are linked at identity {self.identity:g}."
        if self.protocol == "per-label":
            return f"No bound on identity across labels. Within a label, no {apart}"
        return f"No {apart}"

    @property
    def needs_default_labels(self) -> bool:
        return self.labels == "auto" and self.protocol != "kfold"

    @property
    def by_identity_alone(self) -> bool:
        """Whether the recipe is a step of a threshold sweep."""
        bounded = self.identity is not None and self.protocol in ("strict", "kfold")
        return bounded and self.clusters.lower() == "none"
