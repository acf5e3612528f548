"""The catalog's tables. Their pandera schemas and their DDL are derived from these classes."""

from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

DIGEST = "^[0-9a-f]{64}$"
ONE_LINE = r"^[^\t\n\r]+$"
PARTITION = "^(train|validation|validation2|test1|test2|test|mixed|excluded)$"


def key(**constraints: Any) -> Any:
    return Field(primary_key=True, **constraints)


def share(**options: Any) -> Any:
    return Field(ge=0, le=1, sa_type=sa.Double, **options)


def refers(table: str, **columns: str) -> sa.ForeignKeyConstraint:
    """A foreign key within one version: each of our columns, with the column that it means."""
    columns = {"split": "split", **columns}
    return sa.ForeignKeyConstraint(list(columns), [f"{table}.{name}" for name in columns.values()])


class ListedRelease(SQLModel, table=True):
    __tablename__ = "release"

    name: str = key()
    position: int = Field(ge=1)
    previous: str | None
    sample: bool


class Sequence(SQLModel, table=True):
    """Amino acids or nucleotides, stored once under their SHA-256."""

    digest: str = key(pattern=DIGEST)
    residues: str
    id: int = Field(ge=0)


class Protein(SQLModel, table=True):
    release: str = key(foreign_key="release.name")
    accession: str = key(pattern=ONE_LINE)
    sequence_digest: str = Field(pattern=DIGEST, foreign_key="sequence.digest")
    length: int = Field(ge=1)
    organism: str | None
    lineage: str | None
    created: str | None


class SecondaryAccession(SQLModel, table=True):
    __tablename__ = "secondary_accession"

    release: str = key(foreign_key="release.name")
    secondary: str = key()
    accession: str = key()


class ECLabel(SQLModel, table=True):
    __tablename__ = "ec_label"

    ec: str = key(pattern=r"^\d+\.\d+\.\d+\.n?\d+$")
    level1: str
    level2: str
    level3: str
    level4: str
    name: str | None
    renumbered_to: str | None


class Split(SQLModel, table=True):
    """A version: one recipe applied to one release."""

    name: str = key()
    recipe: str
    release: str = Field(foreign_key="release.name")
    digest: str = Field(pattern=DIGEST)
    parent: str | None
    protocol: str
    identity: float | None = share()
    engine: str | None
    exhaustive: bool | None
    label_kind: str
    molecule: str
    target: str | None
    folds: int = Field(ge=1)
    seed: int = Field(ge=0, sa_type=sa.BigInteger)
    proteins: int = Field(ge=1)
    clusters: int = Field(ge=1)
    largest_cluster_share: float = share()
    labels: int = Field(ge=0)
    testable_labels: int = Field(ge=0)


class Fold(SQLModel, table=True):
    """The number of proteins in each partition."""

    split: str = key(foreign_key="split.name")
    fold: int = key(ge=1)
    train: int = Field(ge=1)
    validation: int = Field(ge=0)
    test1: int = Field(ge=0)
    test2: int = Field(ge=0)
    test: int = Field(ge=0)
    excluded: int = Field(ge=0)
    validation2: int = Field(ge=0)
    mixed: int = Field(ge=0)


class Cluster(SQLModel, table=True):
    split: str = key(foreign_key="split.name")
    name: str = key(pattern=ONE_LINE)
    size: int = Field(ge=1)


class SplitProtein(SQLModel, table=True):
    """A protein as one version sees it."""

    __tablename__ = "member"
    __table_args__ = (refers("cluster", cluster="name"),)

    split: str = key(foreign_key="split.name")
    accession: str = key(pattern=ONE_LINE)
    labels: list[str] = Field(sa_type=sa.ARRAY(sa.String))
    cluster: str = Field(pattern=ONE_LINE)
    value: float | None = Field(sa_type=sa.Double)
    text_value: str | None
    """A target that is text: the labels of residues, or the flags of tasks."""
    partitions: str | None = Field(pattern="^[0-7]+$")
    """One digit per fold, from 0: train, validation, test1, test2, test, excluded, validation2
    and mixed."""
    sequence_id: int | None = Field(foreign_key="sequence.id")
    canonical_id: int | None
    """Equal for identical sequences, which for nucleotides includes the other strand."""


class Link(SQLModel, table=True):
    """One of the ties that hold a cluster together. Under `history`, an end is an earlier entry."""

    # An entry can have had several sequences, each with its own links, so the rows have no key.
    __mapper_args__ = {"primary_key": ["split", "accession", "linked_to", "kind"]}

    split: str = Field(foreign_key="split.name")
    accession: str
    linked_to: str
    kind: str
    identity: float | None = share()


class Term(SQLModel, table=True):
    """A term of a version's ontology."""

    split: str = key(foreign_key="split.name")
    term: str = key()
    name: str | None
    namespace: str | None


class TermParent(SQLModel, table=True):
    __tablename__ = "term_parent"
    __table_args__ = (refers("term", term="term"), refers("term", parent="term"))

    split: str = key(foreign_key="split.name")
    term: str = key()
    parent: str = key()


class Assignment(SQLModel, table=True):
    """In the catalog it is a view of `member.partitions`, which takes a tenth as long to write."""

    __table_args__ = (refers("fold", fold="fold"), refers("member", accession="accession"))

    split: str = key(foreign_key="split.name")
    fold: int = key(ge=1)
    accession: str = key()
    partition: str = Field(pattern=PARTITION)
    reason: str | None


class AssignmentReason(SQLModel, table=True):
    """Why a protein is excluded in a fold, or left the partition that it once had."""

    __tablename__ = "assignment_reason"
    __table_args__ = (refers("fold", fold="fold"), refers("member", accession="accession"))

    split: str = key(foreign_key="split.name")
    fold: int = key(ge=1)
    accession: str = key()
    reason: str


class EarlierAssignment(SQLModel, table=True):
    """Where an earlier version of the chain had a protein, if this version does not repeat it."""

    __tablename__ = "earlier_assignment"
    __table_args__ = (refers("fold", fold="fold"),)
    # A protein can have been there with several sequences or labels, so the rows have no key.
    __mapper_args__ = {"primary_key": ["split", "fold", "accession", "partition"]}

    split: str = Field(foreign_key="split.name")
    fold: int = Field(ge=1)
    accession: str = Field(pattern=ONE_LINE)
    partition: str = Field(pattern=PARTITION)
    labels: list[str] = Field(sa_type=sa.ARRAY(sa.String))


class FormerAccession(SQLModel, table=True):
    """An accession that a version's protein once had."""

    __tablename__ = "former_accession"
    __table_args__ = (refers("member", accession="accession"),)

    split: str = key(foreign_key="split.name")
    secondary: str = key()
    accession: str = key()


class Renumbering(SQLModel, table=True):
    """A label that a version knows to have been replaced by exactly one other."""

    split: str = key(foreign_key="split.name")
    old: str = key()
    current: str


class Dropped(SQLModel, table=True):
    """A source row that is not in a version."""

    split: str = key(foreign_key="split.name")
    line: int = key(ge=1, sa_type=sa.BigInteger)
    accession: str = key()
    reason: str = key()


class NearestTrain(SQLModel, table=True):
    """A held-out protein's most similar train protein; null where none is related.

    In an imported split it can be a train row that was dropped, and so is no member.
    """

    __tablename__ = "nearest"
    __table_args__ = (refers("fold", fold="fold"), refers("member", accession="accession"))

    split: str = key(foreign_key="split.name")
    fold: int = key(ge=1)
    accession: str = key()
    train_accession: str | None
    identity: float = share()
    bits: float | None = Field(sa_type=sa.Double)


class CodingSequence(SQLModel, table=True):
    __tablename__ = "coding_sequence"

    release: str = key(foreign_key="release.name")
    accession: str = key()
    coding_id: str = key(pattern=ONE_LINE)
    status: str = Field(pattern="^(matches|partial|differs|missing)$")
    sequence_digest: str = Field(pattern=DIGEST, foreign_key="sequence.digest")


class CodingAssignment(SQLModel, table=True):
    __tablename__ = "coding_assignment"
    __table_args__ = (refers("fold", fold="fold"), refers("member", accession="accession"))

    split: str = key(foreign_key="split.name")
    fold: int = key(ge=1)
    accession: str = key()
    coding_id: str = key()
    partition: str = Field(pattern=PARTITION)
    reason: str | None
