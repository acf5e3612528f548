"""Distinct sequences, in an order that depends on their content alone."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.errors import GrimmError
from grimm.similarity.molecules import Molecule
from grimm.similarity.pairs import Array

LONGEST = 200_000


@dataclass(frozen=True)
class Sequences:
    text: pa.LargeStringArray
    digests: Array
    molecule: Molecule

    def __len__(self) -> int:
        return len(self.text)

    def take(self, rows: Array) -> "Sequences":
        return Sequences(self.text.take(rows), self.digests[rows], self.molecule)

    @cached_property
    def starts(self) -> Array:
        """Where each sequence begins in `residues`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def lengths(self) -> Array:
        return pc.binary_length(self.text).to_numpy()

    @cached_property
    def residues(self) -> Array:
        """All sequences end to end, as positions in ALPHABET."""
        return self.molecule.codes[np.frombuffer(self.text.buffers()[2], np.uint8, self.starts[-1])]

    def letters(self) -> list[str]:
        """Each sequence as the aligners should read it."""
        return pc.replace_substring_regex(
            self.text, f"[^{self.molecule.alphabet}]", "X"
        ).to_pylist()

    def find(self, digests: Array) -> Array:
        """The row of each digest, or -1."""
        rows = pc.index_in(pa.array(digests), pa.array(self.digests))
        return rows.fill_null(-1).to_numpy()


def distinct(column: pa.Array | pa.ChunkedArray, molecule: Molecule) -> tuple[Sequences, Array]:
    """The distinct sequences by length and digest, and where each input row is among them."""
    column = column.cast(pa.large_string())
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    lengths = pc.binary_length(column).fill_null(0).to_numpy()
    if len(rows := np.flatnonzero((lengths == 0) | (lengths > LONGEST))):
        raise GrimmError(
            f"sequence {rows[0] + 1} has {lengths[rows[0]]:,} residues: "
            f"identity is measured for 1 to {LONGEST:,}"
        )
    encoded = column.dictionary_encode()
    texts = encoded.dictionary.cast(pa.large_binary()).to_pylist()
    digests = np.array([hashlib.sha256(text).hexdigest()[:32] for text in texts], "S32")
    unordered = Sequences(encoded.dictionary, digests, molecule)
    order = np.lexsort((digests, unordered.lengths))
    return unordered.take(order), np.argsort(order)[encoded.indices.to_numpy()]
