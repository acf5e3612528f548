"""What a chain of versions did before this one."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, flags, numpy, positions
from grimm.model.version import EXCLUDED, PARTITIONS, SIDE_TABLES, Partitions, Version

ABSENT = -1
_STATE = ["accession", "labels", "sequence"]


@dataclass(frozen=True)
class Past:
    """Earlier states of proteins, and where each fold had them."""

    states: pa.Table
    partitions: Partitions

    @classmethod
    def of(cls, parent: Version) -> "Past":
        history = parent.history
        earlier = np.full((parent.folds, len(history)), ABSENT, np.int8)
        earlier[numpy(history["fold"]) - 1, np.arange(len(history))] = positions(
            history["partition"], pa.array(PARTITIONS)
        )
        states = [history.select(_STATE), parent.proteins.select(_STATE)]
        return cls(
            pa.concat_tables([table.cast(states[0].schema) for table in states]),
            np.hstack([earlier, parent.partitions]),
        )

    def was_elsewhere(self, proteins: pa.Table, partitions: Partitions) -> Mask:
        """Per fold, the proteins whose accession once had another partition."""
        now = positions(self.states["accession"], proteins["accession"])
        differs = (now >= 0) & (self.partitions != ABSENT) & (self.partitions != partitions[:, now])
        return np.array([flags(now[fold], len(proteins)) for fold in differs])

    def not_repeated(self, proteins: pa.Table, partitions: Partitions) -> pa.Table:
        """The history of a version with these rows: what it would otherwise forget."""
        now = positions(self.states["accession"], proteins["accession"])
        same = now >= 0
        heirs = proteins.take(now.clip(0))
        same &= numpy(pc.equal(heirs["sequence"], self.states["sequence"]))
        same &= numpy(pc.equal(*(pc.binary_join(t["labels"], ";") for t in (heirs, self.states))))
        placed = (self.partitions != ABSENT) & (self.partitions != EXCLUDED)
        fold, state = np.nonzero(placed & ~(same & (partitions[:, now] == self.partitions)))
        history = (
            self.states.take(state)
            .add_column(0, "partition", pa.array(PARTITIONS).take(self.partitions[fold, state]))
            .add_column(0, "fold", [fold + 1])
        )
        return history.cast(SIDE_TABLES["history"]).sort_by(
            [("fold", "ascending"), ("accession", "ascending")]
        )
