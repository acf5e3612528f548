"""The sequences of a release and of its past, numbered so that identical ones are the same."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Ints, first_rows, ranks
from grimm.base.strands import comparable


@dataclass(frozen=True)
class SequenceNumbers:
    """The past takes part because a deleted train sequence still rules out its relatives."""

    rows: pa.Table
    """`accession` and `sequence` of the proteins, then of the past states."""
    of_protein: Ints
    of_state: Ints

    @classmethod
    def of(cls, proteins: pa.Table, states: pa.Table | None, molecule: str) -> Self:
        rows = proteins.select(["accession", "sequence"])
        if states is not None:
            rows = pa.concat_tables([rows, states.select(rows.column_names).cast(rows.schema)])
        numbers = ranks(comparable(rows["sequence"], molecule))
        return cls(rows, numbers[: len(proteins)], numbers[len(proteins) :])

    def __len__(self) -> int:
        return int(max(self.of_protein.max(), self.of_state.max(initial=0))) + 1

    @cached_property
    def first_row(self) -> Ints:
        """Where each sequence first occurs in `rows`."""
        return first_rows(np.concatenate([self.of_protein, self.of_state]))

    @cached_property
    def texts(self) -> pa.ChunkedArray:
        """Each sequence once, by its number."""
        return self.rows["sequence"].take(self.first_row)
