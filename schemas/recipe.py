"""A recipe: a named way to split."""

from typing import Annotated, Any, Literal, Self

from grimm.schemas.selection import Selection
from pydantic import BeforeValidator, Field, model_validator

from grimm.protocols import PROTOCOLS
from grimm.protocols.protocol import Protocol

MAX_FOLDS = 100
MOST_EXCLUDED = 0.5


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


def _protocol_name(written: Any) -> str:
    if (name := str(written).lower()) not in PROTOCOLS:
        offered = (name for name, protocol in PROTOCOLS.items() if not protocol.is_imported)
        raise ValueError(f"'{written}' is not one of {', '.join(offered)}")
    return name


def _protocol(given: dict[str, Any]) -> Protocol:
    """The protocol among the keys read so far. It is absent if it was misspelt."""
    return PROTOCOLS[given.get("protocol", "strict")]


class Recipe(Selection):
    protocol: Annotated[str, BeforeValidator(_protocol_name)] = "strict"
    identity: Annotated[float | None, BeforeValidator(parse_identity)] = Field(
        default_factory=lambda given: _protocol(given).default_identity
    )
    engine: str | None = None
    folds: int = Field(5, ge=1, le=MAX_FOLDS)
    seed: int = Field(0, ge=0, lt=2**63)
    test1: float = Field(0.1, gt=0, lt=1)
    validation: float = Field(0.1, ge=0, lt=1)
    validation2: bool = Field(
        False, description="Whether each fold holds out further orphans, to tune open-set models."
    )
    validation_fold: bool = False
    max_excluded: float = Field(
        0, ge=0, lt=MOST_EXCLUDED, description="The share that may be excluded to cut clusters."
    )
    imported_partitions: (
        tuple[Literal["train", "validation", "validation2", "test1", "test2", "test"], ...] | None
    ) = Field(None, description="The partitions of an imported split.")
    fresh: bool = Field(default_factory=lambda given: not _protocol(given).keeps_clusters)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, given: Any) -> Any:
        return {} if given is None else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.test1 + self.validation >= 1:
            raise ValueError("test1 and validation leave nothing for train")
        self.scheme.check(self)
        if self.max_excluded and self.scheme.largest_cluster(1, self) is None:
            raise ValueError(f"the {self.protocol} protocol has no use for max_excluded")
        if not (self.scheme.keeps_clusters or self.fresh):
            raise ValueError(
                f"the {self.protocol} protocol ignores clusters, so it is always fresh"
            )
        return self

    @property
    def scheme(self) -> Protocol:
        """The protocol that `protocol` names."""
        return PROTOCOLS[self.protocol]

    @property
    def partitions(self) -> tuple[str, ...]:
        return self.scheme.partitions(self)

    def bound(self, noun: str) -> str:
        """The bound on identity in words, or that there is none."""
        return self.scheme.bound(self.identity, f"{noun}s")

    @property
    def identity_limit(self) -> float | None:
        """The identity that no held-out record passes to any train record, if there is one."""
        scheme = self.scheme
        return self.identity if scheme.keeps_clusters and not scheme.within_labels else None

    @property
    def needs_default_labels(self) -> bool:
        return self.labels == "auto" and self.target is None and self.scheme.needs_labels

    @property
    def by_identity_alone(self) -> bool:
        """Whether the recipe is a step of a threshold sweep."""
        return self.identity_limit is not None and self.clusters.lower() == "none"
