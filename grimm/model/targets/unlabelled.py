"""No target: the sequences are split by their clusters alone."""

import pyarrow as pa

from grimm.base.cells import Rows
from grimm.model.targets.kind import Kind, no_labels


class Unlabelled(Kind):
    name = "none"
    has_labels = False

    def labels(self, rows: Rows, column: str) -> pa.Array:
        return no_labels(len(rows.table))

    def described(self, labels: int, target: str | None) -> str:
        return "without labels"
