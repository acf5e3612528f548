"""A version as the tables that the SQL on changes and on contamination reads."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, Ints, flags, lines, numpy, whole
from grimm.base.strands import comparable
from grimm.core.imported import related_to_dropped, train_rows, unlisted_train
from grimm.core.members import kinds_in
from grimm.core.members.several import Pool, member_clusters
from grimm.core.version import Version

# Where `member` holds a target of each type. Any other is in `labels`.
VALUE_COLUMNS = {pa.float64(): "value", pa.string(): "text_value"}
_TRAINED = pa.schema({"fold": pa.int32(), "member_id": pa.int64()})
_NEW = pa.schema({"accession": pa.string(), "member_id": pa.int64(), "cluster": pa.int64()})


class Numbering:
    """Numbers distinct texts in the order in which they first come."""

    def __init__(self) -> None:
        self.texts = pa.array([], TEXT)
        self._last: tuple[pa.Array, Ints] = self.texts, np.arange(0)

    def of(self, texts: Column) -> Ints:
        if not len(texts):
            return np.arange(0)
        texts = whole(texts).cast(TEXT)
        # Most recipes of a release have the same sequences, and hashing takes seconds in all.
        if not texts.equals(self._last[0]):
            encoded = pc.dictionary_encode(pa.chunked_array([self.texts, texts])).chunks[-1]
            self.texts = encoded.dictionary
            self._last = texts, numpy(encoded.indices).astype(np.int64)
        return self._last[1]


class SequenceIds:
    """Ids that hold across all the versions that it is given."""

    def __init__(self) -> None:
        self.written, self._strands, self.members = Numbering(), Numbering(), Numbering()

    def of(self, sequences: Column, molecule: str) -> tuple[Ints, Ints]:
        """Each sequence's id, and its canonical id, which the other strand has too."""
        ids = self.written.of(sequences)
        if molecule == "protein":
            return ids, ids
        # Negative, so that they differ from every protein's.
        return ids, -1 - self._strands.of(comparable(sequences, molecule))


def compared_tables(version: Version, name: str, ids: SequenceIds) -> dict[str, pa.Table]:
    """Under their names in the catalog, with `name` in the column `split`."""
    molecule, unlisted = version.record.molecule, unlisted_train(version)
    written, canonical = ids.of(version.table["sequence"], molecule)
    members = member_rows(version).append_column("sequence_id", [written])
    tables = {
        "member": members.append_column("canonical_id", [canonical]),
        "assignment_reason": reason_rows(version, version.reasons),
        "former_accession": version.secondaries,
        "renumbering": version.transfers,
        "unlisted_train": unlisted.select(["fold", "accession"]).append_column(
            "canonical_id", [ids.of(unlisted["sequence"], molecule)[1]]
        ),
        "related_to_dropped": reason_rows(version, related_to_dropped(version)).drop("reason"),
        **_members_of_rows(version, ids),
    }
    return {
        table: rows.append_column("split", pa.repeat(name, len(rows)))
        for table, rows in tables.items()
    }


def _members_of_rows(version: Version, ids: SequenceIds) -> dict[str, pa.Table]:
    """Where rows have several: those that each fold trained on, and those that must be new."""
    trained, new = [_TRAINED.empty_table()], [_NEW.empty_table()]
    if version.record.several_members:
        rows, in_train = train_rows(version)
        mentions = []
        for pool in Pool.all_of(rows["sequence"], kinds_in(version.record.molecule)):
            number = ids.members.of(lines(pool.kind.name, pool.values, end=""))
            used = [flags(pool.member[fold], len(number)) for fold in in_train[:, pool.row]]
            fold, member = np.nonzero(used)
            trained.append(pa.table([fold + 1, number[member]], schema=_TRAINED))
            own = pool.must_be_new(version.record.members) & (pool.row < len(version.table))
            mentions.append(np.array([number[pool.member], pool.column, pool.row])[:, own])
        # A row's `cluster` lists those of its new members, column by column.
        member, column, row = np.hstack(mentions)
        order = np.lexsort((column, row))
        _, cluster = member_clusters(version.table["cluster"])
        accessions = version.table["accession"].take(row[order])
        new.append(pa.table([accessions, member[order], cluster], schema=_NEW))
    return {"trained_member": pa.concat_tables(trained), "new_member": pa.concat_tables(new)}


def member_rows(version: Version) -> pa.Table:
    """Without the sequences' ids."""
    digits = np.ascontiguousarray(version.partitions.T + ord("0"), np.uint8)
    target = version.table["target"]
    columns = {
        "accession": version.table["accession"].cast(pa.string()),
        "labels": version.kind.labels(target).cast(pa.list_(pa.string())),
        "cluster": version.table["cluster"].cast(pa.string()),
        **{
            name: target if target.type == of else pa.nulls(len(target), of)
            for of, name in VALUE_COLUMNS.items()
        },
        "partitions": pa.array(digits.view(f"S{version.folds}").ravel()).cast(pa.string()),
    }
    return pa.table(columns)


def reason_rows(version: Version, reasons: pa.Table) -> pa.Table:
    accessions = version.table["accession"].take(reasons["row"]).cast(pa.string())
    return reasons.drop_columns("row").append_column("accession", accessions)
