"""A version: one recipe applied to one release."""

# ruff: noqa: RUF009 (`_side_table` gives a field, not a default)

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Column,
    Ints,
    Mask,
    codes,
    concatenated,
    first_rows,
    lines,
    numpy,
    positions,
    taken_or_null,
)
from grimm.base.errors import GrimmError
from grimm.core.renumbering import TRANSFERS
from grimm.core.targets import Kind, kind_of
from grimm.core.targets.kind import LABELS
from grimm.protocols.partitions import PARTITIONS, Partitions
from grimm.schemas.manifest import VersionRecord

# The tables that a version carries beside its rows.
SIDE_TABLES = {
    "reasons": pa.schema({"fold": pa.int32(), "row": pa.int64(), "reason": pa.string()}),
    "history": pa.schema(
        {
            "fold": pa.int32(),
            "partition": pa.string(),
            "accession": pa.string(),
            "labels": LABELS,
            "sequence": pa.large_string(),
        }
    ),
    "dropped": pa.schema({"accession": pa.string(), "line": pa.int64(), "reason": pa.string()}),
    "positions": pa.schema({"accession": pa.string(), "position": pa.int64()}),
    "transfers": TRANSFERS,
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


def _side_table(name: str) -> Any:
    return field(repr=False, default_factory=SIDE_TABLES[name].empty_table)


@dataclass(frozen=True)
class Version:
    record: VersionRecord
    table: pa.Table = field(repr=False)
    """`accession` (sorted), `target`, `cluster`, `sequence`; coding sequences add `coding_id`
    and `status`. The record's kind says what a target is."""
    partitions: Partitions = field(repr=False)
    """Indices into PARTITIONS, one row per fold and one column per row of `table`."""
    columns: pa.Table = field(repr=False, default_factory=lambda: pa.table({}))
    """The user's other columns, row for row. They are outside the digest."""
    reasons: pa.Table = _side_table("reasons")
    """Why a `row` is excluded in a fold, or left the partition that it once had."""
    history: pa.Table = _side_table("history")
    """The earlier versions' assignments that this one does not repeat."""
    dropped: pa.Table = _side_table("dropped")
    """Source rows that are not in the version, with line and reason."""
    positions: pa.Table = _side_table("positions")
    """Each record's row in the input, from 0. It is outside the digest."""
    transfers: pa.Table = _side_table("transfers")
    """One-to-one renumberings of labels: ENZYME's transfers, an ontology's replaced ids."""
    secondaries: pa.Table = _side_table("secondaries")
    """Former accessions of this version's rows."""
    terms: pa.Table = _side_table("terms")
    """The ontology's current terms, if the labels are terms of one."""
    parents: pa.Table = _side_table("parents")
    """The ontology's `is_a` and `part_of` relations."""
    links: pa.Table = _side_table("links")
    """What holds the clusters together. It is outside the digest, and snapshots leave it out."""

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
    def kind(self) -> Kind:
        return kind_of(self.record)

    @property
    def is_coding(self) -> bool:
        """Whether the rows are the coding sequences of another version's proteins."""
        return "coding_id" in self.table.column_names

    @cached_property
    def proteins(self) -> pa.Table:
        """`table` with each row's `labels` in place of its target."""
        return with_labels(self.table, self.kind)

    @property
    def rows(self) -> pa.Table:
        """`table` with the user's columns. The target is `labels`, or has the user's name."""
        own = self.table.column_names
        (target,) = free_names([self.record.target or "labels"], [n for n in own if n != "target"])
        own = [target if name == "target" else name for name in own]
        names = [*own, *free_names(self.columns.column_names, own)]
        return pa.table([*self.table.columns, *self.columns.columns], names)

    def rows_digest(self) -> str:
        """The digest that its rows have, whatever its record states."""
        return row_digest(self.table, self.kind, self.partitions, self.history)

    def refuse_if_coding(self) -> None:
        if self.is_coding:
            raise GrimmError(
                f"{self.name} holds the coding nucleotides of proteins; use the same version's "
                "proteins"
            )

    def partition(self, name: str, fold: int = 1) -> pa.Table:
        """The `rows` in one partition of one fold. Folds count from 1."""
        chosen = self._is_in(name, fold)
        rows = self.rows.filter(chosen)
        if name != "mixed":
            return rows
        rows = rows.rename_columns(free_names(rows.column_names, ["New"]))
        return rows.append_column("New", self.reasons_in(fold, chosen))

    def indices(self, partition: str, fold: int = 1) -> Ints:
        """Where the rows of `partition()` are in the input, from 0, for `X[indices]` or `iloc`."""
        return self.input_rows()[self._is_in(partition, fold)]

    def input_rows(self) -> Ints:
        """Where each of the `rows` is in the input. Of merged rows, the first counts."""
        found = positions(self.table["accession"], self.positions["accession"])
        if (found < 0).any():
            raise GrimmError(
                f"{self.name}: the positions of its rows in the input were not recorded, as for "
                "any version made by GRIMM 0.2.0 or earlier, or imported from several files. "
                "Match its rows to yours by `accession`"
            )
        return numpy(self.positions["position"])[found]

    def _is_in(self, name: str, fold: int) -> Mask:
        known = (*self.record.partitions, "excluded")
        if name not in known:
            raise GrimmError(f"{self.name} has no partition '{name}', only {', '.join(known)}")
        self.check_fold(fold)
        return self.partitions[fold - 1] == PARTITIONS.index(name)

    def check_fold(self, fold: int) -> None:
        if not 1 <= fold <= self.folds:
            raise GrimmError(f"{self.name} has folds 1 to {self.folds}, not {fold}")

    @cached_property
    def reason_numbers(self) -> Ints:
        """For each fold and row, its place in `reasons`, or -1."""
        numbers = np.full(self.partitions.shape, -1)
        where = numpy(self.reasons["fold"]) - 1, numpy(self.reasons["row"])
        numbers[where] = np.arange(len(self.reasons))
        return numbers

    def reasons_in(self, fold: int, rows: Mask) -> Column:
        """The reason of each of these rows. That of a mixed row names its new members."""
        return taken_or_null(self.reasons["reason"], self.reason_numbers[fold - 1, rows])

    def assignments(self) -> pa.Table:
        """`fold`, the row's key, `partition` and `reason`, ordered by fold and key."""
        size = len(self.proteins)
        reasons = taken_or_null(self.reasons["reason"], self.reason_numbers.ravel())
        keys = self.proteins.select(key_columns(self.proteins))
        return (
            pa.concat_tables([keys] * self.folds)
            .add_column(0, "fold", [np.arange(1, self.folds + 1, dtype=np.int32).repeat(size)])
            .append_column("partition", pa.array(PARTITIONS).take(self.partitions.ravel()))
            .append_column("reason", reasons)
        )


def reasons_table(reason: Ints, texts: pa.Array) -> pa.Table:
    """`reason` has, for each fold and row, the number of a text or -1."""
    fold, row = np.nonzero(reason >= 0)
    columns = {"fold": fold + 1, "row": row, "reason": texts.take(reason[fold, row])}
    return pa.table(columns).cast(SIDE_TABLES["reasons"])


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


def with_labels(table: pa.Table, kind: Kind) -> pa.Table:
    place = table.column_names.index("target")
    return table.set_column(place, "labels", kind.labels(table["target"]))


def row_digest(table: pa.Table, kind: Kind, partitions: Partitions, history: pa.Table) -> str:
    """SHA-256 of one line per row, the history's too. Clusters count by members, not by name."""
    cluster, _ = codes(table["cluster"])
    first_member = table["accession"].take(first_rows(cluster)[cluster])
    targets = kind.text(table["target"])
    names = pa.array(PARTITIONS)
    digest = hashlib.sha256()
    step = 20_000
    for start in range(0, len(table), step):
        rows = table.slice(start, step)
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
