"""The rows of earlier versions, and where each fold had them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, flags, numpy, positions, sorted_by, whole
from grimm.core.imported import with_leaks_in_train
from grimm.core.version import SIDE_TABLES, Version
from grimm.protocols.partitions import EXCLUDED, PARTITIONS, Partitions

ABSENT = -1
STATE = ["accession", "labels", "sequence"]
_COMPARED_AT_ONCE = 10_000


@dataclass(frozen=True)
class Past:
    states: pa.Table
    """Each `accession`, with the `labels` and the `sequence` that it once had."""
    partitions: Partitions
    proteins: pa.Table
    """Those of the version that is being made."""

    @classmethod
    def of(cls, parent: Version, proteins: pa.Table) -> "Past":
        history = parent.history
        earlier = np.full((parent.folds, len(history)), ABSENT, np.int8)
        earlier[numpy(history["fold"]) - 1, np.arange(len(history))] = positions(
            history["partition"], pa.array(PARTITIONS)
        )
        # What every fold excluded was never used, and binds nothing.
        placed = (parent.partitions != EXCLUDED).any(axis=0)
        rows = parent.proteins.select(STATE)
        states = [history.select(STATE), rows if placed.all() else rows.filter(placed)]
        return cls(
            pa.concat_tables([table.cast(states[0].schema) for table in states]),
            np.hstack([earlier, with_leaks_in_train(parent)[:, placed]]),
            proteins,
        )

    @cached_property
    def current_row(self) -> Ints:
        """The protein that now has each state's accession, or -1."""
        return positions(self.states["accession"], self.proteins["accession"])

    @cached_property
    def same_sequence(self) -> Mask:
        """The states whose entry still has the same letters."""
        same, sequences = self.current_row >= 0, whole(self.proteins["sequence"])
        for start in range(0, len(same), _COMPARED_AT_ONCE):
            part = slice(start, start + _COMPARED_AT_ONCE)
            current = sequences.take(self.current_row[part].clip(0))
            same[part] &= numpy(pc.equal(current, self.states["sequence"][part]))
        return same

    def was_elsewhere(self, partitions: Partitions) -> Mask:
        """Per fold, the proteins whose accession once had another partition."""
        now = self.current_row
        differs = (now >= 0) & (self.partitions != ABSENT) & (self.partitions != partitions[:, now])
        return np.array([flags(now[fold], len(self.proteins)) for fold in differs])

    def not_repeated(self, partitions: Partitions) -> pa.Table:
        """The history of a version with these partitions: what it would otherwise forget."""
        now = self.current_row
        labels, earlier = (pc.binary_join(t["labels"], ";") for t in (self.proteins, self.states))
        same = self.same_sequence & numpy(pc.equal(labels.take(now.clip(0)), earlier))
        placed = (self.partitions != ABSENT) & (self.partitions != EXCLUDED)
        fold, state = np.nonzero(placed & ~(same & (partitions[:, now] == self.partitions)))
        # Filtered first, because `take` would copy all states into one chunk.
        needed = flags(state, len(self.states))
        history = (
            self.states.filter(needed)
            .take(np.cumsum(needed)[state] - 1)
            .add_column(0, "partition", pa.array(PARTITIONS).take(self.partitions[fold, state]))
            .add_column(0, "fold", [fold + 1])
        )
        return sorted_by(history.cast(SIDE_TABLES["history"]), "fold", "accession")
