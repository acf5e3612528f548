"""What a release, a version and a snapshot record about themselves."""

from typing import Annotated, Literal, get_args

from grimm.schemas.engine import Engine, Homology
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import ROW_OF, Member, Molecule, Roles, noun_of
from pydantic import BaseModel, Field


class Leakage(BaseModel):
    """Held-out (fold, protein) pairs that share something with their fold's train."""

    cluster_in_train: int
    sequence_in_train: int
    test2_label_in_train: int


class Relatives(BaseModel):
    """A test partition's (fold, record) pairs: all of them, or a fixed sample."""

    searched: int = Field(ge=1)
    related: int = Field(ge=0, description="Those with a related sequence in their fold's train.")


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
    labels_tested: int | None = Field(
        default=None,
        description="Labels that some fold has in a test partition. Format 1 did not count them.",
    )
    labels_per_partition: dict[str, int] | None = Field(
        default=None, description="In the worst fold. Format 1 did not count them."
    )
    effective_clusters: dict[str, list[float]] | None = Field(
        default=None,
        description="For each test partition and fold: its size squared, over the sum of its "
        "clusters' squared sizes. Formats 1 and 2 did not count them.",
    )
    fold_overlap: dict[str, float] | None = Field(
        default=None,
        description="The mean share of a fold's test partition that another fold has there too. "
        "Formats 1 and 2 did not count it.",
    )
    leakage: Leakage
    dropped: dict[str, int] = Field(description="Source rows left out, by reason.")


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
    label_kind: str = Field(
        description="ec, other (classes), ontology, number, residues, tasks or none."
    )
    target: str | None = Field(default=None, description="The column of a number or of residues.")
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
    homology: Homology | None = Field(
        default=None, description="What linked homologs, if the recipe keeps them together."
    )
    counts: Counts
    relatives: dict[str, Relatives] | None = Field(
        default=None, description="For each test partition, if the engine searched for them."
    )
    notes: list[str]

    @property
    def noun(self) -> str:
        return noun_of(self.molecule)

    @property
    def several_members(self) -> bool:
        """Whether a row is anything but one sequence."""
        return self.molecule.startswith(ROW_OF)

    @property
    def members(self) -> list[Member]:
        return self.roles.members if self.roles else []

    @property
    def compared_as(self) -> Molecule:
        """Method 1 did not count a reverse complement as the same sequence."""
        return "protein" if self.method == 1 else self.molecule

    @property
    def nearest_limit(self) -> float | None:
        """The bound on identity to the nearest train row. A mean over several members has none."""
        return None if self.several_members else self.recipe.identity_limit

    @property
    def partitions(self) -> tuple[str, ...]:
        names = self.recipe.partitions
        if self.several_members and self.recipe.scheme.keeps_clusters:
            return (*(name for name in names if name != "test2"), "mixed")
        return names


class Git(BaseModel):
    commit: str | None
    dirty: bool


class CarriedColumn(BaseModel):
    """One of the user's columns."""

    name: str
    type: Literal["string", "int64", "uint64", "double", "bool", "double[]"]


class Manifest(VersionRecord):
    """A snapshot's manifest.json."""

    format_version: Literal[1, 2, 3]
    format: FileFormat
    coding: bool = Field(description="Whether the rows are the coding sequences of proteins.")
    columns: list[CarriedColumn]
    tools: dict[str, str]
    git: Git | None
    files: dict[str, Sha256]
