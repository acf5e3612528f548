"""Releases and labels as rows of the entities."""

import hashlib
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, whole
from grimm.schemas import entities
from grimm.schemas.tables import shaped

_DESCRIBING = ("organism", "lineage", "created", "coding_id", "status")


class Digests:
    """Gives sequences their SHA-256. Versions share nearly all, and each is hashed once."""

    def __init__(self) -> None:
        self.sequences = pa.array([], TEXT)
        self.digests = pa.array([], pa.string())
        self._last = (self.sequences, self.digests)

    def of(self, sequences: Column) -> pa.Array:
        sequences = whole(sequences).cast(TEXT)
        if not sequences.equals(self._last[0]):
            rows = pc.index_in(sequences, self.sequences)
            if rows.null_count:
                self._add(pc.unique(sequences.filter(rows.is_null())))
                rows = pc.index_in(sequences, self.sequences)
            self._last = (sequences, self.digests.take(rows))
        return self._last[1]

    def _add(self, new: pa.Array) -> None:
        digests = [
            hashlib.sha256(text).hexdigest() for text in new.cast(pa.large_binary()).tolist()
        ]
        self.sequences = pa.concat_arrays([self.sequences, new])
        self.digests = pa.concat_arrays([self.digests, pa.array(digests)])

    def rows(self) -> pa.Table:
        return pa.table({"digest": self.digests, "residues": self.sequences})


def entry_rows(entries: pa.Table, digests: Digests) -> pa.Table:
    """Proteins or coding sequences, with their sequences' digests and lengths in their place."""
    described = [name for name in _DESCRIBING if name in entries.column_names]
    return (
        entries.select(["accession", *described])
        .append_column("sequence_digest", digests.of(entries["sequence"]))
        .append_column("length", pc.binary_length(entries["sequence"]))
    )


def ec_label_rows(labels: Column, enzymes: Sequence[pa.Table], transfers: pa.Table) -> pa.Table:
    """The first of the ENZYME tables that lists a number names it; without one, only `transfers`
    tell what it was renumbered to."""
    numbers = pc.unique(labels).sort()
    levels = pc.split_pattern(numbers, ".")
    columns = {f"level{n + 1}": pc.list_element(levels, n) for n in range(4)}
    current = transfers["current"].take(pc.index_in(numbers, whole(transfers["old"])))
    if enzymes:
        enzyme = pa.concat_tables(enzymes)
        listed = whole(enzyme["ec"]).cast(pa.string())
        current = enzyme["current"].take(pc.index_in(numbers, listed)).cast(pa.string())
        columns["name"] = enzyme["name"].take(pc.index_in(pc.coalesce(current, numbers), listed))
    return shaped(entities.ECLabel, pa.table({"ec": numbers, "renumbered_to": current, **columns}))
