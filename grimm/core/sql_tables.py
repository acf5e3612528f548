"""A version as the tables that the SQL on changes and on contamination reads."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, Ints, numpy, whole
from grimm.base.strands import comparable
from grimm.core.imported import related_to_dropped, unlisted_train
from grimm.core.version import Version

# Where `member` holds a target of each type. Any other is in `labels`.
VALUE_COLUMNS = {pa.float64(): "value", pa.string(): "text_value"}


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
        self.written, self._strands = Numbering(), Numbering()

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
    }
    return {
        table: rows.append_column("split", pa.repeat(name, len(rows)))
        for table, rows in tables.items()
    }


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
