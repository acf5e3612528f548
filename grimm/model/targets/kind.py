"""What every kind of target answers."""

from abc import ABC, abstractmethod

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, Ints, Mask, whole
from grimm.model.table import Table, Values
from grimm.schemas.manifest import LabelKind


class Kind(ABC):
    name: LabelKind
    option: str
    """What --kind calls it."""
    has_labels = True
    """Whether records have labels. If not, each has an empty list of them."""
    has_values = False
    """Whether each record has a number, in `Version.values`."""
    title = "Labels"
    """The header of the labels in a snapshot."""
    nouns = "labels"
    """What prose calls them."""
    when_missing = "no label"
    """Why a record without a target is dropped."""

    @property
    def has_open_set(self) -> bool:
        """Whether a record can have a target that train never saw."""
        return self.has_labels

    @abstractmethod
    def labels(self, table: Table, column: str) -> pa.Array:
        """Each row's sorted labels."""

    def values(self, table: Table, column: str) -> Values | None:
        """Each row's number; NaN where its cell is empty."""
        return None

    def strata(self, labels: Column, values: Values | None) -> pa.Array:
        """Per record, the names of the groups that the splitter spreads over the partitions."""
        return whole(labels)

    def with_ancestors(self, labels: Column, parents: pa.Table) -> pa.Array:
        """Each list of labels with all that they imply."""
        return whole(labels)

    def never_novel(self, labels: Column, cluster: Ints, parents: pa.Table) -> Mask:
        """The records that are barred from the open set even if no other shares their strata."""
        return np.full(len(labels), not self.has_open_set)

    def described(self, labels: int, target: str | None) -> str:
        """Follows "100 proteins", given the number of labels and a numeric target's name."""
        return f"with {labels:,} {self.nouns}"


def no_labels(length: int) -> pa.Array:
    return pa.repeat(pa.scalar([], pa.list_(pa.string())), length)
