"""What a release, a version and a snapshot record about themselves."""

from typing import Annotated, Literal

from grimm.schemas.recipe import Recipe
from pydantic import BaseModel, Field

FORMAT_VERSION = 1
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
FileFormat = Literal["tsv", "parquet", "fasta"]
Molecule = Literal["protein", "nucleotide"]


class Source(BaseModel):
    role: str
    name: str
    release: str
    sha256: Sha256


class Origin(BaseModel):
    """Where a release came from, and on which terms."""

    name: str
    sources: list[Source]
    license: str = Field(description="An SPDX id in lower case, or 'unknown'.")
    credits: list[str]
    notes: list[str]


class Parent(BaseModel):
    name: str
    digest: Sha256


class Engine(BaseModel):
    name: str
    version: str
    exhaustive: bool


class Leakage(BaseModel):
    """Held-out (fold, protein) pairs that share something with their fold's train."""

    cluster_in_train: int
    sequence_in_train: int
    test2_label_in_train: int


class Counts(BaseModel):
    proteins: int
    clusters: int
    largest_cluster_share: float
    labels: int
    testable_labels: int = Field(description="Labels with two clusters or more.")
    folds: list[dict[str, int]] = Field(description="Proteins per partition, fold by fold.")
    clusters_per_partition: dict[str, float] = Field(description="The mean over folds.")
    label_coverage: dict[str, float] = Field(
        description="In the worst fold, the share of the labels with enough clusters that reach "
        "each partition."
    )
    leakage: Leakage
    dropped: dict[str, int] = Field(description="Source rows left out, by reason.")


class VersionRecord(BaseModel):
    name: str
    digest: Sha256
    molecule: Molecule = "protein"
    release: Origin
    recipe_name: str
    recipe: Recipe
    label_kind: Literal["ec", "other", "none"]
    parent: Parent | None
    ancestors: list[Sha256] = Field(description="The digests of the whole chain, oldest first.")
    engine: Engine | None = Field(description="What checked the bound on identity.")
    bound: str = Field(description="The bound on identity in words, or that there is none.")
    counts: Counts
    notes: list[str]


class Git(BaseModel):
    commit: str | None
    dirty: bool


class Manifest(VersionRecord):
    """A snapshot's manifest.json."""

    format_version: Literal[1]
    format: FileFormat
    tools: dict[str, str]
    git: Git | None
    files: dict[str, Sha256]


class StoredRelease(BaseModel):
    """A project's release.json."""

    format_version: Literal[1] = 1
    origin: Origin
    files: dict[str, Sha256]


class StoredVersion(BaseModel):
    """A project's version.json."""

    format_version: Literal[1] = 1
    record: VersionRecord
    release_files: dict[str, Sha256]
    files: dict[str, Sha256]
