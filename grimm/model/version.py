"""A version: one recipe applied to one release."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, codes, concatenated, lines
from grimm.base.errors import GrimmError
from grimm.schemas.manifest import VersionRecord

PARTITIONS = ("train", "validation", "test1", "test2", "test", "excluded")
TRAIN, VALIDATION, TEST1, TEST2, TEST, EXCLUDED = range(len(PARTITIONS))
HELD_OUT = (VALIDATION, TEST1, TEST2, TEST)
Partitions = npt.NDArray[np.int8]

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
}


def held_out(partitions: Partitions) -> Mask:
    return (partitions >= VALIDATION) & (partitions <= TEST)


@dataclass(frozen=True)
class Version:
    record: VersionRecord
    proteins: pa.Table = field(repr=False)
    """`accession` (sorted), `labels`, `cluster`, `sequence`; nucleotides add `coding_id` and
    `status`."""
    partitions: Partitions = field(repr=False)
    """Indices into PARTITIONS, one row per fold and one column per protein."""
    reasons: pa.Table = field(repr=False)
    """Why a protein (`row`) is excluded in a fold, or left the partition that it once had."""
    history: pa.Table = field(repr=False)
    """The earlier versions' assignments that this one does not repeat."""
    dropped: pa.Table = field(repr=False)
    """Source rows that are not in the version, with line and reason."""
    transfers: pa.Table = field(repr=False)
    """ENZYME's one-to-one renumberings."""
    secondaries: pa.Table = field(repr=False)
    """Former accessions of this version's proteins."""

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def digest(self) -> str:
        return self.record.digest

    @property
    def folds(self) -> int:
        return len(self.partitions)

    def partition(self, name: str, fold: int = 1) -> pa.Table:
        """The proteins in one partition of one fold. Folds count from 1."""
        known = (*self.record.recipe.partitions, "excluded")
        if name not in known:
            raise GrimmError(f"{self.name} has no partition '{name}', only {', '.join(known)}")
        if not 1 <= fold <= self.folds:
            raise GrimmError(f"{self.name} has folds 1 to {self.folds}, not {fold}")
        return self.proteins.filter(self.partitions[fold - 1] == PARTITIONS.index(name))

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
            .append_column(
                "reason",
                self.reasons["reason"].take(pa.array(reason.ravel(), mask=reason.ravel() < 0)),
            )
        )


def key_columns(proteins: pa.Table) -> list[str]:
    return [name for name in ("accession", "coding_id") if name in proteins.column_names]


def row_keys(proteins: pa.Table) -> pa.Array:
    return lines(*proteins.select(key_columns(proteins)).columns, end="")


def row_digest(proteins: pa.Table, partitions: Partitions, history: pa.Table) -> str:
    """SHA-256 of one line per row, the history's too. Clusters count by members, not by name."""
    cluster, _ = codes(proteins["cluster"])
    first_member = proteins["accession"].take(np.unique(cluster, return_index=True)[1][cluster])
    names = pa.array(PARTITIONS)
    digest = hashlib.sha256()
    step = 20_000
    for start in range(0, len(proteins), step):
        rows = proteins.slice(start, step)
        text = lines(
            row_keys(rows),
            pc.binary_join(rows["labels"], ";"),
            first_member.slice(start, step),
            rows["sequence"],
            *(names.take(fold[start : start + step]) for fold in partitions),
        )
        digest.update(concatenated(text))
    past = history.set_column(3, "labels", pc.binary_join(history["labels"], ";"))
    digest.update(concatenated(lines(*past.columns)))
    return digest.hexdigest()
