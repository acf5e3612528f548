"""Distinct sequences, in an order that depends on their content alone."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, concatenated, whole
from grimm.base.errors import GrimmError
from grimm.base.strands import comparable
from grimm.similarity.molecules import MoleculeKind
from grimm.similarity.pairs import Array

LONGEST = 200_000


@dataclass(frozen=True)
class Sequences:
    text: pa.LargeStringArray
    digests: Array
    molecule: MoleculeKind

    def __len__(self) -> int:
        return len(self.text)

    def take(self, rows: Array) -> "Sequences":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return Sequences(self.text.take(rows), self.digests[rows], self.molecule)

    @cached_property
    def starts(self) -> Array:
        """Where each sequence begins in `residues`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def lengths(self) -> Array:
        return np.asarray(pc.binary_length(self.text), np.int64)

    @cached_property
    def residues(self) -> Array:
        """All sequences end to end, as positions in the alphabet."""
        return self.molecule.codes[np.frombuffer(concatenated(self.text), np.uint8)]

    @cached_property
    def strands(self) -> list[Array]:
        """`residues`, and for a molecule with two strands also each sequence's other one."""
        if (complement := self.molecule.complement) is None:
            return [self.residues]
        mirrors = np.repeat(self.starts[:-1] + self.starts[1:] - 1, self.lengths)
        return [self.residues, complement[self.residues[mirrors - np.arange(len(mirrors))]]]

    @cached_property
    def ranks(self) -> Array:
        """Each sequence's place by length and digest, which orders a pair alike in every set."""
        return np.argsort(np.lexsort((self.digests, self.lengths)))

    def letters(self) -> list[str]:
        """Each sequence as other programs should read it."""
        return pc.replace_substring_regex(
            self.text, f"[^{self.molecule.alphabet}]", "X"
        ).to_pylist()

    def find(self, digests: Array) -> Array:
        """The row of each digest, or -1."""
        rows = pc.index_in(pa.array(digests), pa.array(self.digests))
        return rows.fill_null(-1).to_numpy()


def _as_compared(column: Column, molecule: MoleculeKind) -> Column:
    """Without padding. Sequences that are all padding keep one letter, and so are identical."""
    cores = pc.ascii_trim(column, molecule.padding)
    cores = pc.if_else(pc.equal(cores, ""), molecule.padding, cores)
    return comparable(cores, molecule.name)


def distinct_sequences(column: Column, molecule: MoleculeKind) -> tuple[Sequences, Array]:
    """The distinct sequences by length and digest, and where each input row is among them."""
    column = whole(column.cast(TEXT))
    lengths = pc.binary_length(column).fill_null(0).to_numpy()
    if len(rows := np.flatnonzero((lengths == 0) | (lengths > LONGEST))):
        raise GrimmError(
            f"sequence {rows[0] + 1} has {lengths[rows[0]]:,} residues: "
            f"identity is measured for 1 to {LONGEST:,}"
        )
    encoded = whole(_as_compared(column, molecule)).cast(TEXT).dictionary_encode()
    texts = encoded.dictionary.cast(pa.large_binary()).to_pylist()
    digests = np.array([hashlib.sha256(text).hexdigest()[:32] for text in texts], "S32")
    unordered = Sequences(encoded.dictionary, digests, molecule)
    return unordered.take(np.argsort(unordered.ranks)), unordered.ranks[encoded.indices.to_numpy()]


def joined(*columns: Column) -> pa.ChunkedArray:
    tables = [pa.table({"text": column.cast(TEXT)}) for column in columns]
    return pa.concat_tables(tables)["text"]


def by_input_rows(pairs: pa.Table, a_rows: Array, b_rows: Array) -> pa.Table:
    """Pairs of distinct sequences as sorted pairs of the input rows that have them."""
    figures = pairs.column_names[2:]
    for end, rows in (("a", a_rows), ("b", b_rows)):
        inputs = pa.table({end: pa.array(rows, pairs[end].type), "row": np.arange(len(rows))})
        pairs = (
            pairs.join(inputs, end, join_type="inner")
            .drop_columns(end)
            .rename_columns({"row": end})
        )
    return pairs.select(["a", "b", *figures]).sort_by([("a", "ascending"), ("b", "ascending")])
