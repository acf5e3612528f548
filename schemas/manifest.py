"""What a release, a version and a snapshot record about themselves."""

from typing import Annotated, Literal, get_args

from grimm.schemas.counts import Counts, Relatives
from grimm.schemas.engine import Engine
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import NOUNS, LabelKind, Molecule, Roles
from pydantic import BaseModel, Field

__all__ = ["NOUNS", "LabelKind", "Molecule"]

FORMAT_VERSION = 3
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
FileFormat = Literal["tsv", "parquet", "fasta"]
FILE_FORMATS: tuple[FileFormat, ...] = get_args(FileFormat)


class Source(BaseModel):
    role: str
    name: str
    release: str
    sha256: Sha256


class Origin(BaseModel):
    """Where a release came from, and on which terms."""

    name: str
    sources: list[Source]
    license: str = Field(description="The licence's id or name, or 'unknown'.")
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
    roles: Roles | None = Field(
        default=None, description="How the table was read. Formats 1 and 2 did not record it."
    )
    label_kind: LabelKind
    target: str | None = Field(default=None, description="The name of a numeric target's column.")
    method: int = Field(
        default=1, description="The number of the splitting method; 0 for an imported split."
    )
    parent: Parent | None
    ancestors: list[Sha256] = Field(description="The digests of the whole chain, oldest first.")
    engine: Engine | None = Field(description="What checked the bound on identity.")
    bound: str = Field(description="The bound on identity in words, or that there is none.")
    relatedness: str | None = Field(
        default=None, description="Which pairs of sequences count as related, in words."
    )
    counts: Counts
    relatives: dict[str, Relatives] | None = Field(
        default=None, description="For each test partition, if the engine searched for them."
    )
    notes: list[str]

    @property
    def noun(self) -> str:
        return NOUNS[self.molecule]


class Git(BaseModel):
    commit: str | None
    dirty: bool


class CarriedColumn(BaseModel):
    """One of the user's columns."""

    name: str
    type: Literal["string", "int64", "uint64", "double", "bool"]


class Manifest(VersionRecord):
    """A snapshot's manifest.json."""

    format_version: Literal[1, 2, 3]
    format: FileFormat
    coding: bool = Field(description="Whether the rows are the coding sequences of proteins.")
    columns: list[CarriedColumn]
    tools: dict[str, str]
    git: Git | None
    files: dict[str, Sha256]
