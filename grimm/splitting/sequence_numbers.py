"""The sequences of a release and of its past, numbered so that identical ones are the same."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, first_rows, positions
from grimm.base.memo import Memo
from grimm.base.strands import sequence_ranks
from grimm.splitting.past import Past


@dataclass(frozen=True)
class SequenceNumbers:
    """The past takes part because a deleted train sequence still rules out its relatives."""

    accessions: pa.ChunkedArray
    """Of the proteins, then of the past states."""
    of_protein: Ints
    of_state: Ints
    sequences: pa.ChunkedArray
    """Of the proteins, then those that a past state had and its entry no longer has."""
    numbers: Ints
    """Of the `sequences`."""
    memo: Memo

    @classmethod
    def of(cls, proteins: pa.Table, past: Past | None, molecule: str, memo: Memo) -> Self:
        accessions, sequences = proteins["accession"], proteins["sequence"]
        row_of_state: Ints = np.arange(0)
        if past:
            changed = past.states["sequence"].filter(~past.same_sequence).cast(sequences.type)
            # Sorted, so that the memo finds them the same for every recipe.
            former = pc.unique(changed).sort()
            row_of_state = past.current_row.copy()
            row_of_state[~past.same_sequence] = len(proteins) + positions(changed, former)
            sequences = pa.chunked_array([*sequences.chunks, former])
            earlier = past.states["accession"].cast(accessions.type)
            accessions = pa.chunked_array(accessions.chunks + earlier.chunks)
        numbers = memo(sequence_ranks, sequences, molecule)
        of_protein, of_state = numbers[: len(proteins)], numbers[row_of_state]
        return cls(accessions, of_protein, of_state, sequences, numbers, memo)

    def __len__(self) -> int:
        return int(self.numbers.max()) + 1

    @cached_property
    def first_row(self) -> Ints:
        """Where each sequence first occurs among the `accessions`."""
        return first_rows(np.concatenate([self.of_protein, self.of_state]))

    @cached_property
    def texts(self) -> pa.ChunkedArray:
        """Each sequence once, by its number."""
        return self.memo(pc.take, self.sequences, pa.array(first_rows(self.numbers)))
