"""What a chain of versions did before this one."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, exploded, flags, numpy, positions
from grimm.model.renumbering import current_numbers
from grimm.model.version import EXCLUDED, PARTITIONS, SIDE_TABLES, TRAIN, Partitions, Version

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

    def heirs(self, proteins: pa.Table, secondaries: pa.Table) -> tuple[Ints, Ints]:
        """Pairs of a state and a protein that has its accession, or had it once."""
        names = pa.concat_tables(
            [
                pa.table({"name": proteins["accession"], "protein": np.arange(len(proteins))}),
                pa.table(
                    {
                        "name": secondaries["secondary"],
                        "protein": positions(secondaries["accession"], proteins["accession"]),
                    }
                ),
            ]
        )
        states = pa.table({"name": self.states["accession"], "state": np.arange(len(self.states))})
        pairs = states.join(names, "name", join_type="inner")
        return numpy(pairs["state"]), numpy(pairs["protein"])

    def with_trained_label(self, proteins: pa.Table, transfers: pa.Table) -> Mask:
        """Per fold, the proteins with a label that the chain trained on."""
        state, old = exploded(self.states["labels"])
        protein, new = exploded(proteins["labels"])
        old, new = current_numbers(old, transfers), current_numbers(new, transfers)
        names = pc.unique(new)
        old_code, new_code = positions(old, names), positions(new, names)
        known = old_code >= 0
        trained = (
            flags(old_code[known & (f[state] == TRAIN)], len(names)) for f in self.partitions
        )
        return np.array([flags(protein[labels[new_code]], len(proteins)) for labels in trained])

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
