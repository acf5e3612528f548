"""A version's proteins as the catalog's SQL reads them."""

from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, Ints, numpy, whole
from grimm.base.strands import comparable
from grimm.core.imported import unlisted_train
from grimm.core.version import Version


class SequenceIds:
    """Numbers the distinct sequences of several tables."""

    def __init__(self, numbered: Column | None = None) -> None:
        self.sequences = pa.array([], TEXT) if numbered is None else whole(numbered).cast(TEXT)
        self._last: list[tuple[pa.Array, Ints]] = []

    def add(self, *columns: Column) -> None:
        """Several at once are quicker, since each call hashes the known sequences again."""
        given = [whole(column).cast(TEXT) for column in columns]
        if len(given) == len(self._last) and all(
            new.equals(known) for new, (known, _) in zip(given, self._last, strict=True)
        ):
            return
        encoded = pc.dictionary_encode(pa.chunked_array([self.sequences, *given]))
        ids = np.concatenate([numpy(chunk.indices) for chunk in encoded.chunks])
        starts = np.cumsum([len(each) for each in (self.sequences, *given)])
        self._last = list(zip(given, np.split(ids, starts)[1:-1], strict=True))
        self.sequences = encoded.chunks[-1].dictionary

    def of(self, sequences: Column) -> Ints:
        sequences = whole(sequences).cast(TEXT)
        # Most recipes of a release have the same sequences.
        for known, ids in self._last:
            if sequences.equals(known):
                return ids
        self.add(sequences)
        return self._last[0][1]


class Members:
    """Makes the rows of `member`, with ids that hold across the versions that it is given."""

    def __init__(self, numbered: Column | None = None) -> None:
        self.ids = SequenceIds(numbered)
        self.lock = Lock()  # for callers that share the ids between threads
        self._strands = SequenceIds()
        self._strand_of_id: Ints = np.arange(0)

    def of(self, version: Version) -> pa.Table:
        sequences, molecule = version.proteins["sequence"], version.record.molecule
        rows = member_rows(version).append_column("sequence_id", [self.ids.of(sequences)])
        return rows.append_column("canonical_id", [self._canonical(sequences, molecule)])

    def unlisted_train(self, version: Version) -> pa.Table:
        """The rows of an import's train files that were dropped or renamed."""
        rows, molecule = unlisted_train(version), version.record.molecule
        ids = self._canonical(rows["sequence"], molecule) if len(rows) else np.arange(0)
        return rows.select(["fold", "accession"]).append_column(
            "canonical_id", pa.array(ids, pa.int64())
        )

    def _canonical(self, sequences: Column, molecule: str) -> Ints:
        ids = self.ids.of(sequences)
        if molecule == "protein":
            return ids
        # Numbered in the order of the ids, so that these follow from the `sequence` table alone.
        if len(new := self.ids.sequences[len(self._strand_of_id) :]):
            strands = self._strands.of(comparable(new, molecule))
            self._strand_of_id = np.concatenate([self._strand_of_id, strands])
        # Negative, so that they differ from every protein's.
        return -1 - self._strand_of_id[ids]


def member_rows(version: Version) -> pa.Table:
    """Without the sequences' ids."""
    digits = np.ascontiguousarray(version.partitions.T + ord("0"), np.uint8)
    values = (
        version.table["target"] if version.record.target else pa.nulls(len(digits), pa.float64())
    )
    columns = {
        "accession": version.proteins["accession"].cast(pa.string()),
        "labels": version.proteins["labels"].cast(pa.list_(pa.string())),
        "cluster": version.proteins["cluster"].cast(pa.string()),
        "value": values,
        "partitions": pa.array(digits.view(f"S{version.folds}").ravel()).cast(pa.string()),
    }
    return pa.table(columns)


def reason_rows(version: Version) -> pa.Table:
    accessions = version.proteins["accession"].take(version.reasons["row"]).cast(pa.string())
    return version.reasons.drop_columns("row").append_column("accession", accessions)
