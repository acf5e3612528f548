"""What a release, a version and a snapshot record about themselves."""

from typing import Annotated, Literal

from grimm.schemas.counts import Counts
from grimm.schemas.engine import Engine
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
