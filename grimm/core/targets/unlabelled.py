"""No target: the sequences are split by their clusters alone."""

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, Mask
from grimm.core.table import Table
from grimm.core.targets.kind import Kind, no_labels


class Unlabelled(Kind):
    name = "none"
    option = "none"
    has_labels = False
    metrics = None

    def read(self, table: Table, column: str) -> pa.Array:
        return no_labels(len(table))

    def missing(self, target: Column) -> Mask:
        return np.zeros(len(target), bool)

    def described(self, labels: int, target: str | None) -> str:
        return "without labels"
