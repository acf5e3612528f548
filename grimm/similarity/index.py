"""One search of a release, which serves every threshold, subset and fold."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from grimm.similarity.molecules import molecule_named
from grimm.similarity.sequences import Sequences, distinct
from grimm.similarity.settings import Search

INDEX_METHOD = 1  # raise it when an index of the same sequences can differ
INDEX_TABLES = ("sequences",)


@dataclass(frozen=True)
class Index:
    sequences: Sequences

    def covers(self, sequences: pa.Array | pa.ChunkedArray) -> bool:
        wanted, _ = distinct(sequences, self.sequences.molecule)
        return bool(np.all(self.sequences.find(wanted.digests) >= 0))

    def tables(self) -> dict[str, pa.Table]:
        about = {"molecule": self.sequences.molecule.name}
        return {"sequences": pa.table({"sequence": self.sequences.text}, metadata=about)}

    @classmethod
    def from_tables(cls, tables: dict[str, pa.Table]) -> Self:
        molecule = molecule_named(tables["sequences"].schema.metadata[b"molecule"].decode())
        return cls(distinct(tables["sequences"]["sequence"], molecule)[0])


def build_index(
    sequences: pa.Array | pa.ChunkedArray,
    search: Search,
    *,
    molecule: str = "protein",
    earlier: Index | None = None,
) -> Index:
    """An index of these sequences and of those of `earlier`."""
    parts = pa.table({"": sequences})[0].cast(pa.large_string()).chunks
    parts += [earlier.sequences.text] if earlier else []
    return Index(distinct(pa.chunked_array(parts, pa.large_string()), molecule_named(molecule))[0])
