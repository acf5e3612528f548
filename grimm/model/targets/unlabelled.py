"""No target: the sequences are split by their clusters alone."""

import pyarrow as pa

from grimm.model.table import Table
from grimm.model.targets.kind import Kind, no_labels


class Unlabelled(Kind):
    name = "none"
    option = "none"
    has_labels = False

    def labels(self, table: Table, column: str) -> pa.Array:
        return no_labels(len(table))

    def described(self, labels: int, target: str | None) -> str:
        return "without labels"
