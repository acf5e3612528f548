"""A recipe: a named way to split."""

from typing import Annotated, Any, Literal, Self

from grimm.schemas.settings import Settings
from pydantic import BeforeValidator, Field, model_validator

from grimm.protocols import PROTOCOLS
from grimm.protocols.protocol import DEFAULT_SHARE, Protocol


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
    mask: str | None = Field(None, description="A column that marks counted residues, or 'none'.")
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


_Imported = Literal["train", "validation", "validation2", "test1", "test2", "test", "mixed"]


class Recipe(Selection):
    protocol: Annotated[str, BeforeValidator(_protocol_name)] = "strict"
    identity: Annotated[float | None, BeforeValidator(parse_identity)] = Field(
        default_factory=lambda given: _protocol(given).default_identity
    )
    homologs: bool = Field(False, description="Whether detectable homologs stay together too.")
    tanimoto: float = Field(0.6, ge=0.2, lt=1, description="As identity, for small molecules.")
    positions: Annotated[Literal["modulo", "contiguous"] | None, BeforeValidator(_lower)] = None
    engine: str | None = None
    folds: int = Field(
        default_factory=lambda given: _protocol(given).default_folds, ge=1, le=MAX_FOLDS
    )
    seed: int = Field(0, ge=0, lt=2**63)
    test1: float = Field(DEFAULT_SHARE, gt=0, lt=1)
    validation: float = Field(DEFAULT_SHARE, ge=0, lt=1)
    validation2: bool = Field(
        False, description="Whether each fold holds out further orphans, to tune open-set models."
    )
    validation_fold: bool = False
    test_where: str | None = Field(None, description="A SQL condition that chooses the test rows.")
    validation_where: str | None = Field(None, description="The same for validation.")
    keep: Literal["train", "test"] = Field(
        "train", description="Under a rule, the side that keeps its rows where two are linked."
    )
    max_excluded: float = Field(
        0, ge=0, lt=MOST_EXCLUDED, description="The share that may be excluded to cut clusters."
    )
    imported_partitions: tuple[_Imported, ...] | None = Field(
        None, description="The partitions of an imported split."
    )
    fresh: bool = Field(default_factory=lambda given: not _protocol(given).keeps_clusters)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, given: Any) -> Any:
        return {} if given is None else given

    @model_validator(mode="before")
    @classmethod
    def _condition_means_rule(cls, given: Any) -> Any:
        has_condition = isinstance(given, dict) and given.get("test_where") is not None
        return {"protocol": "rule"} | given if has_condition else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.test1 + self.validation >= 1:
            raise ValueError("test1 and validation leave nothing for train")
        self.scheme.check(self)
        if self.max_excluded and self.scheme.largest_cluster(1, self) is None:
            raise ValueError(f"the {self.protocol} protocol has no use for max_excluded")
        if self.homologs and self.protocol not in ("strict", "kfold"):
            raise ValueError("homologs is for the strict and kfold protocols only")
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
        """For rows of one sequence. A version's record has its own."""
        return self.scheme.partitions(self)

    def bound(self, noun: str) -> str:
        """The bound on identity in words, or that there is none."""
        homologs = "The homologs that phmmer found, with low complexity masked, share a partition. "
        return (homologs if self.homologs else "") + self.scheme.bound(self.identity, f"{noun}s")

    @property
    def identity_limit(self) -> float | None:
        """The identity that no held-out record passes to any train record, if there is one."""
        scheme = self.scheme
        return self.identity if scheme.keeps_clusters and not scheme.within_labels else None

    @property
    def needs_default_labels(self) -> bool:
        return self.labels == "auto" and not (self.target or self.kind) and self.scheme.needs_labels

    @property
    def by_identity_alone(self) -> bool:
        """Whether the recipe is a step of a threshold sweep."""
        is_dealt = self.identity_limit is not None and not self.scheme.has_conditions
        return is_dealt and self.clusters.lower() == "none" and not self.homologs
