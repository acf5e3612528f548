"""A version: one recipe applied to one release."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import codes, concatenated, first_rows, lines, taken_or_null
from grimm.base.cells import number_texts
from grimm.base.errors import GrimmError
from grimm.model.targets import Values
from grimm.protocols.partitions import (
    EXCLUDED,
    HELD_OUT,
    PARTITIONS,
    TEST,
    TEST1,
    TEST2,
    TRAIN,
    VALIDATION,
    VALIDATION2,
    Partitions,
    held_out,
)
from grimm.schemas.manifest import VersionRecord

__all__ = [
    "EXCLUDED",
    "HELD_OUT",
    "PARTITIONS",
    "SIDE_TABLES",
    "TEST",
    "TEST1",
    "TEST2",
    "TRAIN",
    "VALIDATION",
    "VALIDATION2",
    "Partitions",
    "Version",
    "free_names",
    "held_out",
    "key_columns",
    "row_digest",
    "row_keys",
]

_LABELS = pa.list_(pa.string())
# The tables that a version carries beside its rows.
SIDE_TABLES = {
    "reasons": pa.schema({"fold": pa.int32(), "row": pa.int64(), "reason": pa.string()}),
    "history": pa.schema(
        {
            "fold": pa.int32(),
            "partition": pa.string(),
            "accession": pa.string(),
            "labels": _LABELS,
            "sequence": pa.large_string(),
        }
    ),
    "dropped": pa.schema({"accession": pa.string(), "line": pa.int64(), "reason": pa.string()}),
    "transfers": pa.schema({"old": pa.string(), "current": pa.string()}),
    "secondaries": pa.schema({"secondary": pa.string(), "accession": pa.string()}),
    "terms": pa.schema({"term": pa.string(), "name": pa.string(), "namespace": pa.string()}),
    "parents": pa.schema({"term": pa.string(), "parent": pa.string()}),
    "links": pa.schema(
        {
            "accession": pa.string(),
            "linked_to": pa.string(),
            "kind": pa.string(),
            "identity": pa.float64(),
        }
    ),
}


@dataclass(frozen=True)
class Version:
    record: VersionRecord
    proteins: pa.Table = field(repr=False)
    """`accession` (sorted), `labels`, `cluster`, `sequence`; coding sequences add `coding_id`
    and `status`."""
    partitions: Partitions = field(repr=False)
    """Indices into PARTITIONS, one row per fold and one column per protein."""
    reasons: pa.Table = field(repr=False)
    """Why a protein (`row`) is excluded in a fold, or left the partition that it once had."""
    history: pa.Table = field(repr=False)
    """The earlier versions' assignments that this one does not repeat."""
    dropped: pa.Table = field(repr=False)
    """Source rows that are not in the version, with line and reason."""
    transfers: pa.Table = field(repr=False)
    """One-to-one renumberings of labels: ENZYME's transfers, an ontology's replaced ids."""
    secondaries: pa.Table = field(repr=False)
    """Former accessions of this version's proteins."""
    terms: pa.Table = field(repr=False, default_factory=SIDE_TABLES["terms"].empty_table)
    """The ontology's current terms, if the labels are terms of one."""
    parents: pa.Table = field(repr=False, default_factory=SIDE_TABLES["parents"].empty_table)
    """The ontology's `is_a` and `part_of` relations."""
    links: pa.Table = field(repr=False, default_factory=SIDE_TABLES["links"].empty_table)
    """What holds the clusters together. It is outside the digest, and snapshots leave it out."""
    columns: pa.Table = field(repr=False, default_factory=lambda: pa.table({}))
    """The user's other columns, row for row with `proteins`. They are outside the digest."""
    values: Values | None = field(repr=False, default=None)
    """A numeric target, row for row with `proteins`. `record.target` is its name."""

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def digest(self) -> str:
        return self.record.digest

    @property
    def folds(self) -> int:
        return len(self.partitions)

    @property
    def is_coding(self) -> bool:
        """Whether the rows are the coding sequences of another version's proteins."""
        return "coding_id" in self.proteins.column_names

    @property
    def rows(self) -> pa.Table:
        """`proteins` with the user's columns. A numeric target takes the place of the labels."""
        rows = self.proteins
        if self.values is not None and self.record.target:
            place = rows.column_names.index("labels")
            rows = rows.remove_column(place)
            (name,) = free_names([self.record.target], rows.column_names)
            rows = rows.add_column(place, name, [self.values])
        names = free_names(self.columns.column_names, rows.column_names)
        return pa.table([*rows.columns, *self.columns.columns], [*rows.column_names, *names])

    def matches_digest(self) -> bool:
        return row_digest(self.proteins, self.partitions, self.history, self.values) == self.digest

    def refuse_if_coding(self) -> None:
        if self.is_coding:
            raise GrimmError(
                f"{self.name} holds the coding nucleotides of proteins; use the same version's "
                "proteins"
            )

    def partition(self, name: str, fold: int = 1) -> pa.Table:
        """The `rows` in one partition of one fold. Folds count from 1."""
        known = (*self.record.recipe.partitions, "excluded")
        if name not in known:
            raise GrimmError(f"{self.name} has no partition '{name}', only {', '.join(known)}")
        if not 1 <= fold <= self.folds:
            raise GrimmError(f"{self.name} has folds 1 to {self.folds}, not {fold}")
        return self.rows.filter(self.partitions[fold - 1] == PARTITIONS.index(name))

    def assignments(self) -> pa.Table:
        """`fold`, the row's key, `partition` and `reason`, ordered by fold and key."""
        size = len(self.proteins)
        reason = np.full(self.partitions.shape, -1)
        where = self.reasons["fold"].to_numpy() - 1, self.reasons["row"].to_numpy()
        reason[where] = np.arange(len(self.reasons))
        keys = self.proteins.select(key_columns(self.proteins))
        return (
            pa.concat_tables([keys] * self.folds)
            .add_column(0, "fold", [np.arange(1, self.folds + 1, dtype=np.int32).repeat(size)])
            .append_column("partition", pa.array(PARTITIONS).take(self.partitions.ravel()))
            .append_column("reason", taken_or_null(self.reasons["reason"], reason.ravel()))
        )


def free_names(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The user's column names. One that GRIMM has taken, such as `cluster`, gains `_source`."""
    used, free = {*taken, *names}, []
    for name in names:
        if name in taken or name in free:
            while name in used:
                name += "_source"
            used.add(name)
        free.append(name)
    return free


def key_columns(proteins: pa.Table) -> list[str]:
    return [name for name in ("accession", "coding_id") if name in proteins.column_names]


def row_keys(proteins: pa.Table) -> pa.Array:
    return lines(*proteins.select(key_columns(proteins)).columns, end="")


def row_digest(
    proteins: pa.Table, partitions: Partitions, history: pa.Table, values: Values | None = None
) -> str:
    """SHA-256 of one line per row, the history's too. Clusters count by members, not by name."""
    cluster, _ = codes(proteins["cluster"])
    first_member = proteins["accession"].take(first_rows(cluster)[cluster])
    if values is None:
        targets = pc.binary_join(proteins["labels"], ";")
    else:
        targets = number_texts(pa.array(values))
    names = pa.array(PARTITIONS)
    digest = hashlib.sha256()
    step = 20_000
    for start in range(0, len(proteins), step):
        rows = proteins.slice(start, step)
        text = lines(
            row_keys(rows),
            targets.slice(start, step),
            first_member.slice(start, step),
            rows["sequence"],
            *(names.take(fold[start : start + step]) for fold in partitions),
        )
        digest.update(concatenated(text))
    past = history.set_column(3, "labels", pc.binary_join(history["labels"], ";"))
    digest.update(concatenated(lines(*past.columns)))
    return digest.hexdigest()
