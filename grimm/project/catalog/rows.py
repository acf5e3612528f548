"""Releases and labels as rows of the entities."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, whole
from grimm.project.catalog.members import SequenceIds
from grimm.schemas import entities
from grimm.schemas.tables import shaped

_HASHED_AT_ONCE = 20_000
_DESCRIBING = ("organism", "lineage", "created", "coding_id", "status")


class Digests:
    """The SHA-256 of numbered sequences. Each is hashed once."""

    def __init__(self, ids: SequenceIds, known: Column) -> None:
        self.ids = ids
        self._digests = whole(known).cast(pa.string())

    def rows(self) -> pa.Table:
        sequences = self.ids.sequences
        parts = [self._digests]
        for start in range(len(self._digests), len(sequences), _HASHED_AT_ONCE):
            texts = sequences.slice(start, _HASHED_AT_ONCE).cast(pa.large_binary()).to_pylist()
            parts.append(pa.array([hashlib.sha256(text).hexdigest() for text in texts]))
        self._digests = pa.concat_arrays(parts)
        ids = np.arange(len(sequences))
        return pa.table({"digest": self._digests, "residues": sequences, "id": ids})


def entry_rows(entries: pa.Table, digests: Digests) -> pa.Table:
    """Proteins or coding sequences, with their sequences' digests and lengths in their place."""
    described = [name for name in _DESCRIBING if name in entries.column_names]
    ids = digests.ids.of(entries["sequence"])
    return (
        entries.select(["accession", *described])
        .append_column("sequence_digest", digests.rows()["digest"].take(ids))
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
